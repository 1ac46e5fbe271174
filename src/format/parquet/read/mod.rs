//! Reads a file's footer, then its row groups as batches.
//!
//! A [`Reader`] asks each column for the rows that its filter has kept. A column takes them from
//! its pages, which are read and decompressed only as far as they are needed.

mod bloom;
mod body;
mod chunk;
mod columns;
mod conversions;
mod convert;
mod extent;
mod flat;
mod footer;
mod index;
pub mod metadata;
mod nested;
mod pages;
mod scan;
mod selection;
mod slice;
mod staged;
mod statistics;
mod text;
mod values;

use std::fmt::Display;

pub use conversions::Conversions;
pub use footer::Footer;
pub use scan::Reader;

use crate::error::Error;

fn damaged(what: impl Display) -> Error {
    Error::data(format!("the file is damaged: {what}"))
}

/// Calls the `parquet` crate, which panics on some damaged files.
fn guarded<T, E: Display>(call: impl FnOnce() -> Result<T, E>) -> Result<T, Error> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call));
    outcome.map_err(|_| damaged("its structure makes no sense"))?.map_err(damaged)
}
