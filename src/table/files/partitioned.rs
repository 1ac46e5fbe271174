//! A local folder whose partitions are listed only if a query needs them.
//!
//! A scan passes over the partitions that the manifest has and its filter rules out, and lists all else. If that is
//! not what the manifest says, the statement starts again with the whole folder listed.

use std::collections::HashSet;
use std::path::Path;

use super::folder::{FolderTable, Opener, Outline, rows_of};
use super::left_by_paths;
use super::open::format_of;
use crate::data::{Column, Tasks};
use crate::dataset::manifest::{Manifest, Part};
use crate::dataset::{Commit, RewriteGuard, hive};
use crate::error::Result;
use crate::format::opening::Options;
use crate::format::statistics::Statistics;
use crate::storage::Listing;
use crate::table::source::{Scan, ScanOptions, Table};

#[derive(Debug)]
pub struct PartitionedTable {
    opener: Opener,
    partitions: Partitions,
    /// Its files are the manifest's parts.
    pub outline: Outline,
}

#[derive(Debug)]
struct Partitions {
    commit: Commit,
    /// Without its parts.
    manifest: Manifest,
    parts: Vec<Part>,
    /// The first part of each schema.
    samples: Vec<usize>,
}

impl Partitions {
    /// All but the partitions that hold neither a sample nor one of the `wanted` parts.
    fn list(&self, wanted: &[usize], opener: &Opener) -> Result<Option<Listing>> {
        let folder = |&part: &usize| hive::folder_of(&self.parts[part].path);
        let kept: HashSet<_> = wanted.iter().chain(&self.samples).map(folder).collect();
        let (parts, others): (Vec<_>, Vec<_>) =
            self.parts.iter().partition(|part| kept.contains(hive::folder_of(&part.path)));
        let skipped = others.iter().map(|part| hive::folder_of(&part.path)).collect();
        let manifest = Some(Manifest { parts: parts.into_iter().cloned().collect(), ..self.manifest.clone() });
        Ok(self.commit.list(&skipped, &opener.context)?.map(|inputs| Listing { inputs, manifest }))
    }
}

impl PartitionedTable {
    /// Any error is left for whoever lists the whole folder to report.
    pub fn new(opener: &Opener, rewrite: &RewriteGuard) -> Option<Self> {
        let (commit, mut manifest) = Commit::latest(&opener.path)?;
        if manifest.partition_by.is_empty() || !opener.follows(&manifest) {
            return None;
        }
        let options = Options::parse(format_of(&manifest), &opener.given, Some(&manifest)).ok()?;
        let (parts, mut schemas) = (std::mem::take(&mut manifest.parts), HashSet::new());
        let samples = (0..parts.len()).filter(|&part| schemas.insert(manifest.jobs[parts[part].job].schema)).collect();
        let partitions = Partitions { commit, manifest, parts, samples };

        let listing = partitions.list(&[], opener).ok()?.filter(|listing| !rewrite.guards(&listing.inputs))?;
        let sample = FolderTable::new(opener, &listing)?.outline.sample;
        let names: Vec<_> = partitions.parts.iter().map(|part| Path::new(&opener.path).join(&part.path)).collect();
        let names: Vec<_> = names.iter().map(|name| name.to_str()).collect::<Option<_>>()?;
        let outline = Outline::new(sample, &names, rows_of(&partitions.parts), &options)?;
        Some(Self { opener: opener.clone(), partitions, outline })
    }

    fn narrowed(&self, scan: &Scan) -> Result<Scan> {
        let wanted = left_by_paths(&self.outline.origins, scan, self.partitions.parts.len());
        let listing = self.partitions.list(&wanted, &self.opener)?;
        let listed = listing.and_then(|listing| FolderTable::new(&self.opener, &listing));
        let is_alike = |table: &FolderTable| {
            table.columns() == self.columns() && table.virtual_columns() == self.virtual_columns()
        };
        listed.filter(is_alike).ok_or_else(|| self.opener.changed())?.narrowed(scan)
    }
}

impl Table for PartitionedTable {
    fn name(&self) -> &str {
        &self.opener.path
    }

    fn columns(&self) -> &[Column] {
        &self.outline.sample.columns
    }

    fn virtual_columns(&self) -> usize {
        self.outline.sample.virtual_columns
    }

    fn statistics(&self) -> &Statistics {
        &self.outline.statistics
    }

    fn describe(&self) -> String {
        format!("'{}' ({} files)", self.name(), self.partitions.parts.len())
    }

    fn splits(&self, scan: &Scan, options: &ScanOptions) -> Result<Box<dyn Tasks>> {
        self.narrowed(scan)?.open(options)
    }

    fn narrow(&self, scan: &Scan) -> Result<Option<Scan>> {
        self.narrowed(scan).map(Some)
    }
}
