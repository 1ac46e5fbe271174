//! A pipe, which can be read again only as far as its bytes were kept.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{StoredFile, read_error};
use crate::context::{Context, lock};
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};

/// Until it has given this much, a pipe can be read again from its start.
const KEPT_BYTES: usize = 16 * MIB;
const CHUNK_BYTES: usize = 256 * KIB;
const WAITING_CHUNKS: usize = 4;

/// It holds [`KEPT_BYTES`] at first, and then a few chunks.
///
/// A thread of its own drains the pipe, so that the writer need not wait for a busy worker, and
/// so that a statement can be cancelled while the pipe is silent.
pub struct Pipe {
    name: String,
    state: Mutex<State>,
}

struct State {
    /// `None` after the end.
    incoming: Option<Receiver<io::Result<Vec<u8>>>>,
    /// The latest bytes, and how many came before them.
    recent: Vec<u8>,
    earlier: u64,
    keeps_all: bool,
    /// All of the earlier bytes.
    copy: Option<Arc<File>>,
}

impl Pipe {
    /// Reads `open`, or else the path `name`. Opening a named pipe waits for its writer.
    pub(super) fn new(name: &str, open: Option<File>) -> Result<Self> {
        let (sender, incoming) = sync_channel(WAITING_CHUNKS);
        let path = PathBuf::from(name);
        let drain = move || {
            if let Err(cause) = open.map_or_else(|| File::open(path), Ok).and_then(|file| drain(&file, &sender)) {
                sender.send(Err(cause)).ok();
            }
        };
        std::thread::Builder::new().name("pipe".into()).spawn(drain).map_err(|cause| read_error(name, &cause))?;
        let recent = Vec::with_capacity(KEPT_BYTES);
        let state = State { incoming: Some(incoming), recent, earlier: 0, keeps_all: false, copy: None };
        Ok(Self { name: name.into(), state: Mutex::new(state) })
    }

    pub(super) fn reader(self: &Arc<Self>, context: &Context) -> impl Read + Send + use<> {
        Cursor { pipe: self.clone(), offset: 0, context: context.clone() }
    }

    pub(super) fn keep_all(&self) {
        lock(&self.state).keeps_all = true;
    }

    pub(super) fn can_rewind(&self) -> bool {
        let state = lock(&self.state);
        state.earlier == 0 || state.copy.is_some()
    }

    pub(super) fn to_file(&self, context: &Context) -> Result<StoredFile> {
        let mut state = lock(&self.state);
        state.keeps_all = true;
        while self.receive(&mut state, context)? {}
        self.retire(&mut state, context)?;
        let copy = state.copy.clone().ok_or_else(|| self.spent())?;
        Ok(StoredFile::held(&self.name, copy, state.earlier))
    }

    fn read_at(&self, bytes: &mut [u8], offset: u64, context: &Context) -> Result<usize> {
        let mut state = lock(&self.state);
        if offset < state.earlier {
            let copy = state.copy.as_ref().ok_or_else(|| self.spent())?;
            return copy.read_at(bytes, offset).map_err(|cause| read_error(&self.name, &cause));
        }
        if offset == state.earlier + state.recent.len() as u64 {
            self.receive(&mut state, context)?;
        }
        let rest = &state.recent[(offset - state.earlier) as usize..];
        let length = rest.len().min(bytes.len());
        bytes[..length].copy_from_slice(&rest[..length]);
        Ok(length)
    }

    /// Waits for one more chunk. False at the end.
    fn receive(&self, state: &mut State, context: &Context) -> Result<bool> {
        let chunk = loop {
            context.check_cancelled()?;
            match state.incoming.as_ref().map(|incoming| incoming.recv_timeout(Duration::from_millis(100))) {
                Some(Ok(chunk)) => break chunk.map_err(|cause| read_error(&self.name, &cause))?,
                Some(Err(RecvTimeoutError::Timeout)) => {}
                _ => {
                    state.incoming = None;
                    return Ok(false);
                }
            }
        };
        if state.earlier == 0 && state.recent.len() < KEPT_BYTES {
            state.recent.extend_from_slice(&chunk);
        } else {
            let retired = self.retire(state, context);
            state.recent = chunk;
            retired?;
        }
        Ok(true)
    }

    /// Lets go of the recent bytes, which go to the copy if one is wanted.
    fn retire(&self, state: &mut State, context: &Context) -> Result<()> {
        let (recent, offset, copy) = (std::mem::take(&mut state.recent), state.earlier, state.copy.take());
        state.earlier += recent.len() as u64;
        if !state.keeps_all || (offset > 0 && copy.is_none()) {
            return Ok(());
        }
        let folder = &context.settings.temp_directory;
        let create = || std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).map(Arc::new);
        let written = copy.map_or_else(create, Ok).and_then(|copy| copy.write_all_at(&recent, offset).map(|()| copy));
        state.copy = Some(written.map_err(|cause| {
            Error::io(format!("copy '{}' to {}", self.name, folder.display()), &cause)
                .with_hint("point --temp-dir at a disk with free space")
        })?);
        Ok(())
    }

    fn spent(&self) -> Error {
        Error::invalid(format!("'{}' is a pipe, and has been read past its first 16 MiB, which are gone", self.name))
            .with_hint("to use it in several statements, keep its rows with CREATE TABLE … AS")
    }
}

fn drain(file: &File, sender: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    loop {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let length = file.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
        if length == 0 || sender.send(Ok(chunk)).is_err() || length < CHUNK_BYTES {
            return Ok(());
        }
    }
}

struct Cursor {
    pipe: Arc<Pipe>,
    offset: u64,
    context: Context,
}

impl Read for Cursor {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let length = self.pipe.read_at(bytes, self.offset, &self.context).map_err(io::Error::other)?;
        self.offset += length as u64;
        Ok(length)
    }
}
