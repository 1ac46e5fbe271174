//! A sink that hands over a result as Arrow record batches, in order. The workers convert them.

use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};

use super::engine::Destination;
use crate::context::{Context, lock};
use crate::data::foreign::{self, ArrowTypes};
use crate::data::{Batch, Column, compact};
use crate::error::{Error, Result};
use crate::sink::{Chunk, EmitChunk, Encoder, KeyRange, Layout, Sink};

/// Takes a statement's batches. The last is empty, so that even a result with no rows has its schema.
#[derive(Clone)]
pub struct Export {
    arrow_types: ArrowTypes,
    /// Without a reader, all batches are kept, outside the memory limit.
    reader: Option<SyncSender<RecordBatch>>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    kept: Vec<RecordBatch>,
    has_sent: bool,
}

impl Export {
    pub fn new(arrow_types: ArrowTypes, reader: Option<SyncSender<RecordBatch>>) -> Self {
        Self { arrow_types, reader, state: Arc::default() }
    }

    /// The schema and the batches that were kept, if the statement had a result.
    pub fn into_kept(self) -> Option<(SchemaRef, Vec<RecordBatch>)> {
        let mut batches = std::mem::take(&mut lock(&self.state).kept);
        Some((batches.pop()?.schema(), batches))
    }

    fn take(&self, batch: RecordBatch) -> Result<()> {
        let Some(reader) = &self.reader else {
            lock(&self.state).kept.push(batch);
            return Ok(());
        };
        lock(&self.state).has_sent |= batch.num_rows() > 0;
        reader.send(batch).map_err(|_| Error::closed())
    }
}

impl Destination for Export {
    fn sink(&mut self, columns: &[Column], _: &Context) -> Result<Box<dyn Sink>> {
        lock(&self.state).kept.clear();
        Ok(Box::new(ExportSink { export: self.clone(), schema: foreign::schema(columns, self.arrow_types) }))
    }
}

#[derive(Clone)]
struct ExportSink {
    export: Export,
    schema: SchemaRef,
}

impl Sink for ExportSink {
    fn begin(&self, _: &Layout) -> Result<()> {
        Ok(())
    }

    fn encoder(&self) -> Box<dyn Encoder + '_> {
        Box::new(self.clone())
    }

    fn commit(&self, _: &[KeyRange]) -> Result<()> {
        self.export.take(RecordBatch::new_empty(self.schema.clone()))
    }

    fn can_restart(&self) -> bool {
        !lock(&self.export.state).has_sent
    }
}

impl Encoder for ExportSink {
    fn push(&mut self, _: usize, mut batch: Batch, emit: &mut EmitChunk) -> Result<()> {
        if batch.rows == 0 {
            return Ok(());
        }
        for (column, field) in batch.columns.iter_mut().zip(self.schema.fields()) {
            // Classic text is a copy in any case. The rest of a sliced buffer is kept as the next batches.
            let is_copied = matches!(field.data_type(), DataType::Utf8 | DataType::Binary);
            let is_kept_whole = self.export.reader.is_none() && field.data_type().is_primitive();
            if !is_copied && !is_kept_whole {
                *column = compact(column)?;
            }
        }
        let (export, rows) = (self.export.clone(), foreign::export(&batch, &self.schema)?);
        emit(Chunk::in_order(batch.bytes(), move || export.take(rows)))
    }

    fn flush(&mut self, _: &mut EmitChunk) -> Result<()> {
        Ok(())
    }
}
