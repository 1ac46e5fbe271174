//! Writes one file, wherever it goes. It knows nothing of the commit that makes the file visible.

use std::io::{self, Write};

use super::options::OutputFormat;
use crate::context::Context;
use crate::data::{Column, Order};
use crate::error::Result;
use crate::format::parquet::ParquetFormat;
use crate::format::text::encode::TextFormat;
use crate::format::writer::{Block, FileFormat, FileWriter};
use crate::storage::output::{Outlet, write_error};

impl OutputFormat {
    /// `sorted_by` is the order of each file's rows, by position among `columns`.
    pub fn open(
        &self,
        columns: &[Column],
        sorted_by: &[(usize, Order)],
        context: &Context,
    ) -> Result<Box<dyn FileFormat>> {
        Ok(match self {
            Self::Parquet(options) => Box::new(ParquetFormat::new(columns, sorted_by, options, context)?),
            Self::Text(options) => Box::new(TextFormat::new(columns, options, context)?),
        })
    }
}

/// One open file of some format.
pub struct PartWriter {
    /// What errors call it.
    name: String,
    out: Counted,
    file: Box<dyn FileWriter>,
    rows: u64,
}

/// What a finished file holds.
pub struct Written {
    pub rows: u64,
    pub bytes: u64,
}

impl PartWriter {
    pub fn new(format: &dyn FileFormat, outlet: Box<dyn Outlet>, name: String) -> Result<Self> {
        let mut out = Counted { outlet, bytes: 0 };
        let file = format.begin(&mut out).map_err(|cause| write_error(&name, &cause))?;
        Ok(Self { name, out, file, rows: 0 })
    }

    pub fn append(&mut self, block: Block) -> Result<()> {
        self.rows += block.rows as u64;
        self.file.append(block, &mut self.out).map_err(|cause| write_error(&self.name, &cause))
    }

    pub fn finish(mut self) -> Result<Written> {
        let closed = self.file.finish(&mut self.out).and_then(|()| self.out.outlet.close());
        closed.map_err(|cause| write_error(&self.name, &cause))?;
        Ok(Written { rows: self.rows, bytes: self.out.bytes })
    }
}

struct Counted {
    outlet: Box<dyn Outlet>,
    bytes: u64,
}

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.outlet.write(bytes)?;
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.outlet.flush()
    }
}
