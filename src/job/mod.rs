//! Compiles a plan to MapReduce stages, and explains them.

mod group;
mod join;
mod window;

pub use group::Grouping;
pub use join::{JoinSide, JoinSpec};
pub use window::Windowing;

use crate::counters::Profile;
use crate::data::Scalar;
use crate::error::{Error, Result};
use crate::plan::Query;
use crate::settings::Settings;

pub struct Job;

/// What `COPY` asks of a job's last stage.
#[derive(Debug, Clone, Default)]
pub struct OutputShape {
    /// One file for each reducer.
    pub folder: bool,
    /// `SPLITS`, as written. The compiler converts them to the first sort key's type, and checks them.
    pub splits: Option<Vec<Scalar>>,
    pub split_ties: bool,
    /// `PARTITION_BY`, as positions among the query's columns.
    pub partition_by: Vec<usize>,
}

/// Rewrites the query's plan, and cuts it into stages.
pub fn compile(_: Query, _: &Settings, _: &OutputShape) -> Result<Job> {
    Err(Error::unsupported("running a query"))
}

/// The text of `EXPLAIN`, or with a profile, of `EXPLAIN ANALYZE`.
pub fn explain(_: &Job, _: Option<&Profile>) -> String {
    String::new()
}
