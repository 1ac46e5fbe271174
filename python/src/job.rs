//! Runs a session's work on a thread of its own, while the caller waits without the GIL and listens for signals.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use mrsql::cli::binding::{self, Progress};
use mrsql::{Canceller, Error, ErrorKind, Session};
use pyo3::prelude::*;

use crate::error::{OrRaise, from_python, invalid};

/// How often a caller looks for signals.
const TICK: Duration = Duration::from_millis(50);
/// How long Ctrl-C waits for the job to clean up. One that is inside a user's function ends later, by itself.
const INTERRUPT_GRACE: Duration = Duration::from_millis(400);
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// A job that ends sooner shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);

/// It is locked only with the GIL held, so that `os.fork` never finds it locked.
static JOBS: Mutex<Vec<Weak<Running>>> = Mutex::new(Vec::new());
static IS_EXITING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_CALLED_BACK: Cell<bool> = const { Cell::new(false) };
}

/// Lives for as long as a job's thread does.
struct Running {
    canceller: Canceller,
    process: u32,
}

/// The caller's end. Dropping it stops the job, and does not wait.
pub struct Job<T> {
    /// `None` once dropped.
    items: Option<Receiver<T>>,
    running: Weak<Running>,
    process: u32,
    progress: Progress,
}

/// Why no item came.
pub enum Stop {
    Interrupted(PyErr),
    Failed(Error),
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T: Send + 'static> Job<T> {
    pub fn start(
        py: Python,
        session: Session,
        work: impl FnOnce(Session, &SyncSender<T>) + Send + 'static,
    ) -> PyResult<Self> {
        let ((sender, items), process) = (sync_channel(1), std::process::id());
        let progress = Progress::new(session.canceller());
        let running = Arc::new(Running { canceller: session.canceller(), process });
        let job = Self { items: Some(items), running: Arc::downgrade(&running), process, progress };
        let mut jobs = lock(&JOBS);
        jobs.retain(|job| job.strong_count() > 0);
        jobs.push(job.running.clone());
        drop(jobs);

        let thread = std::thread::Builder::new().name("mrsql".into()).spawn(move || {
            let _watch = binding::watch_memory(&session);
            work(session, &sender);
            drop((sender, running));
        });
        thread.map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start a thread: {cause}"))).or_raise(py)?;
        Ok(job)
    }

    /// Waits for the next item. Meanwhile it calls `show` with each line of progress.
    pub fn next(&mut self, py: Python, show: Option<&Bound<PyAny>>) -> Result<T, Stop> {
        let ended = |message| Stop::Failed(invalid(message));
        let Some(items) = self.items.as_mut().filter(|_| self.process == std::process::id()) else {
            return Err(ended("the result was being read when the process forked, and stays with the parent"));
        };
        let started = Instant::now();
        loop {
            let waiting = &mut *items;
            match py.detach(move || waiting.recv_timeout(TICK)) {
                Ok(item) => return Ok(item),
                Err(RecvTimeoutError::Disconnected) => return Err(ended("the query was interrupted")),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let shown = show.filter(|_| started.elapsed() >= PATIENCE).zip(self.progress.line());
            let heard =
                py.check_signals().and_then(|()| shown.map_or(Ok(()), |(show, line)| show.call1((line,)).map(drop)));
            heard.map_err(Stop::Interrupted)?;
        }
    }

    /// Stops the job, and gives the item that it ends with, if that comes soon.
    pub fn interrupt(&mut self, py: Python) -> Option<T> {
        let (items, running) = (self.items.as_mut()?, &self.running);
        py.detach(move || {
            cancel(running);
            items.recv_timeout(INTERRUPT_GRACE).ok()
        })
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            cancel(&self.running);
        } else {
            // Its lock may be held by a thread that the fork has left behind.
            std::mem::forget(self.items.take());
        }
    }
}

impl Stop {
    pub fn raise(self, py: Python) -> PyErr {
        match self {
            Self::Interrupted(exception) => exception,
            Self::Failed(error) => crate::error::to_python(py, &error),
        }
    }
}

/// False if the job has ended, or is another process's.
fn cancel(job: &Weak<Running>) -> bool {
    job.upgrade().filter(|job| job.process == std::process::id()).map(|job| job.canceller.cancel()).is_some()
}

/// Runs work that has one result.
pub fn run<T: Send + 'static>(
    py: Python,
    session: Session,
    show: Option<&Bound<PyAny>>,
    work: impl FnOnce(Session) -> mrsql::Result<T> + Send + 'static,
) -> PyResult<T> {
    let mut job = Job::start(py, session, |session, sender| drop(sender.send(work(session))))?;
    let outcome = job.next(py, show).inspect_err(|_| drop(job.interrupt(py)));
    outcome.map_err(|stop| stop.raise(py))?.or_raise(py)
}

/// Marks this thread while it runs code that may be the user's. None starts once the interpreter is exiting.
pub fn called_back<T>(work: impl FnOnce() -> mrsql::Result<T>) -> mrsql::Result<T> {
    if IS_EXITING.load(Relaxed) {
        return Err(exiting());
    }
    let outer = IS_CALLED_BACK.replace(true);
    let outcome = work();
    IS_CALLED_BACK.set(outer);
    outcome
}

/// Takes the GIL on one of a job's threads.
pub fn call_python<T>(work: impl FnOnce(Python) -> PyResult<T>) -> mrsql::Result<T> {
    called_back(|| {
        Python::try_attach(|py| work(py).map_err(|exception| from_python(py, exception)))
            .unwrap_or_else(|| Err(exiting()))
    })
}

fn exiting() -> Error {
    Error::new(ErrorKind::Cancelled, "cancelled, since Python is exiting")
}

/// Whether a job is waiting for the code that asks.
#[pyfunction]
pub fn is_called_back() -> bool {
    IS_CALLED_BACK.get()
}

/// Cancels every job, and lets them leave Python before the interpreter goes.
#[pyfunction]
pub fn stop_jobs(py: Python) {
    let jobs = lock(&JOBS).clone();
    IS_EXITING.store(true, Relaxed);
    py.detach(|| {
        let started = Instant::now();
        while jobs.iter().filter(|job| cancel(job)).count() > 0 && started.elapsed() < EXIT_GRACE {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
    // A later exit handler may still run queries of its own.
    IS_EXITING.store(false, Relaxed);
}
