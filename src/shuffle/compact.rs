//! What may have to happen between the map and reduce phases: buckets that proved bad are cut
//! again, and runs too many to read from at once are merged.

use std::sync::{Arc, Mutex};

use super::map_output::Run;
use super::reader::Shuffled;
use super::sizing::{self, Volume};
use super::store::RunStore;
use super::writer::{Bucketing, Shuffle};
use crate::context::lock;
use crate::error::Result;
use crate::memory::{KIB, MIB};

/// Calls the function on each worker thread at once. Its argument gives that thread the next of
/// so many task numbers.
pub type InParallel<'a> =
    dyn Fn(usize, &(dyn Fn(&mut dyn Iterator<Item = usize>) -> Result<()> + Sync)) -> Result<()> + 'a;

impl Shuffled {
    /// Readies the runs for the reducers. It changes neither the rows nor the order of equal keys.
    /// Unless it `may_repartition`, the buckets stay as they are.
    pub fn compact(self, may_repartition: bool, in_parallel: &InParallel) -> Result<Self> {
        match if may_repartition { self.better_bucketing()? } else { None } {
            Some(bucketing) => self.repartition(bucketing, in_parallel)?.merge_runs(in_parallel),
            None => self.merge_runs(in_parallel),
        }
    }

    /// Another way to divide the rows, if much of the input fell in buckets that are too large: as
    /// when a pipe is already sorted, or far longer than was guessed.
    fn better_bucketing(&self) -> Result<Option<Bucketing>> {
        let budget = self.context.budget;
        let sizes: Vec<_> = self.buckets.iter().map(|&size| self.reduce_bytes(size)).collect();
        let (rows, total) = (self.rows(), sizes.iter().sum::<usize>());
        let expected = Volume { rows, bytes: total - rows * sizing::ROW_OVERHEAD_BYTES };
        let buckets = sizing::bucket_count(expected, &budget);
        let tolerable = (4 * total / buckets).max(budget.reader_bytes().min(32 * MIB));
        let crowded = sizes.iter().zip(&self.constant).filter(|&(&bytes, &constant)| bytes > tolerable && !constant);
        let crowded: Vec<_> = crowded.map(|(&bytes, _)| bytes).collect();
        Ok(match self.bucketing.clone() {
            Bucketing::Range { keys, .. } if 4 * crowded.iter().sum::<usize>() > total => {
                let ranges = Some(Arc::new(sizing::ranges(&lock(&self.sampler), &keys, expected, &budget)?));
                Some(Bucketing::Range { keys, ranges, expected })
            }
            // A few crowded buckets are hot keys, which no hash divides. A multiple keeps each row's reducer.
            Bucketing::Hash { keys, .. } if 2 * crowded.len() > sizes.len() => {
                Some(Bucketing::Hash { keys, buckets: buckets.next_multiple_of(sizes.len()) })
            }
            _ => None,
        })
    }

    /// This costs one more pass over the rows.
    fn repartition(mut self, bucketing: Bucketing, in_parallel: &InParallel) -> Result<Self> {
        let (buckets, batch_bytes) = (self.buckets.len(), self.context.budget.batch_bytes());
        let next = Shuffle::with_codec(self.codec.clone(), bucketing, &self.context, &self.pool);
        // Each run is dropped once it is read, to make room for its successor.
        let runs: Vec<_> = std::mem::take(&mut self.runs).into_iter().map(|run| Mutex::new(vec![run])).collect();
        in_parallel(runs.len(), &|tasks| {
            let mut writer = next.writer();
            for task in tasks {
                let run = std::mem::take(&mut *lock(&runs[task]));
                self.read_runs(&run, 0..buckets, batch_bytes, &mut |rows| writer.push(task, &rows))?;
                drop(run);
                writer.end_buffer()?;
            }
            Ok(())
        })?;
        next.finish()
    }

    /// Merges neighbouring runs, in as many passes as it takes, until a reducer may read from all
    /// that are on disk. A reducer's own gathering of them is the last pass.
    fn merge_runs(mut self, in_parallel: &InParallel) -> Result<Self> {
        let by_memory = (self.context.budget.worker_bytes / (16 * KIB)).max(16);
        let fan_in = self.context.settings.merge_factor.map_or(by_memory, |factor| factor.min(by_memory));
        let mut passes = usize::from(self.has_spilled() && self.runs.len() > 1);
        while self.has_spilled() && self.runs.len() > fan_in {
            let groups = self.groups(fan_in)?;
            if groups.len() == self.runs.len() {
                break;
            }
            let mut runs = std::mem::take(&mut self.runs).into_iter();
            let groups: Vec<Mutex<Vec<Run>>> =
                groups.iter().map(|&size| Mutex::new(runs.by_ref().take(size).collect())).collect();
            in_parallel(groups.len(), &|tasks| {
                let mut store = RunStore::new(&self.context, &self.pool);
                for task in tasks {
                    let mut group = lock(&groups[task]);
                    if group.len() > 1 {
                        *group = vec![store.merge(&group, self.buckets.len())?];
                    }
                }
                Ok(())
            })?;
            self.runs = groups.iter().flat_map(|group| std::mem::take(&mut *lock(group))).collect();
            passes += 1;
        }
        self.context.counters.merge_passes.raise_to(passes);
        Ok(self)
    }

    /// The sizes of groups of neighbouring runs that can each become one. A run's index cannot
    /// address more than 4 GiB, and by then its segments are large enough to be read as they are.
    fn groups(&self, fan_in: usize) -> Result<Vec<usize>> {
        let (mut groups, mut bytes) = (Vec::<usize>::new(), 0);
        for run in &self.runs {
            let run_bytes = run.extent(self.buckets.len() - 1)?.end as usize;
            match groups.last_mut() {
                Some(size) if *size < fan_in && bytes + run_bytes <= u32::MAX as usize => *size += 1,
                _ => {
                    groups.push(1);
                    bytes = 0;
                }
            }
            bytes += run_bytes;
        }
        Ok(groups)
    }
}
