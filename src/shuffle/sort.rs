//! The stable sort of rows in memory.
//!
//! Each round packs as much of the keys as fits above a row's number in one word, using only the
//! bits that vary among the rows at hand, and sorts the words. Rows that still tie go another
//! round. It holds about 28 bytes a row.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, UInt32Array};
use arrow::datatypes::Int32Type;

use super::keys::{Key, Keys, Level, SortColumn, group_starts};
use super::radix::{for_each_tie, sort_words};
use crate::data::cpu::vectorized;
use crate::data::key::KeyColumn;
use crate::data::{Batch, Emit, Order};
use crate::error::Result;
use crate::memory::KIB;

/// Up to this many tied rows are compared directly.
const FEW: usize = 6;

/// The positions of the rows of `keys`, which has at least one column, in sorted order. Ties keep their order.
pub fn sort_indices(keys: &[ArrayRef], orders: &[Order]) -> Result<Vec<u32>> {
    RowSorter::default().indices(keys, orders)
}

/// Emits `rows` in stable order by `keys`, in batches of about `batch_bytes`.
pub fn emit_sorted(
    sorter: &mut RowSorter,
    rows: &Batch,
    keys: &[SortColumn],
    batch_bytes: usize,
    emit: &mut Emit,
) -> Result<()> {
    let (columns, orders): (Vec<_>, Vec<_>) = keys.iter().map(|&(at, order)| (rows.columns[at].clone(), order)).unzip();
    let batch_rows = (rows.rows / (rows.bytes() / batch_bytes + 1)).clamp(1, 16 * KIB);
    let order = if keys.is_empty() { Vec::new() } else { sorter.indices(&columns, &orders)? };
    if order.is_sorted() {
        return rows.chunks(batch_rows).try_for_each(emit);
    }
    let order = UInt32Array::from(order);
    (0..rows.rows)
        .step_by(batch_rows)
        .try_for_each(|start| emit(rows.take(&order.slice(start, batch_rows.min(rows.rows - start)))?))
}

/// Keeps its buffers from sort to sort.
#[derive(Default)]
pub struct RowSorter {
    packed: Vec<u64>,
    words: Vec<u64>,
}

impl RowSorter {
    pub fn indices(&mut self, keys: &[ArrayRef], orders: &[Order]) -> Result<Vec<u32>> {
        let mut rows: Vec<u32> = (0..keys[0].len() as u32).collect();
        let keys =
            keys.iter().zip(orders).map(|(key, &order)| Ok(Key { column: KeyColumn::new(&ranked(key)?), order }));
        let keys = Keys(keys.collect::<Result<_>>()?);
        let row_bits = usize::BITS - rows.len().leading_zeros();
        let mut pending = vec![(0..rows.len(), Level::default())];
        while let Some((range, level)) = pending.pop() {
            vectorized(
                #[inline(always)]
                || self.round(&keys, &mut rows, (range, level), row_bits, &mut pending),
            );
        }
        Ok(rows)
    }

    #[inline(always)]
    fn round(&mut self, keys: &Keys, all: &mut [u32], job: Tied, row_bits: u32, pending: &mut Vec<Tied>) {
        let (range, level) = job;
        let rows = &mut all[range.clone()];
        let unsettled = self.pack(keys, rows, level, 64 - row_bits);
        for (word, &row) in self.packed.iter_mut().zip(&*rows) {
            *word = *word << row_bits | u64::from(row);
        }
        sort_words(&mut self.packed, row_bits, &mut self.words);
        for (row, word) in rows.iter_mut().zip(&self.packed) {
            *row = (word & ((1 << row_bits) - 1)) as u32;
        }
        let Some(level) = unsettled else { return };
        for_each_tie(&mut self.packed, row_bits, |start, tied| {
            if tied.len() <= FEW {
                let compare =
                    |left: &u32, right: &u32| keys.compare_from(level.key, *left as usize, keys, *right as usize);
                rows[start..start + tied.len()].sort_by(compare);
            } else {
                pending.push((range.start + start..range.start + start + tied.len(), level));
            }
        });
    }

    /// Fills `packed` with up to `room` bits of each row's keys from `level` on. Returns the level
    /// at which rows that tie on those bits may still differ.
    #[inline(always)]
    fn pack(&mut self, keys: &Keys, rows: &[u32], mut level: Level, mut room: u32) -> Option<Level> {
        let Self { packed, words } = self;
        packed.clear();
        packed.resize(rows.len(), 0);
        while let Some(key) = keys.0.get(level.key) {
            if room < 2 {
                return Some(level);
            }
            level.depth += key.shared_text(rows, level.depth).len();
            // Tied rows are in input order, so they are often a range.
            match (rows.first(), rows.last()) {
                (Some(&first), Some(&last)) if (last - first) as usize + 1 == rows.len() => {
                    key.words(first as usize..last as usize + 1, level.depth, words);
                }
                _ => key.words_at(rows, level.depth, words),
            }
            if key.column.nulls.is_some() {
                let is_null = |row: u32| key.column.is_null(row as usize);
                let Some(valid) = rows.iter().position(|&row| !is_null(row)) else {
                    level = level.next_key();
                    continue;
                };
                let stand_in = words[valid];
                for ((packed, word), &row) in packed.iter_mut().zip(words.iter_mut()).zip(rows) {
                    *packed = *packed << 1 | u64::from(is_null(row) != key.order.nulls_first);
                    *word = if is_null(row) { stand_in } else { *word };
                }
                room -= 1;
            }
            let (mut least, mut most, mut varying, first) = (u64::MAX, 0, 0, words.first().copied().unwrap_or(0));
            for &word in words.iter() {
                (least, most, varying) = (least.min(word), most.max(word), varying | (word ^ first));
            }
            if varying != 0 {
                let shift = varying.trailing_zeros();
                let bits = 64 - ((most - least) >> shift).leading_zeros();
                let kept = bits.min(room);
                for (packed, word) in packed.iter_mut().zip(words.iter()) {
                    *packed = *packed << kept | (word - least) >> (shift + bits - kept);
                }
                room -= kept;
                if kept < bits || words.iter().any(|&word| key.deeper(word, level.depth).is_some()) {
                    return Some(level);
                }
            }
            level = match words.first().and_then(|&word| key.deeper(word, level.depth)) {
                Some(depth) => Level { depth, ..level },
                None => level.next_key(),
            };
        }
        None
    }
}

/// Rows that are in input order and tie before this level.
type Tied = (Range<usize>, Level);

/// A column coded with a small dictionary, as the ranks of its texts. Any other as it is.
fn ranked(key: &ArrayRef) -> Result<ArrayRef> {
    let Some(coded) = key.as_dictionary_opt::<Int32Type>().filter(|coded| coded.values().len() * 4 <= key.len()) else {
        return Ok(key.clone());
    };
    let texts = Batch::new(vec![coded.values().clone()], coded.values().len());
    let order = sort_indices(&texts.columns, &[Order::default()])?;
    let starts = group_starts(&texts.take(&order.clone().into())?.columns, texts.rows);
    let (mut ranks, mut rank) = (vec![0; texts.rows], 0);
    for (&code, starts) in order.iter().zip(&starts) {
        rank += i32::from(starts);
        ranks[code as usize] = rank;
    }
    let rows = coded.keys().values().iter().map(|&code| ranks[code as usize]).collect();
    Ok(Arc::new(Int32Array::new(rows, key.nulls().cloned())))
}
