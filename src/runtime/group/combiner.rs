//! The map side of GROUP BY: folds a worker's rows into one state for each group.

use super::keys::KeyTable;
use super::reduction::{join, split};
use crate::aggregate::Accumulator;
use crate::context::Context;
use crate::data::{Batch, Emit, Operator};
use crate::error::Result;
use crate::job::Grouping;

/// The table is judged on each stretch of this many rows.
const TRIAL_ROWS: usize = 1 << 15;
/// A table of fewer groups is cheap, and has hardly had the chance of a hit.
const LEAST_JUDGED_GROUPS: usize = 1 << 17;
/// A table that would grow to more groups than this, going by its hits, costs more than the shuffle.
const MOST_EXPECTED_GROUPS: usize = 3 << 19;
/// After a failed trial, this many times its rows go by before the next one.
const REST_FACTOR: usize = 64;
/// If fewer than one row in this many goes back to a group of an earlier step, the keys come in clusters.
const ROWS_PER_RETURN: usize = 64;
const STEP_ROWS: usize = 8192;
const CACHED_BYTES: usize = 12 << 20;
const LONG_KEY_BYTES: usize = 64;

/// Turns keys and inputs into keys and states. A group may come out more than once; its states are
/// then in input order.
///
/// The table grows while it shrinks its input, and is emitted when it reaches the operator's
/// budget. If it does not pay, the combiner steps aside for a while, and each row becomes a state.
pub struct Combiner {
    key_count: usize,
    table: KeyTable,
    accumulator: Accumulator,
    ids: Vec<u32>,
    limit_bytes: usize,
    batch_rows: usize,
    step_rows: usize,
    /// The rows in the table, and its rows and groups when the current trial began.
    rows: usize,
    trial_start: (usize, usize),
    /// The rows of the current trial whose group was there before their step.
    returns: usize,
    /// The rows still to go by untouched.
    resting_rows: usize,
}

impl Combiner {
    pub fn new(grouping: &Grouping, context: &Context) -> Result<Self> {
        // The other half is for vectors' spare room, and for the columns that the table turns into.
        let limit_bytes = context.budget.operator_bytes() / 2;
        Ok(Self {
            key_count: grouping.key_types.len(),
            table: KeyTable::with_direct_bytes(&grouping.key_types, limit_bytes / 4),
            accumulator: Accumulator::new(&grouping.calls)?.with_no_empty_groups(),
            ids: Vec::new(),
            limit_bytes,
            batch_rows: context.budget.batch_rows().min(grouping.step_rows(&context.budget)),
            step_rows: grouping.step_rows(&context.budget).min(STEP_ROWS),
            rows: 0,
            trial_start: (0, 0),
            returns: 0,
            resting_rows: 0,
        })
    }

    fn step(&mut self, batch: &Batch, emit: &mut Emit) -> Result<()> {
        let (keys, inputs) = split(batch, self.key_count);
        if self.resting_rows > 0 {
            self.resting_rows = self.resting_rows.saturating_sub(batch.rows);
            return emit(join(keys.to_vec(), self.accumulator.states_of_rows(&inputs)?));
        }
        let known = self.table.len() as u32;
        self.table.assign(keys, batch.rows, &mut self.ids)?;
        self.returns += match self.table.len() == known as usize {
            true => batch.rows,
            false => self.ids.iter().map(|&id| u32::from(id < known)).sum::<u32>() as usize,
        };
        self.accumulator.update(&inputs, &self.ids, self.table.len())?;
        self.rows += batch.rows;
        let is_full = self.table.bytes() + self.accumulator.bytes() > self.limit_bytes || self.is_bulky();
        let is_clustered = self.is_clustered();
        if !self.pays(is_full) {
            self.resting_rows = REST_FACTOR * self.rows;
        }
        if is_full || is_clustered || self.resting_rows > 0 { self.flush(emit) } else { Ok(()) }
    }

    /// Whether a trial has ended in which rows combined only with their neighbours. Older groups are
    /// then of no use, and a table that starts again stays in the cache.
    fn is_clustered(&self) -> bool {
        let (rows, misses) = (self.rows - self.trial_start.0, self.table.len() - self.trial_start.1);
        rows >= TRIAL_ROWS && 3 * misses <= 2 * rows && self.returns * ROWS_PER_RETURN < rows
    }

    /// Whether long keys have outgrown the cache while most rows are still new. Each of those is copied twice.
    fn is_bulky(&self) -> bool {
        let (bytes, groups) = (self.table.bytes(), self.table.len());
        bytes > CACHED_BYTES && bytes > LONG_KEY_BYTES * groups && 2 * groups > self.rows
    }

    fn pays(&mut self, is_full: bool) -> bool {
        let groups = self.table.len();
        if is_full {
            // It can do no better next time, so it must have saved a third of the rows.
            return 3 * groups <= 2 * self.rows;
        }
        let (rows, misses) = (self.rows - self.trial_start.0, groups - self.trial_start.1);
        if rows < TRIAL_ROWS {
            return true;
        }
        (self.trial_start, self.returns) = ((self.rows, groups), 0);
        // With evenly spread keys, the share of hits is the share of all groups that the table has.
        // Skewed or clustered keys may go on for ever, and pay as long as most rows hit.
        let hits = rows - misses;
        groups < LEAST_JUDGED_GROUPS || hits >= misses || hits * MOST_EXPECTED_GROUPS >= groups * rows
    }
}

impl Operator for Combiner {
    fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()> {
        if batch.rows <= self.step_rows {
            return self.step(&batch, emit);
        }
        batch.chunks(self.step_rows).try_for_each(|batch| self.step(&batch, emit))
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        (self.rows, self.trial_start, self.returns) = (0, (0, 0), 0);
        let groups = join(self.table.take_keys()?, self.accumulator.take_states()?);
        groups.chunks(self.batch_rows).try_for_each(emit)
    }
}
