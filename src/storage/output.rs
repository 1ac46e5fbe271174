//! Files that are being written.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use crate::error::{Error, Result};
use crate::memory::KIB;

/// Makes a closed file visible. Dropping it before that discards the file.
pub type Commit = Box<dyn Fn() -> Result<()> + Send + Sync>;

/// Where a file's bytes go.
pub trait Outlet: Write + Send {
    /// Returns once the system has accepted every byte.
    fn close(&mut self) -> io::Result<()>;
}

/// Creates a file that does not exist yet.
pub fn create_file(path: &Path) -> io::Result<Box<dyn Outlet>> {
    Ok(Box::new(BufWriter::with_capacity(64 * KIB, File::create_new(path)?)))
}

impl Outlet for BufWriter<File> {
    fn close(&mut self) -> io::Result<()> {
        self.flush()?;
        // NFS reports a full disk only once the data is sent, and dropping the file would send it and lose the error.
        #[cfg(target_os = "linux")]
        if rustix::fs::fstatfs(self.get_ref()).is_ok_and(|system| system.f_type == rustix::fs::NFS_SUPER_MAGIC) {
            self.get_ref().sync_data()?;
        }
        Ok(())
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
