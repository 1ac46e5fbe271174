//! Scans text files as counted tasks: byte ranges of plain files, and other files whole.
//!
//! A split's first row is a guess, from the bytes at its nominal start. The split before it makes
//! the same guess, and must find that its last row ends there. The first split starts at a known
//! row, so if all agree, all are right. If not, the statement is tried again, in order. A wrong
//! guess may make later tasks fail in any way, so the error that counts is the lowest task's.
//!
//! A worker holds one block, which grows only for a row that is longer.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::TextTable;
use super::stream::Stream;
use crate::context::{Context, lock};
use crate::counters::Count;
use crate::data::{Emit, Tasks, Worker};
use crate::error::{Error, Result, Revision};
use crate::format::opening::admit_row;
use crate::format::text::blocks::{BadRows, Block, Buffer, Fault, Parser, Request, TextFile, count_lines};
use crate::memory::{KIB, MIB};
use crate::rejects::{MOST_REJECTS, Reject, Rejects};
use crate::table::files::Choice;
use crate::table::source::{Sample, Scan, ScanOptions, WINDOW_ROWS, WINDOWS};

/// How much text a guess at a row's start rests on.
const GUESS_BYTES: usize = 16 * KIB;

/// What all of a scan's workers share.
pub struct TextScan {
    pub table: Arc<TextTable>,
    pub choice: Choice,
    pub request: Request,
    pub block_bytes: usize,
    pub context: Context,
    /// For the count of skipped rows, which is given when the scan is dropped, unless it starts again.
    name: String,
    is_revised: AtomicBool,
    rejects: Mutex<BTreeSet<Reject>>,
}

/// The rows of one file that start in a range of bytes, give or take the guesses.
struct Split {
    file: usize,
    bytes: Range<u64>,
}

struct Splits {
    scan: TextScan,
    tasks: Vec<Vec<Split>>,
}

impl TextTable {
    pub fn tasks(self: &Arc<Self>, mut choice: Choice, scan: &Scan, options: &ScanOptions) -> Box<dyn Tasks> {
        choice.files.retain(|&file| !self.files[file].is_empty);
        let bad_rows = if self.skips_bad_rows { BadRows::Skip } else { BadRows::Refuse };
        let shared = TextScan::new(self, choice, bad_rows, scan.source.name(), &options.context);
        let files = || shared.choice.files.iter().map(|&file| (file, &self.files[file]));
        let total = files().map(|(_, file)| file.text_bytes()).sum::<Option<u64>>();
        let least = 4 * shared.block_bytes as u64;
        let task_bytes = options.task_units(total.unwrap_or(u64::MAX), scan.row_bytes() / self.row_bytes, least);
        let task_bytes = task_bytes.max(shared.block_bytes as u64);
        // One worker would be left alone with a file that cannot be split and is much of the table.
        let fair_bytes = (total.unwrap_or(0) / (2 * options.context.budget.workers as u64)).max(least);
        if total.is_none()
            || self.rejects.is_some()
            || files().any(|(_, file)| !self.can_split(file) && file.text_bytes() > Some(fair_bytes))
        {
            return Box::new(Stream::new(shared, task_bytes as usize));
        }
        let (mut tasks, mut open_bytes): (Vec<Vec<Split>>, _) = (Vec::new(), task_bytes);
        for (number, file) in files() {
            let size = file.text_bytes().unwrap_or(0);
            let count = if self.can_split(file) { size.div_ceil(task_bytes) } else { 1 };
            let step = size.div_ceil(count.max(1));
            for at in 0..count {
                let end = if at + 1 == count { u64::MAX } else { file.start + (at + 1) * step };
                let split = Split { file: number, bytes: file.start + at * step..end };
                open_bytes += step;
                match tasks.last_mut().filter(|_| open_bytes <= task_bytes) {
                    Some(task) => task.push(split),
                    None => {
                        open_bytes = step;
                        tasks.push(vec![split]);
                    }
                }
            }
        }
        Box::new(Splits { scan: shared, tasks })
    }

    pub fn sample(self: &Arc<Self>, mut choice: Choice, context: &Context) -> Option<Sample> {
        choice.files.retain(|&file| !self.files[file].is_empty);
        let size = |&file: &usize| self.files[file].text_bytes().filter(|_| self.can_split(&self.files[file]));
        let sizes: Vec<_> = choice.files.iter().map(size).collect::<Option<_>>()?;
        let window_bytes = ((self.row_bytes * WINDOW_ROWS as f64 / 2.0) as u64).clamp(4 << 10, 64 << 10);
        let total: u64 = sizes.iter().sum();
        let stride = total.div_ceil(WINDOWS as u64).max(window_bytes);
        let (mut tasks, mut next, mut covered) = (Vec::new(), 0, 0);
        for (&file, size) in choice.files.iter().zip(sizes) {
            // A window that would cover most of a small file covers all of it.
            next = if next < size && (size <= window_bytes || stride == window_bytes) { 0 } else { next };
            while next < size {
                let start = self.files[file].start + next;
                tasks.push(vec![Split { file, bytes: start..start + window_bytes }]);
                (covered, next) = (covered + window_bytes.min(size - next), next + stride);
            }
            next -= size;
        }
        let windows = Box::new(Splits { scan: TextScan::new(self, choice, BadRows::Ignore, "", context), tasks });
        Some(Sample { windows, coverage: covered.max(1) as f64 / total.max(1) as f64 })
    }
}

impl TextScan {
    fn new(table: &Arc<TextTable>, choice: Choice, bad_rows: BadRows, name: &str, context: &Context) -> Self {
        let budget = context.budget;
        // A block, its index and its batch should stay in the cache.
        let block_bytes = ((table.row_bytes * 1024.0) as usize).clamp(192 * KIB, MIB).min(budget.reader_bytes() / 16);
        let (columns, skipped) = (choice.content(), Count::default());
        let keeps_rejects = table.rejects.is_some() && bad_rows == BadRows::Skip;
        Self {
            request: Request {
                table: table.key.clone(),
                columns,
                bad_rows,
                skipped,
                keeps_rejects,
                remark: OnceLock::new(),
                budget,
            },
            table: table.clone(),
            choice,
            block_bytes: block_bytes.max(256),
            context: context.clone(),
            name: name.into(),
            is_revised: AtomicBool::new(false),
            rejects: Mutex::default(),
        }
    }

    pub fn parse(&self, parser: &mut dyn Parser, block: Block, file: usize, emit: &mut Emit) -> Result<usize, Fault> {
        self.context.check_cancelled()?;
        parser.parse(block, self.table.files[file].layout, &mut |batch| match batch.rows {
            0 => Ok(()),
            _ => emit(self.choice.complete(batch, file)?),
        })
    }

    /// How much to hold next, when `bytes` of a row that has not ended are left over.
    pub fn next_length(&self, bytes: usize, usual: usize) -> Result<usize> {
        if 2 * bytes > usual {
            admit_row(bytes, self.table.most_row_bytes, &self.context)?;
        }
        Ok(usual.max((2 * bytes).min(self.table.most_row_bytes)))
    }

    /// Keeps the first of all rejects. These are of a `text` that follows so many `lines` of a file.
    pub fn keep(&self, mut rejects: Vec<Reject>, file: usize, text: &[u8], mut lines: usize) {
        let Some(tables) = self.table.rejects.as_ref().filter(|_| !rejects.is_empty()) else { return };
        let (mut kept, mut counted) = (lock(&self.rejects), 0);
        rejects.sort_unstable();
        for reject in rejects {
            lines += count_lines(&text[std::mem::replace(&mut counted, reject.place as usize)..reject.place as usize]);
            kept.insert(Reject { file, place: lines as u64 + 1, ..reject });
            if kept.len() > tables.most_rows {
                kept.pop_last();
                if tables.most_rows == MOST_REJECTS {
                    self.context.notice(format!("'{}': only the first {MOST_REJECTS} rejects are stored", self.name));
                }
            }
        }
    }

    pub fn failed(&self, error: Error) -> Error {
        self.is_revised.fetch_or(error.revision().is_some(), Relaxed);
        error
    }
}

impl Drop for TextScan {
    fn drop(&mut self) {
        if let Some(remark) = self.request.remark.get().filter(|_| !*self.is_revised.get_mut()) {
            self.context.notice(format!("'{}': {remark}", self.name));
        }
        if let Some(tables) = self.table.rejects.clone().filter(|_| self.request.keeps_rejects) {
            let files = self.table.files.iter().map(|file| file.input.name().into()).collect();
            let rows = std::mem::take(&mut *lock(&self.rejects)).into_iter().collect();
            lock(&self.context.monitor.rejects).push(Rejects { tables, files, rows });
            return;
        }
        let rows = self.request.skipped.get();
        if rows > 0 && !*self.is_revised.get_mut() {
            let plural = if rows == 1 { "" } else { "s" };
            self.context.notice(format!("'{}': ignore_errors skipped {rows} row{plural}", self.name));
        }
    }
}

impl Tasks for Splits {
    fn count(&self) -> Option<usize> {
        Some(self.tasks.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(SplitWorker {
            splits: self,
            parser: self.scan.table.parser(&self.scan.request),
            buffer: Buffer::default(),
        })
    }
}

struct SplitWorker<'a> {
    splits: &'a Splits,
    parser: Result<Box<dyn Parser + 'a>>,
    buffer: Buffer,
}

impl Worker for SplitWorker<'_> {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        let (scan, Some(splits)) = (&self.splits.scan, self.splits.tasks.get(task)) else { return Ok(false) };
        let parser = &mut **self.parser.as_mut().map_err(|error| error.clone())?;
        for split in splits {
            let file = &scan.table.files[split.file];
            let mut pass = Pass { scan, number: split.file, file, parser, buffer: &mut self.buffer };
            match scan.request.bad_rows {
                BadRows::Ignore => pass.window(&split.bytes, emit),
                _ => pass.split(&split.bytes, emit).map_err(|error| scan.failed(error)),
            }?;
        }
        Ok(true)
    }
}

/// A worker's reading of one split.
struct Pass<'a> {
    scan: &'a TextScan,
    number: usize,
    file: &'a TextFile,
    parser: &'a mut dyn Parser,
    buffer: &'a mut Buffer,
}

impl Pass<'_> {
    fn split(&mut self, nominal: &Range<u64>, emit: &mut Emit) -> Result<()> {
        let Self { scan, file, .. } = *self;
        let (mut offset, end) = (self.row_start(nominal.start)?, self.row_start(nominal.end)?);
        if offset >= end {
            return if offset == end { Ok(()) } else { Err(self.wrong_guess()) };
        }
        let locate = |error, offset| match file.lines_before(offset, &scan.context) {
            Ok(lines) => file.on_line(error, lines),
            Err(other) => other,
        };
        let mut reader = file.range_reader(offset..end, &scan.context)?;
        self.buffer.clear(scan.block_bytes.max(GUESS_BYTES));
        loop {
            let length =
                scan.next_length(self.buffer.len(), scan.block_bytes).map_err(|error| locate(error, offset))?;
            let has_ended = self.buffer.fill(&mut reader, length).map_err(|cause| file.read_error(&cause))?;
            let block = self.buffer.block(0, usize::MAX, file.is_decoded());
            let taken = scan.parse(self.parser, block, self.number, emit).map_err(|fault| match fault.offset {
                Some(at) => locate(fault.error, offset + at as u64),
                None => fault.error,
            })?;
            self.buffer.consume(taken);
            offset += taken as u64;
            match self.buffer.len() {
                _ if !has_ended => {}
                0 => return Ok(()),
                _ if end < u64::MAX => return Err(self.wrong_guess()),
                _ => return Err(locate(self.parser.unfinished(), offset)),
            }
        }
    }

    /// The guess at the first row that starts after `offset`, or `u64::MAX` if none does.
    fn row_start(&mut self, mut offset: u64) -> Result<u64> {
        if offset == self.file.start || offset == u64::MAX {
            return Ok(offset);
        }
        loop {
            let has_ended = self.load(offset, GUESS_BYTES)?;
            match self.parser.guess_row_start(self.buffer.text(), self.file.layout) {
                Some(at) if Some(offset + at as u64) < self.file.input.size() => return Ok(offset + at as u64),
                None if !has_ended => offset += GUESS_BYTES as u64 - 1,
                _ => return Ok(u64::MAX),
            }
        }
    }

    /// Emits whichever good rows lie wholly within the bytes.
    fn window(&mut self, bytes: &Range<u64>, emit: &mut Emit) -> Result<()> {
        self.load(bytes.start, (bytes.end - bytes.start) as usize)?;
        let first = match bytes.start == self.file.start {
            true => Some(0),
            false => self.parser.guess_row_start(self.buffer.text(), self.file.layout),
        };
        let Some(first) = first else { return Ok(()) };
        match self.scan.parse(self.parser, self.buffer.block(first, usize::MAX, false), self.number, emit) {
            Err(Fault { offset: None, error }) => Err(error),
            _ => Ok(()),
        }
    }

    fn load(&mut self, offset: u64, length: usize) -> Result<bool> {
        self.scan.context.check_cancelled()?;
        self.buffer.truncate(0);
        let mut reader = self.file.reader(offset, &self.scan.context)?;
        self.buffer.fill(&mut reader, length).map_err(|cause| self.file.read_error(&cause))
    }

    fn wrong_guess(&self) -> Error {
        Error::data(format!(
            "'{}' has a quoted field of so many lines that it hides where rows start",
            self.file.input.name()
        ))
        .with_hint("read it with the option parallel = false")
        .with_revision(Revision::ReadInOrder { table: self.scan.table.key.clone() })
    }
}
