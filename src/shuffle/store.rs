//! Keeps map outputs in memory while the pool lasts, and then spills many of them at a time.
//!
//! A spill is as large as memory allows, however small the tasks are, so that reducers read it in large
//! blocks. Only map outputs that are neighbours in the input go into one spill, which keeps ties in order.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};

use arrow::buffer::Buffer;

use super::map_output::{Data, Index, InputPosition, MapOutput};
use super::sizing;
use super::spill::Spiller;
use crate::context::{Context, lock};
use crate::error::Result;
use crate::memory::MIB;
use crate::spill::segment::Extent;

/// Larger spills would gain little, and hold their memory for long.
const SPILL_BYTES: usize = 256 * MIB;
/// Writing takes at most about this share of a map task's time.
const WORKERS_PER_SPILL: usize = 3;

/// What all workers of one shuffle have made. Beyond the pool, it holds one map output for each worker.
pub struct Store {
    context: Context,
    state: Mutex<State>,
    spill_ended: Condvar,
}

/// The rows of one bucket.
#[derive(Debug, Clone, Copy, Default)]
pub struct BucketSize {
    pub rows: usize,
    /// Of their segments, before any compression.
    pub bytes: usize,
}

#[derive(Default)]
struct State {
    /// By where they start.
    chains: BTreeMap<InputPosition, Chain>,
    held_bytes: usize,
    spilled: Vec<MapOutput>,
    /// The spills that are being written, and their bytes.
    writing: (usize, usize),
    sizes: Vec<BucketSize>,
    unordered: usize,
}

/// The map outputs in memory of a stretch of the input that has no others.
#[derive(Default)]
struct Chain {
    outputs: VecDeque<MapOutput>,
    bytes: usize,
    end: InputPosition,
}

impl Store {
    pub fn new(context: &Context) -> Self {
        Self { context: context.clone(), state: Mutex::default(), spill_ended: Condvar::new() }
    }

    /// Notes that a stretch of the input has no rows.
    pub fn skip(&self, input: Range<InputPosition>) {
        lock(&self.state).link(input.start, Chain { end: input.end, ..Chain::default() });
    }

    /// Takes the segments of a stretch of the `input`, or of rows whose order does not matter.
    pub fn add(
        &self,
        input: Option<Range<InputPosition>>,
        (segments, extents): (Vec<u8>, Vec<Extent>),
        spiller: &mut Spiller,
    ) -> Result<()> {
        let (pool, bytes) = (&self.context.pool, segments.len() + size_of_val(&extents[..]));
        let mut state = lock(&self.state);
        state.count(&extents);
        state.unordered += 1;
        let input = input.unwrap_or((state.unordered, 0)..(state.unordered + 1, 0));
        let output = MapOutput {
            position: input.start,
            bytes: segments.len(),
            index: Index::Memory { _lease: pool.overdraw(size_of_val(&extents[..])), extents },
            data: Data::Memory { _lease: pool.overdraw(segments.len()), segments: Buffer::from_vec(segments) },
        };
        state.held_bytes += output.bytes;
        state.link(input.start, Chain { bytes: output.bytes, outputs: [output].into(), end: input.end });
        drop(state);
        self.make_room(bytes, spiller)
    }

    /// Spills until the pool has room, or `added_bytes` have gone. Spilling starts while there is still some
    /// room, so that other workers can go on meanwhile.
    fn make_room(&self, mut added_bytes: usize, spiller: &mut Spiller) -> Result<()> {
        let Context { pool, budget, .. } = &self.context;
        // Some of the pool is kept for the indexes of spills, which save far more reads for their size.
        let full_bytes = (budget.shared_bytes / 16).min(64 * MIB);
        let headroom_bytes = ((budget.workers - 1) * sizing::map_buffer_bytes(budget)).min(budget.shared_bytes / 4);
        let writers = budget.workers.div_ceil(WORKERS_PER_SPILL);
        let mut state = lock(&self.state);
        while added_bytes > 0 && state.held_bytes > 0 && pool.free_bytes() <= full_bytes + headroom_bytes {
            if state.writing.0 >= writers {
                if pool.free_bytes() > full_bytes {
                    break;
                }
                state = self.spill_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            let wanted_bytes = ((state.held_bytes + state.writing.1) / writers).min(SPILL_BYTES);
            let (outputs, buckets) = (state.take_neighbours(wanted_bytes), state.sizes.len());
            let writing = Writing::start(self, &mut state, outputs.iter().map(|output| output.bytes).sum());
            added_bytes = added_bytes.saturating_sub(writing.bytes + 1);
            drop(state);
            let spill = spiller.spill(&outputs, buckets)?;
            drop((outputs, writing));
            state = lock(&self.state);
            state.spilled.push(spill);
        }
        Ok(())
    }

    /// The map outputs in input order, and each bucket's size if there are any.
    pub fn finish(self) -> (Vec<MapOutput>, Vec<BucketSize>) {
        let State { chains, mut spilled, sizes, .. } = self.state.into_inner().unwrap_or_else(PoisonError::into_inner);
        spilled.extend(chains.into_values().flat_map(|chain| chain.outputs));
        spilled.sort_by_key(|output| output.position);
        (spilled, sizes)
    }
}

/// Wakes the workers that wait for a spill, however it ends.
struct Writing<'a> {
    store: &'a Store,
    bytes: usize,
}

impl<'a> Writing<'a> {
    fn start(store: &'a Store, state: &mut State, bytes: usize) -> Self {
        state.writing = (state.writing.0 + 1, state.writing.1 + bytes);
        Self { store, bytes }
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        let writing = &mut lock(&self.store.state).writing;
        *writing = (writing.0 - 1, writing.1 - self.bytes);
        self.store.spill_ended.notify_all();
    }
}

impl State {
    fn count(&mut self, extents: &[Extent]) {
        self.sizes.resize(extents.len(), BucketSize::default());
        let mut start = 0;
        for (size, extent) in self.sizes.iter_mut().zip(extents) {
            size.rows += extent.rows as usize;
            size.bytes += (extent.end - std::mem::replace(&mut start, extent.end)) as usize;
        }
    }

    /// Adds a chain, joined to those that it touches.
    fn link(&mut self, start: InputPosition, mut chain: Chain) {
        if let Some(next) = self.chains.remove(&chain.end) {
            chain.append(next);
        }
        match self.chains.range_mut(..start).next_back() {
            Some((_, before)) if before.end == start => before.append(chain),
            _ => _ = self.chains.insert(start, chain),
        }
    }

    /// About `bytes` from the start of the largest chain.
    fn take_neighbours(&mut self, bytes: usize) -> Vec<MapOutput> {
        let largest = self.chains.iter().max_by_key(|(_, chain)| chain.bytes).map(|(&start, _)| start);
        let mut chain = largest.and_then(|start| self.chains.remove(&start)).expect("some rows are held");
        let (mut taken, mut taken_bytes) = (Vec::new(), 0);
        while let Some(output) = chain.outputs.pop_front_if(|_| taken_bytes < bytes.max(1)) {
            taken_bytes += output.bytes;
            taken.push(output);
        }
        self.held_bytes -= taken_bytes;
        chain.bytes -= taken_bytes;
        if let Some(first) = chain.outputs.front() {
            self.chains.insert(first.position, chain);
        }
        taken
    }
}

impl Chain {
    fn append(&mut self, mut next: Self) {
        self.outputs.append(&mut next.outputs);
        (self.bytes, self.end) = (self.bytes + next.bytes, next.end);
    }
}
