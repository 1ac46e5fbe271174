//! Runs a job's stages on this machine.

mod group;
mod join;
mod top;
mod window;

use crate::context::Context;
use crate::counters::Profile;
use crate::data::Batch;
use crate::error::{Error, Result};
use crate::io::sink::{KeyRange, Sink};
use crate::job::Job;
use crate::plan::Query;

/// Runs the job into the sink, and commits it.
pub fn run(_: &Job, _: &Context, _: &dyn Sink) -> Result<Profile> {
    Err(Error::unsupported("running a query"))
}

/// The result of `EXPLAIN COMPARE`.
pub struct Comparison {
    pub columns: Vec<crate::data::Column>,
    pub rows: Batch,
    /// For each plan, its name, and each reducer's rows and key range.
    pub reducers: Vec<(String, Vec<(u64, KeyRange)>)>,
    pub profiles: Vec<Profile>,
}

/// Runs a query that ends in a sort three ways.
pub fn compare(_: Query, _: &Context) -> Result<Comparison> {
    Err(Error::unsupported("EXPLAIN COMPARE"))
}
