//! `EXPLAIN COMPARE`: runs a sort as a partial, a single-reducer and a sampled-range plan.

use arrow::datatypes::DataType;

use super::local::Runtime;
use super::part_statistics::{PartStatistics, PartSummary};
use crate::context::Context;
use crate::counters::Profile;
use crate::data::{Batch, Column, Value, types};
use crate::error::Result;
use crate::job;
use crate::plan::Query;
use crate::sink::{EmitChunk, Encoder, KeyRange, Layout, Sink};

pub struct Comparison {
    pub columns: Vec<Column>,
    pub rows: Batch,
    /// For each plan, its name, and each reducer's rows and key range.
    pub reducers: Vec<(String, Vec<(u64, KeyRange)>)>,
    pub profiles: Vec<Profile>,
}

/// Runs a query that ends in a sort three ways.
pub fn compare(query: Query, context: &Context) -> Result<Comparison> {
    let (mut rows, mut reducers, mut profiles) = (Vec::new(), Vec::new(), Vec::new());
    for (name, job) in job::compile_orderings(query, &context.settings)? {
        let runtime = Runtime::new(&job, context);
        let summary = runtime.write(&Nowhere, &PartStatistics::new(&job, true))?;
        let profile = runtime.profile();
        rows.push(row(name, &profile, &summary));
        reducers.push((name.into(), summary.parts));
        profiles.push(profile);
    }
    let columns = [
        ("plan", types::TEXT),
        ("reducers", DataType::Int64),
        ("seconds", DataType::Float64),
        ("shuffle_bytes", DataType::Int64),
        ("spilled_bytes", DataType::Int64),
        ("skew", DataType::Float64),
        ("sorted_within", DataType::Boolean),
        ("globally_ordered", DataType::Boolean),
        ("rows_per_reducer", types::list(DataType::Int64)),
    ];
    let columns = columns.map(|(name, data_type)| Column::new(name, data_type)).to_vec();
    let cells = |(at, column): (usize, &Column)| {
        Value::column(&rows.iter().map(|row| &row[at]).collect::<Vec<_>>(), &column.data_type)
    };
    let rows = Batch::new(columns.iter().enumerate().map(cells).collect::<Result<_>>()?, rows.len());
    Ok(Comparison { columns, rows, reducers, profiles })
}

fn row(name: &str, profile: &Profile, summary: &PartSummary) -> [Value; 9] {
    let integer = |number: u64| Value::Integer(number.into());
    let rounded = |number: f64, scale: f64| Value::float((number * scale).round() / scale);
    let rows: Vec<_> = summary.parts.iter().map(|part| part.0).collect();
    let mean = rows.iter().sum::<u64>() as f64 / rows.len() as f64;
    let skew = if mean > 0.0 { rows.iter().copied().max().unwrap_or(0) as f64 / mean } else { 1.0 };
    [
        Value::Text(name.into()),
        integer(rows.len() as u64),
        rounded(profile.seconds, 1e4),
        integer(profile.stages.iter().map(|stage| stage.counters.shuffle_bytes).sum()),
        integer(profile.stages.iter().map(|stage| stage.counters.spilled_bytes).sum()),
        rounded(skew, 1e3),
        Value::Boolean(summary.sorted_within),
        Value::Boolean(summary.globally_ordered),
        Value::Nested(rows.into_iter().map(integer).collect()),
    ]
}

/// A sink that drops its rows.
struct Nowhere;

impl Sink for Nowhere {
    fn begin(&self, _: &Layout) -> Result<()> {
        Ok(())
    }

    fn encoder(&self) -> Box<dyn Encoder + '_> {
        Box::new(Nowhere)
    }

    fn commit(&self, _: &[KeyRange]) -> Result<()> {
        Ok(())
    }
}

impl Encoder for Nowhere {
    fn push(&mut self, _: usize, _: Batch, _: &mut EmitChunk) -> Result<()> {
        Ok(())
    }

    fn flush(&mut self, _: &mut EmitChunk) -> Result<()> {
        Ok(())
    }
}
