//! The bridge between the engine's threads and asynchronous requests.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

use crate::context::Monitor;
use crate::error::{Error, ErrorKind, Result};

/// How many requests of one kind, such as the deletes of a commit, are under way at once.
const CONCURRENT_REQUESTS: usize = 32;

/// Its threads decrypt and sign, which costs a fraction of what the engine does with the same bytes.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).div_ceil(4).max(2);
    let runtime = Builder::new_multi_thread().worker_threads(threads).thread_name("s3").enable_all().build();
    runtime.expect("the system can start threads for S3")
});

/// Work that has started. Dropping the task stops it.
#[derive(Debug)]
pub struct Task<T> {
    outcome: Receiver<Result<T>>,
    handle: AbortHandle,
}

impl<T: Send + 'static> Task<T> {
    pub fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        let (sender, outcome) = sync_channel(1);
        Self { outcome, handle: RUNTIME.spawn(async move { sender.send(work.await).is_ok() }).abort_handle() }
    }

    /// Gives the outcome, once. Fails if the statement is cancelled first.
    pub fn wait(&self, monitor: &Monitor) -> Result<T> {
        loop {
            if let Some(outcome) = self.wait_for(Duration::from_millis(50)) {
                return outcome;
            }
            if monitor.cancelled.load(Relaxed) {
                return Err(Error::new(ErrorKind::Cancelled, "cancelled"));
            }
        }
    }

    pub fn wait_for(&self, patience: Duration) -> Option<Result<T>> {
        match self.outcome.recv_timeout(patience) {
            Ok(outcome) => Some(outcome),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(Error::internal("a request to S3 stopped unanswered"))),
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

/// Runs a request for each item, several at once, until one fails.
pub async fn for_all<T, F>(items: Vec<T>, request: impl FnMut(T) -> F) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    stream::iter(items).map(request).buffer_unordered(CONCURRENT_REQUESTS).try_collect().await
}
