//! Finds the files that a path, a glob or a folder names.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::hidden::{Wildcard, is_hidden};
use super::logged::LoggedTable;
use super::{Input, Pipe, StoredFile, read_error};
use crate::context::{Context, lock};
use crate::data::Registered;
use crate::dataset::manifest::Manifest;
use crate::error::{Error, Result};

const STANDARD_INPUT: &str = "/dev/stdin";

/// A session's files. It remembers its pipes, since their bytes come only once.
#[derive(Debug, Clone, Default)]
pub struct Store {
    pipes: Arc<Mutex<HashMap<String, Input>>>,
    /// Whether the SQL comes from standard input, which then has no table to give.
    pub is_standard_input_taken: bool,
}

#[derive(Default)]
pub struct Listing {
    /// In name order. Only a folder with a manifest may have none.
    pub inputs: Vec<Input>,
    pub manifest: Option<Manifest>,
}

impl Listing {
    /// Hive leaves an empty file for each empty bucket. A manifest knows which of its parts may be empty.
    fn without_empty_files(mut self, path: &str, context: &Context) -> Self {
        let is_empty = |input: &Input| input.size() == Some(0);
        if self.manifest.is_none() && !self.inputs.iter().all(is_empty) {
            // No writer ends these formats with nothing. A wildcard that asks for compressed text is told so later.
            let is_refused =
                |name: &str| path.contains(['*', '?']) && (name.ends_with(".gz") || name.ends_with(".zst"));
            for input in self.inputs.extract_if(.., |input| is_empty(input) && !is_refused(input.name())) {
                if [".parquet", ".gz", ".zst"].iter().any(|extension| input.name().ends_with(extension)) {
                    context.notice(format!("'{}' is empty, and is passed over", input.name()));
                }
            }
        }
        self
    }
}

impl Store {
    pub fn list(&self, text: &str, context: &Context) -> Result<Listing> {
        let single = |input| Listing { inputs: vec![input], manifest: None };
        if is_standard_input(text) {
            if self.is_standard_input_taken {
                return Err(Error::invalid("standard input cannot be both a table and the script")
                    .with_hint("give the SQL with -c or -f, and pipe the data in"));
            }
            return self.remembered(STANDARD_INPUT, standard_input).map(single);
        }
        check_scheme(text, "reading from", "pipe it to '/dev/stdin'")?;
        #[cfg(feature = "s3")]
        if crate::storage::s3::is_address(text) {
            let (objects, manifest) = crate::storage::s3::find(text, context)?;
            let inputs = objects.into_iter().map(|object| Input::File(StoredFile::object(object))).collect();
            return Ok(Listing { inputs, manifest }.without_empty_files(text, context));
        }
        let path = match text.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => PathBuf::from(text),
        };
        let mut listing = Listing::default();
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => {
                listing.manifest = Manifest::read(&path)?;
                listing.inputs = files_in(&path, &|_| true, context)?;
                if listing.inputs.is_empty() && listing.manifest.is_none() {
                    return Err(Error::invalid(format!("the folder '{text}' has no files to read"))
                        .with_hint("names that begin with _ or . are passed over"));
                }
            }
            Ok(metadata) if has_size(&path, &metadata) => {
                listing.inputs.push(Input::File(StoredFile::listed(&path, &metadata)));
            }
            Ok(_) => listing.inputs.push(self.remembered(&path.to_string_lossy(), |name| pipe(name, None))?),
            Err(_) if text.contains(['*', '?', '[']) => {
                listing.inputs = expand(&path.to_string_lossy(), context)?;
                LoggedTable::around(&listing.inputs).into_iter().for_each(|table| context.notice(table.remark()));
            }
            Err(cause) => {
                let error = read_error(text, &cause);
                return Err(match nearest(&path).filter(|_| cause.kind() == io::ErrorKind::NotFound) {
                    Some(near) => error.with_hint(format!("did you mean '{}'?", near.display())),
                    None => error,
                });
            }
        }
        Ok(listing.without_empty_files(text, context))
    }

    /// Every file that a local wildcard matches, a job's own and empty ones too. There may be none.
    pub fn matching(&self, text: &str, context: &Context) -> Result<Vec<Input>> {
        if text.contains("://") || is_standard_input(text) || text.starts_with("~/") || Path::new(text).exists() {
            return Ok(self.list(text, context)?.inputs);
        }
        let mut inputs = Vec::new();
        matches(&if text.ends_with("**") { format!("{text}/*") } else { text.into() }, context)?
            .iter()
            .try_for_each(|path| add_file(path, &mut inputs).map(drop))?;
        Ok(inputs)
    }

    /// Whether every pipe can still be read from its start.
    pub fn can_rewind(&self) -> bool {
        lock(&self.pipes).values().all(|input| !matches!(input, Input::Pipe(pipe) if !pipe.code.can_rewind()))
    }

    /// Ends a statement. A pipe with a name of its own may have another writer by the next.
    pub fn reset(&self) {
        lock(&self.pipes).retain(|name, _| name == STANDARD_INPUT || name.contains("/fd/"));
    }

    fn remembered(&self, name: &str, open: impl FnOnce(&str) -> Result<Input>) -> Result<Input> {
        let mut pipes = lock(&self.pipes);
        let input = pipes.get(name).cloned().map_or_else(|| open(name), Ok)?;
        pipes.insert(name.into(), input.clone());
        Ok(input)
    }
}

pub fn is_standard_input(path: &str) -> bool {
    [STANDARD_INPUT, "/dev/fd/0", "/proc/self/fd/0", "-"].contains(&path)
}

/// A neighbour of a missing file whose name differs by a slip, by case, or by an extension.
fn nearest(path: &Path) -> Option<PathBuf> {
    const MOST_NEIGHBOURS: usize = 10_000;
    let wanted = path.file_name()?.to_str()?.to_lowercase();
    let entries = Path::new(".").join(path.parent()?).read_dir().ok()?.take(MOST_NEIGHBOURS).flatten();
    let close = entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let lower = name.to_lowercase();
        let is_longer = lower.strip_prefix(&wanted).is_some_and(|rest| rest.starts_with('.'));
        let distance = if is_longer { 1 } else { strsim::osa_distance(&lower, &wanted) };
        (distance <= 1 + wanted.len() / 12).then_some((distance, name))
    });
    Some(path.with_file_name(close.min()?.1)).filter(|near| near != path)
}

/// Refuses a URL that this build cannot reach. `action` is as in `reading from`.
pub fn check_scheme(path: &str, action: &str, hint: &str) -> Result<()> {
    let Some((scheme, _)) = path.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) else { return Ok(()) };
    let hint = match scheme {
        "s3" | "s3a" if cfg!(feature = "s3") => return Ok(()),
        "s3" | "s3a" => "this mrsql was built without the cargo feature s3",
        _ => hint,
    };
    Err(Error::unsupported(format!("{action} {scheme}://")).with_hint(hint))
}

fn pipe(name: &str, open: Option<File>) -> Result<Input> {
    Ok(Input::Pipe(Registered { name: name.into(), code: Arc::new(Pipe::new(name, open)?) }))
}

/// With `< file`, it is split like any file.
fn standard_input(name: &str) -> Result<Input> {
    let mut file = File::from(io::stdin().as_fd().try_clone_to_owned().map_err(|cause| read_error(name, &cause))?);
    match (file.metadata(), file.stream_position()) {
        (Ok(metadata), Ok(0)) if metadata.is_file() && metadata.len() > 0 => {
            Ok(Input::File(StoredFile::held(name, Arc::new(file), metadata.len())))
        }
        _ => pipe(name, Some(file)),
    }
}

/// False for a pipe or a device, and for a file under `/proc`, which only claims to be empty.
fn has_size(path: &Path, metadata: &Metadata) -> bool {
    let has_bytes = || File::open(path).and_then(|mut file| file.read(&mut [0])).is_ok_and(|length| length > 0);
    metadata.is_file() && (metadata.len() > 0 || !has_bytes())
}

/// A folder's files in name order. It does not look at a path that `keeps` refuses, or at anything below it.
pub fn files_in(folder: &Path, keeps: &dyn Fn(&Path) -> bool, context: &Context) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    walk(folder, keeps, &mut inputs, context)?;
    LoggedTable::around(&inputs).map_or(Ok(inputs), |table| Err(table.refusal()))
}

fn walk(folder: &Path, keeps: &dyn Fn(&Path) -> bool, inputs: &mut Vec<Input>, context: &Context) -> Result<()> {
    context.check_cancelled()?;
    let paths = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(|cause| read_error(&folder.to_string_lossy(), &cause))?;
    paths.retain(|path| keeps(path));
    paths.sort();
    for path in paths.iter().filter(|path| !is_hidden(&path.file_name().unwrap_or_default().to_string_lossy())) {
        if !add_file(path, inputs)? {
            walk(path, keeps, inputs, context)?;
        }
    }
    Ok(())
}

/// False if the path is a folder.
fn add_file(path: &Path, inputs: &mut Vec<Input>) -> Result<bool> {
    let name = path.to_string_lossy();
    let metadata = path.metadata().map_err(|cause| read_error(&name, &cause))?;
    if metadata.is_file() {
        inputs.push(Input::File(StoredFile::listed(path, &metadata)));
    } else if !metadata.is_dir() {
        return Err(Error::invalid(format!("'{name}' is not a regular file")).with_hint("name a pipe by its own path"));
    }
    Ok(metadata.is_file())
}

/// In name order.
fn matches(pattern: &str, context: &Context) -> Result<Vec<PathBuf>> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(pattern, options)
        .map_err(|cause| Error::invalid(format!("'{pattern}' is not a valid glob: {}", cause.msg)))?;
    let mut paths = Vec::new();
    for path in found {
        context.check_cancelled()?;
        paths.push(path.map_err(|cause| read_error(&cause.path().to_string_lossy(), cause.error()))?);
    }
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// The files that match, or if there are none, those in the folders that match.
fn expand(pattern: &str, context: &Context) -> Result<Vec<Input>> {
    let whole = if pattern.ends_with("**") { format!("{pattern}/*") } else { pattern.into() };
    let (mut paths, wildcard) = (matches(&whole, context)?, Wildcard::new(&whole));
    paths.retain(|path| wildcard.keeps(&path.to_string_lossy()));

    let mut inputs = Vec::new();
    for path in &paths {
        add_file(path, &mut inputs)?;
    }
    if inputs.is_empty() && !pattern.contains("**") {
        paths.iter().try_for_each(|folder| walk(folder, &|_| true, &mut inputs, context))?;
    }
    if inputs.is_empty() { Err(Error::invalid(format!("no file matches '{pattern}'"))) } else { Ok(inputs) }
}
