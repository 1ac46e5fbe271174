//! A result as an Arrow IPC stream.

use std::io::Write;

use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;

use super::output::write_error;
use crate::data::foreign::{self, ArrowTypes};
use crate::data::{Batch, Column};
use crate::error::Result;
use crate::memory::MIB;
use crate::session::Consumer;

/// It holds a batch and a MiB. Until that much has left, the query can start again.
pub struct IpcStream {
    encoder: StreamWriter<Vec<u8>>,
    schema: SchemaRef,
    out: Box<dyn Write + Send>,
    has_left: bool,
}

impl IpcStream {
    pub fn new(out: Box<dyn Write + Send>, columns: &[Column]) -> Result<Self> {
        let schema = foreign::schema(columns, ArrowTypes::Classic);
        Ok(Self { encoder: StreamWriter::try_new(Vec::new(), &schema)?, schema, out, has_left: false })
    }

    fn release(&mut self) -> Result<()> {
        self.has_left = true;
        self.out.write_all(self.encoder.get_ref()).map_err(write_error)?;
        self.encoder.get_mut().clear();
        Ok(())
    }
}

impl Consumer for IpcStream {
    fn take(&mut self, batch: Batch) -> Result<()> {
        self.encoder.write(&foreign::export(&batch, &self.schema)?)?;
        if self.encoder.get_ref().len() >= MIB { self.release() } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<()> {
        self.encoder.finish()?;
        self.release()
    }

    fn can_restart(&self) -> bool {
        !self.has_left
    }
}
