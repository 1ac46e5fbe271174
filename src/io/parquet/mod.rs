//! Parquet files.

use std::ops::Range;
use std::sync::Arc;

use crate::context::Context;
use crate::data::{Column, Emit};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::io::source::Estimate;
use crate::io::store::OpenFile;

/// A file's schema and row groups. It holds no descriptor.
#[derive(Debug)]
pub struct Footer {
    pub columns: Vec<Column>,
}

impl Footer {
    pub fn read(_file: &OpenFile, _context: &Context) -> Result<Self> {
        Err(Error::unsupported("Parquet"))
    }

    pub fn estimate(&self) -> Estimate {
        Estimate::default()
    }

    /// The rows of each row group.
    pub fn group_rows(&self) -> &[usize] {
        &[]
    }

    /// About how many bytes these columns of a row group take when decoded.
    pub fn group_bytes(&self, _group: usize, _columns: &[usize]) -> usize {
        0
    }

    /// False if statistics show that no row of the group passes `filter`.
    pub fn may_match(&self, _group: usize, _filter: &Expr) -> bool {
        true
    }

    /// The memory that the footer holds.
    pub fn bytes(&self) -> usize {
        0
    }
}

/// One worker's way into one file. Columns and expressions go by position in [`Footer::columns`].
pub struct Reader {}

impl Reader {
    pub fn new(
        _file: OpenFile,
        _footer: Arc<Footer>,
        _columns: &[usize],
        _filter: Option<&Expr>,
        _context: &Context,
    ) -> Result<Self> {
        Ok(Self {})
    }

    /// From now on, rows that fail `hint` may be dropped.
    pub fn read(
        &mut self,
        _group: usize,
        _rows: Range<usize>,
        _hint: &dyn Fn() -> Option<Expr>,
        _emit: &mut Emit,
    ) -> Result<()> {
        Err(Error::unsupported("Parquet"))
    }
}
