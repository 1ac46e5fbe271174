//! Writes one file, wherever it goes. It knows nothing of the commit that makes the file visible.

use std::io::{self, Write};
use std::sync::Arc;

use super::options::OutputFormat;
use super::protocol::PendingWrite;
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
    name: Arc<str>,
    format: Arc<dyn FileFormat>,
    out: Counted,
    file: Box<dyn FileWriter>,
}

impl PartWriter {
    pub fn new(format: Arc<dyn FileFormat>, outlet: Box<dyn Outlet>, name: &str) -> Result<Self> {
        let mut out = Counted { outlet, bytes: 0 };
        let file = format.begin(&mut out).map_err(|cause| write_error(name, &cause))?;
        Ok(Self { name: name.into(), format, out, file })
    }

    /// About the size that the file would have if it ended now.
    pub fn bytes(&self) -> u64 {
        self.out.bytes + self.file.footer_bytes()
    }

    /// Makes the block the file's next. Where it can, it only reserves the place, and returns the write.
    pub fn append(&mut self, block: Block) -> Result<Option<PendingWrite>> {
        let (name, format) = (self.name.clone(), self.format.clone());
        let failed = move |cause| write_error(&name, &cause);
        self.file.place(&block, &mut self.out).map_err(&failed)?;
        let Some(extent) = self.out.outlet.reserve(block.bytes()).map_err(&failed)? else {
            block.buffers.iter().try_for_each(|buffer| self.out.write_all(buffer)).map_err(failed)?;
            format.recycle(block.buffers);
            return Ok(None);
        };
        self.out.bytes += block.bytes();
        Ok(Some(Box::new(move || extent.fill(&block.buffers).map(|()| format.recycle(block.buffers)).map_err(failed))))
    }

    /// Returns the file's size. Writes that [`PartWriter::append`] has returned may still be under way.
    pub fn finish(mut self) -> Result<u64> {
        let closed = self.file.finish(&mut self.out).and_then(|()| self.out.outlet.close());
        closed.map(|()| self.out.bytes).map_err(|cause| write_error(&self.name, &cause))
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
