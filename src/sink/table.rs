//! The sink of `CREATE TABLE AS` and `INSERT`.

use std::sync::{Arc, Mutex};

use super::protocol::{Chunk, EmitChunk, Encoder, KeyRange, Layout, Sink};
use crate::context::lock;
use crate::data::Batch;
use crate::error::Result;
use crate::spill::spool::Spool;

/// Appends a job's rows, in order, to a [`Spool`].
pub struct SpoolSink(Arc<Mutex<Spool>>);

impl SpoolSink {
    pub fn new(spool: Spool) -> Self {
        Self(Arc::new(Mutex::new(spool)))
    }

    pub fn into_spool(self) -> Spool {
        lock(&self.0).clone()
    }
}

impl Sink for SpoolSink {
    fn begin(&self, _: &Layout) -> Result<()> {
        Ok(())
    }

    fn encoder(&self) -> Box<dyn Encoder + '_> {
        Box::new(self)
    }

    fn commit(&self, _: &[KeyRange]) -> Result<()> {
        Ok(())
    }
}

impl Encoder for &SpoolSink {
    fn push(&mut self, _: usize, batch: Batch, emit: &mut EmitChunk) -> Result<()> {
        let (batch, spool) = (batch.compact()?, self.0.clone());
        emit(Chunk::in_order(batch.bytes(), move || lock(&spool).push(batch)))
    }

    fn flush(&mut self, _: &mut EmitChunk) -> Result<()> {
        Ok(())
    }
}
