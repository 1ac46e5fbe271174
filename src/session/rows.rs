//! A query's result, as a stream of Arrow record batches.
//!
//! The statement runs on a thread of its own, and waits while the reader is one batch behind.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use super::Session;
use super::engine::Engine;
use super::export::Export;
use crate::context::{Monitor, lock};
use crate::counters::Profile;
use crate::data::foreign::ArrowTypes;
use crate::error::{Error, Result};

/// The batches of a running query, in the query's order. Dropping it stops the query.
///
/// JSON is text, and every field is nullable. After an error there are no more items.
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
    pub(super) fn start(
        engine: Arc<Mutex<Engine>>,
        arrow_types: ArrowTypes,
        run: impl FnOnce(&mut Engine, &mut Export) -> Result<Vec<Profile>> + Send + 'static,
    ) -> Result<Self> {
        lock(&engine).start_afresh();
        let monitor = lock(&engine).monitor.clone();
        let (sender, batches) = sync_channel(1);
        let thread = std::thread::Builder::new()
            .spawn(move || run(&mut lock(&engine), &mut Export::new(arrow_types, Some(sender))));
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

    /// The remarks that the query has left so far, as [`Session::notices`] gives them.
    pub fn notices(&self) -> Vec<String> {
        lock(&self.monitor.notices).clone()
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
