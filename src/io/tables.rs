//! Turns paths and options into a [`Source`], and remembers which guesses about it proved wrong.

use std::sync::Arc;

use super::source::Source;
use crate::context::Context;
use crate::data::Scalar;
use crate::error::{Error, Result, Revision};

/// The formats that a table can be read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Csv,
    Parquet,
    Json,
    Lines,
}

/// A session's way to its files.
#[derive(Debug, Default)]
pub struct Tables {}

impl Tables {
    /// The table that files, globs, folders or a pipe hold. With no `format`, names and bytes decide it.
    pub fn open(
        &self,
        format: Option<Format>,
        paths: &[String],
        options: &[(String, Scalar)],
        context: &Context,
    ) -> Result<Arc<Source>> {
        let _ = (format, paths, options, context);
        Err(Error::unsupported("reading"))
    }

    /// Takes in what a failed run found out. True if binding and running the statement again can do better.
    pub fn revise(&self, revision: &Revision) -> bool {
        let _ = revision;
        false
    }

    /// Forgets the last statement's tables and revisions.
    pub fn reset(&self) {}
}
