//! What a function of one text column has given before, so that it runs once for each distinct text.
//!
//! Threads share it. All memos of the process together hold at most [`POOL_BYTES`], and one that finds the
//! pool empty only remembers less.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, RwLock, Weak};

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array};
use foldhash::HashMap;

use super::gather::{holds_lists, take};
use crate::context::lock;
use crate::data::{column_bytes, compact, concat};
use crate::error::Result;
use crate::memory::{Lease, MIB, Pool};

const POOL_BYTES: usize = 8 * MIB;
/// What the table and the allocator take for each text, beside its bytes.
const ENTRY_BYTES: usize = 64;
/// A smaller batch says too little of how often texts repeat.
const LEAST_ROWS: usize = 256;
/// The batches that pass before texts that did not repeat get another chance.
const PAUSE_BATCHES: usize = 256;

static POOL: LazyLock<Pool> = LazyLock::new(|| Pool::new(POOL_BYTES));

/// Gives a plain column with a row for each of a text column's.
pub type Compute<'a> = &'a dyn Fn(ArrayRef) -> Result<ArrayRef>;

/// The results for the dictionaries of a coded column, which many batches share.
#[derive(Default)]
pub struct ByDictionary(Mutex<Vec<Dictionary>>);

struct Dictionary {
    values: Weak<dyn Array>,
    /// The rows that were evaluated one by one. Once they are as many as its values, those are evaluated.
    rows: usize,
    results: Option<(ArrayRef, Lease)>,
}

impl ByDictionary {
    /// The results for all `values`, if that is less work than the `rows` that use them and those still to come.
    pub fn results(&self, values: &ArrayRef, rows: usize, compute: &dyn Fn() -> Option<ArrayRef>) -> Option<ArrayRef> {
        let is_it = |known: &&mut Dictionary| std::ptr::addr_eq(known.values.as_ptr(), Arc::as_ptr(values));
        let mut known = lock(&self.0);
        known.retain(|known| known.values.strong_count() > 0);
        match known.iter_mut().find(is_it) {
            Some(Dictionary { results: Some((results, _)), .. }) => return Some(results.clone()),
            Some(known) if known.rows + rows <= values.len() => {
                known.rows += rows;
                return None;
            }
            Some(known) => known.rows = 0,
            None => {
                let is_larger = values.len() >= rows;
                known.push(Dictionary {
                    values: Arc::downgrade(values),
                    rows: if is_larger { rows } else { 0 },
                    results: None,
                });
                if is_larger {
                    return None;
                }
            }
        }
        drop(known);
        let results = compute()?;
        if let Some(known) = lock(&self.0).iter_mut().find(is_it) {
            known.results = POOL.lease(column_bytes(&results), 0).map(|lease| (results.clone(), lease));
        }
        Some(results)
    }
}

/// The results for the texts of a plain column that came first, among which the frequent ones will be.
#[derive(Default)]
pub struct ByText {
    known: RwLock<Known>,
    /// The batches still to let pass.
    pause: AtomicUsize,
}

#[derive(Default)]
struct Known {
    /// Each text's row in `results`.
    rows: HashMap<Box<str>, u32>,
    results: Option<ArrayRef>,
    leases: Vec<Lease>,
}

impl ByText {
    /// The results for a column, unless its texts repeat too seldom for that to pay.
    pub fn results(&self, column: &ArrayRef, compute: Compute) -> Result<Option<ArrayRef>> {
        let count_down = |pause: usize| pause.checked_sub(1);
        if column.len() < LEAST_ROWS || self.pause.fetch_update(Relaxed, Relaxed, count_down).is_ok() {
            return Ok(None);
        }
        // A row's source is 0 and a row of the old results, or 1 and one of the new.
        let (mut sources, mut new_rows) = (Vec::with_capacity(column.len()), Vec::new());
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        let mut new_texts = HashMap::default();
        for (text, row) in column.as_string_view().iter().zip(0u32..) {
            sources.push(match text.and_then(|text| known.rows.get(text)) {
                Some(&old) => (0, old as usize),
                None => (
                    1,
                    *new_texts.entry(text).or_insert_with(|| {
                        new_rows.push(row);
                        new_rows.len() - 1
                    }),
                ),
            });
        }
        let old = known.results.clone();
        drop(known);
        let mut new = None;
        if !new_rows.is_empty() {
            let texts = take(column, &new_rows.into())?;
            let results = new.insert(compute(texts.clone())?);
            let has_learnt = self.learn(texts.as_string_view(), results)?;
            if !has_learnt && 4 * texts.len() > column.len() {
                self.give_up();
            }
        }
        let Some(any) = old.as_ref().or(new.as_ref()) else { return Ok(None) };
        let sides = [old.as_ref(), new.as_ref()].map(|side| &**side.unwrap_or(any));
        if holds_lists(any.data_type()) {
            // A list's size must be checked before it is repeated.
            let rows = sources.iter().map(|&(side, row)| (side * sides[0].len() + row) as u32);
            return take(&arrow::compute::concat(&sides)?, &UInt32Array::from_iter_values(rows)).map(Some);
        }
        Ok(Some(arrow::compute::interleave(&sides, &sources)?))
    }

    /// False if there is no room.
    fn learn(&self, texts: &StringViewArray, results: &ArrayRef) -> Result<bool> {
        let bytes = texts.total_buffer_bytes_used() + ENTRY_BYTES * texts.len() + column_bytes(results);
        // Some is left for dictionaries.
        let Some(lease) = POOL.lease(bytes, POOL_BYTES / 4) else { return Ok(false) };
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        let start = known.results.as_ref().map_or(0, |results| results.len() as u32);
        known.results = Some(concat(&known.results.iter().cloned().chain([compact(results)?]).collect::<Vec<_>>())?);
        known.rows.extend(texts.iter().zip(start..).filter_map(|(text, row)| Some((text?.into(), row))));
        known.leases.push(lease);
        Ok(true)
    }

    fn give_up(&self) {
        *self.known.write().unwrap_or_else(PoisonError::into_inner) = Known::default();
        self.pause.store(PAUSE_BATCHES, Relaxed);
    }
}
