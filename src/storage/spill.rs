//! A temporary file that has no name, so that it cannot outlive the process.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::context::Context;
use crate::error::{Error, Result};

/// Appended to and read by position, from any thread. Its users checksum what they store.
#[derive(Debug)]
pub struct SpillFile {
    file: File,
    end: AtomicU64,
    context: Context,
}

impl SpillFile {
    pub fn create(context: &Context) -> Result<Self> {
        let folder = &context.settings.temp_directory;
        let file = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        let file = file.map_err(|cause| write_error(context, &cause))?;
        Ok(Self { file, end: AtomicU64::new(0), context: context.clone() })
    }

    /// Writes `bytes`, which hold `rows` rows, and returns their offset.
    pub fn append(&self, bytes: &[u8], rows: usize) -> Result<u64> {
        let offset = self.end.fetch_add(bytes.len() as u64, Relaxed);
        self.file.write_all_at(bytes, offset).map_err(|cause| write_error(&self.context, &cause))?;
        self.context.counters.spilled_records.add(rows);
        self.context.counters.spilled_bytes.add(bytes.len());
        self.context.monitor.spilled_bytes.add(bytes.len());
        Ok(offset)
    }

    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        self.file.read_exact_at(bytes, offset).map_err(|cause| self.read_error(&cause))
    }

    /// The error for bytes that fail their checksum.
    pub fn damaged(&self) -> Error {
        self.read_error(&std::io::Error::other("its checksum is wrong"))
    }

    fn read_error(&self, cause: &std::io::Error) -> Error {
        Error::io(format!("read back a spill file in {}", self.context.settings.temp_directory.display()), cause)
            .with_hint("check that disk, or point --temp-dir at another")
    }
}

fn write_error(context: &Context, cause: &std::io::Error) -> Error {
    Error::io(format!("spill to {}", context.settings.temp_directory.display()), cause)
        .with_hint("point --temp-dir at a disk with free space")
}
