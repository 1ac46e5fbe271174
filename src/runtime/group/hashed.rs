//! Reduces a hash partition that is all in memory.

use arrow::array::{ArrayRef, UInt32Array};

use super::index::HashIndex;
use super::keys::KeyTable;
use super::reduction::{Reduction, join, split};
use crate::context::Context;
use crate::data::hash::hash_rows;
use crate::data::key::{KeyColumn, KeyValues};
use crate::data::{Batch, Emit};
use crate::error::Result;
use crate::job::Grouping;

/// With this many rows in a group, the cost is in finding keys, not in adding them.
const MANY_ROWS_PER_GROUP: usize = 8;

/// Emits a bucket's keys and results, in no promised order. Beside the bucket it holds about 28 bytes
/// for each row, and the groups' states.
///
/// Most buckets have nearly as many groups as rows, so keys are not copied. Rows are matched by
/// their hashes, and only those that match are compared. If none does, the keys pass untouched.
pub struct HashReducer {
    key_count: usize,
    reduction: Reduction,
    table: KeyTable,
    /// Whether the last bucket had large groups, for which `table` is faster. Hash partitions are all alike.
    has_large_groups: bool,
    index: HashIndex,
    hashes: Vec<u64>,
    ids: Vec<u32>,
    /// Each group's first row, and all the other rows.
    firsts: Vec<u32>,
    repeats: Vec<u32>,
}

impl HashReducer {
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

    /// The bucket holds all the rows of its groups, in input order.
    pub fn reduce(&mut self, bucket: Batch, emit: &mut Emit) -> Result<()> {
        if bucket.rows == 0 {
            return Ok(());
        }
        let (keys, values) = split(&bucket, self.key_count);
        let (keys, groups) = if self.has_large_groups || !self.match_rows(keys, bucket.rows) {
            self.table.assign(keys, bucket.rows, &mut self.ids)?;
            let groups = self.table.len();
            (self.table.take_keys()?, groups)
        } else if self.repeats.is_empty() {
            return emit(join(keys.to_vec(), self.reduction.results_of_rows(&values)?));
        } else {
            let firsts = UInt32Array::from(self.firsts.clone());
            (Batch::new(keys.to_vec(), bucket.rows).take(&firsts)?.columns, firsts.len())
        };
        self.has_large_groups = bucket.rows >= MANY_ROWS_PER_GROUP * groups;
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
            KeyValues::Narrow(cells) => values.all(|(row, first)| cells[row] == cells[first]),
            KeyValues::Wide(cells) => values.all(|(row, first)| cells[row] == cells[first]),
            KeyValues::Huge(cells) => values.all(|(row, first)| cells[row] == cells[first]),
            KeyValues::Bytes(cells) => {
                values.all(|(row, first)| cells.view(row) == cells.view(first) || cells.get(row) == cells.get(first))
            }
        }
}
