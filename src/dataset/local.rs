//! A folder of parts on a file system, which one rename puts in place.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::committer::{Destination, Draft, Workspace};
use super::existing::{self, Occupant, Target};
use super::manifest::{self, Manifest, Part};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::storage::output::{self, Outlet, write_error};
use crate::storage::staging::{self, Staging};

pub struct Directory {
    options: Target,
    context: Context,
    staging: Staging,
}

impl Directory {
    pub fn claim(options: &Target, context: &Context) -> Result<Self> {
        let name = format!("'{}'", options.path);
        let failed = |cause: io::Error| write_error(&name, &cause);
        let target = staging::resolve(&options.path).map_err(failed)?;
        let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        if identity(&target).is_some_and(|found| Some(found) == identity(Path::new("."))) {
            return Err(Error::invalid(format!("{name} is the working directory, which a job cannot replace"))
                .with_hint("write to a folder inside it"));
        }
        let staging = Staging::claim(target, &name)?;
        let directory = Self { options: options.clone(), context: context.clone(), staging };
        directory.is_earlier_output()?;
        fs::create_dir(directory.staging.output()).map_err(failed)?;
        Ok(directory)
    }

    fn failure(&self, cause: &io::Error) -> Error {
        write_error(&format!("'{}'", self.options.path), cause)
    }

    /// Whether the target is an earlier job's, which this one may replace. Anything else in the way is an error.
    fn is_earlier_output(&self) -> Result<bool> {
        let folder = self.staging.target();
        match fs::read_dir(folder).map(|mut entries| entries.next()) {
            Ok(Some(_)) => {}
            Ok(None) => return Ok(false),
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
            Err(cause) if cause.kind() == ErrorKind::NotADirectory => {
                let message = format!("cannot write the folder '{}': a file is in the way", self.options.path);
                return Err(Error::invalid(message).with_hint("remove the file, or choose another path"));
            }
            Err(cause) => return Err(self.failure(&cause)),
        }
        let occupant = match Manifest::read(folder) {
            Ok(Some(_)) => match find_stranger(folder).map_err(|cause| self.failure(&cause))? {
                Some(stranger) => Occupant::Stranger(stranger.display().to_string()),
                None => Occupant::Job,
            },
            _ => Occupant::Foreign,
        };
        occupant.give_way(&self.options).map(|()| true)
    }
}

fn find_stranger(folder: &Path) -> io::Result<Option<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        // Another job has just replaced the folder above.
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        let (name, kind) = (entry.file_name().to_string_lossy().into_owned(), entry.file_type()?);
        if kind.is_dir() && existing::is_jobs_folder(&name) {
            if let Some(stranger) = find_stranger(&entry.path())? {
                return Ok(Some(Path::new(&name).join(stranger)));
            }
        } else if !(kind.is_file() && existing::is_jobs_file(&name)) {
            return Ok(Some(name.into()));
        }
    }
    Ok(None)
}

/// Makes the folders that lead to `path`: one level at a time, so that a root that was discarded is not made again.
fn reach(root: &Path, path: &str) -> io::Result<PathBuf> {
    for (end, _) in path.match_indices('/') {
        match fs::create_dir(root.join(&path[..end])) {
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists => return Err(cause),
            _ => {}
        }
    }
    Ok(root.join(path))
}

impl Workspace for Directory {
    fn create(&self, path: &str) -> io::Result<Box<dyn Outlet>> {
        output::create_file(&reach(&self.staging.output(), path)?)
    }
}

impl Destination for Directory {
    fn share(&self) -> String {
        // Executors may run as other users of the group. Where this fails, theirs is the clearer error.
        let folder = self.staging.folder();
        if let Some(Ok(beside)) = folder.parent().map(fs::metadata) {
            let _ = fs::set_permissions(folder, Permissions::from_mode(beside.mode() & 0o2770 | 0o700));
        }
        folder.to_string_lossy().into()
    }

    fn adopt(&self, draft: &str, parts: &[Part]) -> Result<()> {
        let (from, to) = (self.staging.folder().join(draft), self.staging.output());
        let moved = parts.iter().try_for_each(|part| fs::rename(from.join(&part.path), reach(&to, &part.path)?));
        moved.map_err(|cause| self.failure(&cause))
    }

    fn publish(&self, manifest: &Manifest) -> Result<()> {
        let write_markers = || {
            let mut file = self.create(manifest::FILE_NAME)?;
            manifest.write(&mut file)?;
            file.close()?;
            self.create(manifest::SUCCESS)?.close()
        };
        write_markers().map_err(|cause| self.failure(&cause))?;
        self.context.check_cancelled()?;
        match self.staging.commit() {
            // Judged afresh, since another job or a person may have filled the folder meanwhile.
            Err(_) if self.is_earlier_output()? => self.staging.exchange(),
            committed => committed,
        }
        .map_err(|cause| self.failure(&cause))
    }
}

/// An attempt's own folder, inside the driver's hidden one.
pub struct Corner {
    folder: PathBuf,
    is_handed_over: AtomicBool,
}

impl Corner {
    /// Errors call the output `path`.
    pub fn new(path: &str, shared: &str) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("attempt-").rand_bytes(12).tempdir_in(shared).map_err(|cause| {
                write_error(&format!("'{path}'"), &cause.kind().into()).with_hint(
                    "every executor must see the folder at the same path as the driver, and be allowed to write there",
                )
            })?;
        Ok(Self { folder: folder.keep(), is_handed_over: AtomicBool::new(false) })
    }
}

impl Workspace for Corner {
    fn create(&self, path: &str) -> io::Result<Box<dyn Outlet>> {
        output::create_file(&reach(&self.folder, path)?)
    }
}

impl Draft for Corner {
    fn hand_over(&self) -> Result<String> {
        let opened = fs::metadata(self.folder.with_file_name(""))
            .and_then(|shared| open_up(&self.folder, &shared.permissions()));
        opened.map_err(|cause| write_error(&format!("'{}'", self.folder.display()), &cause))?;
        self.is_handed_over.store(true, Relaxed);
        Ok(self.folder.file_name().unwrap_or_default().to_string_lossy().into())
    }
}

/// Lets the driver, which may be another user, move files out of these folders.
fn open_up(folder: &Path, permissions: &Permissions) -> io::Result<()> {
    // A file system that has no permissions needs none.
    let _ = fs::set_permissions(folder, permissions.clone());
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            open_up(&entry.path(), permissions)?;
        }
    }
    Ok(())
}

impl Drop for Corner {
    fn drop(&mut self) {
        if !self.is_handed_over.load(Relaxed) {
            // What stays goes with the driver's folder.
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}
