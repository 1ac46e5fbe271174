//! A folder whose files are opened only if a query needs them.
//!
//! The columns come from a sample of the files. With a manifest, that is one file for each of its schemas, and any that
//! has changed since. In another tool's partitions of Parquet, it is the first and the last. The other files are
//! opened once a scan's filter is known. If they then give other columns, the statement starts again with all open.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;

use super::open::format_of;
use super::{FileTable, Origin, open, passing, paths, terms_of};
use crate::context::Context;
use crate::data::{Column, Scalar, Tasks, Value, types};
use crate::dataset::hive;
use crate::dataset::manifest::{Manifest, Part, PartFormat};
use crate::error::{Error, Result, Revision};
use crate::expr::{Bounds, Expr};
use crate::format::opening::{Format, Lessons, Options};
use crate::format::statistics::{ColumnStatistics, Statistics};
use crate::storage::{Input, Listing};
use crate::table::RangeTable;
use crate::table::source::{Scan, ScanOptions, Table};

/// How a query asks for a table.
#[derive(Debug, Clone)]
pub struct Opener {
    pub path: String,
    pub format: Option<Format>,
    pub given: Vec<(String, Scalar)>,
    pub lessons: Lessons,
    pub context: Context,
}

impl Opener {
    /// Whether the files are read as the manifest says. The options for text can change which rows there are.
    pub(super) fn follows(&self, manifest: &Manifest) -> bool {
        self.format.is_none_or(|format| format == format_of(manifest))
            && (manifest.format == PartFormat::Parquet || self.given.is_empty())
    }

    pub(super) fn changed(&self) -> Error {
        Error::data(format!("the files of '{}' are not what its first ones or its manifest said", self.path))
            .with_hint("name them in a list, as in read_parquet(['a/', 'b/']), to have all opened first")
            .with_revision(Revision::OpenAll { table: self.lessons.key.clone() })
    }
}

/// What is known of a table whose files are mostly shut.
#[derive(Debug)]
pub struct Outline {
    /// It gives the columns.
    pub sample: Arc<FileTable>,
    /// As the sample's, with a value for each of all the files.
    pub(super) origins: Vec<Origin>,
    pub(super) statistics: Statistics,
}

impl Outline {
    /// `None` if the paths of all files give columns that those of the sample do not.
    pub(super) fn new(sample: Arc<FileTable>, names: &[&str], rows: u64, options: &Options) -> Option<Self> {
        let columns = sample.columns.iter().zip(sample.origins.iter());
        let stored = columns.filter(|(_, origin)| !matches!(origin, Origin::Path(..))).map(|(own, _)| own.clone());
        let mut origins: Vec<_> = (0..sample.columns.len()).map(Origin::Content).collect();
        for (column, values) in
            paths::columns(names, paths::keys(names, options), &Vec::from_iter(stored), options).ok()?
        {
            let at = sample.columns.iter().position(|own| *own == column)?;
            origins[at] = Origin::Path(column.data_type, values);
        }
        let columns = sample.statistics.columns.iter().map(|known| ColumnStatistics::of_size(known.row_bytes));
        let statistics = Statistics { rows: Some(rows).into(), columns: columns.collect() };
        Some(Self { sample, origins, statistics })
    }
}

#[derive(Debug)]
pub struct FolderTable {
    files: Files,
    /// The files that give the columns.
    samples: Vec<usize>,
    pub outline: Outline,
    whole: OnceLock<Arc<FileTable>>,
}

#[derive(Debug)]
struct Files {
    opener: Opener,
    inputs: Vec<Input>,
    /// Without its parts.
    manifest: Option<Manifest>,
    /// With a manifest, one for each input, with its name and size.
    parts: Vec<Part>,
}

impl FolderTable {
    /// `None` unless a manifest lists just these files, or they are Parquet in partitions. Any error is left for
    /// whoever opens them all to report.
    pub fn new(opener: &Opener, Listing { inputs, manifest }: &Listing) -> Option<Self> {
        let last = inputs.len().checked_sub(1)?;
        let parts = match manifest {
            Some(manifest) if opener.follows(manifest) => parts_of(inputs, manifest, &opener.path)?,
            None if last > 1 && inputs.iter().all(|input| is_partitioned_parquet(input, opener.format)) => Vec::new(),
            _ => return None,
        };
        let manifest = manifest.as_ref().map(|known| Manifest { parts: Vec::new(), ..known.clone() });
        let files = Files { opener: opener.clone(), inputs: inputs.clone(), manifest, parts };

        let sampled = |samples: Vec<usize>| Some((files.open(&samples).ok()?, samples));
        let (sample, samples) = match &files.manifest {
            Some(manifest) => {
                let mut schemas = HashSet::new();
                let is_sample = |&file: &usize| {
                    files.believed(file).is_none_or(|part| schemas.insert(manifest.jobs[part.job].schema))
                };
                sampled((0..=last).filter(is_sample).collect())?
            }
            // Another tool may still be writing the last, which a query of older partitions need not wait for.
            None => sampled(vec![0, last]).or_else(|| sampled(vec![0]))?,
        };
        let rows = match &files.manifest {
            Some(_) => rows_of(&files.parts),
            None => (sample.statistics.rows.estimate()? / samples.len() as u64).saturating_mul(last as u64 + 1),
        };
        let options = Options::parse(files.format(), &opener.given, files.manifest.as_ref()).ok()?;
        let outline = Outline::new(Arc::new(sample), &Vec::from_iter(inputs.iter().map(Input::name)), rows, &options)?;
        Some(Self { files, samples, outline, whole: OnceLock::new() })
    }

    /// The files that may have rows that pass, and whether all of their rows do.
    fn choose(&self, filter: Option<&Expr>) -> (Vec<usize>, bool) {
        let (mut files, mut is_exact) = (Vec::from_iter(0..self.files.inputs.len()), true);
        for term in terms_of(filter) {
            match passing(&self.outline.origins, term, &files) {
                Some(kept) => files = kept,
                None => {
                    is_exact = false;
                    files.retain(|&file| term.may_match(&|column| self.files.bounds(file, &self.columns()[column])));
                }
            }
        }
        (files, is_exact)
    }

    /// A table of at least these files, with the sample's columns.
    fn open(&self, mut files: Vec<usize>) -> Result<Arc<FileTable>> {
        files.extend(&self.samples);
        files.sort_unstable();
        files.dedup();
        if files == self.samples {
            return Ok(self.outline.sample.clone());
        }
        let is_whole = files.len() == self.files.inputs.len();
        if let Some(whole) = self.whole.get().filter(|_| is_whole) {
            return Ok(whole.clone());
        }
        let table = Arc::new(self.files.open(&files)?);
        if table.columns != self.columns() || table.virtual_columns != self.virtual_columns() {
            return Err(self.files.opener.changed());
        }
        Ok(if is_whole { self.whole.get_or_init(|| table).clone() } else { table })
    }

    pub(super) fn narrowed(&self, scan: &Scan) -> Result<Scan> {
        let (files, is_exact) = self.choose(scan.filter.as_ref());
        let count =
            || files.iter().try_fold(0, |rows: i64, &file| rows.checked_add_unsigned(self.files.believed(file)?.rows));
        let is_counted = is_exact && scan.columns.is_empty() && self.files.manifest.is_some();
        if let Some(rows) = is_counted.then(count).flatten() {
            let name = format!("'{}' ({rows} rows, as its manifest counts them)", self.name());
            let source = Arc::new(RangeTable::new("row", [0, rows, 1], false)?.named(name));
            return Ok(Scan { source, columns: Vec::new(), filter: None });
        }
        Ok(Scan { source: self.open(files)?, ..scan.clone() })
    }
}

pub(super) fn rows_of(parts: &[Part]) -> u64 {
    parts.iter().fold(0, |rows, part| rows.saturating_add(part.rows))
}

/// The part that each input is, if the manifest lists just these, with their sizes.
fn parts_of(inputs: &[Input], manifest: &Manifest, folder: &str) -> Option<Vec<Part>> {
    let mut listed: HashMap<_, _> = manifest.parts.iter().map(|part| (part.path.as_str(), part)).collect();
    let part_of = |input: &Input| {
        let part = listed.remove(input.name().strip_prefix(folder.trim_end_matches('/'))?.trim_start_matches('/'))?;
        (input.size() == Some(part.bytes)).then(|| part.clone())
    };
    inputs.iter().map(part_of).collect::<Option<_>>().filter(|_| listed.is_empty())
}

fn is_partitioned_parquet(input: &Input, format: Option<Format>) -> bool {
    let is_named_so = || PartFormat::of_name(input.name()) == Some(PartFormat::Parquet);
    format.map_or_else(is_named_so, |format| format == Format::Parquet) && hive::keys(input.name()).next().is_some()
}

impl Files {
    fn format(&self) -> Format {
        self.manifest.as_ref().map_or(Format::Parquet, format_of)
    }

    fn open(&self, files: &[usize]) -> Result<FileTable> {
        let inputs = files.iter().map(|&file| self.inputs[file].clone()).collect();
        let parts = || files.iter().map(|&file| self.parts[file].clone()).collect();
        let manifest = self.manifest.as_ref().map(|known| Manifest { parts: parts(), ..known.clone() });
        let Opener { path, given, lessons, context, .. } = &self.opener;
        open(path.clone(), Some(self.format()), Listing { inputs, manifest }, given, lessons, context)
    }

    /// The manifest's word on a file, if that is still the one that it describes.
    fn believed(&self, file: usize) -> Option<&Part> {
        let (Input::File(stored), part) = (&self.inputs[file], self.parts.get(file)?) else { return None };
        let is_unchanged = part.modified_ns.is_some() && part.modified_ns == stored.modified_ns()
            || part.etag.is_some() && part.etag.as_deref() == stored.tag();
        is_unchanged.then_some(part)
    }

    /// Those of a partition key that the files hold too, or of a file's first sort key.
    fn bounds(&self, file: usize, Column { name, data_type }: &Column) -> Option<Bounds> {
        let (manifest, part) = (self.manifest.as_ref()?, self.believed(file)?);
        let job = &manifest.jobs[part.job];
        // Any other value need not read back from text as it was. Nor need text itself, from a file of text.
        let is_exact = data_type.is_integer()
            || [types::TIMESTAMP, DataType::Date32].contains(data_type)
            || *data_type == types::TEXT && manifest.format == PartFormat::Parquet;
        manifest.schemas[job.schema]
            .0
            .iter()
            .find(|own| is_exact && own.name == *name && own.data_type == *data_type)?;
        let [first, last] = if manifest.partition_by.contains(name) {
            let (_, text) = hive::keys(&part.path).filter(|(key, _)| key == name).last()?;
            let value = hive::value(text.as_deref(), data_type)?;
            [value.clone(), value]
        } else {
            job.sort_keys.first().filter(|key| key.column.as_ref() == Some(name) && !part.keys_are_cut)?;
            let [first, last] = [&part.first_key, &part.last_key].map(|key| key.first()?.read(data_type));
            if job.sort_keys[0].descending { [last?, first?] } else { [first?, last?] }
        };
        let [is_first_null, is_last_null] = [&first, &last].map(|key| *key == Value::Null);
        Some(Bounds {
            min: first,
            max: last,
            may_be_null: is_first_null || is_last_null,
            may_be_valid: !is_first_null || !is_last_null,
        })
    }
}

impl Table for FolderTable {
    fn name(&self) -> &str {
        &self.files.opener.path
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
        format!("'{}' ({} files)", self.name(), self.files.inputs.len())
    }

    fn splits(&self, scan: &Scan, options: &ScanOptions) -> Result<Box<dyn Tasks>> {
        self.narrowed(scan)?.open(options)
    }

    fn narrow(&self, scan: &Scan) -> Result<Option<Scan>> {
        self.narrowed(scan).map(Some)
    }
}
