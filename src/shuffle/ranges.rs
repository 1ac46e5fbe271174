//! The total-order partitioner: cuts the keys into buckets of about equal size, from a sample.
//!
//! It is a tree. A node cuts on one word of the key, and a word that is too common for one bucket
//! gets a node of its own for the next word. A whole key that is that common gets a *constant*
//! bucket, which needs no sorting. Any key has a bucket, and buckets are in key order, however bad the sample.

use std::cmp::Ordering;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::keys::{Keys, Level, SortColumn};
use super::sort::sort_indices;
use crate::data::{Batch, Order};
use crate::error::Result;

/// The most buckets that may be asked for. Constant ones can triple them, and all must be below [`NODE`].
pub const MOST_BUCKETS: usize = 10_000;
/// Fewer sample rows than this say nothing about a bucket.
const LEAST_SAMPLE_ROWS: usize = 8;
const MOST_LEVELS: usize = 32;
const TABLE_BITS: u32 = 13;

/// A bucket's number, or with [`NODE`] set, a node's.
type Target = u16;
const NODE: Target = 1 << 15;
/// Stands for a node's own number of steps, where that is not a constant.
const ANY_STEPS: u32 = u32::MAX;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ranges {
    /// Children come before their parents, so the root is last. There are none for one bucket.
    nodes: Vec<Node>,
    /// For each bucket, whether all its rows have the same key.
    pub constant: Vec<bool>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Node {
    key: usize,
    depth: usize,
    /// The text that the sample shares at `depth`. Words are read after it.
    prefix: Vec<u8>,
    below_prefix: Target,
    above_prefix: Target,
    null: Target,
    /// A word with `n` cuts at or below it goes to `targets[n]`. Both are padded for the search.
    cuts: Vec<u64>,
    targets: Vec<Target>,
    /// By the leading bits of a word's distance from the first cut, where its search starts.
    starts: Vec<u16>,
    shift: u32,
    steps: u32,
}

impl Ranges {
    /// About `buckets` buckets for keys like `sample`, whose columns are the keys and sort by `orders`.
    pub fn new(sample: Option<&Batch>, orders: &[Order], buckets: usize) -> Result<Self> {
        let ranges = Self { nodes: Vec::new(), constant: vec![false] };
        let Some(sample) = sample.filter(|_| buckets > 1) else { return Ok(ranges) };
        let columns: Vec<SortColumn> = orders.iter().copied().enumerate().collect();
        let mut builder = Builder {
            ranges,
            keys: &Keys::of(sample, &columns),
            rows: &sort_indices(&sample.columns, orders)?,
            bucket_rows: sample.rows.div_ceil(buckets.min(MOST_BUCKETS)).max(LEAST_SAMPLE_ROWS),
            filled: 0,
        };
        builder.node(0..sample.rows, Level::default(), MOST_LEVELS);
        Ok(builder.ranges)
    }

    /// Replaces `buckets` with the bucket of each of the `rows` rows of `keys`.
    pub fn assign(&self, keys: &Keys, rows: usize, words: &mut Vec<u64>, buckets: &mut Vec<u16>) {
        buckets.clear();
        let Some(root) = self.nodes.last() else { return buckets.resize(rows, 0) };
        let key = &keys.0[0];
        key.words(0..rows, root.prefix.len(), words);
        buckets.resize(rows, 0);
        match root.steps {
            0 => root.search_all::<0>(words, buckets),
            1 => root.search_all::<1>(words, buckets),
            2 => root.search_all::<2>(words, buckets),
            _ => root.search_all::<ANY_STEPS>(words, buckets),
        }
        for (row, bucket) in buckets.iter_mut().enumerate().take(if root.prefix.is_empty() { 0 } else { rows }) {
            match key.against_prefix(row, 0, &root.prefix) {
                Ordering::Less => *bucket = root.below_prefix,
                Ordering::Equal => {}
                Ordering::Greater => *bucket = root.above_prefix,
            }
        }
        if let Some(nulls) = &key.column.nulls {
            (!nulls.inner()).set_indices().for_each(|row| buckets[row] = root.null);
        }
        if self.nodes.len() > 1 {
            self.descend_all(keys, words, buckets);
        }
    }

    /// Takes the rows whose bucket is a node's number on down the tree. `words` is spare room.
    fn descend_all(&self, keys: &Keys, words: &mut [u64], buckets: &mut [u16]) {
        let mut count = 0;
        for (row, &bucket) in buckets.iter().enumerate() {
            words[count] = row as u64;
            count += usize::from(bucket >= NODE);
        }
        for &row in &words[..count] {
            buckets[row as usize] = self.descend(buckets[row as usize], keys, row as usize);
        }
    }

    fn descend(&self, mut target: Target, keys: &Keys, row: usize) -> u16 {
        while target >= NODE {
            let node = &self.nodes[(target - NODE) as usize];
            let key = &keys.0[node.key];
            target = if key.column.is_null(row) {
                node.null
            } else {
                match key.against_prefix(row, node.depth, &node.prefix) {
                    Ordering::Less => node.below_prefix,
                    Ordering::Equal => node.search::<ANY_STEPS>(key.word(row, node.depth + node.prefix.len())),
                    Ordering::Greater => node.above_prefix,
                }
            };
        }
        target
    }
}

impl Node {
    /// A fixed number of steps with no branch, so that the searches of many rows overlap.
    #[inline(always)]
    fn search<const STEPS: u32>(&self, word: u64) -> Target {
        let slot = (word.saturating_sub(self.cuts[0]) >> self.shift).min(self.starts.len() as u64 - 1);
        let mut at = usize::from(self.starts[slot as usize]);
        for step in (0..if STEPS == ANY_STEPS { self.steps } else { STEPS }).rev() {
            at += usize::from(self.cuts[at + (1 << step) - 1] <= word) << step;
        }
        self.targets[at]
    }

    #[inline(never)]
    fn search_all<const STEPS: u32>(&self, words: &[u64], targets: &mut [Target]) {
        for (target, &word) in targets.iter_mut().zip(words) {
            *target = self.search::<STEPS>(word);
        }
    }

    fn cut(&mut self, word: u64, target: Target) {
        if self.cuts.last() == Some(&word) {
            self.cuts.pop();
            self.targets.pop();
        }
        self.cuts.push(word);
        self.targets.push(target);
    }

    /// `is_free` says that every target is an ordinary bucket.
    fn index(&mut self, is_free: bool) {
        let (first, last) = (self.cuts.first().copied().unwrap_or(0), self.cuts.last().copied().unwrap_or(0));
        let table_bits = TABLE_BITS.min((self.cuts.len() + 1).ilog2() + 4);
        self.shift = (64 - (last - first).leading_zeros()).saturating_sub(table_bits);
        let mut counts = vec![0usize; ((last - first) >> self.shift) as usize + 1];
        self.cuts.iter().for_each(|cut| counts[((cut - first) >> self.shift) as usize] += 1);
        self.starts =
            counts.iter().scan(0, |total, count| Some(std::mem::replace(total, *total + count) as u16)).collect();
        self.steps = usize::BITS - counts.iter().max().unwrap_or(&0).leading_zeros();
        // A cut that parts two ordinary buckets may move. Where it starts the next slot, no search is needed.
        if self.steps == 1 && is_free && self.cuts.len() > 1 {
            self.steps = 0;
            self.starts.push(self.cuts.len() as u16);
        }
        let (padded, above) = (self.cuts.len() + (1 << self.steps), self.targets[self.cuts.len()]);
        self.cuts.resize(padded, u64::MAX);
        self.targets.resize(padded + 1, above);
    }
}

/// Walks the sorted sample, and fills one bucket after another.
struct Builder<'a> {
    ranges: Ranges,
    keys: &'a Keys,
    rows: &'a [u32],
    bucket_rows: usize,
    /// The sample rows in the open bucket, which is the last and is never constant.
    filled: usize,
}

impl Builder<'_> {
    fn open_bucket(&self) -> Target {
        self.ranges.constant.len() as Target - 1
    }

    fn new_bucket(&mut self, constant: bool) -> Target {
        self.ranges.constant.push(constant);
        self.filled = 0;
        self.open_bucket()
    }

    /// The node for a `stretch` of the sample that ties before `level`.
    fn node(&mut self, stretch: Range<usize>, level: Level, levels_left: usize) -> Target {
        let (key, rows) = (&self.keys.0[level.key], self.rows);
        let nulls = rows[stretch.clone()].iter().filter(|&&row| key.column.is_null(row as usize)).count();
        let (nulls, mut valid) = match key.order.nulls_first {
            true => (stretch.start..stretch.start + nulls, stretch.start + nulls..stretch.end),
            false => (stretch.end - nulls..stretch.end, stretch.start..stretch.end - nulls),
        };
        let prefix = key.shared_text(&rows[valid.clone()], level.depth).to_vec();
        let depth = level.depth + prefix.len();
        let mut node = Node { key: level.key, depth: level.depth, prefix, ..Node::default() };
        if key.order.nulls_first {
            node.null = self.place(nulls.clone(), level.next_key(), levels_left);
        }
        node.below_prefix = self.open_bucket();
        node.targets.push(self.open_bucket());
        while !valid.is_empty() {
            let word = key.word(rows[valid.start] as usize, depth);
            let tied = rows[valid.clone()].iter().take_while(|&&row| key.word(row as usize, depth) == word).count();
            let next = key.deeper(word, depth).map_or(level.next_key(), |depth| Level { depth, ..level });
            let target = self.place(valid.start..valid.start + tied, next, levels_left);
            if node.targets.last() != Some(&target) {
                node.cut(word, target);
            }
            if target != self.open_bucket() && word < u64::MAX {
                node.cut(word + 1, self.open_bucket());
            }
            valid.start += tied;
        }
        node.above_prefix = self.open_bucket();
        if !key.order.nulls_first {
            node.null = self.place(nulls, level.next_key(), levels_left);
        }
        node.index(node.targets.iter().all(|&target| target < NODE && !self.ranges.constant[target as usize]));
        self.ranges.nodes.push(node);
        NODE | (self.ranges.nodes.len() - 1) as Target
    }

    /// Where rows go that are like a `stretch` of the sample that ties before `level`.
    fn place(&mut self, stretch: Range<usize>, level: Level, levels_left: usize) -> Target {
        if stretch.len() < self.bucket_rows || levels_left == 0 || self.ranges.nodes.len() >= MOST_BUCKETS {
            if self.filled >= self.bucket_rows {
                self.new_bucket(false);
            }
            self.filled += stretch.len();
            self.open_bucket()
        } else if level.key < self.keys.0.len() {
            self.node(stretch, level, levels_left - 1)
        } else {
            let bucket = self.new_bucket(true);
            self.new_bucket(false);
            bucket
        }
    }
}
