//! Where files are kept. Every read of a table's bytes, and every listing, goes through here.

pub mod durable;
mod file;
pub mod hidden;
mod list;
mod logged;
pub mod output;
mod pipe;
#[cfg(feature = "s3")]
pub mod s3;
pub mod spill;
pub mod staging;
mod version;

use std::io::Read;

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::data::Registered;
use crate::error::Result;
pub use file::{Expected, OpenFile, StoredFile, read_error};
pub use list::{Listing, Store, check_scheme, files_in, is_standard_input};
use pipe::Pipe;

/// The bytes behind one path.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Input {
    File(StoredFile),
    Pipe(Registered<Pipe>),
}

impl Input {
    pub fn name(&self) -> &str {
        match self {
            Self::File(file) => &file.name,
            Self::Pipe(pipe) => &pipe.name,
        }
    }

    /// `None` for a pipe.
    pub fn size(&self) -> Option<u64> {
        if let Self::File(file) = self { Some(file.size) } else { None }
    }

    /// The bytes from the start. Pass its errors to [`read_error`].
    pub fn reader(&self, context: &Context) -> Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::File(file) => Box::new(file.open()?.reader(0)),
            Self::Pipe(pipe) => Box::new(pipe.code.reader(context)),
        })
    }

    /// The same bytes, readable at any position. A pipe is copied to a temporary file.
    pub fn to_file(&self, context: &Context) -> Result<StoredFile> {
        match self {
            Self::File(file) => Ok(file.clone()),
            Self::Pipe(pipe) => pipe.code.to_file(context),
        }
    }

    /// Whether opening it takes no request, and waits for no writer.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::File(file) if file.modified_ns().is_some())
    }

    /// Starts to fetch what opening a table reads of it. The bytes are held until the result is dropped.
    pub fn prepare(&self) -> Option<Box<dyn Send>> {
        if let Self::File(file) = self { file.prepare() } else { None }
    }

    /// Says that it will be read more than once.
    pub fn expect_rescan(&self) {
        if let Self::Pipe(pipe) = self {
            pipe.code.keep_all();
        }
    }
}
