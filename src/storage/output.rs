//! Files that are being written.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use close_err::Closable;

use crate::error::{Error, Result};
use crate::memory::KIB;

/// Writes that are smaller than this are gathered.
const BUFFER_BYTES: usize = 64 * KIB;

/// Makes a closed file visible. Dropping it before that discards the file.
pub type Commit = Box<dyn Fn() -> Result<()> + Send + Sync>;

/// Where a file's bytes go.
pub trait Outlet: Write + Send {
    /// Sets the next `bytes` aside for any thread to fill, unless they must be written here, in order.
    fn reserve(&mut self, _bytes: u64) -> io::Result<Option<Extent>> {
        Ok(None)
    }

    /// The file is whole once this and [`Extent::fill`] of each of its extents have succeeded.
    fn close(self: Box<Self>) -> io::Result<()>;
}

/// A place in a local file. The last one to be done with the file closes it.
pub struct Extent {
    file: Arc<File>,
    position: u64,
}

impl Extent {
    pub fn fill(self, buffers: &[Vec<u8>]) -> io::Result<()> {
        preallocate(&self.file, self.position, buffers.iter().map(Vec::len).sum());
        let mut out = BufWriter::with_capacity(if buffers.len() > 1 { BUFFER_BYTES } else { 0 }, self);
        buffers.iter().try_for_each(|buffer| out.write_all(buffer))?;
        Box::new(out).close()
    }
}

impl Write for Extent {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(bytes, self.position).inspect(|&written| self.position += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Readies a file for a large write. On ext4, which lets only one thread write to a file at a time, the two
/// together take a quarter less time than the write alone. Any failure is left for the write to report.
pub fn preallocate(file: &File, position: u64, bytes: usize) {
    #[cfg(target_os = "linux")]
    if bytes >= 4 * BUFFER_BYTES && rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type == 0xef53) {
        let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), position, bytes as u64);
    }
    let _ = (file, position, bytes);
}

/// Creates a file that does not exist yet.
pub fn create_file(path: &Path) -> io::Result<Box<dyn Outlet>> {
    let start = Extent { file: Arc::new(File::create_new(path)?), position: 0 };
    Ok(Box::new(BufWriter::with_capacity(BUFFER_BYTES, start)))
}

impl Outlet for BufWriter<Extent> {
    fn reserve(&mut self, bytes: u64) -> io::Result<Option<Extent>> {
        if bytes < BUFFER_BYTES as u64 {
            return Ok(None);
        }
        self.flush()?;
        let Extent { file, position } = self.get_mut();
        *position += bytes;
        Ok(Some(Extent { file: file.clone(), position: *position - bytes }))
    }

    /// NFS, SMB and FUSE may report a full disk only now, which dropping the file would not show.
    fn close(self: Box<Self>) -> io::Result<()> {
        let extent = self.into_inner().map_err(io::IntoInnerError::into_error)?;
        Arc::into_inner(extent.file).map_or(Ok(()), File::close)
    }
}

/// An [`Error`] that had to pass through [`Write`] comes back as it was.
pub fn write_error(name: &str, cause: &io::Error) -> Error {
    if let Some(own) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        return own.clone();
    }
    let error = Error::io(format!("write {name}"), cause);
    match cause.kind() {
        ErrorKind::BrokenPipe => Error::closed(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            error.with_hint("free some space, or write to another disk")
        }
        _ => error,
    }
}
