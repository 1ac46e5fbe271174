//! The keys of a join's built side, as a filter for the scans that lie further down its other side.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use arrow::array::UInt32Array;

use super::index::{Index, Pairs};
use crate::data::{Batch, Emit, KeySet, Tasks, Worker};
use crate::error::Result;
use crate::expr::{Expr, Program};
use crate::runtime::tasks::{FnWorker, Opened};

/// A filter is judged after this many rows. It costs a probe and a copy, so it must drop most of them.
const TRIAL_ROWS: usize = 1 << 14;
const LEAST_REDUCTION: usize = 3;
/// One that does not pay is tried again after this many batches, since keys often come in clusters.
const RESTING_BATCHES: usize = 32;

/// The values of one key. They last as long as their join's table.
#[derive(Clone)]
pub struct JoinKeys(pub(super) Weak<Index>);

impl JoinKeys {
    pub fn upgrade(&self) -> Option<Arc<dyn KeySet>> {
        Some(self.0.upgrade()?)
    }
}

/// Tasks whose rows are dropped, in place and a batch at a time, if their key is not in a set.
pub struct Filtered<'a> {
    input: Opened<'a>,
    filters: Vec<Filter>,
}

struct Filter {
    index: Arc<Index>,
    key: Program,
    tested_rows: AtomicUsize,
    passed_rows: AtomicUsize,
}

impl<'a> Filtered<'a> {
    /// Each set comes with its key, over the columns of `input`.
    pub fn over(input: Opened<'a>, sets: Vec<(JoinKeys, Expr)>) -> Result<Opened<'a>> {
        let filter = |(index, key): (Arc<Index>, Expr)| {
            let (tested_rows, passed_rows) = Default::default();
            Ok(Filter { index, key: Program::new(&key)?, tested_rows, passed_rows })
        };
        let sets = sets.into_iter().filter_map(|(set, key)| Some((set.0.upgrade()?, key)));
        let filters = sets.map(filter).collect::<Result<Vec<_>>>()?;
        Ok(if filters.is_empty() { input } else { Box::new(Self { input, filters }) })
    }
}

impl Filter {
    fn pays(&self) -> bool {
        let tested = self.tested_rows.load(Relaxed);
        tested < TRIAL_ROWS || self.passed_rows.load(Relaxed) * LEAST_REDUCTION <= tested
    }
}

impl Tasks for Filtered<'_> {
    fn count(&self) -> Option<usize> {
        self.input.count()
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let (mut worker, mut words, mut found, mut batches) = (self.input.worker(), Vec::new(), Pairs::default(), 0);
        Box::new(FnWorker(move |task, emit: &mut Emit| {
            worker.run(task, &mut |mut batch: Batch| {
                batches += 1;
                for filter in self.filters.iter().filter(|filter| filter.pays() || batches % RESTING_BATCHES == 0) {
                    if batch.rows == 0 {
                        break;
                    }
                    filter.index.find(&[filter.key.evaluate(&batch)?], batch.rows, &mut words, &mut found);
                    filter.tested_rows.fetch_add(batch.rows, Relaxed);
                    filter.passed_rows.fetch_add(found.len(), Relaxed);
                    if found.len() < batch.rows {
                        batch = batch.take(&UInt32Array::from(found.probe.clone()))?;
                    }
                }
                emit(batch)
            })
        }))
    }
}
