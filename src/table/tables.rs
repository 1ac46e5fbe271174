//! Turns paths and options into a [`FileTable`], and remembers which guesses about it proved wrong.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};

use crate::context::{Context, lock};
use crate::data::Scalar;
use crate::dataset::RewriteGuard;
use crate::error::{Error, ErrorKind, Result};
use crate::format::opening::{Format, Lessons};
use crate::storage::{Listing, Store};
use crate::table::files::{self, FileTable, FolderTable, Opener, PartitionedTable};
use crate::table::readings::{self, Search, TableGuesses};
use crate::table::source::Table;
use crate::table::{ipc, listings};

/// A session's way to its files.
#[derive(Debug, Default)]
pub struct Tables {
    store: Store,
    pub rewrite: RewriteGuard,
    /// By the key that a [`Revision`](crate::error::Revision) names them with.
    lessons: Mutex<HashMap<String, Lessons>>,
    attempt: Mutex<Attempt>,
    /// Present while other readings of the statement's columns are being tried.
    search: Mutex<Option<Search>>,
    /// The messages of the errors that have widened columns.
    refusals: Mutex<Vec<String>>,
    /// While statements are only checked: what the earlier ones would have written.
    unwritten: Mutex<Vec<String>>,
}

/// What one binding of a statement has opened.
#[derive(Debug, Default)]
struct Attempt {
    sources: BTreeMap<String, Arc<FileTable>>,
    /// Those that have files still to open. Their `sources` are only the files that gave the columns.
    folders: BTreeMap<String, Arc<dyn Table>>,
    opens_all: bool,
    pipes: HashSet<String>,
}

impl Attempt {
    fn add_folder(&mut self, key: String, sample: Arc<FileTable>, table: Arc<dyn Table>) -> Arc<dyn Table> {
        self.sources.insert(key.clone(), sample);
        self.folders.entry(key).or_insert(table).clone()
    }

    fn guesses(&self) -> TableGuesses {
        self.sources.iter().map(|(key, source)| (key.clone(), source.guesses.clone())).collect()
    }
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
        if let Some(folder) = attempt.folders.get(&key) {
            return Ok(folder.clone());
        }
        if let Some(source) = attempt.sources.get(&key) {
            return Ok(source.clone());
        }
        let name = match paths {
            [] => return Err(Error::invalid("the list of files is empty")),
            [only] => only.clone(),
            [first, ..] => format!("{first}, …"),
        };
        self.check_written(paths)?;
        let lessons = lock(&self.lessons).get(&key).cloned().unwrap_or_else(|| Lessons::new(&key));
        let opener = (paths.len() == 1 && !attempt.opens_all && !lessons.opens_all).then(|| Opener {
            path: name.clone(),
            format,
            given: options.to_vec(),
            lessons: lessons.clone(),
            context: context.clone(),
        });
        if let Some(table) = opener.as_ref().and_then(|opener| PartitionedTable::new(opener, &self.rewrite)) {
            return Ok(attempt.add_folder(key, table.outline.sample.clone(), Arc::new(table)));
        }
        let listing = self.list(paths, context)?;
        for pipe in listing.inputs.iter().filter(|input| input.size().is_none()) {
            if !attempt.pipes.insert(pipe.name().into()) {
                pipe.expect_rescan();
            }
        }
        if format == Some(Format::Ipc)
            || format.is_none() && listing.manifest.is_none() && ipc::holds_ipc(&listing.inputs, context)?
        {
            if let Some((option, _)) = options.iter().find(|option| option.0 != "header") {
                return Err(Error::invalid(format!("Arrow's IPC files take no option {option}")));
            }
            return Ok(Arc::new(ipc::open(name, listing.inputs, context)?));
        }
        if let Some(table) = opener.and_then(|opener| FolderTable::new(&opener, &listing)) {
            return Ok(attempt.add_folder(key, table.outline.sample.clone(), Arc::new(table)));
        }
        let source = Arc::new(files::open(name, format, listing, options, &lessons, context)?);
        attempt.sources.insert(key, source.clone());
        Ok(source)
    }

    /// Has the statement's later tables take their columns from all of their files, since no scan may follow to check.
    pub fn open_all(&self) {
        lock(&self.attempt).opens_all = true;
    }

    /// The table of one of the [`listings`].
    pub fn describe(&self, function: &str, paths: &[String], context: &Context) -> Result<Arc<dyn Table>> {
        self.check_written(paths)?;
        let mut inputs = Vec::new();
        for path in paths {
            inputs.extend(if function.starts_with("parquet") {
                self.store.list(path, context)?.inputs
            } else {
                self.store.matching(path, context)?
            });
        }
        Ok(Arc::new(listings::open(function, &inputs, context)?))
    }

    /// For a session that goes its own way. Pipes are shared, since their bytes come only once.
    pub fn fork(&self) -> Self {
        Self { store: self.store.clone(), ..Self::default() }
    }

    /// Notes that the statement, which was only checked, would have written its target.
    pub fn pass_over_target(&self) {
        lock(&self.unwritten).extend(self.rewrite.target());
    }

    fn check_written(&self, paths: &[String]) -> Result<()> {
        let unwritten = lock(&self.unwritten);
        match paths.iter().find(|path| unwritten.iter().any(|target| overlaps(path, target))) {
            Some(path) => Err(Error::unchecked(format!("reads '{path}', which an earlier statement writes"))),
            None => Ok(()),
        }
    }

    /// Takes in what a failed attempt found out. True if binding and running the statement again can do better.
    pub fn revise(&self, error: &Error, sql: &str) -> bool {
        let (mut attempt, mut lessons) = (lock(&self.attempt), lock(&self.lessons));
        let mut is_new = self.rewrite.was_overtaken(error);
        for (key, source) in &attempt.sources {
            let lessons = lessons.entry(key.clone()).or_insert_with(|| Lessons::new(key));
            is_new |= match error.revision() {
                Some(revision) => revision.table().is_none_or(|table| table == key) && lessons.learn(revision),
                // The statement may need a column, or a type, that only the files that are still shut have.
                None if attempt.folders.contains_key(key) => {
                    error.kind() == ErrorKind::Invalid && !std::mem::replace(&mut lessons.opens_all, true)
                }
                // The statement may name a key that the sample missed, or add up a column that was empty there.
                None => {
                    let may_help = source.guesses.is_provisional && attempt.pipes.is_empty();
                    error.kind() == ErrorKind::Invalid
                        && may_help
                        && !std::mem::replace(&mut lessons.looks_further, true)
                }
            };
        }
        let mut search = lock(&self.search);
        if error.revision().is_some() {
            lock(&self.refusals).push(error.message().into());
        } else if !is_new && readings::is_about_types(error, sql) {
            let search = search.get_or_insert_with(|| Search::new(error, sql, attempt.guesses()));
            if let Some(columns) = search.next(error, attempt.guesses()) {
                for (key, lessons) in lessons.iter_mut() {
                    let own = columns.iter().filter(|(table, _)| table == key);
                    lessons.other_readings = own.map(|(_, column)| column.clone()).collect();
                }
                is_new = true;
            }
        }
        let starts_again = is_new && self.store.can_rewind();
        if starts_again {
            *attempt = Attempt::default();
        }
        starts_again
    }

    /// The error to report for a statement whose last attempt ended in `error`.
    pub fn explain(&self, error: Error, sql: &str, context: &Context) -> Error {
        let search = lock(&self.search).take().filter(|_| readings::is_about_types(&error, sql));
        let (error, guesses) = search.map_or_else(|| (error, lock(&self.attempt).guesses()), |search| search.furthest);
        readings::explain(error, sql, &guesses, &lock(&self.refusals), context)
    }

    /// Says that the SQL comes from standard input.
    pub fn take_standard_input(&mut self) {
        self.store.is_standard_input_taken = true;
    }

    /// Forgets the last statement's tables and revisions.
    pub fn reset(&self) {
        *lock(&self.attempt) = Attempt::default();
        lock(&self.lessons).clear();
        *lock(&self.search) = None;
        lock(&self.refusals).clear();
        self.store.reset();
        self.rewrite.reset();
    }

    /// Folders in a list keep their manifest if all have the same columns and format.
    fn list(&self, paths: &[String], context: &Context) -> Result<Listing> {
        let mut all = self.rewrite.list(&self.store, &paths[0], context)?;
        for path in &paths[1..] {
            let Listing { inputs, manifest } = self.rewrite.list(&self.store, path, context)?;
            all.inputs.extend(inputs);
            all.manifest = all.manifest.zip(manifest).and_then(|(mut first, other)| {
                first.parts.extend(other.parts);
                let is_alike = (first.format, &first.csv, &first.columns, &first.partition_by, &first.schemas)
                    == (other.format, &other.csv, &other.columns, &other.partition_by, &other.schemas);
                is_alike.then_some(first)
            });
        }
        Ok(all)
    }
}

/// Whether a path or a wildcard reaches the file or folder `target`, or something in it.
fn overlaps(read: &str, target: &str) -> bool {
    let [read, target] = [read, target].map(|path| std::path::absolute(path).unwrap_or_else(|_| path.into()));
    let parts = read.iter().zip(&target).map(|(read, target)| (read.to_string_lossy(), target.to_string_lossy()));
    parts
        .take_while(|(read, _)| read != "**")
        .all(|(read, target)| read == target || glob::Pattern::new(&read).is_ok_and(|it| it.matches(&target)))
}
