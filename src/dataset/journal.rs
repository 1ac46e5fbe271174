//! Changes several paths of a local folder as one.
//!
//! A commit holds a lock on the folder, and writes its steps to a journal there. Each step is one rename, which
//! puts a file or a partition from the job's hidden folder in place, and moves what it replaces into that folder.
//! Removing the journal commits. So a journal that is found under the lock is a killed job's, and whoever finds it,
//! a writer or a reader, undoes its steps.
//!
//! The lock and the journal are at the folder's [`root`], so that they cover jobs that write straight to a partition.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::hive;
use crate::context::Context;
use crate::error::Error;
use crate::storage::staging::{self, Staging};
use crate::storage::{durable, output};

const FILE_NAME: &str = "_journal.json";
const POLL: Duration = Duration::from_millis(2);
/// A lock that is held for this long with no journal is no commit's, and a reader goes on without it.
const READER_PATIENCE: Duration = Duration::from_secs(5);

/// The folder above the partitions that `folder` ends in.
pub fn root(folder: &Path) -> &Path {
    let is_partition = |folder: &Path| folder.file_name().and_then(|name| hive::parse(name.to_str()?)).is_some();
    folder.ancestors().find(|folder| !is_partition(folder)).unwrap_or(folder)
}

/// Whether a commit to this root may be under way, or have been killed.
pub fn exists(root: &Path) -> bool {
    root.join(FILE_NAME).exists()
}

/// Keeps other jobs from committing to a root.
pub struct Lock {
    _folder: Option<File>,
    /// Whether the root did not exist.
    pub is_for_nothing: bool,
}

impl Lock {
    /// Waits for its turn, and undoes the commit of a killed job.
    pub fn for_writing(root: &Path, context: &Context) -> io::Result<Self> {
        loop {
            let lock = Self::take(root, File::try_lock, &|| false, context)?;
            match Journal::read(root)? {
                // On a shared file system, only the machine that holds a folder's lock may know of it.
                Some(journal) if staging::is_in_use(&journal.staging) => {}
                Some(journal) => return journal.undo(true).map(|()| lock),
                None => return Ok(lock),
            }
            drop(lock);
            pause(context)?;
        }
    }

    /// Waits until no commit is under way, and undoes that of a killed job. Other readers may hold it too.
    pub fn for_reading(root: &Path, context: &Context) -> io::Result<Self> {
        let start = Instant::now();
        loop {
            let gives_up = || start.elapsed() > READER_PATIENCE && !exists(root);
            let lock = Self::take(root, File::try_lock_shared, &gives_up, context)?;
            if !exists(root) || Journal::read(root)?.is_none() {
                return Ok(lock);
            }
            drop(lock);
            Self::for_writing(root, context).map_err(|cause| {
                let error = Error::io(format!("undo a killed job's commit to '{}'", root.display()), &cause);
                let hint = "read or write the folder once as a user who may change it";
                io::Error::other(context.check_cancelled().err().unwrap_or(error.with_hint(hint)))
            })?;
        }
    }

    fn take(
        root: &Path,
        try_lock: fn(&File) -> Result<(), TryLockError>,
        gives_up: &dyn Fn() -> bool,
        context: &Context,
    ) -> io::Result<Self> {
        let identity = |found: io::Result<fs::Metadata>| found.ok().map(|found| (found.dev(), found.ino()));
        loop {
            if !root.is_dir() {
                return Ok(Self { _folder: None, is_for_nothing: true });
            }
            let folder = match File::open(root) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
                Err(cause) if cause.kind() == ErrorKind::PermissionDenied => break,
                folder => folder?,
            };
            match try_lock(&folder) {
                Ok(()) if identity(folder.metadata()) == identity(root.metadata()) => {
                    return Ok(Self { _folder: Some(folder), is_for_nothing: false });
                }
                // The whole folder has just been replaced.
                Ok(()) => {}
                Err(TryLockError::WouldBlock) if !gives_up() => pause(context)?,
                // The file system has no locks.
                Err(_) => break,
            }
        }
        Ok(Self { _folder: None, is_for_nothing: false })
    }
}

fn pause(context: &Context) -> io::Result<()> {
    std::thread::sleep(POLL);
    context.check_cancelled().map_err(io::Error::other)
}

#[derive(Serialize, Deserialize)]
struct Stored {
    /// The root's. A copy of the folder has another, and so never takes files from the original's hidden folder.
    inode: u64,
    /// The job's hidden folder, relative to the root.
    staging: PathBuf,
    steps: Vec<Step>,
}

/// Puts something at `path`, or nothing.
#[derive(Serialize, Deserialize)]
struct Step {
    /// Relative to the root.
    path: PathBuf,
    /// Relative to the hidden folder, and its inode, which tells it from what it is exchanged with.
    new: Option<(PathBuf, u64)>,
}

struct Journal {
    root: PathBuf,
    staging: PathBuf,
    steps: Vec<Step>,
}

/// How far a step has got.
enum Progress {
    Untouched,
    /// What was at the path is now here.
    Replaced(PathBuf),
    /// Nothing was at the path.
    Added,
}

/// Moves each staged file or folder to its path under `root`, or if there is none, removes that path. If it fails,
/// readers see what was there before. The caller holds the [`Lock`], and has synced what is staged.
pub fn commit(
    root: &Path,
    staging: &Staging,
    moves: Vec<(Option<PathBuf>, PathBuf)>,
    context: &Context,
) -> io::Result<()> {
    let (folder, is_durable) = (staging.folder(), context.settings.durable != Some(false));
    let inside = |path: &Path, folder: &Path| path.strip_prefix(folder).map(Path::to_owned).map_err(io::Error::other);
    let mut steps = Vec::new();
    for (staged, path) in moves {
        let new = staged.map(|staged| io::Result::Ok((inside(&staged, folder)?, staged.symlink_metadata()?.ino())));
        steps.push(Step { path: inside(&path, root)?, new: new.transpose()? });
    }
    let common = root.ancestors().enumerate().find(|(_, above)| folder.starts_with(above)).unwrap_or((0, root));
    let relative = std::iter::repeat_n("..", common.0).collect::<PathBuf>().join(inside(folder, common.1)?);
    let stored = Stored { inode: root.metadata()?.ino(), staging: relative, steps };
    let mut file = output::create_file(&folder.join(FILE_NAME))?;
    serde_json::to_writer(&mut file, &stored)?;
    file.flush().and_then(|()| file.close())?;
    let journal = Journal { root: root.into(), staging: folder.into(), steps: stored.steps };
    journal.check_paths()?;
    staging.pin(&journal.path())?;
    if is_durable {
        let paths = [folder.join(FILE_NAME), folder.join("pin"), folder.into(), folder.join("..")];
        durable::sync_each(&paths)?;
    }
    context.check_cancelled().map_err(io::Error::other)?;
    staging.uninterrupted(|| {
        staging::rename_new(&folder.join(FILE_NAME), &journal.path())?;
        // If the undoing fails too, the journal stays for the next job.
        journal.apply(is_durable).inspect_err(|_| drop(journal.undo(is_durable)))
    })?;
    staging::confirm(is_durable.then_some(root), context);
    Ok(())
}

impl Journal {
    /// That of a commit that did not finish. Another program's file of that name counts as none.
    fn read(root: &Path) -> io::Result<Option<Self>> {
        let text = match fs::read(root.join(FILE_NAME)) {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            text => text?,
        };
        let Ok(Stored { inode, staging, steps }) = serde_json::from_slice(&text) else { return Ok(None) };
        let journal = Self { root: root.into(), staging: root.join(&staging), steps };
        let is_near = is_downward(&staging) || staging.iter().rev().skip(1).all(|name| name == "..");
        let is_hidden_folder =
            staging.file_name().is_some_and(|name| staging::is_staging_name(&name.to_string_lossy()))
                && journal.staging.symlink_metadata().is_ok_and(|found| found.is_dir());
        if !(is_near && is_hidden_folder && inode == root.metadata()?.ino()) {
            return Err(io::Error::other(format!(
                "a job was killed while it committed, and its folder '{}' is gone or is not this folder's; to accept the files as they are, remove '{}'",
                journal.staging.display(),
                journal.path().display()
            )));
        }
        journal.check_paths().map(|()| Some(journal))
    }

    fn path(&self) -> PathBuf {
        self.root.join(FILE_NAME)
    }

    /// A journal may come with a folder from anywhere, so its steps must stay inside the two folders.
    fn check_paths(&self) -> io::Result<()> {
        let staged = self.steps.iter().filter_map(|step| Some((&self.staging, &step.new.as_ref()?.0)));
        let mut checked = BTreeSet::new();
        for (folder, path) in self.steps.iter().map(|step| (&self.root, &step.path)).chain(staged) {
            let mut ways = path.ancestors().skip(1).filter(|way| *way != Path::new("")).map(|way| folder.join(way));
            if !is_downward(path) || ways.any(|way| checked.insert(way.clone()) && way.is_symlink()) {
                return Err(io::Error::other(format!(
                    "'{}' leads through a link, or out of the folder",
                    path.display()
                )));
            }
        }
        Ok(())
    }

    /// Where a step leaves what it removes, and what it replaces on a file system that cannot exchange two names.
    fn aside(&self, number: usize) -> PathBuf {
        self.staging.join(format!("old-{number}"))
    }

    fn apply(&self, is_durable: bool) -> io::Result<()> {
        if is_durable {
            durable::sync(&self.root)?;
        }
        for (number, Step { path, new }) in self.steps.iter().enumerate() {
            let (path, aside) = (self.root.join(path), self.aside(number));
            match new.as_ref().map(|(staged, _)| self.staging.join(staged)) {
                None => fs::rename(path, aside)?,
                Some(staged) if inode(&path)?.is_none() => fs::rename(staged, path)?,
                Some(staged) => {
                    staging::inherit_access(&staged, &path);
                    staging::swap(&staged, &path, &aside)?;
                }
            }
        }
        self.finish(is_durable)
    }

    /// It can be cut short and done again.
    fn undo(&self, is_durable: bool) -> io::Result<()> {
        for (number, step) in self.steps.iter().enumerate().rev() {
            let (path, aside) = (self.root.join(&step.path), self.aside(number));
            let staged = step.new.as_ref().map(|(staged, _)| self.staging.join(staged));
            match (self.progress(number)?, staged) {
                (Progress::Added, Some(staged)) => fs::rename(&path, staged)?,
                (Progress::Replaced(old), Some(staged)) if old == staged => staging::swap(&staged, &path, &aside)?,
                (Progress::Replaced(old), staged) => {
                    if let Some(staged) = staged.filter(|_| path.symlink_metadata().is_ok()) {
                        fs::rename(&path, staged)?;
                    }
                    fs::rename(old, &path)?;
                }
                _ => {}
            }
        }
        self.finish(is_durable)
    }

    /// Removes the journal, once the steps are on the disk.
    fn finish(&self, is_durable: bool) -> io::Result<()> {
        if is_durable {
            let parents: BTreeSet<_> = self.steps.iter().filter_map(|step| step.path.parent()).collect();
            let parents = parents.into_iter().map(|parent| self.root.join(parent)).filter(|parent| parent.exists());
            durable::sync_each(&parents.collect::<Vec<_>>())?;
        }
        fs::remove_file(self.path())
    }

    fn progress(&self, number: usize) -> io::Result<Progress> {
        let (Step { path, new }, aside) = (&self.steps[number], self.aside(number));
        if inode(&aside)?.is_some() {
            return Ok(Progress::Replaced(aside));
        }
        let (Some((staged, new_inode)), Some(found)) = (new, inode(&self.root.join(path))?) else {
            return Ok(Progress::Untouched);
        };
        let staged = self.staging.join(staged);
        Ok(match inode(&staged)? {
            None => Progress::Added,
            Some(_) if found == *new_inode => Progress::Replaced(staged),
            Some(_) => Progress::Untouched,
        })
    }
}

fn is_downward(path: &Path) -> bool {
    path.file_name().is_some() && path.components().all(|part| matches!(part, Component::Normal(_)))
}

fn inode(path: &Path) -> io::Result<Option<u64>> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?.ino())),
    }
}
