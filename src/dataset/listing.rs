//! Lists a table's files as some commit left them, and never halfway through one.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::existing;
use super::journal::{self, Lock};
use super::manifest::{self, Manifest, PartFormat};
use super::{hive, local};
use crate::context::Context;
use crate::error::Result;
use crate::storage::{Input, Listing, Store, files_in, read_error};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The files that a path names. A partition of text files gets the manifest of the folder that it is in.
pub fn list(store: &Store, path: &str, context: &Context) -> Result<Listing> {
    if path.contains("://") {
        let listing = store.list(path, context)?;
        #[cfg(feature = "s3")]
        if !path.contains(WILDCARDS) {
            super::s3::check_enclosing_marks(path, context)?;
            return with_enclosing_manifest(listing, path, |folder| super::s3::manifest(folder, context));
        }
        return Ok(listing);
    }
    let mut roots = BTreeSet::from_iter(named_root(path));
    loop {
        let locks = roots.iter().map(|root| Lock::for_reading(root, context)).collect::<Result<Vec<_>, _>>();
        let _locks = locks.map_err(|cause| read_error(path, &cause))?;
        let listing = store.list(path, context)?;
        // A wildcard, or a folder of folders, shows only now which others it reaches.
        let (known, reached) = (roots.len(), roots_of(&listing.inputs));
        let unfinished = reached.into_iter().filter(|root| journal::exists(root));
        roots.extend(unfinished.filter_map(|root| Path::new(".").join(root).canonicalize().ok()));
        if roots.len() == known {
            return with_enclosing_manifest(listing, path, |folder| {
                local::resolve(&format!("{folder}.")).map_or(Ok(None), |folder| Manifest::read(&folder))
            });
        }
    }
}

/// A local folder as one commit left it, whose partitions can be listed later.
#[derive(Debug)]
pub struct Commit {
    folder: String,
    stamp: Stamp,
}

/// The manifest's inode, size and time. Every commit writes a new one.
type Stamp = (u64, u64, i64, i64);

fn stamp(folder: &str) -> Option<Stamp> {
    let found = Path::new(folder).join(manifest::FILE_NAME).metadata().ok()?;
    Some((found.ino(), found.len(), found.mtime(), found.mtime_nsec()))
}

impl Commit {
    /// `None` unless the path is a local folder with a manifest that can be read.
    pub fn latest(folder: &str) -> Option<(Self, Manifest)> {
        let commit = Self { folder: folder.into(), stamp: stamp(folder)? };
        Some((commit, Manifest::read(Path::new(folder)).ok()??))
    }

    /// The files outside the `skipped` partitions, each named as in `day=7/`. `None` if another commit has followed.
    pub fn list(&self, skipped: &HashSet<&str>, context: &Context) -> Result<Option<Vec<Input>>> {
        let lock = named_root(&self.folder).map(|root| Lock::for_reading(&root, context)).transpose();
        let _lock = lock.map_err(|cause| read_error(&self.folder, &cause))?;
        let keeps = |path: &Path| {
            path.strip_prefix(&self.folder).map_or(true, |name| !skipped.contains(&*format!("{}/", name.display())))
        };
        let is_latest = stamp(&self.folder) == Some(self.stamp);
        is_latest.then(|| files_in(Path::new(&self.folder), &keeps, context)).transpose()
    }
}

/// The [`journal::root`] of the folder that a path names, or that its wildcards begin in.
fn named_root(path: &str) -> Option<PathBuf> {
    let folder = match path.find(WILDCARDS).filter(|_| !Path::new(path).exists()) {
        Some(wildcard) => &format!("{}.", hive::folder_of(&path[..wildcard])),
        None => path,
    };
    let folder = local::resolve(folder).ok().filter(|folder| folder.is_dir() || !folder.exists())?;
    Some(journal::root(&folder).into())
}

/// Those of the listed files, as the files' names spell them.
pub(super) fn roots_of(inputs: &[Input]) -> BTreeSet<&Path> {
    inputs.iter().filter_map(|input| Path::new(input.name()).parent()).map(journal::root).collect()
}

/// Text says nothing of its types and dialect, so a partition of it needs the manifest, which `read` finds in a folder.
fn with_enclosing_manifest(
    mut listing: Listing,
    path: &str,
    read: impl Fn(&str) -> Result<Option<Manifest>>,
) -> Result<Listing> {
    let is_parquet =
        listing.inputs.first().is_none_or(|input| PartFormat::of_name(input.name()) == Some(PartFormat::Parquet));
    let is_file = matches!(&listing.inputs[..], [only] if only.name() == path);
    if listing.manifest.is_some() || is_parquet || is_file || path.contains(WILDCARDS) {
        return Ok(listing);
    }
    let folder = format!("{}/", path.trim_end_matches('/'));
    let (root, partitions) = hive::split_partitions(&folder);
    for (way, partition) in existing::enclosing(partitions) {
        if let Some(manifest) = read(&format!("{root}{way}"))?.filter(|found| existing::encloses(found, partition)) {
            listing.manifest = Some(of_partition(manifest, partition)).filter(|own| !own.parts.is_empty());
            break;
        }
    }
    Ok(listing)
}

/// The keys come last and in name order, as they do in a partition that no manifest describes.
fn of_partition(mut manifest: Manifest, partition: &str) -> Manifest {
    manifest.parts.retain(|part| part.path.starts_with(partition));
    manifest.parts.iter_mut().for_each(|part| part.path.replace_range(..partition.len(), ""));
    manifest.rows = manifest.parts.iter().fold(0, |rows, part| rows.saturating_add(part.rows));
    let keys = &manifest.partition_by;
    manifest.columns.sort_by_key(|column| keys.contains(&column.name).then(|| column.name.clone()));
    manifest
}
