//! A folder of parts on a file system. One rename puts a whole folder in place, and a journal changes part of one.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::change::{self, Change};
use super::committer::{Committer, StagedFiles, TaskOutput};
use super::existing::{self, Entry, Existing};
use super::hive;
use super::journal::{self, Lock};
use super::manifest::{self, Manifest, Part};
use super::target::{Mode, Snapshot, Target};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::storage::durable;
use crate::storage::output::{self, Outlet, write_error};
use crate::storage::staging::{self, Replacing, Staging};

pub struct LocalFolder {
    paths: Paths,
    staging: Staging,
}

/// Where a target is.
struct Paths {
    target: Target,
    /// The target, with no links in its path.
    folder: PathBuf,
    /// The folder whose manifest describes it, and the way from there.
    base: PathBuf,
    partition: String,
    context: Context,
}

impl LocalFolder {
    pub fn claim(target: &Target, context: &Context) -> Result<(Self, Existing)> {
        let (name, mut paths) = (format!("'{}'", target.path), Paths::new(target, context)?);
        let existing = {
            let _lock = paths.lock()?;
            paths.find_base()?;
            paths.existing(false)?
        };
        let is_here = fs::canonicalize(".").is_ok_and(|here| here == paths.folder);
        if is_here && paths.is_replaced_whole() {
            return Err(Error::invalid(format!("{name} is the working directory, which a job cannot replace"))
                .with_hint("write to a folder inside it"));
        }
        // Beside the folder, no other tool's wildcard finds unfinished files. A mount point has only its inside.
        let staging = match Staging::claim(&paths.base, &name) {
            Err(_) if !paths.is_replaced_whole() && paths.base.is_dir() => {
                Staging::claim(&paths.base.join("job"), &name)
            }
            beside => beside,
        }?;
        if !paths.is_replaced_whole() {
            staging.share_like(&paths.base);
        }
        fs::create_dir(staging.output()).map_err(|cause| paths.failure(&cause))?;
        Ok((Self { paths, staging }, existing))
    }

    fn write(&self, path: &Path, text: &str) -> io::Result<()> {
        let mut file = output::create_file(path)?;
        file.write_all(text.as_bytes()).and_then(|()| file.close())
    }

    /// Puts the staged files in place of the target. False if another job has just made it.
    fn replace(&self, change: &Change, is_empty: bool) -> io::Result<bool> {
        let (Paths { folder, context, .. }, output) = (&self.paths, self.staging.output());
        let markers = [manifest::FILE_NAME, manifest::SUCCESS].map(|name| output.join(name));
        self.write(&markers[0], &manifest_text(change)?)?;
        self.write(&markers[1], "")?;
        let replacing = if is_empty { Replacing::FileOrEmptyFolder } else { Replacing::Folder };
        match self.staging.commit(folder, replacing, context) {
            Err(cause)
                if matches!(cause.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) && is_empty =>
            {
                markers.iter().try_for_each(fs::remove_file).map(|()| false)
            }
            committed => committed.map(|()| true),
        }
    }

    /// Moves the staged files in among the others.
    fn update(&self, mut change: Change, entries: &[Entry]) -> io::Result<()> {
        let (Paths { folder, base, partition, context, .. }, output) = (&self.paths, self.staging.output());
        let (root, mut last_move) = (journal::root(folder), None);
        if change.manifest.is_some() {
            let staged = if partition.is_empty() { &output } else { self.staging.folder() }.join(manifest::FILE_NAME);
            self.write(&staged, &manifest_text(&change)?)?;
            self.write(&output.join(manifest::SUCCESS), "")?;
            if context.settings.durable != Some(false) {
                durable::sync_each(&[staged.clone(), output.clone()])?;
            }
            match partition.is_empty() {
                true => change.added.push(manifest::FILE_NAME.into()),
                false => last_move = Some((Some(staged), base.join(manifest::FILE_NAME))),
            }
            change.added.push(manifest::SUCCESS.into());
        }
        folder.parent().map_or(Ok(()), fs::create_dir_all)?;
        let inside = |folder: &Path, path: &str| folder.join(path).components().collect::<PathBuf>();
        let moves = steps(&change, entries, folder, root == folder).into_iter().map(|path| {
            let staged = Some(inside(&output, path)).filter(|staged| staged.exists());
            (staged, inside(folder, path))
        });
        journal::commit(root, &self.staging, moves.chain(last_move).collect(), context)
    }
}

fn manifest_text(change: &Change) -> io::Result<String> {
    change.manifest.as_ref().map_or(Ok(String::new()), Manifest::to_json).map_err(io::Error::other)
}

/// The paths to rename. A partition that is new, or loses all of its files, is one step, so that even a reader that
/// knows no journal sees it whole.
fn steps<'a>(change: &'a Change, entries: &'a [Entry], folder: &Path, is_root: bool) -> Vec<&'a str> {
    let touched: HashSet<_> = change.removed.iter().chain(&change.added).map(String::as_str).collect();
    let ways = |path: &'a str| std::iter::once("").chain(path.match_indices('/').map(move |(end, _)| &path[..=end]));
    let staying: HashSet<_> =
        entries.iter().filter(|entry| !touched.contains(&*entry.path)).flat_map(|entry| ways(&entry.path)).collect();
    let emptied: HashSet<_> = change.removed.iter().map(|path| hive::folder_of(path)).collect();
    let is_whole = |way: &&str| {
        let stays = is_root && way.is_empty() || staying.contains(way);
        !stays && (emptied.contains(way) || !folder.join(way).exists())
    };
    let (mut seen, paths) = (BTreeSet::new(), change.added.iter().chain(&change.removed));
    let mut steps: Vec<_> =
        paths.map(|path| ways(path).find(is_whole).unwrap_or(path)).filter(|step| seen.insert(*step)).collect();
    steps.sort_by_key(|step| [manifest::FILE_NAME, manifest::SUCCESS].contains(step));
    steps
}

impl Paths {
    fn new(target: &Target, context: &Context) -> Result<Self> {
        let folder = resolve(&target.path).map_err(|cause| write_error(&format!("'{}'", target.path), &cause))?;
        Ok(Self {
            target: target.clone(),
            base: folder.clone(),
            folder,
            partition: String::new(),
            context: context.clone(),
        })
    }

    fn failure(&self, cause: &io::Error) -> Error {
        write_error(&format!("'{}'", self.target.path), cause)
    }

    fn lock(&self) -> Result<Lock> {
        Lock::for_writing(journal::root(&self.folder), &self.context).map_err(|cause| self.failure(&cause))
    }

    fn is_replaced_whole(&self) -> bool {
        !self.target.mode.is_incremental() && self.partition.is_empty()
    }

    /// Looks for a manifest above the target that counts it as a partition.
    fn find_base(&mut self) -> Result<()> {
        let root = journal::root(&self.folder);
        let names = self.folder.iter().skip(root.iter().count());
        let partitions: String = names.map(|name| format!("{}/", name.to_string_lossy())).collect();
        for (way, partition) in existing::enclosing(&partitions) {
            let base: PathBuf = root.join(way).components().collect();
            let is_base =
                |manifest: Manifest| self.target.mode.is_incremental() || existing::encloses(&manifest, partition);
            if Manifest::read(&base)?.is_some_and(is_base) {
                (self.base, self.partition) = (base, partition.into());
                break;
            }
        }
        Ok(())
    }

    /// Unless `is_for_commit`, it may list no more than it takes to admit the job.
    fn existing(&self, is_for_commit: bool) -> Result<Existing> {
        if self.folder.exists() && !self.folder.is_dir() {
            let message = format!("cannot write the folder '{}': a file is in the way", self.target.path);
            return Err(Error::invalid(message).with_hint("remove the file, or choose another path"));
        }
        let manifest = match Manifest::read(&self.base) {
            Err(_) if self.is_replaced_whole() => None,
            manifest => manifest?,
        };
        let mut listing = Listing {
            entries: Vec::new(),
            has_versions: is_for_commit && self.target.before_reading.is_some(),
            stops_at_data: !is_for_commit && self.target.mode.is_incremental() && manifest.is_some(),
            shows_all: self.is_replaced_whole(),
            context: &self.context,
        };
        listing.add(&self.folder, "").map_err(|cause| self.failure(&cause))?;
        Ok(Existing { manifest, partition: self.partition.clone(), entries: listing.entries })
    }
}

/// The absolute path, with the links resolved in as much of it as exists.
pub fn resolve(path: &str) -> io::Result<PathBuf> {
    let path = staging::resolve(path)?;
    let real = path.ancestors().find_map(|way| Some(way.canonicalize().ok()?.join(path.strip_prefix(way).ok()?)));
    Ok(real.map_or(path.clone(), |real| real.components().collect()))
}

struct Listing<'a> {
    entries: Vec<Entry>,
    has_versions: bool,
    stops_at_data: bool,
    /// Whether empty folders and those of other jobs count, as they do where the whole folder would be replaced.
    shows_all: bool,
    context: &'a Context,
}

impl Listing<'_> {
    fn add(&mut self, folder: &Path, way: &str) -> io::Result<()> {
        self.context.check_cancelled().map_err(io::Error::other)?;
        let named =
            |found: io::Result<fs::DirEntry>| found.and_then(|found| Ok((found.file_name(), found.file_type()?)));
        let mut found = match fs::read_dir(folder) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
            found => found?.map(named).collect::<io::Result<Vec<_>>>()?,
        };
        if found.is_empty() && !way.is_empty() && self.shows_all {
            self.entries.push(Entry { path: way.into(), version: String::new() });
        }
        found.sort_by(|one, other| one.0.cmp(&other.0));
        for (name, kind) in found {
            let (path, name) = (folder.join(&name), name.to_string_lossy());
            if self.stops_at_data && self.entries.last().is_some_and(Entry::is_data) {
                break;
            } else if staging::is_staging_name(&name) && !self.shows_all {
                continue;
            } else if !existing::is_hidden(&name)
                && (kind.is_dir() || kind.is_symlink() && path.is_dir() && hive::parse(&name).is_some())
            {
                self.add(&path, &format!("{way}{name}/"))?;
            } else {
                let found = self.has_versions.then(|| path.symlink_metadata()).transpose()?;
                let version = found.map(|found| format!("{} {} {}", found.ino(), found.len(), modified_ns(&found)));
                self.entries.push(Entry { path: format!("{way}{name}"), version: version.unwrap_or_default() });
            }
        }
        Ok(())
    }
}

pub fn modified_ns(file: &fs::Metadata) -> i64 {
    file.mtime().saturating_mul(1_000_000_000).saturating_add(file.mtime_nsec())
}

pub fn snapshot(path: &str, context: &Context) -> Result<Snapshot> {
    let target = Target { path: path.into(), mode: Mode::Overwrite, before_reading: Some(Snapshot::default()) };
    let paths = Paths::new(&target, context)?;
    let _lock = Lock::for_reading(journal::root(&paths.folder), context).map_err(|cause| paths.failure(&cause))?;
    Ok(paths.existing(true)?.entries.into())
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

impl StagedFiles for LocalFolder {
    fn create(&self, path: &str) -> io::Result<Box<dyn Outlet>> {
        output::create_file(&reach(&self.staging.output(), path)?)
    }

    fn are_cheap(&self) -> bool {
        true
    }
}

impl Committer for LocalFolder {
    fn share(&self) -> String {
        // Executors may run as other users of the group. Where this fails, theirs is the clearer error.
        let folder = self.staging.folder();
        if self.paths.is_replaced_whole() || !self.paths.base.exists() {
            self.staging.share_like(&folder.join(".."));
        }
        folder.to_string_lossy().into()
    }

    fn adopt(&self, output: &str, parts: &[Part]) -> Result<()> {
        let (from, to) = (self.staging.folder().join(output), self.staging.output());
        let moved = parts.iter().try_for_each(|part| fs::rename(from.join(&part.path), reach(&to, &part.path)?));
        moved.map_err(|cause| self.paths.failure(&cause))
    }

    fn rename(&self, from: &str, to: &str) -> Result<bool> {
        let output = self.staging.output();
        fs::rename(output.join(from), output.join(to)).map(|()| true).map_err(|cause| self.paths.failure(&cause))
    }

    fn commit(&self, mut job: Manifest) -> Result<()> {
        let (Paths { target, folder, partition, context, .. }, output) = (&self.paths, self.staging.output());
        let failed = |cause: io::Error| self.paths.failure(&cause);
        for part in &mut job.parts {
            part.modified_ns = Some(modified_ns(&output.join(&part.path).metadata().map_err(failed)?));
        }
        let is_update = || !partition.is_empty() || target.mode.is_incremental() && folder.exists();
        let mut is_synced = context.settings.durable == Some(false);
        loop {
            // The long wait comes before the lock, where it holds nobody up.
            if (is_update() || target.mode == Mode::Overwrite && folder.exists())
                && !std::mem::replace(&mut is_synced, true)
            {
                durable::sync_tree(&output).map_err(failed)?;
            }
            let lock = self.paths.lock()?;
            let (existing, is_update) = (self.paths.existing(true)?, is_update());
            // Another job has just made the folder.
            if is_update && !is_synced || lock.is_for_nothing && journal::root(folder).is_dir() {
                continue;
            }
            let change = change::plan(target, &existing, job.clone(), context)?;
            if is_update {
                return self.update(change, &existing.entries).map_err(failed);
            }
            if self.replace(&change, existing.entries.is_empty()).map_err(failed)? {
                return Ok(());
            }
        }
    }
}

/// An attempt's own folder, inside the driver's hidden one.
pub struct TaskFolder {
    folder: PathBuf,
    is_handed_over: AtomicBool,
}

impl TaskFolder {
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

impl StagedFiles for TaskFolder {
    fn create(&self, path: &str) -> io::Result<Box<dyn Outlet>> {
        output::create_file(&reach(&self.folder, path)?)
    }

    fn are_cheap(&self) -> bool {
        true
    }
}

impl TaskOutput for TaskFolder {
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

impl Drop for TaskFolder {
    fn drop(&mut self) {
        if !self.is_handed_over.load(Relaxed) {
            // What stays goes with the driver's folder.
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}
