//! The coarse level of a spilled shuffle. A *disk partition* is as many neighbouring buckets as memory holds.
//!
//! It is one block of each spill, so it takes one large read from each, however small its buckets are. The
//! workers that need it read it together, and it is freed when the last of them moves on.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use arrow::buffer::Buffer;

use super::map_output::{Data, MapOutput};
use super::store::BucketSize;
use crate::context::{Context, lock};
use crate::error::Result;
use crate::memory::{Lease, Pool};

/// In bucket order. A bucket that is too large for one is in none.
#[derive(Default)]
pub struct Partitions {
    all: Vec<(Range<usize>, usize, Mutex<Weak<Partition>>)>,
    /// What all that are in memory may take, which is set aside from the statement's pool.
    memory: Option<(Pool, Lease)>,
}

/// A disk partition in memory.
pub struct Partition {
    pub buckets: Range<usize>,
    /// For each map output, its block and where that starts.
    blocks: Vec<OnceLock<Result<(usize, Buffer)>>>,
    unclaimed: AtomicUsize,
    _lease: Lease,
}

impl Partitions {
    /// Partitions of up to `partition_bytes`, which together take no more than `lease`. `stored_share` of a
    /// bucket's bytes are taken to be on disk.
    pub fn new(buckets: &[BucketSize], stored_share: f64, partition_bytes: usize, lease: Lease) -> Self {
        let mut all = Vec::<(Range<usize>, usize, _)>::new();
        for (bucket, size) in buckets.iter().enumerate() {
            let bytes = (size.bytes as f64 * stored_share) as usize;
            match all.last_mut() {
                Some((last, held, _)) if last.end == bucket && *held + bytes <= partition_bytes => {
                    (last.end, *held) = (bucket + 1, *held + bytes);
                }
                _ if bytes <= partition_bytes => all.push((bucket..bucket + 1, bytes, Mutex::default())),
                _ => {}
            }
        }
        Self { all, memory: Some((Pool::new(lease.bytes()), lease)) }
    }

    /// The number of the partition that has this bucket.
    pub fn holding(&self, bucket: usize) -> Option<usize> {
        let at = self.all.partition_point(|(buckets, ..)| buckets.end <= bucket);
        self.all.get(at).filter(|(buckets, ..)| buckets.contains(&bucket)).map(|_| at)
    }

    /// Reads the partition that has this bucket, or helps to. `None` if there is none, or no room for it.
    pub fn load(&self, bucket: usize, outputs: &[MapOutput], context: &Context) -> Result<Option<Arc<Partition>>> {
        let (Some(at), Some((pool, _))) = (self.holding(bucket), &self.memory) else { return Ok(None) };
        let (buckets, _, shared) = &self.all[at];
        let mut shared = lock(shared);
        let partition = match shared.upgrade() {
            Some(partition) => partition,
            None => {
                let spills = outputs.iter().filter(|output| output.is_spilled());
                let bytes = spills.map(|spill| Ok(spill.index.place(buckets)?.len())).sum::<Result<_>>()?;
                let Some(lease) = pool.lease(bytes, 0) else { return Ok(None) };
                let blocks = outputs.iter().map(|_| OnceLock::new()).collect();
                Arc::new(Partition { buckets: buckets.clone(), blocks, unclaimed: 0.into(), _lease: lease })
            }
        };
        *shared = Arc::downgrade(&partition);
        drop(shared);
        let claim = || Some(partition.unclaimed.fetch_add(1, Relaxed)).filter(|&at| at < outputs.len());
        while let Some(at) = claim() {
            context.check_cancelled()?;
            partition.block(at, &outputs[at])?;
        }
        Ok(Some(partition))
    }
}

impl Partition {
    /// The block of the map output with this number, after where it starts. It is empty unless that is a spill.
    pub fn block(&self, at: usize, output: &MapOutput) -> Result<&(usize, Buffer)> {
        let read = || {
            let Data::Disk { file, offset, .. } = &output.data else { return Ok((0, Buffer::default())) };
            let place = output.index.place(&self.buckets)?;
            Ok((place.start, Buffer::from_vec(file.read(offset + place.start as u64..offset + place.end as u64)?)))
        };
        self.blocks[at].get_or_init(read).as_ref().map_err(Clone::clone)
    }
}
