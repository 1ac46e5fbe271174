//! Numbers the distinct strings of one key column.
//!
//! A string of up to twelve bytes is its view, so it is hashed and compared as one integer. A coded
//! column is looked up once for each code, and the answers are kept as long as its dictionary lasts.

use std::hash::BuildHasher;

use arrow::array::{BinaryViewArray, ByteView, StringViewArray};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use foldhash::fast::FixedState;

use super::index::{HashIndex, mix, narrow};
use crate::data::cpu::{extend_prefetching, prefetch, prefetch_ahead};
use crate::data::key::ByteKeys;
use crate::error::Result;
use crate::memory::{KIB, MIB};

const INLINE_BYTES: u32 = 12;
/// How many rows ahead a stored text is fetched.
const AHEAD: usize = 8;
/// Stands for NULL. No string has it, since it is the empty string with something in its padding.
const NULL_VIEW: u128 = 1 << 32;
/// In the memo, a code that has not been met, and one that is about to be looked up.
const UNSEEN: u32 = u32::MAX;
const QUEUED: u32 = u32::MAX - 1;
/// A dictionary with more values than this for each row is not worth a new memo.
const MOST_CODES_PER_ROW: usize = 64;

/// Ids count up from 0, and NULL has one too. It holds a copy of each string.
#[derive(Default)]
pub struct TextTable {
    index: HashIndex,
    views: Vec<u128>,
    blocks: Vec<Vec<u8>>,
    block_bytes: usize,
    /// The dictionary that `memo` is for. Holding it keeps its address from being used again.
    dictionary: Option<ScalarBuffer<u128>>,
    /// The id of each code, and then that of NULL.
    memo: Vec<u32>,
    hashes: Vec<u32>,
    long_rows: Vec<u32>,
}

/// Four words that cover a string of 13 to 32 bytes, read with no branch on its length.
#[inline(always)]
fn cover(text: &[u8]) -> [u64; 4] {
    let last = text.len() - 8;
    let word = |at: usize| u64::from_le_bytes(text[at..at + 8].try_into().expect("eight bytes"));
    [word(0), word(last.min(8)), word(last.saturating_sub(8)), word(last)]
}

#[inline(always)]
fn hash_long(text: &[u8]) -> u32 {
    if text.len() > 32 {
        return narrow(FixedState::default().hash_one(text));
    }
    let [a, b, c, d] = cover(text);
    narrow(mix(mix(a, b) ^ text.len() as u64, mix(d, c)))
}

/// For strings of one length.
#[inline(always)]
fn same_long(left: &[u8], right: &[u8]) -> bool {
    if left.len() > 32 {
        return left == right;
    }
    let (left, right) = (cover(left), cover(right));
    (0..4).fold(0, |differences, at| differences | left[at] ^ right[at]) == 0
}

#[inline(always)]
fn long_text(view: u128, blocks: &[impl AsRef<[u8]>]) -> &[u8] {
    let ByteView { length, buffer_index, offset, .. } = view.into();
    &blocks[buffer_index as usize].as_ref()[offset as usize..][..length as usize]
}

impl TextTable {
    pub fn bytes(&self) -> usize {
        self.index.bytes() + 16 * self.views.len() + self.block_bytes
    }

    /// Replaces `ids` with each row's, and appends to `new_rows` a row for each new id.
    pub fn assign(
        &mut self,
        cells: &ByteKeys,
        nulls: Option<&NullBuffer>,
        ids: &mut Vec<u32>,
        new_rows: &mut Vec<u32>,
    ) {
        let (views, buffers) = (cells.values.views(), cells.values.data_buffers());
        let has_memo = self.dictionary.as_ref().is_some_and(|dictionary| dictionary.ptr_eq(views));
        match (&cells.codes, nulls) {
            (None, None) => self.assign_views(views, buffers, ids, new_rows),
            (Some(codes), _) if has_memo || views.len() <= MOST_CODES_PER_ROW * codes.len() => {
                if !has_memo {
                    self.dictionary = Some(views.clone());
                    self.memo.clear();
                    self.memo.resize(views.len() + 1, UNSEEN);
                }
                match nulls {
                    None => self.assign_codes(codes, &cells.values, ids, new_rows),
                    Some(nulls) => {
                        let codes = with_nulls_as(codes.to_vec(), nulls, views.len() as i32);
                        self.assign_codes(&codes, &cells.values, ids, new_rows);
                    }
                }
            }
            (codes, _) => {
                let mut views = match codes {
                    Some(codes) => codes.iter().map(|&code| views[code as usize]).collect(),
                    None => views.to_vec(),
                };
                if let Some(nulls) = nulls {
                    views = with_nulls_as(views, nulls, NULL_VIEW);
                }
                self.assign_views(&views, buffers, ids, new_rows);
            }
        }
    }

    fn assign_codes(
        &mut self,
        codes: &[i32],
        dictionary: &BinaryViewArray,
        ids: &mut Vec<u32>,
        new_rows: &mut Vec<u32>,
    ) {
        let memo = self.memo.as_mut_slice();
        ids.clear();
        extend_prefetching(ids, memo, codes, |code| code as usize, |code| memo[code as usize]);
        if ids.iter().fold(0, |all, id| all | id) != UNSEEN {
            return;
        }
        // Only the codes in use are looked up, since each becomes a group.
        let (mut rows, mut views) = (Vec::new(), Vec::new());
        for (row, &code) in codes.iter().enumerate() {
            if memo[code as usize] == UNSEEN {
                memo[code as usize] = QUEUED;
                rows.push(row as u32);
                views.push(dictionary.views().get(code as usize).copied().unwrap_or(NULL_VIEW));
            }
        }
        let known = new_rows.len();
        self.assign_views(&views, dictionary.data_buffers(), ids, new_rows);
        new_rows[known..].iter_mut().for_each(|row| *row = rows[*row as usize]);
        let memo = self.memo.as_mut_slice();
        rows.iter().zip(&*ids).for_each(|(&row, &id)| memo[codes[row as usize] as usize] = id);
        ids.clear();
        ids.extend(codes.iter().map(|&code| memo[code as usize]));
    }

    /// Short and long strings take separate loops, so that a mix of them mispredicts no branch.
    fn assign_views(&mut self, views: &[u128], buffers: &[Buffer], ids: &mut Vec<u32>, new_rows: &mut Vec<u32>) {
        let (mut hashes, mut long_rows) = (std::mem::take(&mut self.hashes), std::mem::take(&mut self.long_rows));
        hashes.clear();
        hashes.extend(views.iter().map(|&view| narrow(mix(view as u64, (view >> 64) as u64))));
        let mut long = 0;
        if !buffers.is_empty() {
            long_rows.resize(views.len(), 0);
            for (row, &view) in views.iter().enumerate() {
                long_rows[long] = row as u32;
                long += usize::from(view as u32 > INLINE_BYTES);
            }
        }
        for &row in &long_rows[..long] {
            hashes[row as usize] = hash_long(long_text(views[row as usize], buffers));
        }
        self.index.guess(&hashes, ids);

        let mut row = 0;
        while let Some(skipped) = first_wrong_guess(&self.views, &views[row..], &ids[row..]) {
            row += skipped;
            let view = views[row];
            ids[row] = self.index.find_or_add(hashes[row], |id| self.views[id] == view);
            if ids[row] as usize == self.views.len() {
                self.views.push(view);
                new_rows.push(row as u32);
            }
            row += 1;
        }
        for (at, &row) in long_rows[..long].iter().enumerate() {
            // A stored text lies two misses of the cache away.
            if self.block_bytes > MIB
                && let Some(later) = long_rows[..long].get(at..at + 2 * AHEAD + 1)
            {
                prefetch(&self.views, ids[later[2 * AHEAD] as usize] as usize);
                let stored = ByteView::from(self.views.get(ids[later[AHEAD] as usize] as usize).copied().unwrap_or(0));
                if let Some(block) = self.blocks.get(stored.buffer_index as usize) {
                    prefetch(block, stored.offset as usize);
                    prefetch(block, stored.offset as usize + stored.length as usize);
                }
            }
            let (view, id) = (views[row as usize], &mut ids[row as usize]);
            let text = long_text(view, buffers);
            let is_key = |id: usize| {
                let stored = self.views.get(id).filter(|&&stored| stored as u64 == view as u64);
                stored.is_some_and(|&stored| same_long(long_text(stored, &self.blocks), text))
            };
            if !is_key(*id as usize) {
                *id = self.index.find_or_add(hashes[row as usize], is_key);
                if *id as usize == self.views.len() {
                    self.add_long(view, text);
                    new_rows.push(row);
                }
            }
        }
        (self.hashes, self.long_rows) = (hashes, long_rows);
    }

    fn add_long(&mut self, view: u128, text: &[u8]) {
        if self.blocks.last().is_none_or(|block| block.capacity() - block.len() < text.len()) {
            self.blocks.push(Vec::with_capacity(self.block_bytes.clamp(KIB, MIB).max(text.len())));
        }
        let at = self.blocks.len() - 1;
        let place = ByteView::from(view).with_buffer_index(at as u32).with_offset(self.blocks[at].len() as u32);
        self.views.push(place.into());
        self.blocks[at].extend_from_slice(text);
        self.block_bytes += text.len();
    }

    /// The strings by id, with the empty string in the place of NULL, and NULL's id. The table is then as new.
    pub fn take(&mut self) -> Result<(StringViewArray, Option<u32>)> {
        let Self { mut views, blocks, .. } = std::mem::take(self);
        let null = views.iter().position(|&view| view == NULL_VIEW);
        if let Some(null) = null {
            views[null] = 0;
        }
        let buffers: Vec<_> = blocks.into_iter().map(Buffer::from_vec).collect();
        Ok((StringViewArray::try_new(views.into(), buffers, None)?, null.map(|id| id as u32)))
    }

    /// Forgets every string, and keeps the memory.
    pub fn clear(&mut self) {
        self.index.reset(self.views.len());
        self.views.clear();
        self.blocks.clear();
        (self.block_bytes, self.dictionary) = (0, None);
    }
}

/// The first short string that is not the one with its guessed id.
#[inline(always)]
fn first_wrong_guess(stored: &[u128], views: &[u128], ids: &[u32]) -> Option<usize> {
    let last = stored.len().checked_sub(1);
    views.iter().zip(ids).enumerate().position(|(row, (&view, &id))| {
        prefetch_ahead(stored, ids, row, |id| id as usize);
        let wrong = last.is_none_or(|last| (id as usize > last) | (stored[last.min(id as usize)] != view));
        std::hint::select_unpredictable(view as u32 <= INLINE_BYTES, wrong, false)
    })
}

pub fn with_nulls_as<T: Copy>(mut values: Vec<T>, nulls: &NullBuffer, filler: T) -> Vec<T> {
    (!nulls.inner()).set_indices().for_each(|row| values[row] = filler);
    values
}
