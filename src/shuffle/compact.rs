//! What may have to happen between the map and reduce phases. Buckets that proved bad are repartitioned, and
//! spills too many to be read in large blocks are merged. Each costs at most one more pass over the rows.

use std::ops::Range;
use std::sync::Mutex;

use arrow::buffer::Buffer;

use super::bucketing::Bucketing;
use super::map_output::{Data, MapOutput};
use super::partitions::Partitions;
use super::reader::Decoder;
use super::shuffled::Shuffled;
use super::sizing::{self, Volume};
use super::spill::{MOST_SPILL_BYTES, Spiller};
use super::writer::Shuffle;
use crate::context::lock;
use crate::error::Result;
use crate::memory::{KIB, MIB};

/// Reads of this size cost a disk little more than one long read would.
const READ_BYTES: usize = 256 * KIB;
/// With smaller ones, another pass is cheaper.
const LEAST_READ_BYTES: usize = 32 * KIB;

/// Calls the function on each worker thread at once. Its argument gives that thread the next of
/// so many task numbers.
pub type InParallel<'a> =
    dyn Fn(usize, &(dyn Fn(&mut dyn Iterator<Item = usize>) -> Result<()> + Sync)) -> Result<()> + 'a;

impl Shuffled {
    /// Readies the map outputs for the reducers. It changes neither the rows nor the order of equal keys.
    /// Unless it `may_repartition`, the buckets stay as they are.
    pub fn compact(mut self, may_repartition: bool, in_parallel: &InParallel) -> Result<Self> {
        if may_repartition && let Some(bucketing) = self.better_bucketing()? {
            self = self.repartition(bucketing, in_parallel)?;
        }
        if self.spill_count() > 0 {
            self.free_memory(in_parallel)?;
            self.merge_spills(in_parallel)?;
            self.plan_partitions();
        }
        Ok(self)
    }

    /// Another way to divide the rows, if much of the input fell in buckets that are too large: as
    /// when a pipe is already sorted, or far longer than was guessed.
    fn better_bucketing(&self) -> Result<Option<Bucketing>> {
        let budget = self.context.budget;
        let sizes: Vec<_> = self.buckets.iter().map(|&size| self.reduce_bytes(size)).collect();
        let (rows, total) = (self.rows(), sizes.iter().sum::<usize>());
        let volume = Volume { rows, bytes: total - rows * sizing::ROW_OVERHEAD_BYTES };
        let tolerable = (4 * total / sizing::bucket_count(volume, &budget)).max(budget.reader_bytes().min(32 * MIB));
        let crowded = sizes.iter().zip(&self.constant).filter(|&(&bytes, &constant)| bytes > tolerable && !constant);
        let crowded: Vec<_> = crowded.map(|(&bytes, _)| bytes).collect();
        Ok(match &self.bucketing {
            Bucketing::Range(range) if 4 * crowded.iter().sum::<usize>() > total => {
                Some(Bucketing::Range(range.cut(&self.sampler, volume, &budget)?))
            }
            // A few crowded buckets are hot keys, which no hash divides.
            Bucketing::Hash { keys, reducers, .. } if 2 * crowded.len() > sizes.len() => {
                Some(Bucketing::hash(keys.clone(), *reducers, volume, &budget))
            }
            _ => None,
        })
    }

    fn repartition(mut self, bucketing: Bucketing, in_parallel: &InParallel) -> Result<Self> {
        let next = Shuffle::with_codec(self.codec.clone(), bucketing, self.is_stable, &self.context);
        // Each map output is dropped once it is read, to make room for its successor.
        let outputs = Vec::from_iter(self.outputs.drain(..).map(|output| Mutex::new(Some(output))));
        in_parallel(outputs.len(), &|tasks| {
            let mut writer = next.writer();
            for task in tasks {
                let output = lock(&outputs[task]).take().expect("a task runs once");
                let mut decoder = Decoder::new(&self, self.context.budget.batch_bytes());
                let mut emit = |rows| writer.push(task, &rows);
                decoder.push(&output.data, 0..output.bytes, Buffer::default(), &mut emit)?;
                decoder.flush(&mut emit)?;
                release(output);
                writer.end_task(task)?;
            }
            writer.finish()
        })?;
        next.finish()
    }

    /// What the disk partitions in memory would like to take: one for each worker, and one to spare.
    fn partitions_bytes(&self) -> usize {
        (self.context.budget.workers + 1) * self.spill_count() * READ_BYTES
    }

    /// Spills more, if the reducers and the next stage would have too little memory.
    fn free_memory(&mut self, in_parallel: &InParallel) -> Result<()> {
        let budget = self.context.budget;
        let wanted_bytes = self.partitions_bytes() + budget.workers * 4 * sizing::map_buffer_bytes(&budget);
        let mut lacking = wanted_bytes.saturating_sub(self.context.pool.free_bytes());
        let held_bytes: usize = self.outputs.iter().filter(|it| !it.is_spilled()).map(|it| it.bytes).sum();
        let group_bytes = lacking.min(held_bytes) / budget.workers;
        let (mut groups, mut bytes) = (Vec::<Range<usize>>::new(), 0);
        for (at, output) in self.outputs.iter().enumerate().filter(|(_, output)| !output.is_spilled()) {
            match groups.last_mut() {
                _ if lacking == 0 => break,
                Some(group) if group.end == at && bytes < group_bytes.min(MOST_SPILL_BYTES / 2) => group.end += 1,
                _ => {
                    groups.push(at..at + 1);
                    bytes = 0;
                }
            }
            (bytes, lacking) = (bytes + output.bytes, lacking.saturating_sub(output.bytes));
        }
        self.spill_groups(groups, in_parallel)
    }

    /// The memory that disk partitions can have. Large buckets and the next stage need some too.
    fn room_for_partitions(&self) -> usize {
        self.partitions_bytes().min(self.context.pool.free_bytes() / 4 * 3)
    }

    /// Merges neighbours, in as many passes as it takes, until a disk partition has a large block in each
    /// spill. A reducer's own gathering of them is the last pass.
    fn merge_spills(&mut self, in_parallel: &InParallel) -> Result<()> {
        let budget = self.context.budget;
        let factor = self.context.settings.merge_factor.unwrap_or(usize::MAX);
        // With no room for a partition, each bucket is read alone.
        let block_bytes = (self.room_for_partitions() / 2).max(self.bytes() / self.buckets.len());
        let most_spills = (block_bytes / LEAST_READ_BYTES).max(budget.worker_bytes / MIB).max(16).min(factor);
        let fan_in = (budget.reader_bytes() / READ_BYTES).max(16).min(factor);
        let mut passes = usize::from(self.outputs.len() > 1);
        while self.spill_count() > most_spills {
            // Only as many as it takes are merged, in groups enough for all workers.
            let mut excess = self.spill_count() - most_spills;
            let size = (excess.div_ceil(budget.workers) + 1).max(4).min(fan_in);
            let (mut groups, mut start) = (Vec::new(), 0);
            while excess > 0 && start < self.outputs.len() {
                let mut bytes = 0;
                let fits = |output: &&MapOutput| {
                    bytes += output.bytes;
                    bytes <= MOST_SPILL_BYTES
                };
                let count = self.outputs[start..].iter().take(size).take_while(fits).count().max(1);
                let spills = self.outputs[start..start + count].iter().filter(|output| output.is_spilled()).count();
                groups.extend((count > 1).then_some(start..start + count));
                (excess, start) = (excess.saturating_sub(spills.saturating_sub(1)), start + count);
            }
            if groups.is_empty() {
                break;
            }
            self.spill_groups(groups, in_parallel)?;
            passes += 1;
        }
        self.context.counters.merge_passes.raise_to(passes);
        Ok(())
    }

    /// Replaces each group of map outputs with one spill.
    fn spill_groups(&mut self, groups: Vec<Range<usize>>, in_parallel: &InParallel) -> Result<()> {
        let groups = groups.into_iter().rev().map(|group| Mutex::new(Vec::from_iter(self.outputs.drain(group))));
        let groups: Vec<_> = groups.collect();
        in_parallel(groups.len(), &|tasks| {
            let mut spiller = Spiller::new(&self.context);
            for task in tasks {
                let mut group = lock(&groups[task]);
                let spill = spiller.spill(&group, self.buckets.len())?;
                std::mem::replace(&mut *group, vec![spill]).into_iter().for_each(release);
            }
            Ok(())
        })?;
        self.outputs.extend(groups.iter().flat_map(|group| std::mem::take(&mut *lock(group))));
        self.outputs.sort_by_key(|output| output.position);
        Ok(())
    }

    fn plan_partitions(&mut self) {
        let stored_bytes: usize = self.outputs.iter().filter(|it| it.is_spilled()).map(|it| it.bytes).sum();
        let room_bytes = self.room_for_partitions();
        // Two are in memory while workers pass from one to the next, and their sizes are only estimates.
        let partition_bytes = (self.spill_count() * READ_BYTES).min(room_bytes / 15 * 7);
        if let Some(lease) = self.context.pool.lease(room_bytes, 0) {
            let stored_share = stored_bytes as f64 / self.bytes() as f64;
            self.partitions = Partitions::new(&self.buckets, stored_share, partition_bytes, lease);
        }
    }
}

/// Frees a map output that has been copied, so that a pass needs little more disk than the rows do.
fn release(output: MapOutput) {
    if let Data::Disk { file, offset, .. } = &output.data {
        file.release(*offset..offset + output.bytes as u64);
    }
}
