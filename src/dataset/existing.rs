//! The output that a job finds at its target.

use std::collections::HashSet;

use super::hive;
use super::manifest::{Manifest, PartFormat};

/// A file, a hidden folder, or with a `/` at its end, an empty one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// Relative to the target.
    pub path: String,
    /// What changes when the file does. It may be left empty unless there is a snapshot to compare with.
    pub version: String,
}

#[derive(Default)]
pub struct Existing {
    /// That of the target, or if the target is a partition of a folder that has one, that folder's.
    pub manifest: Option<Manifest>,
    /// The way from that folder to the target, such as `day=7/`. Empty if the target stands alone.
    pub partition: String,
    /// In name order.
    pub entries: Vec<Entry>,
}

/// Whether readers pass over a file or folder of this name.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name.starts_with('_') && !name.contains('=')
}

impl Entry {
    pub fn name(&self) -> &str {
        &self.path[hive::folder_of(&self.path).len()..]
    }

    /// Whether readers take it for rows.
    pub fn is_data(&self) -> bool {
        !self.path.split('/').any(is_hidden)
            && !["/", "._COPYING_", "_$folder$"].iter().any(|end| self.path.ends_with(end))
    }
}

impl Existing {
    pub fn data(&self) -> impl DoubleEndedIterator<Item = &Entry> + Clone {
        self.entries.iter().filter(|entry| entry.is_data())
    }

    /// The files that hold rows. Beside those that the manifest lists or whose names give a format, one such as
    /// `README.txt` does not.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        let paths = self.manifest.iter().flat_map(|manifest| &manifest.parts).map(|part| &part.path);
        let listed: HashSet<_> = paths.filter_map(|path| path.strip_prefix(&self.partition)).collect();
        let is_known = move |entry: &Entry| {
            entry.name().starts_with("part-")
                || listed.contains(&*entry.path)
                || PartFormat::of_name(entry.name()).is_some()
        };
        let are_all_unknown = !self.data().any(&is_known);
        // Hive's files have no extension.
        self.data()
            .filter(move |entry| are_all_unknown || is_known(entry) || entry.name().starts_with(char::is_numeric))
    }

    /// Whether there are files that no manifest describes. Such a folder stays another tool's, and gets none.
    pub fn is_foreign(&self) -> bool {
        self.manifest.is_none() && self.data().next().is_some()
    }

    /// The manifest, unless nothing that it describes is left.
    pub fn binding_manifest(&self) -> Option<&Manifest> {
        self.manifest.as_ref().filter(|_| !self.partition.is_empty() || self.data().next().is_some())
    }
}

/// The places where a manifest may describe a target that ends in `partitions`, outermost first, each as the way to
/// it and the way on from it.
pub fn enclosing(partitions: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = partitions.match_indices('/').map(|(end, _)| end + 1);
    std::iter::once(0).chain(starts).filter(|&at| at < partitions.len()).map(|at| partitions.split_at(at))
}

/// Whether the manifest's folder has partitions such as this.
pub fn encloses(manifest: &Manifest, partition: &str) -> bool {
    manifest.partition_by.starts_with(&hive::keys(partition).map(|key| key.0).collect::<Vec<_>>())
}
