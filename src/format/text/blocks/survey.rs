//! Shows a format some of a table's text, from which it guesses the types.
//!
//! What is shown depends on the files and the options, and on no setting.

use super::block::Buffer;
use super::{Block, TextFile, next_line};
use crate::context::Context;
use crate::data::Column;
use crate::error::Result;
use crate::format::opening::{Opening, Schema};
use crate::format::statistics::{ColumnStatistics, Statistics};
use crate::memory::{KIB, MIB};

/// A table of up to this much text is seen whole.
const WHOLE_BYTES: usize = 2 * MIB;
/// Of a larger one: the start of a few files, and windows from the rest of them.
const HEAD_BYTES: usize = 256 * KIB;
const MOST_FILES: usize = 32;
const WINDOWS: usize = 16;
const WINDOW_BYTES: usize = 24 * KIB;
/// How far to look for the columns that all this leaves undecided. A pipe must stay within what it keeps.
const DEEPER_BYTES: usize = 8 * MIB;
/// The same, and of how many files, for a statement that does not bind to what was found.
const FURTHER_BYTES: usize = 64 * MIB;
const FURTHER_FILES: usize = 1024;
const BLOCK_BYTES: usize = 128 * KIB;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// Rows in order from a file's start.
    Head,
    /// Rows from a start that is only a guess.
    Window,
    /// Rows in order, for the undecided columns alone.
    Deeper,
}

pub trait Surveyor {
    /// Looks at a block's whole rows, and passes over those that are bad. It starts at `offset` in `file`.
    fn take(&mut self, block: Block, file: &TextFile, offset: u64, look: Look) -> Extent;

    fn guess_row_start(&self, window: &[u8], _layout: usize) -> Option<usize> {
        next_line(window, 0).map(|(_, next)| next)
    }

    /// Whether some column has no type, only for want of telling values.
    fn is_undecided(&self) -> bool {
        false
    }
}

/// A place in a file's text.
#[derive(Debug, Clone)]
pub struct Spot(pub TextFile, pub u64);

impl Spot {
    /// The file and the line. This reads the text up to there.
    pub fn describe(&self, context: &Context) -> Result<String> {
        Ok(format!("'{}', line {}", self.0.input.name(), self.0.lines_before(self.1, context)? + 1))
    }
}

/// A table's text files, and what the survey made of them.
pub struct Surveyed {
    pub files: Vec<TextFile>,
    pub extent: Extent,
    pub schema: Schema,
}

/// The rows that were seen.
#[derive(Debug, Clone, Copy, Default)]
pub struct Extent {
    pub rows: usize,
    pub bytes: usize,
    /// Whether each file must be read from its start, as a split's first row would be hard to guess.
    pub in_order: bool,
    /// Whether they are all of the table's.
    pub is_whole: bool,
}

impl Extent {
    fn add(&mut self, other: Self) {
        (self.rows, self.bytes) = (self.rows + other.rows, self.bytes + other.bytes);
        self.in_order |= other.in_order;
    }

    pub fn row_bytes(&self) -> f64 {
        self.bytes.max(1) as f64 / self.rows.max(1) as f64
    }

    /// Each column comes with the bytes in a row that its values keep outside their views.
    pub fn statistics<'a>(&self, files: &[TextFile], columns: impl Iterator<Item = (&'a Column, f64)>) -> Statistics {
        let bytes = |(column, long_bytes): (&Column, f64)| {
            column.data_type.primitive_width().map_or(16.0 + long_bytes, |width| width as f64)
        };
        let columns = columns.map(bytes).map(ColumnStatistics::of_size).collect();
        let text_bytes: Option<u64> = files.iter().map(TextFile::text_bytes).sum();
        let rows =
            if self.is_whole { Some(self.rows as f64) } else { text_bytes.map(|it| it as f64 / self.row_bytes()) };
        Statistics { rows: rows.map(|rows| rows as u64).into(), columns }
    }
}

impl Opening<'_> {
    pub fn survey(&self, files: &[TextFile], surveyor: &mut dyn Surveyor, in_order: bool) -> Result<Extent> {
        let in_order = in_order || self.lessons.in_order || !self.options.parallel;
        let files: Vec<_> = files.iter().filter(|file| !file.is_empty).collect();
        let total: Option<u64> = files.iter().map(|file| file.text_bytes()).sum();
        let is_small = total.is_some_and(|total| total <= WHOLE_BYTES as u64);
        let (most_files, deeper_bytes) =
            if self.lessons.looks_further { (FURTHER_FILES, FURTHER_BYTES) } else { (MOST_FILES, DEEPER_BYTES) };
        let count =
            if is_small || self.options.sample_rows == usize::MAX { files.len() } else { files.len().min(most_files) };
        let chosen: Vec<_> = (0..count).map(|at| files[at * (files.len() - 1) / (count - 1).max(1)]).collect();
        let extent = Extent { in_order, ..Extent::default() };
        let mut walk = Walk { opening: self, surveyor, buffer: Buffer::default(), extent };
        let mut unfinished = Vec::new();
        for &file in &chosen {
            let has_windows = file.plain().is_some() && !in_order;
            let head_bytes = if is_small {
                2 * WHOLE_BYTES
            } else if has_windows {
                HEAD_BYTES / count
            } else {
                WHOLE_BYTES / count
            };
            let Some(end) = walk.in_order(file, file.start, head_bytes, Look::Head)? else { continue };
            if has_windows {
                walk.windows(file, end, WINDOWS / count)?;
            }
            unfinished.push((file, end));
        }
        let extent = Extent { is_whole: unfinished.is_empty() && count == files.len(), ..walk.extent };
        for &(file, end) in &unfinished {
            if walk.surveyor.is_undecided() {
                walk.in_order(file, end, deeper_bytes / unfinished.len(), Look::Deeper)?;
            }
        }
        Ok(extent)
    }
}

struct Walk<'a> {
    opening: &'a Opening<'a>,
    surveyor: &'a mut dyn Surveyor,
    buffer: Buffer,
    extent: Extent,
}

impl Walk<'_> {
    /// Shows about `bytes` from `start`, and returns where that ends, unless the file does.
    fn in_order(&mut self, file: &TextFile, start: u64, bytes: usize, look: Look) -> Result<Option<u64>> {
        let Opening { options, context, .. } = self.opening;
        let (mut reader, mut seen) = (file.reader(start, context)?, 0);
        let usual = bytes.clamp(8 * KIB, BLOCK_BYTES);
        self.buffer.clear(BLOCK_BYTES);
        loop {
            context.check_cancelled()?;
            let length = usual.max(2 * self.buffer.len());
            let has_ended = self.buffer.fill(&mut reader, length).map_err(|cause| file.read_error(&cause))?;
            let block = self.buffer.block(0, usize::MAX, file.is_decoded());
            let taken = self.surveyor.take(block, file, start + seen as u64, look);
            self.extent.add(taken);
            self.buffer.consume(taken.bytes);
            seen += taken.bytes;
            let has_enough = match look {
                Look::Deeper => seen >= bytes || !self.surveyor.is_undecided(),
                _ => seen >= bytes && self.extent.rows >= options.sample_rows,
            };
            // The scan is left to say what is wrong with a row that does not end.
            if has_ended || has_enough || self.buffer.len() >= 4 * MIB {
                return Ok((!has_ended).then_some(start + seen as u64));
            }
        }
    }

    /// Shows windows that are spread evenly from `start` on. The last is the file's end, where totals tend to be.
    fn windows(&mut self, file: &TextFile, start: u64, count: usize) -> Result<()> {
        let rest = file.input.size().unwrap_or(0).saturating_sub(start);
        let count = (count as u64).min(rest.div_ceil(WINDOW_BYTES as u64));
        for window in 1..=count {
            let offset = start + (rest * window / count).saturating_sub(WINDOW_BYTES as u64 - 1);
            let mut reader = file.reader(offset, self.opening.context)?;
            self.buffer.clear(BLOCK_BYTES);
            self.buffer.fill(&mut reader, WINDOW_BYTES).map_err(|cause| file.read_error(&cause))?;
            if let Some(first) = self.surveyor.guess_row_start(self.buffer.text(), file.layout) {
                let block = self.buffer.block(first, usize::MAX, false);
                self.extent.add(self.surveyor.take(block, file, offset + first as u64, Look::Window));
            }
        }
        Ok(())
    }
}
