//! One columnar state, and the loops that fold rows into it.
//!
//! States of a fixed size live in *cells* of eight bytes. A group's cells for all states lie side
//! by side, so that a row costs one cache miss however many aggregates there are.

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use bytemuck::Pod;

use crate::data::cpu::prefetch_ahead;
use crate::error::Result;

/// Up to this many groups, a batch is first folded into [`LANES`] partial results for each. Neighbouring
/// rows of one group then need not wait for each other's store.
const FEW_GROUPS: usize = 256;
const LANES: usize = 4;

/// Something kept for each group, from which results are computed.
///
/// It is given only the rows that count. Its first column is made NULL for a group that had
/// none, unless it [is total](State::is_total).
pub trait State {
    fn types(&self) -> Vec<DataType>;

    /// Whether a group with no rows has a state like any other.
    fn is_total(&self) -> bool {
        false
    }

    /// A new group's cells.
    fn cells(&self) -> Vec<u64> {
        Vec::new()
    }

    fn update(&mut self, rows: Rows, args: &[ArrayRef]) -> Result<()>;

    fn merge(&mut self, rows: Rows, states: &[ArrayRef]) -> Result<()>;

    /// Gives up every group's state, and starts again.
    fn take(&mut self, cells: StateCells) -> Result<Vec<ArrayRef>>;

    /// The state of each row alone. This state is empty, and stays so. One with cells must override it.
    fn of_rows(&mut self, args: &[ArrayRef], valid: Option<BooleanBuffer>, count: usize) -> Result<Vec<ArrayRef>> {
        let ids: Vec<_> = (0..count as u32).collect();
        self.update(Rows { ids: &ids, valid, cells: StateCells { words: &mut [], stride: 0, groups: count } }, args)?;
        self.take(StateCells { words: &mut [], stride: 0, groups: count })
    }

    /// What it holds outside the cells.
    fn bytes(&self) -> usize {
        0
    }
}

/// One state's cells: those of group `g` start at `words[g * stride]`.
pub struct StateCells<'a> {
    pub words: &'a mut [u64],
    pub stride: usize,
    pub groups: usize,
}

impl StateCells<'_> {
    /// Each group's cells, as a `C`.
    pub fn iter<C: Pod>(&self) -> impl ExactSizeIterator<Item = C> {
        let width = size_of::<C>() / 8;
        (0..self.groups)
            .map(move |group| *bytemuck::from_bytes(bytemuck::cast_slice(&self.words[group * self.stride..][..width])))
    }

    #[inline(always)]
    pub fn get<C: Pod>(&mut self, group: usize) -> &mut C {
        let start = group * self.stride;
        bytemuck::from_bytes_mut(bytemuck::cast_slice_mut(&mut self.words[start..start + size_of::<C>() / 8]))
    }
}

/// Rows on their way into a state.
pub struct Rows<'a> {
    /// Each row's group.
    pub ids: &'a [u32],
    /// The rows that count, if not all.
    pub valid: Option<BooleanBuffer>,
    pub cells: StateCells<'a>,
}

impl Rows<'_> {
    /// Calls `visit` with each row that counts, and its group.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize)) {
        match &self.valid {
            None => self.ids.iter().enumerate().for_each(|(row, &id)| visit(row, id as usize)),
            Some(valid) => valid.set_indices().for_each(|row| visit(row, self.ids[row] as usize)),
        }
    }

    /// Calls `step` with each row's cells, value and group.
    #[inline(always)]
    pub fn apply<C: Pod, V>(&mut self, value: impl Fn(usize) -> V, mut step: impl FnMut(&mut C, V, usize)) {
        // A local copy, so that the compiler keeps it in registers.
        let mut cells = StateCells { words: &mut *self.cells.words, ..self.cells };
        match &self.valid {
            None => {
                for (row, &id) in self.ids.iter().enumerate() {
                    prefetch_ahead(cells.words, self.ids, row, |id| id as usize * cells.stride);
                    step(cells.get(id as usize), value(row), id as usize);
                }
            }
            Some(valid) => {
                for row in valid.set_indices() {
                    prefetch_ahead(cells.words, self.ids, row, |id| id as usize * cells.stride);
                    let group = self.ids[row] as usize;
                    step(cells.get(group), value(row), group);
                }
            }
        }
    }

    pub fn has_few_groups(&self) -> bool {
        self.cells.groups <= FEW_GROUPS && self.ids.len() >= FEW_GROUPS.max(8 * self.cells.groups)
    }

    /// Folds values into one cell with an operation that commutes.
    #[inline(always)]
    pub fn fold<V: Copy, C: Pod>(&mut self, values: &[V], lift: impl Fn(V) -> C, unit: C, join: impl Fn(C, C) -> C) {
        if self.has_few_groups() {
            for (group, partial) in self.partials(values, lift, unit, &join).into_iter().enumerate() {
                let cell = self.cells.get(group);
                *cell = join(*cell, partial);
            }
        } else {
            let values = &values[..self.ids.len()];
            self.apply(|row| lift(values[row]), |cell, value, _| *cell = join(*cell, value));
        }
    }

    /// Each group's fold of these rows alone, if it [has few groups](Rows::has_few_groups).
    #[inline(always)]
    pub fn partials<V: Copy, C: Copy>(
        &self,
        values: &[V],
        lift: impl Fn(V) -> C,
        unit: C,
        join: impl Fn(C, C) -> C,
    ) -> Vec<C> {
        let mut lanes = [[unit; LANES]; FEW_GROUPS];
        let mut add = |lane: usize, id: u32, value: V| {
            let cell = &mut lanes[id as usize % FEW_GROUPS][lane % LANES];
            *cell = join(*cell, lift(value));
        };
        match &self.valid {
            Some(valid) => valid.set_indices().for_each(|row| add(row, self.ids[row], values[row])),
            None if self.cells.groups == 1 => {
                let (blocks, rest) = values.as_chunks::<{ 2 * LANES }>();
                let mut partials = [unit; 2 * LANES];
                for block in blocks {
                    partials = std::array::from_fn(|lane| join(partials[lane], lift(block[lane])));
                }
                return vec![partials.into_iter().chain(rest.iter().map(|&value| lift(value))).fold(unit, &join)];
            }
            None => {
                let ((ids, last_ids), (blocks, rest)) = (self.ids.as_chunks::<LANES>(), values.as_chunks::<LANES>());
                for (ids, block) in ids.iter().zip(blocks) {
                    (0..LANES).for_each(|lane| add(lane, ids[lane], block[lane]));
                }
                last_ids.iter().zip(rest).for_each(|(&id, &value)| add(0, id, value));
            }
        }
        lanes[..self.cells.groups].iter().map(|lanes| lanes.iter().copied().fold(unit, &join)).collect()
    }
}

/// The column with NULL in every row that is not `valid`.
pub fn restrict(column: &ArrayRef, valid: Option<BooleanBuffer>) -> Result<ArrayRef> {
    match valid {
        Some(valid) => Ok(arrow::compute::nullif(column, &BooleanArray::new(!&valid, None))?),
        None => Ok(column.clone()),
    }
}
