//! A sink that hands over batches as they are, in order.

use std::sync::{Arc, Mutex};

use crate::context::lock;
use crate::data::Batch;
use crate::error::Result;
use crate::sink::{Chunk, EmitChunk, Encoder, KeyRange, Layout, Sink};

/// Takes a result's batches, one at a time and in order.
pub trait Consumer: Send + 'static {
    fn take(&mut self, batch: Batch) -> Result<()>;

    fn finish(&mut self) -> Result<()>;

    /// Whether no row has gone where it cannot be taken back.
    fn can_restart(&self) -> bool;
}

/// It holds no rows: a batch waits for its turn in a [`Chunk`], which the runtime counts.
#[derive(Clone)]
pub struct ConsumerSink(Arc<Mutex<Box<dyn Consumer>>>);

impl ConsumerSink {
    pub fn new(consumer: impl Consumer) -> Self {
        Self(Arc::new(Mutex::new(Box::new(consumer))))
    }
}

impl Sink for ConsumerSink {
    fn begin(&self, _: &Layout) -> Result<()> {
        Ok(())
    }

    fn encoder(&self) -> Box<dyn Encoder + '_> {
        Box::new(self.clone())
    }

    fn commit(&self, _: &[KeyRange]) -> Result<()> {
        lock(&self.0).finish()
    }

    fn can_restart(&self) -> bool {
        lock(&self.0).can_restart()
    }
}

impl Encoder for ConsumerSink {
    fn push(&mut self, _: usize, batch: Batch, emit: &mut EmitChunk) -> Result<()> {
        let (consumer, batch) = (self.0.clone(), batch.compact()?);
        emit(Chunk::in_order(batch.bytes(), move || lock(&consumer).take(batch)))
    }

    fn flush(&mut self, _: &mut EmitChunk) -> Result<()> {
        Ok(())
    }
}

/// Drops the rows.
pub struct Discard;

impl Consumer for Discard {
    fn take(&mut self, _: Batch) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn can_restart(&self) -> bool {
        true
    }
}
