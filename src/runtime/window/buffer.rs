//! Rows that are read by position, however many they are.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array, UInt64Array};
use arrow::datatypes::UInt64Type;

use crate::context::Context;
use crate::data::Batch;
use crate::error::Result;
use crate::spill::spool::Spool;

/// A position at which there is a row of NULLs.
pub const NOWHERE: usize = usize::MAX;
/// A frame has two edges, and each may lie across two pages.
const CACHED_PAGES: usize = 4;

/// Pages of rows, all but the last in a [`Spool`]. It holds about the bytes that it was given, and what it can lease. Reading
/// is quick if it moves steadily, as the edges of frames do.
pub struct PagedBuffer {
    spool: Spool,
    /// The last page, in the parts in which it came.
    open: Vec<Batch>,
    open_bytes: usize,
    /// The position of each page's first row.
    starts: Vec<usize>,
    rows: usize,
    /// The pages that were read last, the latest first.
    cache: Vec<(usize, Batch)>,
    memory_bytes: usize,
    context: Context,
}

impl PagedBuffer {
    pub fn new(context: &Context, memory_bytes: usize) -> Self {
        Self {
            spool: Spool::new(context, memory_bytes / 2).leasing(context.budget.shared_bytes / 2),
            open: Vec::new(),
            open_bytes: 0,
            starts: vec![0],
            rows: 0,
            cache: Vec::new(),
            memory_bytes,
            context: context.clone(),
        }
    }

    pub fn clear(&mut self) {
        *self = Self::new(&self.context, self.memory_bytes);
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn pages(&self) -> usize {
        self.spool.len() + usize::from(!self.open.is_empty())
    }

    fn page_bytes(&self) -> usize {
        (self.memory_bytes / 16).max(256)
    }

    fn rows_within_a_page(&self, rows: usize, bytes: usize) -> usize {
        (self.page_bytes() / (bytes / rows.max(1) + 1)).clamp(1, self.context.budget.batch_rows())
    }

    /// How many rows like these fill a page.
    pub fn rows_in_a_page(&self, like: &Batch) -> usize {
        self.rows_within_a_page(like.rows, like.bytes())
    }

    /// How many of the buffer's own rows a reader should ask for at once.
    pub fn rows_to_read(&self) -> usize {
        self.rows_within_a_page(self.rows, self.bytes())
    }

    pub fn bytes(&self) -> usize {
        self.spool.bytes() + self.open_bytes
    }

    pub fn push(&mut self, batch: Batch) -> Result<()> {
        let (bytes, most_rows) = (batch.bytes(), self.context.budget.batch_rows());
        for part in batch.chunks(self.rows_within_a_page(batch.rows, bytes)) {
            if self.open_bytes >= self.page_bytes() || self.rows - self.spool.rows() >= most_rows {
                self.spool.push(Batch::concat(&std::mem::take(&mut self.open))?)?;
                self.starts.push(self.rows);
                self.open_bytes = 0;
            }
            self.rows += part.rows;
            self.open_bytes += bytes * part.rows / batch.rows;
            // Many small parts could pin as many large batches.
            self.open.push(if self.open.len() >= 2 { part.compact()? } else { part });
        }
        Ok(())
    }

    /// A page's rows, after the position of the first.
    pub fn page(&mut self, index: usize) -> Result<(usize, Batch)> {
        if index == self.spool.len() {
            if self.open.len() > 1 {
                self.open = vec![Batch::concat(&self.open)?];
            }
            return Ok((self.starts[index], self.open[0].clone()));
        }
        let rows = match self.cache.iter().position(|(cached, _)| *cached == index) {
            Some(at) => self.cache.remove(at).1,
            None => self.context.check_cancelled().and_then(|()| self.spool.get(index))?,
        };
        self.cache.truncate(CACHED_PAGES - 1);
        self.cache.insert(0, (index, rows.clone()));
        Ok((self.starts[index], rows))
    }

    pub fn page_of(&self, position: usize) -> usize {
        self.starts.partition_point(|&start| start <= position) - 1
    }

    pub fn positions_of(&self, page: usize) -> Range<usize> {
        self.starts[page]..self.starts.get(page + 1).copied().unwrap_or(self.rows)
    }

    /// The rows of a range that is not empty.
    pub fn read(&mut self, positions: Range<usize>) -> Result<Batch> {
        let parts = (self.page_of(positions.start)..=self.page_of(positions.end - 1)).map(|index| {
            let (first, rows) = self.page(index)?;
            let skipped = positions.start.saturating_sub(first);
            Ok(rows.slice(skipped, rows.rows.min(positions.end - first) - skipped))
        });
        Batch::concat(&parts.collect::<Result<Vec<_>>>()?)
    }

    /// The rows at these positions, in their order. The buffer must have rows.
    pub fn gather(&mut self, positions: &[usize]) -> Result<Batch> {
        // Adding one turns NOWHERE into the least.
        let (low, end) =
            positions.iter().fold((NOWHERE, 0), |(low, end), &at| (at.min(low), at.wrapping_add(1).max(end)));
        let span = if end == 0 { 0..1 } else { low..end };
        if self.page_of(span.end - 1) - self.page_of(span.start) <= 1 || span.len() <= positions.len() {
            let places = positions.iter().map(|&at| if at == NOWHERE { 0 } else { (at - span.start) as u32 });
            let places = with_gaps(places.collect(), positions);
            return self.read(span)?.take(&places);
        }
        // Each page is read once, and gives its rows in the order in which they are wanted.
        let wanted = positions.iter().zip(0_u32..).filter(|&(&at, _)| at != NOWHERE);
        let (mut page, mut within) = (0, 0..0);
        let mut by_page: Vec<_> = wanted
            .map(|(&at, row)| {
                if !within.contains(&at) {
                    page = self.page_of(at);
                    within = self.positions_of(page);
                }
                (page, (at - within.start) as u32, row)
            })
            .collect();
        by_page.sort_by_key(|&(page, ..)| page);
        let (mut parts, mut places) = (Vec::new(), vec![0; positions.len()]);
        for rows in by_page.chunk_by(|left, right| left.0 == right.0) {
            let part = self.page(rows[0].0)?.1.take(&rows.iter().map(|&(_, place, _)| place).collect())?;
            parts.push(if parts.len() >= CACHED_PAGES { part.compact()? } else { part });
        }
        by_page.iter().zip(0..).for_each(|(&(.., row), place)| places[row as usize] = place);
        Batch::concat(&parts)?.take(&with_gaps(places, positions))
    }

    /// Appends to a buffer that has one column of numbers.
    pub fn push_numbers(&mut self, numbers: Vec<u64>) -> Result<()> {
        let rows = numbers.len();
        self.push(Batch::new(vec![Arc::new(UInt64Array::from(numbers))], rows))
    }

    /// Reads such a buffer.
    pub fn numbers(&mut self, positions: &[usize]) -> Result<Vec<usize>> {
        let rows = self.gather(positions)?;
        Ok(rows.columns[0].as_primitive::<UInt64Type>().values().iter().map(|&number| number as usize).collect())
    }

    /// The numbers at both ends of each range.
    pub fn ranges(&mut self, ranges: &[Range<usize>]) -> Result<Vec<Range<usize>>> {
        let starts = self.numbers(&ranges.iter().map(|range| range.start).collect::<Vec<_>>())?;
        let ends = self.numbers(&ranges.iter().map(|range| range.end).collect::<Vec<_>>())?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end).collect())
    }
}

/// `places`, with a NULL wherever the position is [`NOWHERE`].
fn with_gaps(places: Vec<u32>, positions: &[usize]) -> UInt32Array {
    let found = || arrow::buffer::BooleanBuffer::collect_bool(positions.len(), |row| positions[row] != NOWHERE).into();
    UInt32Array::new(places.into(), positions.contains(&NOWHERE).then(found))
}
