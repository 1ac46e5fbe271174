//! Reduces a hash partition that is all in memory.

use arrow::array::{ArrayRef, UInt32Array};

use super::index::HashIndex;
use super::keys::KeyTable;
use super::reduction::{Reduction, join, split};
use crate::context::Context;
use crate::data::hash::hash_rows;
use crate::data::key::{Cells, KeyColumn};
use crate::data::{Batch, Emit};
use crate::error::Result;
use crate::job::Grouping;

/// With this many rows in a group, the cost is in finding keys, not in adding them.
const MANY_ROWS_PER_GROUP: usize = 8;

/// Emits a piece's keys and results, in no promised order. Beside the piece it holds about 28 bytes
/// for each row, and the groups' states.
///
/// Most pieces have nearly as many groups as rows, so keys are not copied. Rows are matched by
/// their hashes, and only those that match are compared. If none does, the keys pass untouched.
pub struct PieceReducer {
    key_count: usize,
    reduction: Reduction,
    table: KeyTable,
    /// Whether the last piece had large groups, for which `table` is faster. Hash partitions are all alike.
    has_large_groups: bool,
    index: HashIndex,
    hashes: Vec<u64>,
    ids: Vec<u32>,
    /// Each group's first row, and all the other rows.
    firsts: Vec<u32>,
    repeats: Vec<u32>,
}

impl PieceReducer {
    pub fn new(grouping: &Grouping, context: &Context) -> Result<Self> {
        Ok(Self {
            key_count: grouping.key_types.len(),
            reduction: Reduction::new(grouping)?,
            table: KeyTable::with_direct_bytes(&grouping.key_types, context.budget.operator_bytes() / 8),
            has_large_groups: grouping.key_types.is_empty(),
            index: HashIndex::default(),
            hashes: Vec::new(),
            ids: Vec::new(),
            firsts: Vec::new(),
            repeats: Vec::new(),
        })
    }

    /// The piece holds all the rows of its groups, in input order.
    pub fn reduce(&mut self, piece: Batch, emit: &mut Emit) -> Result<()> {
        if piece.rows == 0 {
            return Ok(());
        }
        let (keys, values) = split(&piece, self.key_count);
        let (keys, groups) = if self.has_large_groups || !self.match_rows(keys, piece.rows) {
            self.table.assign(keys, piece.rows, &mut self.ids)?;
            let groups = self.table.len();
            (self.table.take_keys()?, groups)
        } else if self.repeats.is_empty() {
            return emit(join(keys.to_vec(), self.reduction.results_of_rows(&values)?));
        } else {
            let firsts = UInt32Array::from(self.firsts.clone());
            (Batch::new(keys.to_vec(), piece.rows).take(&firsts)?.columns, firsts.len())
        };
        self.has_large_groups = piece.rows >= MANY_ROWS_PER_GROUP * groups;
        emit(join(keys, self.reduction.results(&values, &self.ids, groups)?))
    }

    /// Groups the rows by hash. Fails if two keys that differ have the same one.
    fn match_rows(&mut self, keys: &[ArrayRef], rows: usize) -> bool {
        let Self { index, hashes, ids, firsts, repeats, .. } = self;
        hash_rows(keys, rows, hashes);
        index.reset(rows);
        ids.clear();
        firsts.clear();
        repeats.clear();
        for (row, &hash) in hashes.iter().enumerate() {
            let id = index.find_or_add(hash as u32, |id| hashes[firsts[id] as usize] == hash);
            if id as usize == firsts.len() { &mut *firsts } else { &mut *repeats }.push(row as u32);
            ids.push(id);
        }
        let pairs = repeats.iter().map(|&row| (row as usize, firsts[ids[row as usize] as usize] as usize));
        repeats.is_empty() || keys.iter().all(|key| are_equal(&KeyColumn::new(key), pairs.clone()))
    }
}

/// Whether the two rows of every pair have the same value.
fn are_equal(key: &KeyColumn, pairs: impl Iterator<Item = (usize, usize)> + Clone) -> bool {
    let mut values = pairs.clone().filter(|&(row, _)| !key.is_null(row));
    (key.nulls.is_none() || pairs.clone().all(|(row, first)| key.is_null(row) == key.is_null(first)))
        && match &key.cells {
            Cells::Narrow(cells) => values.all(|(row, first)| cells[row] == cells[first]),
            Cells::Wide(cells) => values.all(|(row, first)| cells[row] == cells[first]),
            Cells::Huge(cells) => values.all(|(row, first)| cells[row] == cells[first]),
            Cells::Bytes(cells) => {
                values.all(|(row, first)| cells.view(row) == cells.view(first) || cells.get(row) == cells.get(first))
            }
        }
}
