//! What is counted and timed while a stage runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use crate::context::{Context, lock};
use crate::counters::{Count, LiveCounters, StageProfile};
use crate::job::StageId;

pub struct StageMetrics {
    /// For the stage's readers and spills, which count for themselves.
    pub context: Context,
    /// Where the runtime counts rows: the context's own counters, unless the work is an aside.
    pub records: Arc<LiveCounters>,
    /// Each reducer's input rows. Unset for a stage with no shuffle.
    partition_rows: OnceLock<Vec<Count>>,
    /// For each range, the least rank seen in it and that row's key.
    boundaries: Mutex<BTreeMap<usize, (usize, String)>>,
    /// When the map tasks began and ended, and when the last reduce task ended.
    times: Mutex<Option<[Instant; 3]>>,
}

impl StageMetrics {
    pub fn new(context: &Context) -> Self {
        let context = context.for_stage();
        Self::counting(context.counters.clone(), context)
    }

    fn counting(records: Arc<LiveCounters>, context: Context) -> Self {
        let (partition_rows, boundaries, times) = Default::default();
        Self { context, records, partition_rows, boundaries, times }
    }

    /// For work within this stage whose spills count, but whose rows have been counted already.
    pub fn aside(&self) -> Self {
        Self::counting(Arc::default(), self.context.clone())
    }

    /// Runs map tasks, and times them.
    pub fn mapping<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        let (mut times, end) = (lock(&self.times), Instant::now());
        *times = Some([times.map_or(start, |times| start - (times[1] - times[0])), end, end]);
        outcome
    }

    pub fn set_reducers(&self, reducers: usize) {
        self.partition_rows.get_or_init(|| std::iter::repeat_with(Count::default).take(reducers).collect());
    }

    /// Counts rows that have reached a reducer.
    pub fn count_input(&self, reducer: usize, rows: usize) {
        self.records.reduce_input_records.add(rows);
        self.partition_rows.get().into_iter().for_each(|counts| counts[reducer].add(rows));
    }

    /// Notes that the row of this rank is in this reducer's range. The least such row is its boundary.
    pub fn note_key(&self, reducer: usize, rank: usize, key: impl FnOnce() -> String) {
        let mut boundaries = lock(&self.boundaries);
        if reducer > 0 && boundaries.get(&reducer).is_none_or(|known| rank < known.0) {
            boundaries.insert(reducer, (rank, key()));
        }
    }

    pub fn end_reduce_task(&self) {
        lock(&self.times).iter_mut().for_each(|times| times[2] = Instant::now());
    }

    /// When the map tasks ended, and what the stage did. `None` if it was never needed.
    pub fn profile(&self, id: StageId, partitioner: &str) -> Option<(Instant, StageProfile)> {
        let [start, mapped, reduced] = (*lock(&self.times))?;
        let partition_rows: Vec<_> = self.partition_rows.get().into_iter().flatten().map(Count::get).collect();
        let profile = StageProfile {
            partitioner: if partition_rows.is_empty() { "none" } else { partitioner }.into(),
            reducers: partition_rows.len(),
            partition_rows,
            counters: self.context.counters.read(),
            id,
            map_seconds: (mapped - start).as_secs_f64(),
            reduce_seconds: (reduced - mapped).as_secs_f64(),
            boundaries: lock(&self.boundaries).values().map(|(_, key)| key.clone()).collect(),
        };
        Some((mapped, profile))
    }
}
