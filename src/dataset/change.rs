//! Decides whether a job may write where there is output already, and which files it then replaces.

use std::collections::HashSet;

use super::existing::{Entry, Existing};
use super::manifest::{FILE_NAME, Manifest, PartFormat, SUCCESS};
use super::target::{Mode, Target};
use super::{hive, merge};
use crate::context::Context;
use crate::data::{Value, types};
use crate::error::{Error, Result};

/// What a commit does. Paths are relative to the target.
pub struct Change {
    pub added: Vec<String>,
    /// Some may be added again.
    pub removed: Vec<String>,
    /// The next manifest, whose last parts are those that are added. Another tool's folder gets none.
    pub manifest: Option<Manifest>,
}

/// Fails unless the job, which need have no parts yet, may commit.
pub fn admit(target: &Target, existing: &Existing, job: &Manifest) -> Result<()> {
    let (path, is_alone) = (&target.path, existing.partition.is_empty());
    if !target.mode.is_incremental() && !existing.entries.is_empty() {
        check_overwrite(target, existing, job)?;
    }
    let fits = match existing.binding_manifest() {
        _ if is_alone && !target.mode.is_incremental() => Ok(()),
        Some(manifest) => merge::check(manifest, job),
        None => check_foreign(existing, job),
    };
    fits.map_err(|error| error.within(format_args!("cannot add to '{path}'")))
}

fn check_overwrite(target: &Target, existing: &Existing, job: &Manifest) -> Result<()> {
    let path = &target.path;
    let is_partitioned = !job.partition_by.is_empty() || hive::is_partition(path);
    let safe = match is_partitioned {
        true => "add the option APPEND to add rows, or OVERWRITE_PARTITIONS to replace only the query's partitions",
        false => "add the option APPEND to add rows, or choose another path",
    };
    let obstacle = match &existing.manifest {
        None => format!("it has no {FILE_NAME} that a job wrote"),
        Some(manifest) => match find_foreign_file(manifest, existing) {
            Some(entry) => format!("it holds '{}', which no job wrote", entry.path),
            None if target.mode == Mode::Overwrite => return Ok(()),
            None => {
                return Err(Error::invalid(format!(
                    "the folder '{path}' is not empty: it holds an earlier job's output"
                ))
                .with_hint(format!("{safe}; OVERWRITE true deletes all that is there")));
            }
        },
    };
    Err(Error::invalid(format!("the folder '{path}' is not empty, and OVERWRITE will not replace it: {obstacle}"))
        .with_hint(format!("{safe}; to start afresh, empty the folder yourself")))
}

/// A file that is neither a job's, nor a tool's bookkeeping.
fn find_foreign_file<'a>(manifest: &Manifest, existing: &'a Existing) -> Option<&'a Entry> {
    let listed: HashSet<_> =
        manifest.parts.iter().filter_map(|part| part.path.strip_prefix(&existing.partition)).collect();
    existing.entries.iter().find(|entry| {
        let is_named_by_job = ["part-r-", "part-m-"].iter().any(|start| entry.name().starts_with(start))
            || [FILE_NAME, SUCCESS, ".DS_Store", ""].contains(&entry.name());
        let is_in_partitions = hive::split_partitions(hive::folder_of(&entry.path)).0.is_empty();
        !(listed.contains(&*entry.path) || is_named_by_job && is_in_partitions)
    })
}

/// What the names in another tool's folder tell of its format and its partition keys.
fn check_foreign(existing: &Existing, job: &Manifest) -> Result<()> {
    let markers = [("_delta_log", "a Delta"), (".hoodie", "a Hudi"), (".metadata.json", "an Iceberg")];
    for entry in &existing.entries {
        if let Some((_, kind)) = markers.iter().find(|(end, _)| entry.path.split('/').any(|name| name.ends_with(end))) {
            return Err(Error::unsupported(format!("writing {kind} table")));
        }
    }
    for entry in existing.parts() {
        if let Some(format) = PartFormat::of_name(entry.name()).filter(|format| !format.is_like(job.format)) {
            return Err(merge::other_format(format, job.format));
        }
        merge::check_keys(&hive::keys(&entry.path).map(|key| key.0).collect::<Vec<_>>(), &job.partition_by)?;
    }
    Ok(())
}

/// `job` describes the new files, whose paths are relative to the target.
pub fn plan(target: &Target, existing: &Existing, mut job: Manifest, context: &Context) -> Result<Change> {
    admit(target, existing, &job)?;
    let within = |error: Error| error.within(format_args!("cannot add to '{}'", target.path));
    let added: Vec<_> = job.parts.iter().map(|part| part.path.clone()).collect();
    job.parts.iter_mut().for_each(|part| part.path.insert_str(0, &existing.partition));
    let is_kept = target.mode.is_incremental() || !existing.partition.is_empty();
    if let Some(manifest) = existing.binding_manifest().filter(|_| is_kept) {
        merge::adopt_key_types(manifest, &mut job, &existing.partition).map_err(within)?;
    }

    let replaced = Replaced::new(target.mode, existing, &job).map_err(within)?;
    let is_replaced = |entry: &&Entry| replaced.holds(entry);
    if let Some(before) = &target.before_reading {
        let before = before.iter().filter(|entry| entry.is_data());
        if !before.filter(is_replaced).eq(existing.data().filter(is_replaced)) {
            return Err(Error::data(format!("another job changed '{}' after this one had read it", target.path))
                .with_hint("run the statement again"));
        }
    }
    let removed = removed_files(target, existing, &added, &replaced, context);
    if existing.is_foreign() {
        return Ok(Change { added, removed, manifest: None });
    }

    let manifest = match existing.binding_manifest().filter(|_| is_kept).cloned() {
        None => job,
        Some(mut manifest) => {
            let gone: HashSet<_> = removed.iter().collect();
            let staying = existing.data().filter(|entry| !gone.contains(&entry.path));
            let staying: HashSet<_> = staying.map(|entry| &*entry.path).collect();
            // What has been deleted by hand is forgotten too.
            manifest
                .parts
                .retain(|part| part.path.strip_prefix(&existing.partition).is_none_or(|path| staying.contains(path)));
            merge::merge(manifest, job).map_err(within)?
        }
    };
    Ok(Change { added, removed, manifest: Some(manifest) })
}

/// The replaced parts, and what describes them: Hadoop's checksums, and the markers of a partition.
fn removed_files(
    target: &Target,
    existing: &Existing,
    added: &[String],
    replaced: &Replaced,
    context: &Context,
) -> Vec<String> {
    let is_added: HashSet<_> = added.iter().map(String::as_str).collect();
    let parts: HashSet<_> = existing.parts().filter(|entry| replaced.holds(entry)).map(|entry| &*entry.path).collect();
    let emptied: HashSet<_> = parts.iter().map(|path| hive::folder_of(path)).collect();
    let written: HashSet<_> = added.iter().map(|path| hive::folder_of(path)).collect();
    let is_removed = |entry: &&Entry| {
        let (folder, name) = (hive::folder_of(&entry.path), entry.name());
        let checked = name.strip_prefix('.').and_then(|name| name.strip_suffix(".crc"));
        let is_inner = !folder.is_empty() || !existing.partition.is_empty();
        target.mode == Mode::Overwrite
            || parts.contains(&*entry.path)
            || is_added.contains(&*entry.path)
            || checked.is_some_and(|name| parts.contains(&*format!("{folder}{name}")))
            || is_inner && name == FILE_NAME && (emptied.contains(folder) || written.contains(folder))
            || is_inner && name == SUCCESS && emptied.contains(folder) && !written.contains(folder)
    };
    let is_left = |entry: &&Entry| written.contains(hive::folder_of(&entry.path)) && !parts.contains(&*entry.path);
    if let Some(entry) = existing.parts().find(is_left).filter(|_| target.mode == Mode::OverwriteFiles) {
        let (target, path) = (&target.path, &entry.path);
        context
            .notice(format!("'{target}' keeps '{path}' beside the new files; OVERWRITE_PARTITIONS would replace it"));
    }
    existing.entries.iter().filter(is_removed).map(|entry| entry.path.clone()).collect()
}

/// Tells the files that a job replaces. Partitions are compared by value, since tools spell them differently.
struct Replaced<'a> {
    mode: Mode,
    job: &'a Manifest,
    partition: &'a str,
    /// The job's partitions, each with a file's name if that counts.
    written: HashSet<(Vec<Value>, &'a str)>,
}

impl<'a> Replaced<'a> {
    fn new(mode: Mode, existing: &'a Existing, job: &'a Manifest) -> Result<Self> {
        let mut replaced = Self { mode, job, partition: &existing.partition, written: HashSet::new() };
        for part in job.parts.iter().filter(|_| mode.is_incremental()) {
            replaced.written.insert(replaced.identity(&part.path)?);
        }
        // With no manifest, only the names say whether the job's keys are of the folder's kind.
        if existing.is_foreign() {
            existing.parts().try_for_each(|entry| replaced.identity(&entry.path).map(drop))?;
        }
        Ok(replaced)
    }

    fn identity<'p>(&self, path: &'p str) -> Result<(Vec<Value>, &'p str)> {
        let value = |(key, text): (String, Option<String>)| {
            let data_type = self.job.column(&key).map_or(&types::TEXT, |column| &column.data_type);
            // A key with no values has no type to insist on.
            let data_type = if data_type.is_null() { &types::TEXT } else { data_type };
            hive::value(text.as_deref(), data_type)
                .ok_or_else(|| merge::other_key_type(&key, text.as_deref(), data_type))
        };
        let name = if self.mode == Mode::OverwriteFiles { &path[hive::folder_of(path).len()..] } else { "" };
        Ok((hive::keys(path).map(value).collect::<Result<_>>()?, name))
    }

    fn holds(&self, entry: &Entry) -> bool {
        if !self.mode.may_remove() || self.mode == Mode::Overwrite {
            return self.mode == Mode::Overwrite;
        }
        self.identity(&format!("{}{}", self.partition, entry.path)).is_ok_and(|found| self.written.contains(&found))
    }
}
