//! A partitioner written in Rust: each quarter of the year gets a reducer of its own.
//!
//! Run it from the project's root with `cargo run --example custom_partitioner`.

use mrsql::arrow::array::{ArrayRef, AsArray};
use mrsql::arrow::compute::{DatePart, date_part};
use mrsql::arrow::datatypes::{Date32Type, Int32Type};
use mrsql::{Error, ErrorKind, Partitioner, Result, Session};

struct ByQuarter;

impl Partitioner for ByQuarter {
    fn partition(&self, keys: &[ArrayRef], reducers: usize) -> Result<Vec<usize>> {
        let days = keys.first().and_then(|key| key.as_primitive_opt::<Date32Type>());
        let days = days.ok_or_else(|| Error::new(ErrorKind::Invalid, "by_quarter takes a DATE"))?;
        let quarters = date_part(days, DatePart::Quarter)?;
        // A row with no date goes to the first reducer.
        Ok(quarters.as_primitive::<Int32Type>().iter().map(|q| (q.unwrap_or(1) as usize - 1) % reducers).collect())
    }
}

fn rows_per_reducer() -> Result<Vec<u64>> {
    let mut session = Session::new();
    session.register_partitioner("by_quarter", ByQuarter);
    // Inside COPY (…) TO 'folder/', the same query would write one sorted file for each quarter.
    let mut profiles = session.execute(
        "SET reducers = 4;
         FROM 'testdata/weather.parquet' DISTRIBUTE BY by_quarter(day) SORT BY celsius",
    )?;
    Ok(profiles.remove(0).stages.remove(0).partition_rows)
}

fn main() -> Result<()> {
    for (reducer, rows) in rows_per_reducer()?.into_iter().enumerate() {
        println!("reducer {reducer}: {rows} rows");
    }
    Ok(())
}

#[test]
fn each_reducer_gets_its_quarter() {
    // Four stations, for 2023 and the leap year 2024.
    assert_eq!(rows_per_reducer().unwrap(), [90 + 91, 91 + 91, 92 + 92, 92 + 92].map(|days| 4 * days));
}
