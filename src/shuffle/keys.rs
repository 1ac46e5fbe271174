//! Sort keys, read as a sequence of 64-bit words that compare as integers.
//!
//! Most types take one word. Text takes seven bytes to a word, with a count of the bytes that
//! remain in the eighth, and a 128-bit number takes three words if it does not fit one. A word's
//! place in its key is its *depth*.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{ArrayRef, BooleanBufferBuilder};
use arrow::buffer::{BooleanBuffer, Buffer};

use crate::data::cpu::vectorized;
use crate::data::key::{ByteKeys, KeyColumn, KeyValues};
use crate::data::{Batch, Order};

const SIGN: u64 = 1 << 63;
/// The bytes of text in a word. A count above this means that more follow.
const TEXT_BYTES: usize = 7;

/// A column's position, and the direction in which it sorts.
pub type SortColumn = (usize, Order);

/// The key columns of some rows.
#[derive(Debug, Clone)]
pub struct Keys(pub Vec<Key>);

#[derive(Debug, Clone)]
pub struct Key {
    pub column: KeyColumn,
    pub order: Order,
}

/// Where in their keys some rows may first differ.
#[derive(Debug, Clone, Copy, Default)]
pub struct Level {
    pub key: usize,
    pub depth: usize,
}

impl Level {
    pub fn next_key(self) -> Self {
        Self { key: self.key + 1, depth: 0 }
    }
}

impl Keys {
    pub fn of(batch: &Batch, columns: &[SortColumn]) -> Self {
        Self(columns.iter().map(|&(at, order)| Key { column: KeyColumn::new(&batch.columns[at]), order }).collect())
    }

    /// The order of two rows that tie on the keys before `first`.
    #[inline]
    pub fn compare_from(&self, first: usize, row: usize, other: &Self, other_row: usize) -> Ordering {
        for (left, right) in self.0[first..].iter().zip(&other.0[first..]) {
            let (ordering, reverse) = match (left.column.is_null(row), right.column.is_null(other_row)) {
                (false, false) => (left.column.compare_cells(row, &right.column, other_row), left.order.descending),
                (left_null, right_null) => (left_null.cmp(&right_null), left.order.nulls_first),
            };
            if ordering.is_ne() {
                return if reverse { ordering.reverse() } else { ordering };
            }
        }
        Ordering::Equal
    }

    /// Whether no row sorts before the one ahead of it. There is at least one.
    pub fn is_sorted(&self, rows: usize) -> bool {
        fn falls<T: Ord>(cells: &[T], order: Order) -> BooleanBuffer {
            let (before, after) = (&cells[..cells.len() - 1], &cells[1..]);
            let (lesser, greater) = if order.descending { (after, before) } else { (before, after) };
            vectorized(
                #[inline(always)]
                || BooleanBuffer::collect_bool(before.len(), |row| lesser[row] > greater[row]),
            )
        }
        // The rows that tie with the next on the keys so far.
        let mut tied = BooleanBuffer::new_set(rows - 1);
        for (at, Key { column, order }) in self.0.iter().enumerate() {
            let falls = match (&column.cells, &column.nulls) {
                (KeyValues::Narrow(cells), None) => falls(cells, *order),
                (KeyValues::Wide(cells), None) => falls(cells, *order),
                _ => return tied.set_indices().all(|row| self.compare_from(at, row, self, row + 1).is_le()),
            };
            if (&falls & &tied).count_set_bits() > 0 {
                return false;
            }
            if at + 1 < self.0.len() {
                tied = &tied & &!&column.changes(rows);
            }
        }
        true
    }

    pub fn compare(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        self.compare_from(0, row, other, other_row)
    }
}

impl Key {
    #[inline(always)]
    fn flip(&self) -> u64 {
        if self.order.descending { u64::MAX } else { 0 }
    }

    /// The word of a row that is not NULL.
    #[inline(always)]
    pub fn word(&self, row: usize, depth: usize) -> u64 {
        self.flip()
            ^ match &self.column.cells {
                KeyValues::Narrow(cells) => i64::from(cells[row]) as u64 ^ SIGN,
                KeyValues::Wide(cells) => cells[row] as u64 ^ SIGN,
                KeyValues::Huge(cells) => huge_word(cells[row], depth),
                KeyValues::Bytes(cells) => text_word(cells.view(row), cells.values.data_buffers(), depth),
            }
    }

    /// Replaces `words` with those of `rows`. A NULL row's word is anything.
    pub fn words(&self, rows: Range<usize>, depth: usize, words: &mut Vec<u64>) {
        let flip = self.flip();
        words.resize(rows.len(), 0);
        vectorized(
            #[inline(always)]
            || match &self.column.cells {
                KeyValues::Narrow(cells) => fill(words, &cells[rows], |cell| i64::from(cell) as u64 ^ SIGN ^ flip),
                KeyValues::Wide(cells) => fill(words, &cells[rows], |cell| cell as u64 ^ SIGN ^ flip),
                KeyValues::Huge(cells) => fill(words, &cells[rows], |cell| huge_word(cell, depth) ^ flip),
                KeyValues::Bytes(ByteKeys { values, codes: None }) => {
                    let buffers = &values.data_buffers()[..];
                    fill(
                        words,
                        &values.views()[rows],
                        #[inline(always)]
                        |view| text_word(view, buffers, depth) ^ flip,
                    );
                }
                KeyValues::Bytes(ByteKeys { values, codes: Some(codes) }) => {
                    let (views, buffers) = (&values.views()[..], &values.data_buffers()[..]);
                    fill(
                        words,
                        &codes[rows],
                        #[inline(always)]
                        |code| text_word(views[code as usize], buffers, depth) ^ flip,
                    );
                }
            },
        );
    }

    /// The same, for rows here and there.
    #[inline(always)]
    pub fn words_at(&self, rows: &[u32], depth: usize, words: &mut Vec<u64>) {
        words.resize(rows.len(), 0);
        fill(
            words,
            rows,
            #[inline(always)]
            |row| self.word(row as usize, depth),
        );
    }

    /// Whether rows that share `word` may still differ in this key, and if so at what depth.
    #[inline(always)]
    pub fn deeper(&self, word: u64, depth: usize) -> Option<usize> {
        match &self.column.cells {
            KeyValues::Narrow(_) | KeyValues::Wide(_) => None,
            KeyValues::Huge(_) => (depth == 1 || depth == 0 && (word == 0 || word == u64::MAX)).then_some(depth + 1),
            KeyValues::Bytes(_) => ((word ^ self.flip()) as u8 > TEXT_BYTES as u8).then_some(depth + TEXT_BYTES),
        }
    }

    /// The text, from `depth` on, that all of `rows` share, NULLs aside. Nothing for other types.
    pub fn shared_text(&self, rows: &[u32], depth: usize) -> &[u8] {
        let KeyValues::Bytes(cells) = &self.column.cells else { return &[] };
        let valid = rows.iter().map(|&row| row as usize).filter(|&row| !self.column.is_null(row));
        let mut texts = valid.map(|row| &cells.get(row)[depth..]);
        let mut shared = texts.next().unwrap_or_default();
        for text in texts {
            if shared.is_empty() {
                break;
            }
            shared = &shared[..shared_length(shared, text)];
        }
        shared
    }

    /// Whether a row's text, from `depth` on, sorts before, among or after texts that start with `prefix`.
    #[inline(always)]
    pub fn against_prefix(&self, row: usize, depth: usize, prefix: &[u8]) -> Ordering {
        let KeyValues::Bytes(cells) = &self.column.cells else { return Ordering::Equal };
        let text = &cells.get(row)[depth..];
        let shared = shared_length(prefix, text);
        if shared == prefix.len() {
            return Ordering::Equal;
        }
        let ordering = text.get(shared).cmp(&prefix.get(shared));
        if self.order.descending { ordering.reverse() } else { ordering }
    }
}

#[inline(always)]
fn shared_length(left: &[u8], right: &[u8]) -> usize {
    let mut length = 0;
    for (left, right) in left.as_chunks::<8>().0.iter().zip(right.as_chunks::<8>().0) {
        let difference = u64::from_le_bytes(*left) ^ u64::from_le_bytes(*right);
        if difference != 0 {
            return length + difference.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length + left[length..].iter().zip(&right[length..]).take_while(|(left, right)| left == right).count()
}

#[inline(always)]
fn huge_word(cell: i128, depth: usize) -> u64 {
    match depth {
        0 => cell.clamp(i64::MIN.into(), i64::MAX.into()) as u64 ^ SIGN,
        1 => (cell >> 64) as u64 ^ SIGN,
        _ => cell as u64,
    }
}

#[inline(always)]
fn fill<T: Copy>(words: &mut [u64], cells: &[T], word: impl Fn(T) -> u64) {
    for (to, &cell) in words.iter_mut().zip(cells) {
        *to = word(cell);
    }
}

#[inline(always)]
fn text_word(view: u128, buffers: &[Buffer], depth: usize) -> u64 {
    let length = view as u32 as usize;
    let remaining = length.saturating_sub(depth).min(8);
    let bytes = if length <= 12 {
        (view >> 32 >> (8 * depth.min(12))) as u64
    } else {
        // Near the end, read the last eight bytes and drop those before `depth`.
        let start = depth.min(length - 8);
        let at = (view >> 96) as usize + start;
        let eight = buffers[(view >> 64) as u32 as usize][at..at + 8].try_into().expect("eight bytes");
        u64::from_le_bytes(eight).unbounded_shr(8 * (depth - start).min(8) as u32)
    };
    bytes.swap_bytes() & !0xff | remaining as u64
}

/// Marks the first row, and each row whose key differs from that of the row before.
pub fn group_starts(keys: &[ArrayRef], rows: usize) -> BooleanBuffer {
    let mut starts = BooleanBufferBuilder::new(rows);
    if rows > 0 {
        starts.append(true);
        match keys.iter().map(|key| KeyColumn::new(key).changes(rows)).reduce(|left, right| &left | &right) {
            Some(changes) => starts.append_buffer(&changes),
            None => starts.append_n(rows - 1, false),
        }
    }
    starts.finish()
}
