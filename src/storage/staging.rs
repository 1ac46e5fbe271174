//! Makes a file or folder appear whole or not at all.
//!
//! A job writes inside a hidden folder of its own beside the target, and commits with one rename:
//!
//! ```text
//! .NAME.mrsql-XXXXXXXX/lock   locked for as long as the job's process lives
//!                      new    the output; after an exchange, the folder that it replaced
//!                      old    the replaced folder, where the file system cannot exchange two names
//!                      pin    the path of a journal that needs this folder, for as long as that exists
//!                      attempt-*   the parts of tasks that run on a cluster
//! ```
//!
//! The system frees the lock of a killed job, which tells the next job that it may clear what is left.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;

use super::durable;
use super::output::write_error;
use crate::context::{Context, lock};
use crate::error::{Error, Result};

const INFIX: &str = ".mrsql-";
const RANDOM_LETTERS: usize = 8;
const MOST_LINKS: usize = 40;

/// This process's hidden folders. Holding the lock keeps any from being made, committed or removed.
static CLAIMED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removes all output that is not committed. The process must exit next: from now on, a job that
/// reaches its commit or fails waits for ever, so that none reports the loss as an error of its own.
pub fn discard_partial_outputs() {
    let claimed = lock(&CLAIMED);
    for folder in claimed.iter().filter(|folder| !is_pinned(folder)) {
        // Workers may still be creating parts, and must not find the path.
        let _ = fs::rename(folder.join("new"), folder.join("discarded"));
        let _ = fs::remove_dir_all(folder);
    }
    std::mem::forget(claimed);
    #[cfg(feature = "s3")]
    crate::storage::s3::discard_all_uploads();
}

/// The absolute path that a write to `path` would reach, so that a link is written through and not replaced.
pub fn resolve(path: &str) -> io::Result<PathBuf> {
    let given = match path.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => path.into(),
    };
    let mut path: PathBuf = std::path::absolute(given)?.components().collect();
    for _ in 0..MOST_LINKS {
        match fs::read_link(&path) {
            Ok(link) if !is_descriptor(&path) => path = path.with_file_name(link).components().collect(),
            // A path that ends in `..` has no name to stand beside.
            _ if path.file_name().is_none() => return path.canonicalize(),
            _ => return Ok(path),
        }
    }
    Err(Errno::LOOP.into())
}

/// Whether the path names a file that some process has open, rather than a place.
pub fn is_descriptor(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.starts_with("/proc")
}

/// Whether jobs give their hidden folders names like this.
pub fn is_staging_name(name: &str) -> bool {
    name.starts_with('.') && name.rsplit_once(INFIX).is_some_and(|(_, random)| random.len() == RANDOM_LETTERS)
}

/// Whether the job that made this hidden folder is still running.
pub fn is_in_use(folder: &Path) -> bool {
    File::open(folder.join("lock")).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// What a commit may put its output in place of.
#[derive(Clone, Copy, PartialEq)]
pub enum Replacing {
    Nothing,
    FileOrEmptyFolder,
    Folder,
}

/// One job's hidden folder. Dropping it removes the folder, with the output unless that was committed.
pub struct Staging {
    folder: PathBuf,
    _lock: File,
}

impl Staging {
    /// `target` is resolved, and errors call it `name`. Folders that it lacks above it are made at the commit.
    pub fn claim(target: &Path, name: &str) -> Result<Self> {
        let beside = target.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(target);
        let devices =
            [beside, target].map(|path| path.metadata().ok().filter(|found| found.is_dir()).map(|found| found.dev()));
        if target == beside || matches!(devices, [Some(outer), Some(own)] if outer != own) {
            return Err(Error::invalid(format!("{name} is a mount point, which cannot be replaced in one step"))
                .with_hint("write to a folder inside it"));
        }
        let stem: String = target.file_name().unwrap_or_default().to_string_lossy().chars().take(48).collect();
        let prefix = format!(".{stem}{INFIX}");
        clear_dead_jobs(beside, &prefix, target);

        let mut claimed = lock(&CLAIMED);
        let (folder, lock) = make_locked(beside, &prefix).map_err(|cause| match cause.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => write_error(name, &cause.kind().into())
                .with_hint(format!(
                    "output is first written beside its path, so '{}' must be writable",
                    beside.display()
                )),
            kind => write_error(name, &kind.into()),
        })?;
        claimed.push(folder.clone());
        Ok(Self { folder, _lock: lock })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where the job creates its file or folder.
    pub fn output(&self) -> PathBuf {
        self.folder.join("new")
    }

    /// Lets those who may write `folder` write here too, and gives new files its group if it passes that on.
    pub fn share_like(&self, folder: &Path) {
        if let Ok(like) = folder.metadata() {
            let _ = std::os::unix::fs::chown(&self.folder, None, Some(like.gid()));
            let _ = fs::set_permissions(&self.folder, fs::Permissions::from_mode(like.mode() & 0o2775 | 0o700));
        }
    }

    /// Keeps this folder, whatever becomes of the job, for as long as `journal` exists.
    pub fn pin(&self, journal: &Path) -> io::Result<()> {
        fs::write(self.folder.join("pin"), journal.as_os_str().as_encoded_bytes())
    }

    /// Runs a commit of several steps, which a signal then waits for.
    pub fn uninterrupted<T>(&self, commit: impl FnOnce() -> T) -> T {
        let _claimed = lock(&CLAIMED);
        commit()
    }

    /// Puts the output at `target`. Unless the setting `durable` says, it is synced first if it replaces data.
    pub fn commit(&self, target: &Path, replacing: Replacing, context: &Context) -> io::Result<()> {
        let replaces_data = replacing == Replacing::Folder || target.is_file();
        let (output, is_durable) = (self.output(), context.settings.durable.unwrap_or(replaces_data));
        if is_durable {
            durable::sync_tree(&output)?;
        }
        context.check_cancelled().map_err(io::Error::other)?;
        let missing = target.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
        self.uninterrupted(|| {
            target.parent().map_or(Ok(()), fs::create_dir_all)?;
            inherit_access(&output, target);
            match replacing {
                Replacing::Nothing => rename_new(&output, target),
                Replacing::FileOrEmptyFolder => fs::rename(&output, target),
                Replacing::Folder => {
                    swap(&output, target, &self.folder.join("old")).inspect_err(|_| restore(&self.folder, target))
                }
            }
        })?;
        if is_durable {
            confirm(target.ancestors().skip(1).take(1 + missing), context);
        }
        Ok(())
    }
}

/// Syncs the folders in which a commit has happened. It is too late to fail: the job would be run again for nothing,
/// or add its rows twice.
pub fn confirm<'a>(folders: impl IntoIterator<Item = &'a Path>, context: &Context) {
    for folder in folders {
        if let Err(cause) = durable::sync(folder) {
            let folder = folder.display();
            context.notice(format!("the output is in place, but a power loss may undo that: '{folder}': {cause}"));
        }
    }
}

/// Renames a file, unless something has the new name.
pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => fs::hard_link(from, to),
        renamed => Ok(renamed?),
    }
}

/// Puts `new` in place of `target`, which is then at `new`. Where the file system cannot exchange two names,
/// `target` is first moved to `aside`.
pub fn swap(new: &Path, target: &Path, aside: &Path) -> io::Result<()> {
    match rustix::fs::renameat_with(CWD, new, CWD, target, RenameFlags::EXCHANGE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
            fs::rename(target, aside).and_then(|()| fs::rename(new, target))
        }
        exchanged => Ok(exchanged?),
    }
}

/// Gives `new` the owner and permissions of what it replaces, as far as the system allows.
pub fn inherit_access(new: &Path, replaced: &Path) {
    if let Ok(old) = replaced.metadata() {
        let _ = std::os::unix::fs::chown(new, None, Some(old.gid()));
        let _ = fs::set_permissions(new, old.permissions());
        let _ = std::os::unix::fs::chown(new, Some(old.uid()), None);
    }
}

/// In doubt it is, since the folder may hold the only copy of some rows.
fn is_pinned(folder: &Path) -> bool {
    match fs::read(folder.join("pin")) {
        Ok(journal) => fs::exists(OsString::from_vec(journal)).unwrap_or(true),
        Err(cause) => cause.kind() != ErrorKind::NotFound,
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let mut claimed = lock(&CLAIMED);
        // What cannot be removed now is the next job's to clear.
        if !is_pinned(&self.folder) {
            let _ = fs::remove_dir_all(&self.folder);
        }
        claimed.retain(|folder| *folder != self.folder);
    }
}

fn make_locked(beside: &Path, prefix: &str) -> io::Result<(PathBuf, File)> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(prefix).rand_bytes(RANDOM_LETTERS).permissions(fs::Permissions::from_mode(0o700));
    // Until the lock is taken, another job may mistake the folder for a dead job's and clear it.
    loop {
        let folder = builder.tempdir_in(beside)?;
        let lock = match open_lock(folder.path()) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
            lock => lock?,
        };
        // Where the file system has no locks, no job can take one to clear the folder either.
        if !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) && folder.path().join("lock").exists() {
            return Ok((folder.keep(), lock));
        }
    }
}

fn open_lock(folder: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(folder.join("lock"))
}

fn clear_dead_jobs(beside: &Path, prefix: &str, target: &Path) {
    for entry in fs::read_dir(beside).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let random = name.as_encoded_bytes().strip_prefix(prefix.as_bytes());
        if random.is_some_and(|random| random.len() == RANDOM_LETTERS)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(lock) = open_lock(&entry.path())
            && lock.try_lock().is_ok()
            && !is_pinned(&entry.path())
        {
            restore(&entry.path(), target);
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// Puts back the old folder of a job that stopped between its two renames.
fn restore(folder: &Path, target: &Path) {
    if folder.join("new").exists() && !target.exists() {
        let _ = fs::rename(folder.join("old"), target);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_jobs_folder_is_cleared_and_a_living_ones_is_not() {
        let root = tempfile::tempdir().unwrap();
        let (target, dead) = (root.path().join("out"), root.path().join(".out.mrsql-12345678"));
        let living = Staging::claim(&target, "out").unwrap();
        fs::create_dir_all(dead.join("new")).unwrap();
        drop(Staging::claim(&target, "out").unwrap());
        assert!(living.folder.exists() && !dead.exists());
        drop(living);
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
    }

    #[test]
    fn a_folder_that_a_killed_job_had_moved_aside_is_put_back() {
        let root = tempfile::tempdir().unwrap();
        let (target, dead) = (root.path().join("out"), root.path().join(".out.mrsql-12345678"));
        fs::create_dir_all(dead.join("new")).unwrap();
        fs::create_dir_all(dead.join("old/kept")).unwrap();
        drop(Staging::claim(&target, "out").unwrap());
        assert!(target.join("kept").exists() && !dead.exists());
    }
}
