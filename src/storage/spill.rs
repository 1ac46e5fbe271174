//! A temporary file that has no name, so that it cannot outlive the process.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::context::Context;
use crate::error::{Error, Result};

/// Appended to and read by position, from any thread. Its users checksum what they store.
#[derive(Debug)]
pub struct SpillFile {
    file: File,
    end: AtomicU64,
    folder: PathBuf,
    /// The process that made it. After a `fork` the child shares its bytes, and may only read them.
    owner: u32,
}

impl SpillFile {
    pub fn create(context: &Context) -> Result<Self> {
        let folder = context.settings.temp_directory.clone();
        let file = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
        Ok(Self {
            file: file.map_err(|cause| write_error(&folder, &cause))?,
            end: AtomicU64::new(0),
            folder,
            owner: std::process::id(),
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether this process may write to it.
    pub fn is_own(&self) -> bool {
        self.owner == std::process::id()
    }

    /// Where the next bytes go, if only one thread appends.
    pub fn end(&self) -> u64 {
        self.end.load(Relaxed)
    }

    /// Writes `bytes`, counts them and their `rows` as spilled, and returns their place.
    pub fn append(&self, bytes: &[u8], rows: usize, context: &Context) -> Result<Range<u64>> {
        let offset = self.end.fetch_add(bytes.len() as u64, Relaxed);
        super::output::preallocate(&self.file, offset, bytes.len());
        self.file.write_all_at(bytes, offset).map_err(|cause| write_error(&self.folder, &cause))?;
        context.counters.spilled_records.add(rows);
        context.counters.spilled_bytes.add(bytes.len());
        context.monitor.spilled_bytes.add(bytes.len());
        Ok(offset..offset + bytes.len() as u64)
    }

    pub fn read(&self, place: Range<u64>) -> Result<Vec<u8>> {
        let length = (place.end - place.start) as usize;
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let offset = place.start + bytes.len() as u64;
            match rustix::io::pread(&self.file, rustix::buffer::spare_capacity(&mut bytes), offset) {
                Ok(0) => return Err(self.read_error(&io::ErrorKind::UnexpectedEof.into())),
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(cause) => return Err(self.read_error(&cause.into())),
            }
        }
        bytes.truncate(length);
        Ok(bytes)
    }

    /// Gives bytes that nothing will read again back to the disk, where its file system can take them.
    pub fn release(&self, place: Range<u64>) {
        #[cfg(target_os = "linux")]
        if self.is_own() {
            use rustix::fs::FallocateFlags;
            let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = rustix::fs::fallocate(&self.file, mode, place.start, place.end - place.start);
        }
        let _ = place;
    }

    /// The error for bytes that fail their checksum.
    pub fn damaged(&self) -> Error {
        self.read_error(&io::Error::other("its checksum is wrong"))
    }

    fn read_error(&self, cause: &io::Error) -> Error {
        Error::io(format!("read back a spill file in {}", self.folder.display()), cause)
            .with_hint("check that disk, or point --temp-dir at another")
    }
}

fn write_error(folder: &Path, cause: &io::Error) -> Error {
    Error::io(format!("spill to {}", folder.display()), cause).with_hint("point --temp-dir at a disk with free space")
}
