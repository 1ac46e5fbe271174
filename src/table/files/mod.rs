//! One table from many files: their columns matched by name, and the columns that their paths give.

mod folder;
mod hadoop;
mod open;
mod parquet;
mod partitioned;
mod paths;
mod sorted;
mod text;

use std::sync::Arc;

use arrow::compute::is_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::data::{Batch, Column, Scalar, Tasks, Value, plain};
use crate::error::Result;
use crate::expr::{Expr, Program};
use crate::format::opening::Guesses;
use crate::format::statistics::Statistics;
use crate::format::text::cells::excerpt;
use crate::memory::format_size;
use crate::table::order::{KeyRanges, TableOrder};
use crate::table::selection::{needed_columns, select};
use crate::table::source::{Portable, Sample, Scan, ScanOptions, Table};
pub use folder::{FolderTable, Opener};
pub use open::open;
use parquet::ParquetTable;
pub use partitioned::PartitionedTable;
use text::TextTable;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileTable {
    name: String,
    columns: Vec<Column>,
    virtual_columns: usize,
    statistics: Statistics,
    content: Content,
    /// One for each of the source's columns.
    origins: Arc<[Origin]>,
    pub guesses: Arc<Guesses>,
    /// If set, it is read in these.
    #[serde(skip)]
    ranges: Option<KeyRanges>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Content {
    Text(Arc<TextTable>),
    Parquet(Arc<ParquetTable>),
}

#[derive(Debug, Serialize, Deserialize)]
enum Origin {
    /// A column of the [`Content`].
    Content(usize),
    /// A column of the [`Content`], and the value that its folder gives each file that lacks it.
    Filled(usize, Vec<Value>),
    /// One value for each file.
    Path(DataType, Vec<Value>),
    /// The row's place in its Parquet file, from 0.
    RowNumber,
}

/// What one scan takes from a table's files.
#[derive(Clone)]
pub struct Choice {
    /// The files that may have rows that pass the filter, in order.
    pub files: Vec<usize>,
    /// The source's columns to produce.
    columns: Vec<usize>,
    origins: Arc<[Origin]>,
}

impl Table for FileTable {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn statistics(&self) -> &Statistics {
        &self.statistics
    }

    fn virtual_columns(&self) -> usize {
        self.virtual_columns
    }

    fn splits(&self, scan: &Scan, options: &ScanOptions) -> Result<Box<dyn Tasks>> {
        let (choice, context) = (self.choose(scan), &options.context);
        for (name, remark) in &self.guesses.remarks {
            if choice.columns.iter().any(|&column| self.columns[column].name == *name) {
                let (table, name) = (&self.name, excerpt(name.as_bytes()));
                context.notice(format!("'{table}': column \"{name}\" {remark}"));
            }
        }
        Ok(match &self.content {
            Content::Text(table) => select(scan, table.tasks(choice, scan, options), context),
            // Rows are numbered before any is dropped.
            Content::Parquet(table) if choice.row_number().is_some() => {
                let whole = Scan { source: scan.source.clone(), columns: choice.columns.clone(), filter: None };
                let options = ScanOptions {
                    context: context.for_stage(),
                    dynamic_filters: Vec::new(),
                    key_sets: Vec::new(),
                    ..*options
                };
                select(scan, table.tasks(choice, &whole, &options), context)
            }
            Content::Parquet(table) => match &self.ranges {
                Some(ranges) => sorted::tasks(table, ranges, choice, scan, options),
                None => table.tasks(choice, scan, options),
            },
        })
    }

    fn sample(&self, scan: &Scan, context: &Context) -> Result<Option<Sample>> {
        Ok(match &self.content {
            Content::Text(table) => table
                .sample(self.choose(scan), context)
                .map(|sample| Sample { windows: select(scan, sample.windows, context), ..sample }),
            Content::Parquet(table) => Some(self.choose(scan))
                .filter(|choice| choice.row_number().is_none())
                .map(|choice| table.sample(choice, scan, context)),
        })
    }

    fn order(&self, scan: &Scan) -> Option<TableOrder> {
        let Content::Parquet(table) = &self.content else { return None };
        let choice = Some(self.choose(scan)).filter(|choice| choice.row_number().is_none())?;
        let order = sorted::order(table, &choice, scan)?;
        Some(match &self.ranges {
            Some(ranges) => TableOrder { keys: ranges.keys.clone(), is_ranged: true, ..order },
            None => order,
        })
    }

    fn in_ranges(&self, ranges: KeyRanges) -> Option<Arc<dyn Table>> {
        Some(Arc::new(Self { ranges: Some(ranges), ..self.clone() }))
    }

    fn holds_lines(&self) -> bool {
        matches!(&self.content, Content::Text(table) if matches!(table.syntax, text::Syntax::Lines))
    }

    fn skips_bad_rows(&self) -> bool {
        matches!(&self.content, Content::Text(table) if table.skips_bad_rows)
    }

    fn expect_rescan(&self) {
        if let Content::Text(table) = &self.content {
            table.files.iter().for_each(|file| file.input.expect_rescan());
        }
    }

    fn describe(&self) -> String {
        let (format, bytes, splits) = match &self.content {
            Content::Text(table) => table.describe(),
            Content::Parquet(table) => table.describe(),
        };
        let splits = match &self.ranges {
            Some(ranges) => format!("{splits}, read in ranges of {}", self.columns[ranges.keys[0].0].name),
            None => splits,
        };
        let size = bytes.map_or_else(|| "a pipe".into(), format_size);
        match self.count() {
            1 => format!("'{}' ({format}, {size}; {splits})", self.name),
            count => format!("'{}' ({format}, {count} files, {size}; {splits})", self.name),
        }
    }

    fn portable(&self) -> Option<&dyn Portable> {
        // Rejects are stored in this process.
        if matches!(&self.content, Content::Text(table) if table.rejects.is_some()) { None } else { Some(self) }
    }
}

impl Portable for FileTable {
    fn pack(&self) -> (&'static str, serde_json::Result<String>) {
        (Self::KIND, serde_json::to_string(self))
    }
}

impl Content {
    /// Whether a file may be without one of the content's columns.
    fn may_lack(&self, file: usize, column: usize) -> bool {
        match self {
            Self::Text(table) => table.may_lack(file, column),
            Self::Parquet(table) => table.field(file, column).is_none(),
        }
    }
}

impl FileTable {
    pub(super) const KIND: &str = "files";

    fn count(&self) -> usize {
        match &self.content {
            Content::Text(table) => table.files.len(),
            Content::Parquet(table) => table.count(),
        }
    }

    fn choose(&self, scan: &Scan) -> Choice {
        let files = left_by_paths(&self.origins, scan, self.count());
        Choice { files, columns: needed_columns(scan), origins: self.origins.clone() }
    }
}

/// Those of `count` files whose paths fail no term of the scan's filter.
fn left_by_paths(origins: &[Origin], scan: &Scan, count: usize) -> Vec<usize> {
    // A term that fails here may never be reached by a row, so the scan is left to say.
    let narrow = |files: Vec<usize>, term| passing(origins, term, &files).unwrap_or(files);
    terms_of(scan.filter.as_ref()).iter().fold((0..count).collect(), narrow)
}

fn terms_of(filter: Option<&Expr>) -> &[Expr] {
    match filter {
        Some(Expr::And(terms)) => terms,
        other => other.map_or(&[], std::slice::from_ref),
    }
}

/// Those of `files` whose rows pass a term, if their paths decide that.
fn passing(origins: &[Origin], term: &Expr, files: &[usize]) -> Option<Vec<usize>> {
    if term.is_volatile() {
        return None;
    }
    let mut read = Vec::new();
    term.for_each_column(&mut |column| read.push(column));
    read.sort_unstable();
    read.dedup();
    let columns = read.iter().map(|&column| match &origins[column] {
        Origin::Content(_) | Origin::Filled(..) | Origin::RowNumber => None,
        Origin::Path(data_type, values) => {
            Value::column(&files.iter().map(|&file| &values[file]).collect::<Vec<_>>(), data_type).ok()
        }
    });
    let (batch, mut term) = (Batch::new(columns.collect::<Option<_>>()?, files.len()), term.clone());
    term.replace_columns(&mut |column, to| Some(Expr::Column(read.binary_search(&column).ok()?, to.clone())));
    let passes = Program::new(&term).and_then(|program| program.select(&batch)).ok()?;
    Some(files.iter().zip(&passes).filter(|(_, passes)| *passes == Some(true)).map(|(&file, _)| file).collect())
}

impl Choice {
    /// Where among the columns the rows' numbers are, if they are wanted.
    fn row_number(&self) -> Option<usize> {
        self.columns.iter().position(|&column| matches!(self.origins[column], Origin::RowNumber))
    }

    /// The columns that must be read from the files themselves.
    pub fn content(&self) -> Vec<usize> {
        let content = |&column: &usize| match self.origins[column] {
            Origin::Content(at) | Origin::Filled(at, _) => Some(at),
            Origin::Path(..) | Origin::RowNumber => None,
        };
        self.columns.iter().filter_map(content).collect()
    }

    /// Adds the columns of a file's path to a batch of [`Choice::content`].
    pub fn complete(&self, batch: Batch, file: usize) -> Result<Batch> {
        let mut columns = batch.columns;
        for (at, &column) in self.columns.iter().enumerate() {
            match &self.origins[column] {
                Origin::Path(data_type, values) => {
                    columns.insert(at, Scalar::new(values[file].clone(), data_type.clone()).repeat(batch.rows)?);
                }
                Origin::Filled(_, values) if values[file] != Value::Null && columns[at].null_count() > 0 => {
                    let filler =
                        Scalar::new(values[file].clone(), columns[at].data_type().clone()).repeat(batch.rows)?;
                    columns[at] = zip(&is_null(&columns[at])?, &plain(&filler), &columns[at])?;
                }
                _ => {}
            }
        }
        Ok(Batch::new(columns, batch.rows))
    }
}
