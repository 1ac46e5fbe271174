//! TPC-H's tables and queries, and the comparison of a result with an answer. The tests use this too.

use std::error::Error;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use mrsql::Session;
use tpchgen::csv::*;
use tpchgen::distribution::Distributions;
use tpchgen::generators::*;
use tpchgen::text::TextPool;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Each table, with its columns that hold money or quantities.
const TABLES: [(&str, &[&str]); 8] = [
    ("region", &[]),
    ("nation", &[]),
    ("supplier", &["s_acctbal"]),
    ("customer", &["c_acctbal"]),
    ("part", &["p_retailprice"]),
    ("partsupp", &["ps_supplycost"]),
    ("orders", &["o_totalprice"]),
    ("lineitem", &["l_quantity", "l_extendedprice", "l_discount", "l_tax"]),
];

/// For each query, the parameters that its published answer was made with, and its limit on rows.
const QUERIES: [(&str, Option<usize>); 22] = [
    ("90", None),
    ("15|BRASS|EUROPE", Some(100)),
    ("BUILDING|1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA|1994-01-01", None),
    ("1994-01-01|0.06|24", None),
    ("FRANCE|GERMANY", None),
    ("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    ("GERMANY|0.0001", None),
    ("MAIL|SHIP|1994-01-01", None),
    ("special|requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", None),
    ("Brand#23|MED BOX", None),
    ("300", Some(100)),
    ("Brand#12|Brand#23|Brand#34|1|10|20", None),
    ("forest|1994-01-01|CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13|31|23|29|30|18|17", None),
];

/// Writes each table that is not yet in `folder` as Parquet, and gives a session that knows them by name.
pub fn open(folder: &Path, scale: f64, text: &dyn Fn() -> &'static TextPool) -> Result<Session> {
    fs::create_dir_all(folder)?;
    let mut session = Session::new();
    for (table, decimals) in TABLES {
        let [csv, parquet] = ["csv", "parquet"].map(|extension| folder.join(table).with_extension(extension));
        if !parquet.exists() {
            write_csv(table, &csv, scale, text())?;
            let quoted = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', "''"));
            let types: Vec<_> = decimals.iter().map(|column| format!("{column}: 'DECIMAL(15, 2)'")).collect();
            let types = if types.is_empty() { String::new() } else { format!(", types = {{{}}}", types.join(", ")) };
            session.execute(&format!("COPY (FROM read_csv({}{types})) TO {}", quoted(&csv), quoted(&parquet)))?;
            fs::remove_file(csv)?;
        }
        session.register_table(table, &parquet.to_string_lossy());
    }
    Ok(session)
}

fn write_csv(table: &str, path: &Path, scale: f64, text: &TextPool) -> Result<()> {
    fn write(path: &Path, header: &str, mut rows: impl Iterator<Item = impl Display>) -> Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        writeln!(file, "{header}")?;
        rows.try_for_each(|row| writeln!(file, "{row}"))?;
        Ok(file.flush()?)
    }
    let words = Distributions::static_default();
    macro_rules! rows {
        ($csv:ident, $generator:ident $(, $size:expr)*) => {
            rows!($csv, $generator::new_with_distributions_and_text_pool($($size,)* words, text))
        };
        ($csv:ident, $generator:expr) => {
            write(path, $csv::header(), $generator.iter().map($csv::new))
        };
    }
    match table {
        "region" => rows!(RegionCsv, RegionGenerator),
        "nation" => rows!(NationCsv, NationGenerator),
        "supplier" => rows!(SupplierCsv, SupplierGenerator, scale, 1, 1),
        "customer" => rows!(CustomerCsv, CustomerGenerator, scale, 1, 1),
        "part" => rows!(PartCsv, PartGenerator, scale, 1, 1),
        "partsupp" => rows!(PartSuppCsv, PartSuppGenerator::new_with_text_pool(scale, 1, 1, text)),
        "orders" => rows!(OrderCsv, OrderGenerator, scale, 1, 1),
        _ => rows!(LineItemCsv, LineItemGenerator, scale, 1, 1),
    }
}

/// The statements of a query, numbered from 1.
pub fn statements(number: usize) -> Vec<String> {
    let (parameters, limit) = QUERIES[number - 1];
    let mut sql = tpchgen::q_and_a::queries::query(number as i32).expect("there are 22").to_owned();
    // From the last, or `:1` would spoil `:10`.
    for (at, value) in parameters.split('|').collect::<Vec<_>>().into_iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", at + 1), value);
    }
    let sql = sql.replace(":s", "").replace("day (3)", "day");
    let limit = limit.map_or(String::new(), |rows| format!(" limit {rows}"));
    sql.split(';').map(str::trim).filter(|text| !text.is_empty()).map(|text| format!("{text}{limit}")).collect()
}

pub fn run(session: &mut Session, number: usize) -> Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    for statement in statements(number) {
        for batch in session.query(&statement)? {
            let batch = batch?;
            let spelled = mrsql::cli::spell_rows(batch.columns(), batch.num_rows());
            rows.extend(spelled.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect()));
        }
    }
    Ok(rows)
}

/// The rows of an answer: a header, then values between bars.
pub fn answer_rows(answer: &str) -> Vec<Vec<&str>> {
    answer.trim_matches('\n').lines().skip(1).map(|line| line.split('|').map(str::trim).collect()).collect()
}

/// The first difference between a result and its answer, whose numbers are rounded to hundredths.
pub fn difference(rows: &[Vec<String>], answer: &[Vec<&str>]) -> Option<String> {
    let is_same = |(found, expected): (&String, &&str)| match (found.parse::<f64>(), expected.parse::<f64>()) {
        (Ok(found), Ok(expected)) => (found - expected).abs() < 0.0051,
        _ => found.trim() == *expected,
    };
    let differs = |(found, expected): &(&Vec<String>, &Vec<&str>)| {
        found.len() != expected.len() || !found.iter().zip(*expected).all(is_same)
    };
    match rows.iter().zip(answer).find(differs) {
        Some((found, expected)) => Some(format!("found {found:?}, expected {expected:?}")),
        None => (rows.len() != answer.len()).then(|| format!("found {} rows, expected {}", rows.len(), answer.len())),
    }
}
