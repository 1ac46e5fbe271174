//! A file that can be read at any position.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::version::{Version, changed};
use crate::data::Registered;
use crate::error::{Error, Result};
#[cfg(feature = "s3")]
use crate::storage::s3;

/// A file as it was when it was listed. It holds no descriptor, so a table may have thousands.
///
/// Reading it gives the bytes of that version, or an error.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredFile {
    /// The path as the user would write it, for messages and the `filename` column.
    pub name: String,
    pub size: u64,
    location: Location,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Location {
    Local(PathBuf, Arc<Version>),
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
    Local(Arc<File>, Option<Arc<Version>>),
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
        let location = Location::Local(path.into(), Arc::new(Version::of(metadata)));
        Self { name: path.to_string_lossy().into(), size: metadata.len(), location }
    }

    /// A local file's modification time, in nanoseconds since 1970.
    pub fn modified_ns(&self) -> Option<i64> {
        if let Location::Local(_, version) = &self.location { Some(version.modified_ns) } else { None }
    }

    /// What stands for that time on an object store.
    pub fn tag(&self) -> Option<&str> {
        #[cfg(feature = "s3")]
        if let Location::Object(object) = &self.location {
            return object.tag.as_deref();
        }
        None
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
            Location::Local(path, version) => {
                let file =
                    File::open(path).map_err(|it| if it.kind() == io::ErrorKind::NotFound { changed() } else { it });
                let file = file.and_then(|file| version.check(&file).map(|()| Arc::new(file)));
                Handle::Local(file.map_err(|cause| read_error(&self.name, &cause))?, Some(version.clone()))
            }
            Location::Held(held) => Handle::Local(held.code.clone(), None),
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
            Handle::Local(..) => drop(ranges),
            #[cfg(feature = "s3")]
            Handle::Object(object) => object.expect(ranges.into_iter().collect()),
        }
    }

    fn fill(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        let read = match &self.file {
            Handle::Local(..) if bytes.is_empty() => Ok(()),
            Handle::Local(file, version) => {
                file.read_exact_at(bytes, offset).and_then(|()| version.as_ref().map_or(Ok(()), |it| it.check(file)))
            }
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
