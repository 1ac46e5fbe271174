//! SQL over CSV and Parquet files, compiled to MapReduce stages.

mod aggregate;
mod context;
mod counters;
mod data;
mod error;
mod expr;
mod io;
mod job;
mod memory;
mod plan;
mod runtime;
mod settings;
mod shuffle;
mod sql;

pub use aggregate::Aggregate;
pub use arrow;
pub use counters::{Counters, Profile, StageProfile};
pub use error::{Error, ErrorKind, Result};
pub use settings::Settings;
pub use shuffle::Partitioner;
