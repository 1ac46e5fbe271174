//! A file that can be read at any position.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::data::Registered;
use crate::error::{Error, Result};
#[cfg(feature = "s3")]
use crate::storage::s3;

/// A file as it was when it was listed. It holds no descriptor, so a table may have thousands.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredFile {
    /// The path as the user would write it, for messages and the `filename` column.
    pub name: String,
    pub size: u64,
    location: Location,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Location {
    Local(PathBuf),
    /// A file with no path of its own: standard input, or the copy of a pipe.
    Held(Registered<File>),
    #[cfg(feature = "s3")]
    Object(Arc<s3::Object>),
}

/// A [`StoredFile`] with a descriptor. Clones share it, and any thread may read.
#[derive(Debug, Clone)]
pub struct OpenFile {
    pub name: Arc<str>,
    pub size: u64,
    file: Handle,
}

#[derive(Debug, Clone)]
enum Handle {
    Local(Arc<File>),
    #[cfg(feature = "s3")]
    Object(Arc<s3::ObjectReader>),
}

/// A range that will be read from its start onwards, and how far into it reading is likely to go.
pub type Expected = (Range<u64>, u64);

impl StoredFile {
    #[cfg(test)]
    pub fn local(path: &Path) -> Result<Self> {
        let metadata = path.metadata().map_err(|cause| read_error(&path.to_string_lossy(), &cause))?;
        Ok(Self::listed(path, &metadata))
    }

    pub(super) fn listed(path: &Path, metadata: &Metadata) -> Self {
        Self { name: path.to_string_lossy().into(), size: metadata.len(), location: Location::Local(path.into()) }
    }

    pub(super) fn held(name: &str, file: Arc<File>, size: u64) -> Self {
        Self { name: name.into(), size, location: Location::Held(Registered { name: name.into(), code: file }) }
    }

    #[cfg(feature = "s3")]
    pub(super) fn object(object: s3::Object) -> Self {
        Self { name: object.address.to_string(), size: object.size, location: Location::Object(Arc::new(object)) }
    }

    pub(super) fn prepare(&self) -> Option<Box<dyn Send>> {
        #[cfg(feature = "s3")]
        if let Location::Object(object) = &self.location {
            return Some(Box::new(object.prepare().ok()?));
        }
        None
    }

    pub fn open(&self) -> Result<OpenFile> {
        let file = match &self.location {
            Location::Local(path) => {
                Handle::Local(Arc::new(File::open(path).map_err(|cause| read_error(&self.name, &cause))?))
            }
            Location::Held(held) => Handle::Local(held.code.clone()),
            #[cfg(feature = "s3")]
            Location::Object(object) => Handle::Object(Arc::new(object.open()?)),
        };
        Ok(OpenFile { name: self.name.as_str().into(), size: self.size, file })
    }
}

impl OpenFile {
    /// Fills `bytes` from `offset`. The error names the file.
    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        self.fill(bytes, offset).map_err(|cause| read_error(&self.name, &cause))
    }

    /// The bytes from `offset` to the size that the file was listed with.
    pub fn reader(&self, offset: u64) -> impl Read + Send + use<> {
        self.cursor(offset..self.size, offset)
    }

    /// The bytes of a range that will all be read.
    pub fn range_reader(&self, range: Range<u64>) -> impl Read + Send + use<> {
        self.cursor(range.start..range.end.min(self.size), range.end)
    }

    fn cursor(&self, rest: Range<u64>, likely_end: u64) -> Cursor {
        self.expect([(rest.clone(), likely_end)]);
        Cursor { file: self.clone(), rest }
    }

    /// Says what will be read next, in place of what was said before, so that an object store can fetch ahead.
    pub fn expect(&self, ranges: impl IntoIterator<Item = Expected>) {
        match &self.file {
            Handle::Local(_) => drop(ranges),
            #[cfg(feature = "s3")]
            Handle::Object(object) => object.expect(ranges.into_iter().collect()),
        }
    }

    fn fill(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        let read = match &self.file {
            Handle::Local(file) => file.read_exact_at(bytes, offset),
            #[cfg(feature = "s3")]
            Handle::Object(object) => object.read_at(bytes, offset),
        };
        read.map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("it ends too soon, or was changed while the query ran"),
            _ => cause,
        })
    }
}

struct Cursor {
    file: OpenFile,
    rest: Range<u64>,
}

impl Read for Cursor {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let length = self.rest.end.saturating_sub(self.rest.start).min(bytes.len() as u64) as usize;
        self.file.fill(&mut bytes[..length], self.rest.start)?;
        self.rest.start += length as u64;
        Ok(length)
    }
}

/// An [`Error`] that had to pass through [`Read`] comes back as it was.
pub fn read_error(name: &str, cause: &io::Error) -> Error {
    let own = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>());
    own.cloned().unwrap_or_else(|| Error::io(format!("read '{name}'"), cause))
}
