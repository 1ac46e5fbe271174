//! Tells whether a local file still has the bytes that it was listed with.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

const TAIL_BYTES: u64 = 256;

/// A file that has only grown, as a log does, is the same version: it is read up to its listed size.
#[derive(Debug, Serialize, Deserialize)]
pub struct Version {
    size: u64,
    pub modified_ns: i64,
    /// It means nothing on another machine.
    #[serde(skip)]
    inode: Option<u64>,
    /// The checksum of the last listed bytes as they were first seen, which tells growth from a longer rewrite.
    #[serde(skip)]
    tail: OnceLock<u32>,
}

impl Version {
    pub fn of(file: &Metadata) -> Self {
        let modified_ns = file.mtime().saturating_mul(1_000_000_000).saturating_add(file.mtime_nsec());
        Self { size: file.len(), modified_ns, inode: Some(file.ino()), tail: OnceLock::new() }
    }

    /// Fails if `file` is another version. A write sets the time before the bytes, so this vouches for every read
    /// that came before it.
    pub fn check(&self, file: &File) -> io::Result<()> {
        let known_tail = match self.tail.get() {
            Some(&tail) => tail,
            None => self.read_tail(file).map(|tail| *self.tail.get_or_init(|| tail))?,
        };
        let now = Self::of(&file.metadata()?);
        let is_same = self.inode.is_none_or(|inode| now.inode == Some(inode))
            && match now.size > self.size {
                true => self.read_tail(file)? == known_tail,
                false => (now.size, now.modified_ns) == (self.size, self.modified_ns),
            };
        if is_same { Ok(()) } else { Err(changed()) }
    }

    fn read_tail(&self, file: &File) -> io::Result<u32> {
        let tail = &mut [0; TAIL_BYTES as usize][..self.size.min(TAIL_BYTES) as usize];
        // A file under `/sys` has less than it claims.
        let length = file.read_at(tail, self.size - tail.len() as u64)?;
        Ok(crc32fast::hash(&tail[..length]))
    }
}

pub fn changed() -> io::Error {
    io::Error::other("it was replaced or changed while the query ran")
}
