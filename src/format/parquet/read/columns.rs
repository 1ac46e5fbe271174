//! The open columns of one row group, and the memory that they hold together.
//!
//! They have the budget's `reader_bytes`, and more on lease. A column that does not fit beside the others is
//! [staged](StagedReader), which costs it a write and a read.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use parquet::basic::Encoding;

use super::chunk::ChunkReader;
use super::flat::FlatReader;
use super::footer::Footer;
use super::index;
use super::nested::NestedReader;
use super::pages::{Access, first_page};
use super::selection::Selection;
use super::staged::StagedReader;
use crate::context::{Context, lock};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Allowance, KIB, MIB};
use crate::spill::spool::SpoolFile;
use crate::storage::OpenFile;

/// A page or a dictionary may take far more than a worker's share, so only one worker stages such a column at a time.
static LARGE_COLUMN: Mutex<()> = Mutex::new(());

pub struct Columns {
    pub footer: Arc<Footer>,
    pub access: Access,
    pub context: Context,
    /// Those that are emitted or filtered on.
    needed: Vec<usize>,
    batch_rows: usize,
    group: usize,
    /// The row up to which they are being read.
    end: usize,
    /// Whether so few rows are wanted that their pages are better found by the page index.
    is_sparse: bool,
    readers: Vec<Option<Box<dyn ChunkReader>>>,
    /// What each reader holds, and all of them.
    held_bytes: Vec<usize>,
    total_bytes: usize,
    allowance: Allowance,
    /// Present while a column is staged.
    staging: Option<SpoolFile>,
}

impl Columns {
    pub fn new(file: OpenFile, footer: Arc<Footer>, needed: Vec<usize>, context: &Context) -> Self {
        let (budget, count) = (context.budget, footer.columns.len());
        let leaves: usize = needed.iter().map(|&column| footer.leaves_of(column).len()).sum();
        // A column holds a step of the file and two pieces of twice that; the rest is for dictionaries.
        let step_bytes = (budget.reader_bytes() / 8 / leaves.max(1)).clamp(4 * KIB, 128 * KIB);
        Self {
            footer,
            access: Access { file, budget, step_bytes },
            context: context.clone(),
            needed,
            batch_rows: 1,
            group: 0,
            end: 0,
            is_sparse: false,
            readers: (0..count).map(|_| None).collect(),
            held_bytes: vec![0; count],
            total_bytes: 0,
            allowance: context.allowance(budget.reader_bytes().max(MIB)),
            staging: None,
        }
    }

    /// Prepares to read some of a group's `rows`. Open columns are kept if they can go on to there.
    pub fn move_to(&mut self, group: usize, rows: Range<usize>, is_sparse: bool) {
        if self.staging.take().is_some() || group != self.group || rows.start < self.end {
            self.readers.fill_with(|| None);
            self.held_bytes.fill(0);
            self.total_bytes = 0;
            self.access.file.expect([]);
        }
        let (footer, group_rows) = (&self.footer, self.footer.group_rows()[group]);
        (self.group, self.end, self.is_sparse) = (group, rows.end, is_sparse);
        self.batch_rows = footer.batch_rows(group, &self.needed, &self.context.budget);
        let share = rows.end as f64 / group_rows.max(1) as f64;
        let leaves = self.needed.iter().flat_map(|&column| footer.leaves_of(column));
        let chunks = leaves.map(|leaf| footer.metadata.row_group(group).column(leaf));
        self.access.file.expect(chunks.filter(|_| !self.is_sparse).map(|chunk| {
            // Reading a header looks a little past it.
            let (start, bytes) = (first_page(chunk), chunk.compressed_size().max(0) as u64 + 4 * KIB as u64);
            (start..start.saturating_add(bytes), start.saturating_add((bytes as f64 * share) as u64))
        }));
    }

    /// How many rows from `start` make a batch.
    pub fn rows_from(&mut self, start: usize) -> Result<usize> {
        let (mut rows, bytes) = (self.batch_rows, self.context.budget.batch_bytes());
        for at in 0..self.needed.len() {
            rows = rows.min(self.with(self.needed[at], |reader| reader.rows_within(start, bytes))?);
        }
        Ok(rows)
    }

    /// Those of a column's `rows` that `keep` selects.
    pub fn read(&mut self, column: usize, rows: Range<usize>, keep: Option<&Selection>) -> Result<ArrayRef> {
        let mut bytes = self.with(column, |reader| reader.needed_bytes(rows.start))?;
        if bytes > self.held_bytes[column] {
            let others = self.total_bytes - self.held_bytes[column];
            // A staged column holds its share of a batch too.
            let is_small = bytes <= (4 * self.context.budget.batch_bytes() / self.needed.len()).max(4 * KIB);
            if !self.allowance.covers(others + bytes) && !is_small {
                self.stage(column, rows.start, bytes)?;
                bytes = 0;
            }
            (self.held_bytes[column], self.total_bytes) = (bytes, others + bytes);
        }
        self.with(column, |reader| reader.read(rows, keep))
    }

    fn stage(&mut self, column: usize, start: usize, bytes: usize) -> Result<()> {
        let (context, file) = (self.context.clone(), self.staging.get_or_insert_default().clone());
        let row_bytes = self.footer.group_bytes(self.group, &[column]) / self.footer.group_rows()[self.group];
        let (rows, piece_rows) = (start..self.end, self.batch_rows.max(2 * KIB / row_bytes.max(1)));
        let _turn = (bytes > context.budget.reader_bytes() / 2).then(|| lock(&LARGE_COLUMN));
        let staged = self.with(column, |reader| StagedReader::new(reader, rows, piece_rows, &file, &context))?;
        self.readers[column] = Some(Box::new(staged));
        Ok(())
    }

    fn with<T>(&mut self, column: usize, call: impl FnOnce(&mut dyn ChunkReader) -> Result<T>) -> Result<T> {
        let reader = self.readers[column].take().map_or_else(|| self.open(column), Ok);
        let outcome = reader.and_then(|reader| call(self.readers[column].insert(reader).as_mut()));
        outcome.map_err(|error| match error.kind() {
            ErrorKind::Io | ErrorKind::Cancelled => error,
            _ => error.within(format_args!(
                "cannot read column '{}' of '{}'",
                self.footer.columns[column].name, self.access.file.name
            )),
        })
    }

    fn open(&self, column: usize) -> Result<Box<dyn ChunkReader>> {
        let chunk = self.footer.metadata.row_group(self.group).column(self.footer.leaves_of(column).start);
        if chunk.file_path().is_some_and(|path| !path.is_empty()) {
            return Err(Error::unsupported("a column that is kept in another file"));
        }
        let Some(leaf) = self.footer.flat_leaf(column).filter(|_| !chunk.encodings_mask().is_set(Encoding::ALP)) else {
            return Ok(Box::new(NestedReader::new(&self.footer, self.group, column, &self.access)?));
        };
        let starts = if self.is_sparse { index::page_starts(chunk, &self.access)? } else { Vec::new() };
        Ok(Box::new(FlatReader::new(chunk, self.footer.leaves[leaf].clone(), starts, &self.access)))
    }
}
