//! Turns paths and options into a [`FileTable`], and remembers which guesses about it proved wrong.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};

use crate::context::{Context, lock};
use crate::data::Scalar;
use crate::error::{Error, ErrorKind, Result, Revision};
use crate::format::opening::{Format, Lessons};
use crate::storage::{Listing, Store};
use crate::table::files::{self, FileTable};
use crate::table::source::Table;

/// A session's way to its files.
#[derive(Debug, Default)]
pub struct Tables {
    store: Store,
    /// By the key that a [`Revision`] names them with.
    lessons: Mutex<HashMap<String, Lessons>>,
    attempt: Mutex<Attempt>,
}

/// What one binding of a statement has opened.
#[derive(Debug, Default)]
struct Attempt {
    sources: HashMap<String, Arc<FileTable>>,
    pipes: HashSet<String>,
}

impl Tables {
    /// The table that files, globs, folders or a pipe hold. With no `format`, names and bytes decide it.
    /// Within a statement, the same arguments give the same `Arc`.
    pub fn open(
        &self,
        format: Option<Format>,
        paths: &[String],
        options: &[(String, Scalar)],
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        let key = format!("{:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one((format, paths, options)));
        let mut attempt = lock(&self.attempt);
        if let Some(source) = attempt.sources.get(&key) {
            return Ok(source.clone());
        }
        let name = match paths {
            [] => return Err(Error::invalid("the list of files is empty")),
            [only] => only.clone(),
            [first, ..] => format!("{first}, …"),
        };
        let listing = self.list(paths, context)?;
        for pipe in listing.inputs.iter().filter(|input| input.size().is_none()) {
            if !attempt.pipes.insert(pipe.name().into()) {
                pipe.expect_rescan();
            }
        }
        let lessons = lock(&self.lessons).get(&key).cloned().unwrap_or_else(|| Lessons::new(&key));
        let source = Arc::new(files::open(name, format, listing, options, &lessons, context)?);
        attempt.sources.insert(key, source.clone());
        Ok(source)
    }

    /// Takes in what a failed attempt found out. True if binding and running the statement again can do better.
    pub fn revise(&self, error: &Error) -> bool {
        let (attempt, mut lessons) = (std::mem::take(&mut *lock(&self.attempt)), lock(&self.lessons));
        let mut is_new = false;
        if let Some(revision) = error.revision() {
            let (Revision::Widen { table, .. } | Revision::ReadInOrder { table } | Revision::Unescape { table }) =
                revision;
            is_new = lessons.entry(table.clone()).or_insert_with(|| Lessons::new(table)).learn(revision);
        } else if error.kind() == ErrorKind::Invalid && attempt.pipes.is_empty() {
            // The statement may name a key that the sample missed, or add up a column that was empty there.
            for (key, source) in &attempt.sources {
                if source.is_provisional {
                    let lessons = lessons.entry(key.clone()).or_insert_with(|| Lessons::new(key));
                    is_new |= !std::mem::replace(&mut lessons.looks_further, true);
                }
            }
        }
        is_new && self.store.can_rewind()
    }

    /// Says that the SQL comes from standard input.
    pub fn take_standard_input(&mut self) {
        self.store.is_standard_input_taken = true;
    }

    /// Forgets the last statement's tables and revisions.
    pub fn reset(&self) {
        *lock(&self.attempt) = Attempt::default();
        lock(&self.lessons).clear();
        self.store.reset();
    }

    /// Folders in a list keep their manifest if all have the same columns and format.
    fn list(&self, paths: &[String], context: &Context) -> Result<Listing> {
        let mut all = self.store.list(&paths[0], context)?;
        for path in &paths[1..] {
            let Listing { inputs, manifest } = self.store.list(path, context)?;
            all.inputs.extend(inputs);
            all.manifest = all.manifest.zip(manifest).and_then(|(mut first, other)| {
                first.parts.extend(other.parts);
                let is_alike = (first.format, &first.csv, &first.columns, &first.partition_by)
                    == (other.format, &other.csv, &other.columns, &other.partition_by);
                is_alike.then_some(first)
            });
        }
        Ok(all)
    }
}
