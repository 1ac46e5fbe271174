//! SQL over CSV and Parquet files, compiled to MapReduce stages.
//!
//! A [`Session`] takes SQL and streams the result as Arrow record batches, within a memory limit.
//!
//! ```
//! use mrsql::arrow::array::AsArray;
//! use mrsql::arrow::datatypes::Int64Type;
//!
//! let mut session = mrsql::Session::new();
//! session.set("memory_limit", "256MiB")?;
//! session.register_table("sales", "testdata/sales.csv");
//! session.set_param("least", "400");
//!
//! let mut busiest = Vec::new();
//! let mut rows = session.query("SELECT city, count(*) AS n FROM sales GROUP BY city HAVING n > $least ORDER BY n DESC")?;
//! for batch in &mut rows {
//!     let batch = batch?;
//!     let (cities, counts) = (batch.column(0).as_string_view(), batch.column(1).as_primitive::<Int64Type>());
//!     busiest.extend((0..batch.num_rows()).map(|row| format!("{} {}", cities.value(row), counts.value(row))));
//! }
//! assert_eq!(busiest, ["Lisbon 580", "Kraków 405"]);
//!
//! let profile = rows.profile().expect("the query has ended");
//! assert_eq!(profile.stages[0].counters.map_input_records, 2025);
//! # Ok::<(), mrsql::Error>(())
//! ```
//!
//! A [`Relation`] is a program's own Arrow data, or a query that has yet to run, and takes a [`Mapper`] or a
//! [`Reducer`] as a further step. A program can also add a [`ScalarFunction`], an [`Aggregate`] or a [`Partitioner`],
//! and use it from SQL. The package's `examples` folder has one of each, and its `docs` folder has the manual.

#![warn(missing_docs)]

mod aggregate;
#[doc(hidden)]
pub mod cli;
mod cluster;
mod context;
mod counters;
mod data;
mod dataset;
mod error;
mod expr;
mod format;
#[cfg(fuzzing)]
pub mod fuzzing;
mod job;
mod memory;
mod plan;
mod rejects;
mod runtime;
mod session;
mod settings;
mod shuffle;
mod sink;
mod spill;
mod sql;
mod storage;
mod table;

pub use aggregate::Aggregate;
pub use arrow;
pub use counters::{Counters, Profile, StageProfile};
pub use data::foreign::ArrowTypes;
pub use error::{Error, ErrorKind, Result};
pub use expr::ScalarFunction;
pub use plan::{EmitRows, Mapper, Reducer};
pub use session::{Answer, Canceller, Collected, Rows, Session};
pub use settings::Settings;
pub use shuffle::Partitioner;
pub use sql::{Relation, parse_schema};
