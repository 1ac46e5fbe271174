//! A query's result, as a stream of Arrow record batches.
//!
//! The statement runs on a thread of its own, and waits while the reader is one batch behind.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};

use super::consumer::{Consumer, ConsumerSink};
use super::engine::{Destination, Engine};
use super::{Session, run_script};
use crate::context::{Context, Monitor, lock};
use crate::counters::Profile;
use crate::data::{Batch, Column, plain, types};
use crate::error::{Error, Result};
use crate::expr::cast_column;
use crate::sink::Sink;

/// The batches of a running query, in the query's order. Dropping it stops the query.
///
/// Text and JSON are `Utf8View`, and every field is nullable. After an error there are no more items.
pub struct Rows<'session> {
    schema: SchemaRef,
    /// Taken early, since the schema is only certain once a batch has left.
    first: Option<RecordBatch>,
    /// `None` once the statement has ended.
    running: Option<Running>,
    monitor: Arc<Monitor>,
    profile: Option<Profile>,
    session: PhantomData<&'session mut Session>,
}

struct Running {
    batches: Receiver<RecordBatch>,
    thread: JoinHandle<Result<Vec<Profile>>>,
}

impl Rows<'_> {
    pub(super) fn start(engine: Arc<Mutex<Engine>>, sql: String) -> Result<Self> {
        let monitor = lock(&engine).monitor.clone();
        let (sender, batches) = sync_channel(1);
        let thread =
            std::thread::Builder::new().spawn(move || run_script(&mut lock(&engine), &sql, &mut sender.clone()));
        let thread = thread.map_err(|cause| Error::io("start a thread", &cause))?;
        let (schema, running) = (Arc::new(Schema::empty()), Some(Running { batches, thread }));
        let mut rows = Self { schema, first: None, running, monitor, profile: None, session: PhantomData };
        rows.first = rows.next().transpose()?;
        Ok(rows)
    }

    /// The result's names and types. A statement with no result, such as `COPY`, has no fields.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// What the last query did, once every batch has been taken.
    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref()
    }

    fn end(&mut self) -> Result<()> {
        if let Some(Running { batches, thread }) = self.running.take() {
            drop(batches);
            self.profile = thread.join().map_err(|_| Error::internal("the query's thread panicked"))??.pop();
        }
        Ok(())
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(first) = self.first.take() {
            return Some(Ok(first));
        }
        for batch in &self.running.as_ref()?.batches {
            self.schema = batch.schema();
            if batch.num_rows() > 0 {
                return Some(Ok(batch));
            }
        }
        self.end().err().map(Err)
    }
}

impl Drop for Rows<'_> {
    fn drop(&mut self) {
        self.monitor.cancelled.store(true, Relaxed);
        // Nobody is left to hear how it ended.
        let _ = self.end();
    }
}

impl std::fmt::Debug for Rows<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rows").field("schema", &self.schema).finish_non_exhaustive()
    }
}

impl Destination for SyncSender<RecordBatch> {
    fn sink(&mut self, columns: &[Column], _: &Context) -> Result<Box<dyn Sink>> {
        let fields: Vec<_> =
            columns.iter().map(|c| Field::new(&c.name, types::without_json(&c.data_type), true)).collect();
        let schema = Arc::new(Schema::new(fields));
        Ok(Box::new(ConsumerSink::new(Feed { schema, sender: self.clone(), has_sent: false })))
    }
}

struct Feed {
    schema: SchemaRef,
    sender: SyncSender<RecordBatch>,
    has_sent: bool,
}

impl Feed {
    fn send(&self, batch: RecordBatch) -> Result<()> {
        self.sender.send(batch).map_err(|_| Error::closed())
    }
}

impl Consumer for Feed {
    fn take(&mut self, batch: Batch) -> Result<()> {
        self.has_sent |= batch.rows > 0;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
        let columns = batch.columns.iter().zip(self.schema.fields());
        let columns = columns.map(|(column, field)| cast_column(&plain(column), field.data_type()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns.collect::<Result<_>>()?, &options);
        self.send(batch.map_err(Error::internal)?)
    }

    /// An empty batch carries the schema of a result with no rows.
    fn finish(&mut self) -> Result<()> {
        self.send(RecordBatch::new_empty(self.schema.clone()))
    }

    fn can_restart(&self) -> bool {
        !self.has_sent
    }
}
