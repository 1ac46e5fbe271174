//! Aggregates frames through a segment tree of states.
//!
//! Level 0 is the rows, and each level above has one state for every [`FAN_OUT`] entries below. A range
//! is its ragged ends and a range one level up. Neighbouring frames mostly share that, and it is
//! folded once for all of them. So frames that grow or slide cost a few merges a row, whatever their size.

use std::ops::Range;

use arrow::array::ArrayRef;

use super::buffer::PagedBuffer;
use super::frame::Frames;
use crate::aggregate::Accumulator;
use crate::context::Context;
use crate::data::Batch;
use crate::error::Result;

const FAN_OUT: usize = 4;

/// Holds about the bytes that it was given: half for the rows, and half as much again at each level.
pub struct Tree {
    accumulator: Accumulator,
    /// The accumulator's inputs, and then the levels that have been needed so far.
    levels: Vec<PagedBuffer>,
    /// The state of rows that come before every frame. Frames then all start at the first row.
    pub earlier: Option<Batch>,
    memory_bytes: usize,
    context: Context,
}

impl Tree {
    pub fn new(accumulator: Accumulator, context: &Context, memory_bytes: usize) -> Self {
        Self {
            accumulator,
            levels: vec![PagedBuffer::new(context, memory_bytes / 2)],
            earlier: None,
            memory_bytes,
            context: context.clone(),
        }
    }

    pub fn inputs(&mut self) -> &mut PagedBuffer {
        &mut self.levels[0]
    }

    /// How many frames may be folded at once, where rows or states are large.
    pub fn most_rows(&self) -> usize {
        let entry_bytes = self.levels.iter().map(|level| level.bytes() / level.len().max(1)).max().unwrap_or(0);
        self.memory_bytes / (2 * FAN_OUT * entry_bytes).max(1)
    }

    pub fn clear(&mut self) {
        self.levels.truncate(1);
        self.levels[0].clear();
    }

    pub fn aggregate(&mut self, frames: &Frames) -> Result<ArrayRef> {
        let (states, places) = if let [ranges] = frames.0[..] {
            self.fold(0, ranges)?
        } else {
            let parts = frames.0.iter().map(|ranges| self.fold(0, ranges)).collect::<Result<Vec<_>>>()?;
            let rows: Vec<_> = (0..frames.rows() as u32).collect();
            for (states, places) in parts {
                self.accumulator.merge(&states.take(&places.into())?, &rows, rows.len())?;
            }
            (self.accumulator.take_states()?, rows)
        };
        let results = self.accumulator.finish(&states)?;
        Ok(if results.rows == places.len() { results } else { results.take(&places.into())? }.columns.remove(0))
    }

    /// The states of the distinct ranges of a level, and for each range, its place among them.
    fn fold(&mut self, level: usize, ranges: &[Range<usize>]) -> Result<(Batch, Vec<u32>)> {
        let (rows, places) = Frames(vec![ranges]).distinct();
        let (mut left, mut right) = (Entries::default(), Entries::default());
        let (mut middles, mut middle_ids) = (Vec::new(), Vec::new());
        for (&row, id) in rows.iter().zip(0..) {
            let range = &ranges[row];
            if range.len() < 2 * FAN_OUT {
                left.add(range.clone(), id);
            } else {
                let middle = range.start.div_ceil(FAN_OUT)..range.end / FAN_OUT;
                left.add(range.start..middle.start * FAN_OUT, id);
                right.add(middle.end * FAN_OUT..range.end, id);
                middles.push(middle);
                middle_ids.push(id);
            }
        }
        let mut middle = None;
        if !middles.is_empty() {
            self.build(level + 1)?;
            let (states, places) = self.fold(level + 1, &middles)?;
            middle = Some(states.take(&places.into())?);
        }
        self.accumulator.grow(rows.len());
        if let Some(earlier) = &self.earlier {
            // The other frames get it with their middles.
            let short = rows.iter().zip(0..).filter(|(row, _)| ranges[**row].len() < 2 * FAN_OUT);
            let ids: Vec<u32> = short.map(|(_, id)| id).collect();
            self.accumulator.merge(&earlier.take(&vec![0; ids.len()].into())?, &ids, rows.len())?;
        }
        self.absorb_entries(level, &left, rows.len())?;
        if let Some(states) = middle {
            self.accumulator.merge(&states, &middle_ids, rows.len())?;
        }
        self.absorb_entries(level, &right, rows.len())?;
        Ok((self.accumulator.take_states()?, places))
    }

    fn absorb_entries(&mut self, level: usize, entries: &Entries, groups: usize) -> Result<()> {
        if entries.ids.is_empty() {
            return Ok(());
        }
        let batch = self.levels[level].gather(&entries.positions)?;
        self.absorb(level, &batch, &entries.ids, groups)
    }

    fn absorb(&mut self, level: usize, entries: &Batch, ids: &[u32], groups: usize) -> Result<()> {
        if level == 0 {
            self.accumulator.update(entries, ids, groups)
        } else {
            self.accumulator.merge(entries, ids, groups)
        }
    }

    /// Makes a level from the one below, unless it is there.
    fn build(&mut self, level: usize) -> Result<()> {
        if level < self.levels.len() {
            return Ok(());
        }
        let mut buffer = PagedBuffer::new(&self.context, self.memory_bytes >> (level + 1));
        let below = &self.levels[level - 1];
        let (end, step) = (below.len() / FAN_OUT * FAN_OUT, below.rows_to_read().next_multiple_of(FAN_OUT));
        let ids: Vec<_> = (0..step.min(end)).map(|entry| (entry / FAN_OUT) as u32).collect();
        for start in (0..end).step_by(step) {
            let entries = self.levels[level - 1].read(start..end.min(start + step))?;
            self.absorb(level - 1, &entries, &ids[..entries.rows], entries.rows / FAN_OUT)?;
            buffer.push(self.accumulator.take_states()?)?;
        }
        self.levels.push(buffer);
        Ok(())
    }
}

/// Positions in a buffer, each with the group that it is folded into.
#[derive(Default)]
pub struct Entries {
    pub positions: Vec<usize>,
    pub ids: Vec<u32>,
}

impl Entries {
    #[inline]
    pub fn add(&mut self, positions: Range<usize>, id: u32) {
        for position in positions {
            self.positions.push(position);
            self.ids.push(id);
        }
    }
}
