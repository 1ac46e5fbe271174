//! A result's rows: all of them in memory, or a stream that runs a few batches ahead of its reader.

use std::sync::{Arc, Mutex};

use mrsql::arrow::array::RecordBatch;
use mrsql::arrow::datatypes::SchemaRef;
use mrsql::{ArrowTypes, Error, ErrorKind, Profile, Relation, Session};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList};

use crate::error::{OrRaise, invalid};
use crate::job::{Job, Stop, lock};
use crate::{frames, stream, tuples};

/// A profile as JSON, and the remarks for the user.
pub type Ending = (Option<String>, Vec<String>);

pub fn ending(profile: Option<&Profile>, notices: Vec<String>) -> Ending {
    (profile.and_then(|profile| serde_json::to_string(profile).ok()), notices)
}

#[pyclass(frozen, module = "mrsql._native")]
pub struct Rows {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl Rows {
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { schema, batches }
    }
}

#[pymethods]
impl Rows {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let _ = requested_schema;
        stream::export(py, self.schema.clone(), self.batches.clone().into_iter().map(Ok))
    }

    fn columns(&self) -> Vec<(String, String)> {
        crate::session::columns(&self.schema)
    }

    fn tuples<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let rows = PyList::empty(py);
        for batch in &self.batches {
            py.check_signals()?;
            tuples::append(&rows, batch)?;
        }
        Ok(rows)
    }

    fn for_frames(&self, py: Python) -> PyResult<Self> {
        let schema = frames::adapt(&RecordBatch::new_empty(self.schema.clone())).or_raise(py)?.schema();
        Ok(Self::new(schema, self.batches.iter().map(frames::adapt).collect::<mrsql::Result<_>>().or_raise(py)?))
    }
}

enum Event {
    Start(SchemaRef),
    Batch(RecordBatch),
    End(Ending),
}

/// Any thread may read it, one at a time.
struct Reader {
    /// `None` while a thread waits for it, and after the end.
    job: Option<Job<mrsql::Result<Event>>>,
    has_ended: bool,
    on_end: Option<Py<PyAny>>,
}

#[pyclass(frozen, module = "mrsql._native")]
pub struct Stream {
    schema: SchemaRef,
    reader: Arc<Mutex<Reader>>,
}

impl Stream {
    /// Waits for the first batch, since only then is the schema certain. `on_end` is called with the [`Ending`].
    pub fn start(
        session: Session,
        relation: Relation,
        arrow_types: ArrowTypes,
        show: Option<&Bound<PyAny>>,
        on_end: Bound<PyAny>,
    ) -> PyResult<Self> {
        let py = on_end.py();
        let mut job = Job::start(py, session, move |session, sender| {
            let mut rows = match session.into_rows(&relation, arrow_types) {
                Ok(rows) => rows,
                Err(error) => return drop(sender.send(Err(error))),
            };
            let start = std::iter::once(Ok(Event::Start(rows.schema())));
            if start.chain(rows.by_ref().map(|batch| batch.map(Event::Batch))).all(|event| sender.send(event).is_ok()) {
                let _ = sender.send(Ok(Event::End(ending(rows.profile(), rows.notices()))));
            }
        })?;
        let Event::Start(schema) = job.next(py, show).map_err(|stop| stop.raise(py))?.or_raise(py)? else {
            return Err(Error::new(ErrorKind::Internal, "a stream began without its schema")).or_raise(py);
        };
        let reader = Reader { job: Some(job), has_ended: false, on_end: Some(on_end.unbind()) };
        Ok(Self { schema, reader: Arc::new(Mutex::new(reader)) })
    }
}

/// A stream that has failed goes on failing, so that it never seems whole.
fn read(py: Python, reader: &Mutex<Reader>) -> Result<Option<RecordBatch>, Stop> {
    let (job, has_ended) = {
        let mut reader = lock(reader);
        (reader.job.take(), reader.has_ended)
    };
    let Some(mut job) = job else {
        let refusal = invalid("the stream has failed, or another thread is reading it");
        return if has_ended { Ok(None) } else { Err(Stop::Failed(refusal)) };
    };
    match job.next(py, None)?.map_err(Stop::Failed)? {
        Event::Batch(batch) => {
            lock(reader).job = Some(job);
            Ok(Some(batch))
        }
        Event::Start(_) => Err(Stop::Failed(Error::new(ErrorKind::Internal, "a stream began twice"))),
        Event::End(ending) => {
            lock(reader).has_ended = true;
            let on_end = lock(reader).on_end.take();
            on_end.map(|on_end| on_end.call1(py, ending)).transpose().map_err(Stop::Interrupted)?;
            Ok(None)
        }
    }
}

#[pymethods]
impl Stream {
    /// No rows, under the stream's schema.
    fn empty(&self) -> Rows {
        Rows::new(self.schema.clone(), Vec::new())
    }

    /// The next batch.
    fn read(&self, py: Python) -> PyResult<Option<Rows>> {
        let batch = read(py, &self.reader).map_err(|stop| stop.raise(py))?;
        Ok(batch.map(|batch| Rows::new(self.schema.clone(), vec![batch])))
    }

    /// The batches that are left, for a library that reads them from any thread, with or without the GIL.
    fn export<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = self.reader.clone();
        let next = move |py: Python| {
            read(py, &reader).map_err(|stop| match stop {
                Stop::Failed(error) => error,
                Stop::Interrupted(exception) => {
                    // Only a text can pass through the library, so Ctrl-C is raised again behind it.
                    if exception.is_instance_of::<pyo3::exceptions::PyKeyboardInterrupt>(py) {
                        // SAFETY: it only sets a flag, and may be called at any time.
                        unsafe { pyo3::ffi::PyErr_SetInterrupt() };
                    }
                    crate::error::from_python(py, exception)
                }
            })
        };
        let next = move || Python::try_attach(&next).unwrap_or_else(|| Err(invalid("Python is exiting"))).transpose();
        stream::export(py, self.schema.clone(), std::iter::from_fn(next))
    }
}
