//! The combiner of top-n per group: it drops rows that cannot be among the first of their partition.
//!
//! It compares only [`leading_words`], and keeps a heap of the least for each partition. A row passes
//! if its word enters the heap, and is checked again before it leaves, since better rows may have come.
//! So it lets through more rows than it must, never fewer, in their input order. Half of the budget's
//! `operator_bytes` is for the partitions, and half for the rows.

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;

use crate::context::Context;
use crate::data::key::KeyValues;
use crate::data::{Batch, Emit, Operator};
use crate::error::{Error, Result};
use crate::job::Windowing;
use crate::runtime::group::KeyTable;
use crate::runtime::top::leading_words;
use crate::shuffle::{Keys, SortColumn};

/// Every partition's first rows pass, so it takes many rows to see whether the rest will.
const TRIAL_ROWS: usize = 1 << 20;
/// Fewer new rows than this are not worth a second check.
const LEAST_ROWS_TO_CHECK: usize = 1 << 17;

/// Takes one worker's rows, in input order. What it knows of the partitions outlasts a flush.
pub struct TopCombiner {
    partition_by: Vec<usize>,
    order_by: Vec<SortColumn>,
    keep: usize,
    with_ties: bool,
    /// None once the combiner has stepped aside.
    table: Option<KeyTable>,
    /// For each partition, a max-heap of its `keep` least words, filled up with `u64::MAX`.
    heaps: Vec<u64>,
    held: Vec<Candidates>,
    held_rows: usize,
    held_bytes: usize,
    /// The held rows just after they were last checked.
    checked_rows: usize,
    /// The rows taken and emitted since the table was empty.
    taken: usize,
    emitted: usize,
    ids: Vec<u32>,
    words: Vec<u64>,
    context: Context,
}

/// Rows that have passed, with the partition and word of each.
struct Candidates {
    rows: Batch,
    ranks: Vec<(u32, u64)>,
}

impl Candidates {
    fn bytes(&self) -> usize {
        self.rows.bytes() + size_of_val(&self.ranks[..]) + 256 * self.rows.columns.len()
    }
}

impl TopCombiner {
    pub fn new(windowing: &Windowing, context: &Context) -> Result<Self> {
        let limit = windowing.keep.ok_or_else(|| Error::internal("a window with no limit has no combiner"))?;
        let types: Vec<_> = windowing.partition_by.iter().map(|&at| windowing.types[at].clone()).collect();
        Ok(Self {
            partition_by: windowing.partition_by.clone(),
            order_by: windowing.order_by.clone(),
            keep: usize::try_from(limit.rows).unwrap_or(usize::MAX).max(1),
            with_ties: limit.with_ties,
            table: Some(KeyTable::new(&types)),
            heaps: Vec::new(),
            held: Vec::new(),
            held_rows: 0,
            held_bytes: 0,
            checked_rows: 0,
            taken: 0,
            emitted: 0,
            ids: Vec::new(),
            words: Vec::new(),
            context: context.clone(),
        })
    }

    fn share_bytes(&self) -> usize {
        self.context.budget.operator_bytes() / 2
    }

    /// Sets each row's word, and returns whether rows with equal words are peers.
    fn read_words(&mut self, batch: &Batch) -> bool {
        if self.order_by.is_empty() {
            self.words.clear();
            self.words.resize(batch.rows, 1);
            return true;
        }
        let keys = Keys::of(batch, &self.order_by[..1]);
        leading_words(&keys, batch.rows, &mut self.words);
        self.order_by.len() == 1 && matches!(keys.0[0].column.cells, KeyValues::Narrow(_) | KeyValues::Wide(_))
    }

    fn admit(&mut self, batch: &Batch) -> Result<()> {
        let drops_ties = self.read_words(batch) && !self.with_ties;
        let (keep, heaps) = (self.keep, &mut self.heaps[..]);
        // With no branch, the lookups of many rows are in flight at once. Stale bounds only let more through.
        let (mut rows, mut count) = (vec![0_u32; batch.rows], 0);
        for ((&id, &word), row) in self.ids.iter().zip(&self.words).zip(0..) {
            rows[count] = row;
            count += usize::from(word <= heaps[id as usize * keep]);
        }
        rows.truncate(count);
        let mut ranks = Vec::with_capacity(count);
        rows.retain(|&row| {
            let (id, word) = (self.ids[row as usize], self.words[row as usize]);
            let heap = &mut heaps[id as usize * keep..][..keep];
            // The two extremes stand for NULL too, so they prove no tie.
            let passes = word < heap[0] || word == heap[0] && (!drops_ties || word == 0 || word == u64::MAX);
            if passes {
                replace_greatest(heap, word);
                ranks.push((id, word));
            }
            passes
        });
        if !rows.is_empty() {
            let rows = if rows.len() == batch.rows { batch.clone() } else { batch.take(&rows.into())? };
            self.hold(Candidates { rows: rows.compact()?, ranks });
        }
        Ok(())
    }

    fn hold(&mut self, candidates: Candidates) {
        self.held_rows += candidates.rows.rows;
        self.held_bytes += candidates.bytes();
        self.held.push(candidates);
    }

    /// Drops the held rows that later ones have beaten.
    fn check_again(&mut self) -> Result<()> {
        (self.held_rows, self.held_bytes) = (0, 0);
        let (mut few, mut few_rows, mut few_bytes) = (Vec::new(), 0, 0);
        let mut rest = std::mem::take(&mut self.held).into_iter().peekable();
        while let Some(Candidates { rows, mut ranks }) = rest.next() {
            let passes = BooleanBuffer::collect_bool(rows.rows, |row| {
                let (id, word) = ranks[row];
                word <= self.heaps[id as usize * self.keep]
            });
            let kept = passes.set_indices().enumerate().map(|(to, from)| ranks[to] = ranks[from]).count();
            ranks.truncate(kept);
            let candidates = Candidates { rows: rows.filter(&BooleanArray::from(passes))?, ranks };
            (few_rows, few_bytes) = (few_rows + kept, few_bytes + candidates.bytes());
            few.push(candidates);
            let budget = &self.context.budget;
            // Joins what is left into batches of a useful size.
            if few_rows >= budget.batch_rows() / 2 || few_bytes >= budget.batch_bytes() / 2 || rest.peek().is_none() {
                let (rows, ranks): (Vec<_>, Vec<_>) = few.drain(..).map(|few| (few.rows, few.ranks)).unzip();
                if few_rows > 0 {
                    self.hold(Candidates { rows: Batch::concat(&rows)?.compact()?, ranks: ranks.concat() });
                }
                (few_rows, few_bytes) = (0, 0);
            }
        }
        self.checked_rows = self.held_rows;
        Ok(())
    }

    fn emit_held(&mut self, emit: &mut Emit) -> Result<()> {
        self.emitted += self.held_rows;
        (self.held_rows, self.held_bytes, self.checked_rows) = (0, 0, 0);
        self.held.drain(..).try_for_each(|candidates| emit(candidates.rows))
    }

    fn drops_enough(&self) -> bool {
        self.emitted + self.held_rows < self.taken / 5 * 4
    }

    /// Empties the table, and steps aside unless it has paid.
    fn start_over(&mut self, emit: &mut Emit) -> Result<()> {
        self.check_again()?;
        self.emit_held(emit)?;
        self.table = self.table.take().filter(|_| self.drops_enough());
        self.table.iter_mut().for_each(KeyTable::clear);
        (self.heaps, self.taken, self.emitted) = (Vec::new(), 0, 0);
        Ok(())
    }
}

impl Operator for TopCombiner {
    fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()> {
        let share_bytes = self.share_bytes();
        let Some(table) = &mut self.table else { return emit(batch) };
        table.assign(&batch.select(&self.partition_by).columns, batch.rows, &mut self.ids)?;
        let words = table.len().saturating_mul(self.keep);
        // The heaps double as they grow.
        if words.saturating_mul(2 * size_of::<u64>()).saturating_add(table.bytes()) > share_bytes {
            self.start_over(emit)?;
            return self.push(batch, emit);
        }
        self.heaps.resize(words, u64::MAX);
        self.taken += batch.rows;
        self.admit(&batch)?;

        if self.held_bytes > share_bytes || self.held_rows > 3 * self.checked_rows + LEAST_ROWS_TO_CHECK {
            self.check_again()?;
            if self.held_bytes > share_bytes / 2 {
                self.emit_held(emit)?;
            }
        }
        let is_judged = self.taken >= TRIAL_ROWS && self.taken - batch.rows < self.taken / TRIAL_ROWS * TRIAL_ROWS;
        if is_judged && !self.drops_enough() {
            self.check_again()?;
            if !self.drops_enough() {
                return self.start_over(emit);
            }
        }
        Ok(())
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        self.check_again()?;
        self.emit_held(emit)
    }
}

/// Puts `word`, which is no greater, in place of a max-heap's root.
#[inline(always)]
fn replace_greatest(heap: &mut [u64], word: u64) {
    let mut at = 0;
    while 2 * at + 1 < heap.len() {
        let left = 2 * at + 1;
        let child = left + usize::from(heap.get(left + 1).is_some_and(|&right| right > heap[left]));
        if heap[child] <= word {
            break;
        }
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = word;
}
