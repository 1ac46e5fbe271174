//! An aggregate written in Rust: the longest streak of rows for which a condition holds.
//!
//! A streak can cross from one map task's rows into the next one's, so the state keeps the
//! streaks at both of its ends. That is what lets it be a combiner.
//!
//! Run it from the project's root with `cargo run --example custom_aggregate`.

use std::sync::Arc;

use mrsql::arrow::array::{ArrayRef, AsArray, UInt64Array};
use mrsql::arrow::datatypes::{DataType, UInt64Type};
use mrsql::{Aggregate, Error, ErrorKind, Result, Session};

struct LongestStreak;

/// Of some consecutive rows.
#[derive(Default)]
struct Streaks {
    rows: u64,
    leading: u64,
    longest: u64,
    trailing: u64,
}

impl Aggregate for LongestStreak {
    type State = Streaks;

    fn result_type(&self, args: &[DataType]) -> Result<DataType> {
        match args {
            [DataType::Boolean] => Ok(DataType::UInt64),
            _ => Err(Error::new(ErrorKind::Invalid, "it takes one BOOLEAN")),
        }
    }

    fn update(&self, states: &mut [Streaks], groups: &[usize], args: &[ArrayRef]) -> Result<()> {
        for (&group, holds) in groups.iter().zip(args[0].as_boolean()) {
            let streak = u64::from(holds == Some(true));
            self.merge(&mut states[group], Streaks { rows: 1, leading: streak, longest: streak, trailing: streak })?;
        }
        Ok(())
    }

    fn merge(&self, state: &mut Streaks, later: Streaks) -> Result<()> {
        *state = Streaks {
            rows: state.rows + later.rows,
            leading: state.leading + if state.leading == state.rows { later.leading } else { 0 },
            longest: state.longest.max(later.longest).max(state.trailing + later.leading),
            trailing: later.trailing + if later.trailing == later.rows { state.trailing } else { 0 },
        };
        Ok(())
    }

    fn finish(&self, states: Vec<Streaks>, _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(UInt64Array::from_iter_values(states.iter().map(|state| state.longest))))
    }

    fn heap_bytes(&self, _: &Streaks) -> usize {
        0
    }

    fn encode(&self, state: &Streaks, bytes: &mut Vec<u8>) {
        bytes.extend([state.rows, state.leading, state.longest, state.trailing].map(u64::to_le_bytes).as_flattened());
    }

    fn decode(&self, bytes: &[u8]) -> Result<Streaks> {
        let (&[rows, leading, longest, trailing], []) = bytes.as_chunks() else {
            return Err(Error::new(ErrorKind::Internal, "a state has 32 bytes"));
        };
        let [rows, leading, longest, trailing] = [rows, leading, longest, trailing].map(u64::from_le_bytes);
        Ok(Streaks { rows, leading, longest, trailing })
    }
}

/// The rows of a query that gives a name and a streak.
fn streaks(sql: &str) -> Result<Vec<String>> {
    let mut session = Session::new();
    session.register_aggregate("longest_streak", LongestStreak);
    let mut lines = Vec::new();
    for batch in session.query(sql)? {
        let batch = batch?;
        let (names, lengths) = (batch.column(0).as_string_view(), batch.column(1).as_primitive::<UInt64Type>());
        lines.extend((0..batch.num_rows()).map(|row| format!("{}: {}", names.value(row), lengths.value(row))));
    }
    Ok(lines)
}

fn main() -> Result<()> {
    // The file is in order of day, and states are merged in input order.
    let sql = "SELECT station, longest_streak(rain_mm = 0) FROM 'testdata/weather.parquet' GROUP BY 1 ORDER BY 1";
    println!("The longest dry spell, in days\n{}", streaks(sql)?.join("\n"));
    Ok(())
}

#[test]
fn streaks_survive_being_split_and_spilled() {
    let query = "SELECT 'g' || range % 2, longest_streak(range NOT IN (10, 90010, 70001)) FROM range(100000) \
                 GROUP BY 1 ORDER BY 1";
    for settings in ["SET threads = 1", "SET threads = 3; SET memory_limit = '1MiB'", "SET combiner = false"] {
        assert_eq!(streaks(&format!("{settings}; {query}")).unwrap(), ["g0: 44999", "g1: 35000"], "{settings}");
    }
}
