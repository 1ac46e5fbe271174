//! A map step and a reduce step written in Rust, between two queries: each station's longest dry spell.
//!
//! Run it from the project's root with `cargo run --example map_and_reduce`.

use std::sync::Arc;

use mrsql::arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use mrsql::arrow::compute::SortOptions;
use mrsql::arrow::datatypes::{Float64Type, Int64Type};
use mrsql::{EmitRows, Mapper, Reducer, Result, Session, parse_schema};

/// Says of each day whether it was dry.
struct Classify;

impl Mapper for Classify {
    fn map(&self, rows: RecordBatch, emit: &mut EmitRows) -> Result<()> {
        let is_dry = BooleanArray::from_unary(rows["rain_mm"].as_primitive::<Float64Type>(), |rain| rain < 0.1);
        let is_dry: ArrayRef = Arc::new(is_dry);
        emit(RecordBatch::try_from_iter([
            ("station", rows["station"].clone()),
            ("day", rows["day"].clone()),
            ("is_dry", is_dry),
        ])?)
    }
}

/// Gets all days of one station, in order.
struct LongestSpell;

impl Reducer for LongestSpell {
    fn reduce(&self, group: RecordBatch, emit: &mut EmitRows) -> Result<()> {
        let spells = group["is_dry"].as_boolean().iter().scan(0, |days, is_dry| {
            *days = if is_dry == Some(true) { *days + 1 } else { 0 };
            Some(*days)
        });
        let longest: ArrayRef = Arc::new(Int64Array::from(vec![spells.max()]));
        emit(RecordBatch::try_from_iter([("station", group["station"].slice(0, 1)), ("days", longest)])?)
    }
}

fn pairs(session: &mut Session, sql: &str) -> Result<Vec<(String, i64)>> {
    let mut pairs = Vec::new();
    for batch in session.query(sql)? {
        let batch = batch?;
        let (stations, days) = (batch.column(0).as_string_view(), batch.column(1).as_primitive::<Int64Type>());
        pairs.extend((0..batch.num_rows()).map(|row| (stations.value(row).into(), days.value(row))));
    }
    Ok(pairs)
}

fn longest_spells() -> Result<Vec<(String, i64)>> {
    let mut session = Session::new();
    let weather = session.sql("FROM 'testdata/weather.parquet'")?.relation.expect("a query has rows");
    let days = weather.map("classify", &*parse_schema("station VARCHAR, day DATE, is_dry BOOLEAN")?, Classify)?;
    let (by_day, schema) = ([("day", SortOptions::default())], parse_schema("station VARCHAR, days BIGINT")?);
    session.register("spells", days.reduce("longest_spell", &["station"], &by_day, &schema, LongestSpell)?);
    // Nothing has run yet. The scan, both steps and this query are one job.
    pairs(&mut session, "FROM spells ORDER BY station")
}

fn main() -> Result<()> {
    for (station, days) in longest_spells()? {
        println!("{station}: {days} dry days in a row");
    }
    Ok(())
}

#[test]
fn the_spells_are_those_that_sql_finds() {
    let sql = "SELECT station, max(days) FROM (
                 SELECT station, count(*) FILTER (rain_mm < 0.1) AS days FROM (
                   SELECT *, count(*) FILTER ((rain_mm < 0.1) IS NOT TRUE) OVER (PARTITION BY station ORDER BY day) AS spell
                   FROM 'testdata/weather.parquet')
                 GROUP BY station, spell)
               GROUP BY station ORDER BY station";
    let spells = longest_spells().unwrap();
    assert_eq!(spells.len(), 4);
    assert_eq!(spells, pairs(&mut Session::new(), sql).unwrap());
}
