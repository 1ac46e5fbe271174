//! Runs every `tests/slt/*.slt` under several settings that must not change a result.
//!
//! Values are spelled as in CSV output, with `NULL` and `(empty)`. `$__TEST_DIR__` in a statement
//! is a folder of that run's own. `skipif` and `onlyif` take a configuration's name.
//! `SLT=word` picks the files whose names hold the word, and `SLT_CONFIG=name` one configuration.

use std::path::Path;

use mrsql::Session;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::support::{Scratch, cells, project_files};

/// A limit of 1 MiB gives batches of a few dozen rows, and spills anything larger than a toy.
const CONFIGURATIONS: [(&str, &str); 4] = [
    ("serial", "SET threads = 1"),
    ("parallel", "SET threads = 3"),
    ("spill", "SET threads = 3; SET memory_limit = '1MiB'"),
    ("multipass", "SET threads = 1; SET memory_limit = '1MiB'; SET merge_factor = 2; SET combiner = false"),
];
const MOST_FAILURES_SHOWN: usize = 12;

struct Database {
    session: Session,
    folder: Scratch,
}

impl DB for Database {
    type Error = mrsql::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> mrsql::Result<DBOutput<DefaultColumnType>> {
        let folder = self.folder.path("");
        let sql = sql.replace("$__TEST_DIR__", folder.to_str().unwrap().trim_end_matches('/'));
        let spell = |cell: Option<String>| match cell {
            None => "NULL".into(),
            Some(text) if text.is_empty() => "(empty)".into(),
            Some(text) => text,
        };
        // Without the excerpt, so that an expected message cannot match the statement's own text.
        let rows = cells(&mut self.session, &sql).map_err(|error| {
            let hint = error.hint().map_or(String::new(), |hint| format!("\nhint: {hint}"));
            mrsql::Error::new(error.kind(), format!("{}{hint}", error.message()))
        })?;
        let rows = rows.into_iter().map(|row| row.into_iter().map(spell).collect());
        Ok(DBOutput::Rows { types: Vec::new(), rows: rows.collect() })
    }
}

/// The report of each record that fails.
fn failures(file: &Path, (name, setup): (&str, &str)) -> Vec<String> {
    let mut runner = Runner::new(|| {
        let mut database = Database { session: Session::new(), folder: Scratch::new() };
        std::future::ready(database.session.execute(setup).map(|_| database))
    });
    runner.add_label(name);
    let records = match sqllogictest::parse_file(file) {
        Ok(records) => records,
        Err(error) => return vec![error.to_string()],
    };
    let errors = records.into_iter().filter_map(|record| runner.run(record).err());
    errors.map(|error| format!("[{name}] {}", error.display(false))).collect()
}

#[test]
fn every_file_passes_under_every_configuration() {
    let chosen = |variable, name: &str| std::env::var(variable).map_or(true, |word| name.contains(&word));
    let mut files = project_files("tests/slt", "slt");
    files.retain(|file| chosen("SLT", file.file_name().unwrap().to_str().unwrap()));
    assert!(!files.is_empty(), "no file matches SLT");
    let first_failures = |file: &Path| {
        let configurations = CONFIGURATIONS.into_iter().filter(|(name, _)| chosen("SLT_CONFIG", name));
        // The next configuration would mostly repeat the first one's failures.
        configurations.map(|configuration| failures(file, configuration)).find(|reports| !reports.is_empty())
    };
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = files.iter().map(|file| scope.spawn(|| first_failures(file))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let mut failed = Vec::new();
    for (file, reports) in files.iter().zip(outcomes).filter_map(|(file, reports)| Some((file, reports?))) {
        reports.iter().take(MOST_FAILURES_SHOWN).for_each(|report| println!("{report}"));
        failed.push(format!("{} in {}", reports.len(), file.file_name().unwrap().display()));
    }
    assert!(failed.is_empty(), "failed records: {}", failed.join(", "));
}
