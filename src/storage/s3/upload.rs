//! Multipart uploads, which stay invisible until they are completed.
//!
//! Every file is one, however small, so that a job can send all of its output and then show it or
//! abort it. A job holds one part that it is filling, and parts in flight up to its window.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{PutPayload, PutPayloadMut};
use tokio::sync::{OwnedSemaphorePermit, RwLock, Semaphore, mpsc};

use super::bucket::{Bucket, Upload};
use super::task::{Task, for_all};
use crate::context::{Context, Monitor, lock};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{KIB, MIB, format_size};
use crate::storage::output::Outlet;

/// What begins the name of a job's folder of notes, in which tasks on a cluster list their uploads.
pub const ATTEMPTS: &str = "_attempts-";

/// S3's limits.
const LEAST_PART_BYTES: usize = 5 * MIB;
const MOST_PARTS: usize = 10_000;
const MOST_PARTS_IN_FLIGHT: usize = 32;
/// How long a failed or interrupted job waits for a server that does not answer.
const DISCARD_PATIENCE: Duration = Duration::from_secs(10);

static LIVE: Mutex<Vec<Weak<State>>> = Mutex::new(Vec::new());

/// One job's uploads. Dropping this aborts those that were neither completed nor released.
pub struct Uploads(Arc<State>);

struct State {
    bucket: Bucket,
    monitor: Arc<Monitor>,
    part_bytes: usize,
    /// One permit for each byte in flight.
    window: Arc<Semaphore>,
    window_bytes: usize,
    /// True until the uploads are discarded. Starting an upload, and the commit, hold it, so that neither is cut short.
    is_open: RwLock<bool>,
    /// The keys of the uploads to abort, by their ids.
    begun: Mutex<HashMap<String, String>>,
    committed: Mutex<HashSet<String>>,
    /// The prefix under which other processes note their uploads.
    notes: Mutex<Option<String>>,
    files: Mutex<Vec<Task<()>>>,
    sent: Mutex<Result<Vec<Upload>>>,
}

/// Aborts every upload of the process, which must exit next. A commit that has begun is finished first.
pub fn discard_all_uploads() {
    let live = lock(&LIVE);
    let tasks: Vec<_> = live.iter().filter_map(Weak::upgrade).map(|state| Task::start(state.discard())).collect();
    tasks.iter().for_each(|task| drop(task.wait_for(DISCARD_PATIENCE)));
    std::mem::forget(live);
}

impl Uploads {
    pub fn new(bucket: Bucket, context: &Context) -> Self {
        let window_bytes = (context.budget.shared_bytes / 4).clamp(LEAST_PART_BYTES, 256 * MIB);
        let state = Arc::new(State {
            bucket,
            monitor: context.monitor.clone(),
            part_bytes: (window_bytes / 8).max(LEAST_PART_BYTES),
            window: Arc::new(Semaphore::new(window_bytes)),
            window_bytes,
            is_open: RwLock::new(true),
            begun: Mutex::default(),
            committed: Mutex::default(),
            notes: Mutex::default(),
            files: Mutex::default(),
            sent: Mutex::new(Ok(Vec::new())),
        });
        let mut live = lock(&LIVE);
        live.retain(|state| state.strong_count() > 0);
        live.push(Arc::downgrade(&state));
        Self(state)
    }

    /// Starts a file, and waits until the server has agreed to it.
    pub fn create_now(&self, key: String) -> Result<ObjectWriter> {
        let (state, wanted) = (self.0.clone(), key.clone());
        let id = self.run(async move { state.begin(&wanted).await })?;
        Ok(self.send(key, Some(id)))
    }

    /// Starts a file. A failure shows at a later write, or in [`Uploads::finish`].
    pub fn create(&self, key: String) -> ObjectWriter {
        self.send(key, None)
    }

    fn send(&self, key: String, id: Option<String>) -> ObjectWriter {
        let (state, name) = (self.0.clone(), self.0.bucket.address(&key));
        let (sender, parts) = mpsc::unbounded_channel();
        lock(&self.0.files).push(Task::start(async move {
            let outcome = state.send(key, id, parts).await;
            match (&mut *lock(&state.sent), outcome) {
                (Ok(sent), Ok(upload)) => sent.push(upload),
                (sent @ Ok(_), Err(error)) => *sent = Err(error),
                _ => {}
            }
            Ok(())
        }));
        ObjectWriter { state: self.0.clone(), name, filling: buffer(), parts: 0, sender }
    }

    /// Waits until the files, which are all closed, have been sent.
    pub fn finish(&self) -> Result<Vec<Upload>> {
        loop {
            let Some(file) = lock(&self.0.files).pop() else { break };
            if let Err(error) = file.wait(&self.0.monitor) {
                lock(&self.0.files).push(file);
                return Err(error);
            }
        }
        lock(&self.0.sent).as_mut().map(std::mem::take).map_err(|error| error.clone())
    }

    /// Takes uploads that another process has sent.
    pub fn adopt(&self, uploads: Vec<Upload>) {
        lock(&self.0.begun).extend(uploads.iter().map(|upload| (upload.id.clone(), upload.key.clone())));
        lock(&self.0.sent).iter_mut().for_each(|sent| sent.extend_from_slice(&uploads));
    }

    /// Says that the objects under `prefix` list more uploads, to be aborted unless they are committed.
    pub fn watch_notes(&self, prefix: String) {
        *lock(&self.0.notes) = Some(prefix);
    }

    /// Runs `work`, which succeeds if it has completed the uploads or passed them on. Once it has begun, nothing
    /// cancels it.
    pub fn commit<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        let state = self.0.clone();
        self.run(async move {
            let _open = state.hold_open().await?;
            let outcome = work.await?;
            lock(&state.committed).extend(lock(&state.begun).drain().map(|(id, _)| id));
            Ok(outcome)
        })
    }

    fn run<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        Task::start(work).wait(&Monitor::default())
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        Task::start(self.0.clone().discard()).wait_for(DISCARD_PATIENCE);
    }
}

type Part = (PutPayload, OwnedSemaphorePermit);

impl State {
    async fn hold_open(&self) -> Result<impl Send> {
        Some(self.is_open.read().await)
            .filter(|open| **open)
            .ok_or_else(|| Error::new(ErrorKind::Cancelled, "cancelled"))
    }

    async fn begin(&self, key: &str) -> Result<String> {
        let _open = self.hold_open().await?;
        let id = self.bucket.begin_upload(key).await?;
        lock(&self.begun).insert(id.clone(), key.into());
        Ok(id)
    }

    async fn send(&self, key: String, id: Option<String>, mut parts: mpsc::UnboundedReceiver<Part>) -> Result<Upload> {
        let id = if let Some(id) = id { id } else { self.begin(&key).await? };
        let (upload, sent_bytes) = (&Upload { key, id, bytes: 0, tags: Vec::new() }, &AtomicU64::new(0));
        let put = |(number, (bytes, room)): (usize, Part)| async move {
            sent_bytes.fetch_add(bytes.content_length() as u64, Relaxed);
            let tag = self.bucket.put_part(upload, number, bytes).await;
            drop(room);
            tag
        };
        let tags =
            stream::poll_fn(|waker| parts.poll_recv(waker)).enumerate().map(put).buffered(2 * MOST_PARTS_IN_FLIGHT);
        Ok(Upload { tags: tags.try_collect().await?, bytes: sent_bytes.load(Relaxed), ..upload.clone() })
    }

    /// Does what it can. An upload that stays is invisible, and a bucket's lifecycle rule clears it.
    async fn discard(self: Arc<Self>) -> Result<()> {
        // Held to the end, so that a second caller waits for the first.
        let mut is_open = self.is_open.write().await;
        *is_open = false;
        lock(&self.files).clear();
        let (bucket, mut begun) = (&self.bucket, std::mem::take(&mut *lock(&self.begun)));
        let notes = lock(&self.notes).take();
        if let Some(prefix) = notes {
            let keys: Vec<_> =
                bucket.list(&prefix, true, |_| true).await.into_iter().flatten().map(|note| note.key).collect();
            let read = stream::iter(keys.clone()).map(|key| async move { bucket.get(&key).await.ok().flatten() });
            for text in read.buffer_unordered(MOST_PARTS_IN_FLIGHT).collect::<Vec<_>>().await.into_iter().flatten() {
                let uploads: Vec<Upload> = serde_json::from_slice(&text).unwrap_or_default();
                begun.extend(uploads.into_iter().map(|upload| (upload.id, upload.key)));
            }
            bucket.delete(&prefix, keys).await.ok();
        }
        begun.retain(|id, _| !lock(&self.committed).contains(id));
        let abort = |(id, key): (String, String)| async move { bucket.abort_upload(&key, id).await.or(Ok(())) };
        for_all(begun.into_iter().collect(), abort).await
    }
}

fn buffer() -> PutPayloadMut {
    PutPayloadMut::new().with_block_size(128 * KIB)
}

/// The bytes of one file. All parts but the last have one size, which some servers insist on.
pub struct ObjectWriter {
    state: Arc<State>,
    name: String,
    filling: PutPayloadMut,
    parts: usize,
    sender: mpsc::UnboundedSender<Part>,
}

impl Outlet for ObjectWriter {
    /// Sends the rest, and does not wait for it to arrive.
    fn close(mut self: Box<Self>) -> io::Result<()> {
        if self.parts == 0 || !self.filling.is_empty() { self.send_part().map_err(io::Error::other) } else { Ok(()) }
    }
}

impl ObjectWriter {
    fn send_part(&mut self) -> Result<()> {
        let State { monitor, window, window_bytes, part_bytes, sent, .. } = &*self.state;
        if self.parts == MOST_PARTS {
            let most = format_size((MOST_PARTS * part_bytes) as u64);
            return Err(Error::new(
                ErrorKind::Memory,
                format!("'{}' is larger than {most}, the most for one object under this memory limit", self.name),
            )
            .with_hint("write a folder with more reducers, or raise --memory"));
        }
        let (window, bytes) = (window.clone(), self.filling.content_length().max(window_bytes / MOST_PARTS_IN_FLIGHT));
        let room = Task::start(async move { window.acquire_many_owned(bytes as u32).await.map_err(Error::internal) });
        let part = (std::mem::replace(&mut self.filling, buffer()).freeze(), room.wait(monitor)?);
        self.parts += 1;
        // A file's task stops listening only when it has failed, which it then records.
        self.sender.send(part).ok();
        lock(sent).as_ref().map(drop).map_err(Error::clone)
    }
}

impl Write for ObjectWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().min(self.state.part_bytes - self.filling.content_length());
        self.filling.extend_from_slice(&bytes[..length]);
        if self.filling.content_length() == self.state.part_bytes {
            self.send_part().map_err(io::Error::other)?;
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
