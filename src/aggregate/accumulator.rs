//! The states of some aggregate calls, for many groups at once.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use super::call::AggregateCall;
use super::decomposition::{self, StateSpec};
use super::state::{Rows, State, StateCells, restrict};
use crate::data::{Batch, Value};
use crate::error::{Error, Result};
use crate::expr::tree::Expr;
use crate::memory::KIB;

/// Once the cells outgrow this, states take turns on [`STRETCH_ROWS`] rows at a time, so that the
/// cache lines which the first one fetched are still there for the others.
const CACHED_BYTES: usize = 256 * KIB;
const STRETCH_ROWS: usize = 1024;

/// Groups are numbered from 0. Calls share what they can, such as the total under `sum` and `avg`.
///
/// Memory grows with the groups, and for a [holistic](super::AggregateFunction::is_holistic) call with the rows.
pub struct Accumulator {
    inputs: Vec<Expr>,
    slots: Vec<Slot>,
    /// Each call, and the state columns that its result is computed from.
    calls: Vec<(AggregateCall, Vec<usize>)>,
    new_cells: Vec<u64>,
    cells: Vec<u64>,
    groups: usize,
    no_empty_groups: bool,
}

/// One state, and where it is found.
struct Slot {
    spec: StateSpec,
    state: Box<dyn State>,
    /// The spec's expressions, as positions among the inputs.
    args: Vec<usize>,
    required: Vec<usize>,
    filter: Option<usize>,
    columns: Range<usize>,
    cells: Range<usize>,
    /// Which groups have had a row that counts. It is `None` while all have.
    seen: Option<Vec<bool>>,
}

/// What one slot is fed: columns, and which of their rows count.
type Feed = (Vec<ArrayRef>, Option<BooleanBuffer>);
type Step = fn(&mut dyn State, Rows, &[ArrayRef]) -> Result<()>;

impl Accumulator {
    /// Refuses DISTINCT. The caller feeds rows in each call's [`AggregateCall::required_order`].
    pub fn new(calls: &[AggregateCall]) -> Result<Self> {
        let mut accumulator = Self {
            inputs: Vec::new(),
            slots: Vec::new(),
            calls: Vec::new(),
            new_cells: Vec::new(),
            cells: Vec::new(),
            groups: 0,
            no_empty_groups: false,
        };
        for call in calls {
            if call.distinct && !call.function.ignores_duplicates() {
                return Err(Error::unsupported(format!("{}(DISTINCT …) in this place", call.function.name())));
            }
            let columns = StateSpec::of_call(call).into_iter().flat_map(|spec| accumulator.add_state(spec)).collect();
            accumulator.calls.push((call.clone(), columns));
            call.required_order().iter().for_each(|key| _ = accumulator.add_input(&key.expr));
        }
        Ok(accumulator)
    }

    /// Promises that a group gets a row in the update or merge that adds it. Until a NULL comes, it
    /// is then known without looking that no `sum` or `min` is NULL.
    pub fn with_no_empty_groups(self) -> Self {
        Self { no_empty_groups: true, ..self }
    }

    fn add_input(&mut self, expr: &Expr) -> usize {
        self.inputs.iter().position(|input| input == expr).unwrap_or_else(|| {
            self.inputs.push(expr.clone());
            self.inputs.len() - 1
        })
    }

    /// Returns the state's columns.
    fn add_state(&mut self, spec: StateSpec) -> Range<usize> {
        if let Some(slot) = self.slots.iter().find(|slot| slot.spec == spec) {
            return slot.columns.clone();
        }
        let state = spec.state();
        let (first_column, first_cell) = (self.slots.last().map_or(0, |slot| slot.columns.end), self.new_cells.len());
        let columns = first_column..first_column + state.types().len();
        self.new_cells.extend(state.cells());
        let slot = Slot {
            args: spec.args.iter().map(|arg| self.add_input(arg)).collect(),
            required: spec.required.iter().map(|arg| self.add_input(arg)).collect(),
            filter: spec.filter.as_ref().map(|filter| self.add_input(filter)),
            columns: columns.clone(),
            cells: first_cell..self.new_cells.len(),
            seen: None,
            spec,
            state,
        };
        self.slots.push(slot);
        columns
    }

    /// The columns that [`Accumulator::update`] takes: arguments, filters and sort keys, each once.
    pub fn inputs(&self) -> &[Expr] {
        &self.inputs
    }

    pub fn state_types(&self) -> Vec<DataType> {
        self.slots.iter().flat_map(|slot| slot.state.types()).collect()
    }

    /// Adds groups with no rows, up to `groups` in all.
    pub fn grow(&mut self, groups: usize) {
        let before = self.add_cells(groups);
        self.slots.iter_mut().for_each(|slot| slot.note(&[], &None, before..self.groups, false));
    }

    /// Returns how many groups there were.
    fn add_cells(&mut self, groups: usize) -> usize {
        let (before, stride) = (self.groups, self.new_cells.len());
        self.groups = before.max(groups);
        self.cells.resize(self.groups * stride, 0);
        for (at, &word) in self.new_cells.iter().enumerate().filter(|(_, word)| **word != 0) {
            self.cells[before * stride..].chunks_exact_mut(stride).for_each(|cells| cells[at] = word);
        }
        before
    }

    /// Grows to `groups` groups, and folds row `i` into group `ids[i]`.
    pub fn update(&mut self, inputs: &Batch, ids: &[u32], groups: usize) -> Result<()> {
        let feeds = self.slots.iter().map(|slot| slot.feed(inputs)).collect();
        self.fold(feeds, ids, groups, |state, rows, args| state.update(rows, args))
    }

    /// As [`Accumulator::update`], for the states of rows that follow those already folded.
    pub fn merge(&mut self, states: &Batch, ids: &[u32], groups: usize) -> Result<()> {
        let feeds = self.slots.iter().map(|slot| {
            let columns = &states.columns[slot.columns.clone()];
            (columns.to_vec(), validity(&columns[0]))
        });
        self.fold(feeds.collect(), ids, groups, |state, rows, states| state.merge(rows, states))
    }

    fn fold(&mut self, feeds: Vec<Feed>, ids: &[u32], groups: usize, step: Step) -> Result<()> {
        let before = self.add_cells(groups);
        if ids.is_empty() {
            self.slots.iter_mut().for_each(|slot| slot.note(&[], &None, before..self.groups, false));
            return Ok(());
        }
        let (stride, groups) = (self.new_cells.len(), self.groups);
        let mut in_cells = Vec::new();
        for (slot, (columns, valid)) in self.slots.iter_mut().zip(feeds) {
            slot.note(ids, &valid, before..groups, self.no_empty_groups);
            if slot.cells.is_empty() {
                step(
                    &mut *slot.state,
                    Rows { ids, valid, cells: StateCells { words: &mut [], stride, groups } },
                    &columns,
                )?;
            } else {
                in_cells.push((slot, columns, valid));
            }
        }
        let stretch = if in_cells.len() > 1 && 8 * self.cells.len() > CACHED_BYTES { STRETCH_ROWS } else { ids.len() };
        for (ids, start) in ids.chunks(stretch).zip((0..).step_by(stretch)) {
            for (slot, columns, valid) in &mut in_cells {
                let cells = StateCells { words: &mut self.cells[slot.cells.start..], stride, groups };
                let rows = Rows { ids, valid: valid.as_ref().map(|valid| valid.slice(start, ids.len())), cells };
                let columns: Vec<_> = columns.iter().map(|column| column.slice(start, ids.len())).collect();
                step(&mut *slot.state, rows, &columns)?;
            }
        }
        Ok(())
    }

    /// One row for each group. The accumulator is then as new.
    pub fn take_states(&mut self) -> Result<Batch> {
        let (stride, groups) = (self.new_cells.len(), std::mem::take(&mut self.groups));
        let mut columns = Vec::new();
        for slot in &mut self.slots {
            let words = self.cells.get_mut(slot.cells.start..).unwrap_or_default();
            columns.extend(slot.state.take(StateCells { words, stride, groups })?);
            let seen = slot.seen.take().filter(|seen| seen.contains(&false)).map(BooleanBuffer::from);
            columns[slot.columns.start] = restrict(&columns[slot.columns.start], seen)?;
        }
        self.cells.clear();
        Ok(Batch::new(columns, groups))
    }

    /// The state that each row would have as a group of its own. Where it can, it shares the inputs' buffers.
    pub fn states_of_rows(&self, inputs: &Batch) -> Result<Batch> {
        let mut columns = Vec::new();
        for slot in &self.slots {
            let ((args, valid), mut state) = (slot.feed(inputs), slot.spec.state());
            columns.extend(state.of_rows(&args, valid.clone(), inputs.rows)?);
            if !state.is_total() {
                columns[slot.columns.start] = restrict(&columns[slot.columns.start], valid)?;
            }
        }
        Ok(Batch::new(columns, inputs.rows))
    }

    /// One column for each call, and one row for each state.
    pub fn finish(&self, states: &Batch) -> Result<Batch> {
        let results =
            self.calls.iter().map(|(call, columns)| decomposition::result(call, &states.select(columns).columns));
        Ok(Batch::new(results.collect::<Result<_>>()?, states.rows))
    }

    /// Each group's results. The accumulator is then as new.
    pub fn take_results(&mut self) -> Result<Batch> {
        let states = self.take_states()?;
        self.finish(&states)
    }

    /// The bytes in use. Vectors that double may have reserved as much again.
    pub fn bytes(&self) -> usize {
        let aside = self.slots.iter().map(|slot| slot.state.bytes() + slot.seen.as_ref().map_or(0, Vec::len));
        8 * self.cells.len() + aside.sum::<usize>()
    }
}

impl Slot {
    fn feed(&self, inputs: &Batch) -> Feed {
        let filter = self.filter.map(|filter| &inputs.columns[filter]);
        let present = self.required.iter().map(|&arg| &inputs.columns[arg]).chain(filter).filter_map(validity);
        let passed = filter.and_then(|filter| filter.as_boolean_opt()).map(|filter| filter.values().clone());
        (inputs.select(&self.args).columns, present.chain(passed).reduce(|all, next| &all & &next))
    }

    /// Records which groups the rows reach. With `all_reached`, each of the `new` ones has a row among them.
    fn note(&mut self, ids: &[u32], valid: &Option<BooleanBuffer>, new: Range<usize>, all_reached: bool) {
        if self.state.is_total() || self.seen.is_none() && (new.is_empty() || all_reached && valid.is_none()) {
            return;
        }
        let seen = self.seen.get_or_insert_with(|| vec![true; new.start]);
        seen.resize(new.end, false);
        match valid {
            None => ids.iter().for_each(|&id| seen[id as usize] = true),
            Some(valid) => valid.set_indices().for_each(|row| seen[ids[row] as usize] = true),
        }
        if seen.len() <= ids.len() && !seen.contains(&false) {
            self.seen = None;
        }
    }
}

/// The rows that are not NULL, if some are.
fn validity(column: &ArrayRef) -> Option<BooleanBuffer> {
    column.logical_nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| nulls.into_inner())
}

impl AggregateCall {
    /// The result for a group with no rows.
    pub fn of_no_rows(&self) -> Result<Value> {
        let mut accumulator = Accumulator::new(&[Self { distinct: false, ..self.clone() }])?;
        accumulator.grow(1);
        Ok(Value::at(&accumulator.take_results()?.columns[0], 0))
    }
}
