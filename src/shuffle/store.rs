//! Puts runs in memory while the pool lasts, and after that in one spill file for each worker.

use std::sync::{Arc, LazyLock};

use arrow::buffer::Buffer;

use super::map_output::{InputPosition, Run, Stored};
use crate::context::Context;
use crate::error::Result;
use crate::memory::{self, MIB, Pool};
use crate::spill::segment::{self, Extent, MapBuffer};
use crate::storage::spill::SpillFile;

/// Compressing costs more than writing to the page cache, and less than writing to a disk. So
/// it starts once a job has spilled about as much as that cache will take without stalling.
static COMPRESS_AFTER_BYTES: LazyLock<u64> = LazyLock::new(|| memory::default_limit_bytes() as u64 / 4);

/// One worker's way to store runs. It keeps one buffer as large as its largest spilled run.
pub struct RunStore {
    context: Context,
    pool: Pool,
    file: Option<Arc<SpillFile>>,
    buffer: Vec<u8>,
    compressed: Vec<u8>,
    /// Runs to write as they are, because compressing the last one did not pay.
    plain_runs_left: usize,
}

/// What a run adds to a bucket.
#[derive(Debug, Clone, Copy, Default)]
pub struct BucketSize {
    pub rows: usize,
    /// Before any compression.
    pub bytes: usize,
}

impl RunStore {
    pub fn new(context: &Context, pool: &Pool) -> Self {
        let (context, pool) = (context.clone(), pool.clone());
        Self { context, pool, file: None, buffer: Vec::new(), compressed: Vec::new(), plain_runs_left: 0 }
    }

    /// Empties `staging` into a run of `buckets` buckets.
    pub fn store(
        &mut self,
        staging: &mut MapBuffer,
        buckets: usize,
        place: InputPosition,
    ) -> Result<(Run, Vec<BucketSize>)> {
        let mut extents = staging.encode(buckets, &mut self.buffer)?;
        let starts = std::iter::once(0).chain(extents.iter().map(|extent| extent.end));
        let size = |(start, extent): (u32, &Extent)| BucketSize {
            rows: extent.rows as usize,
            bytes: (extent.end - start) as usize,
        };
        let sizes: Vec<_> = starts.zip(&extents).map(size).collect();
        let length = extents[buckets - 1].end as usize;
        // An eighth of the pool is kept for indexes, which save far more reads for their size.
        let segments = match self.pool.lease(self.buffer.len(), self.context.budget.shared_bytes / 8) {
            Some(lease) => {
                let bytes = Buffer::from_vec(std::mem::take(&mut self.buffer)).slice_with_length(0, length);
                Stored::Memory { bytes, _lease: Some(lease) }
            }
            None => self.spill(&mut extents)?,
        };
        Ok((Run { place, segments, index: self.store_index(extents)? }, sizes))
    }

    /// Writes the buffer's segments, and corrects `extents` to where they end in the file.
    fn spill(&mut self, extents: &mut [Extent]) -> Result<Stored> {
        let file = self.file()?;
        let length = extents[extents.len() - 1].end as usize;
        let rows = extents.iter().map(|extent| extent.rows as usize).sum();
        let compress = self.plain_runs_left == 0 && self.context.monitor.spilled_bytes.get() >= *COMPRESS_AFTER_BYTES;
        let (mut start, mut written, mut offset) = (0, 0, None);
        for extent in extents.iter_mut() {
            let segment = &mut self.buffer[std::mem::replace(&mut start, extent.end as usize)..extent.end as usize];
            match (extent.rows, compress) {
                (0, _) => {}
                (_, true) => segment::seal_compressed(segment, &mut self.compressed),
                (_, false) => segment::seal(segment),
            }
            if compress {
                extent.end = (written + self.compressed.len()) as u32;
            }
            if self.compressed.len() >= MIB {
                offset.get_or_insert(file.append(&self.compressed, 0)?);
                written += self.compressed.len();
                self.compressed.clear();
            }
        }
        let rest = if compress { &self.compressed } else { &self.buffer[..length] };
        let offset = *offset.get_or_insert(file.append(rest, rows)?);
        let paid = (written + rest.len()) * 5 <= length * 4;
        self.plain_runs_left = if compress && !paid { 16 } else { self.plain_runs_left.saturating_sub(1) };
        self.compressed.clear();
        Ok(Stored::Disk { file, offset })
    }

    /// Merges neighbouring `runs` into one on disk, which must take less than 4 GiB. Each bucket
    /// keeps its segments in run order.
    pub fn merge(&mut self, runs: &[Run], buckets: usize) -> Result<Run> {
        let (file, flush_bytes) = (self.file()?, self.context.budget.batch_bytes());
        let (mut extents, mut end, mut offset) = (Vec::with_capacity(buckets), 0, None);
        let mut pending = Vec::new();
        for bucket in 0..buckets {
            self.context.check_cancelled()?;
            let mut rows = 0;
            for run in runs {
                run.read(bucket..bucket + 1, flush_bytes, &mut |segment| {
                    let start = pending.len();
                    segment::seal_compressed(&segment, &mut pending);
                    (end, rows) = (end + pending.len() - start, rows + segment::rows(&segment));
                    if pending.len() >= flush_bytes {
                        offset.get_or_insert(file.append(&pending, 0)?);
                        pending.clear();
                    }
                    Ok(())
                })?;
            }
            extents.push(Extent { end: end as u32, rows: rows as u32 });
        }
        let rows = extents.iter().map(|extent| extent.rows as usize).sum();
        let offset = *offset.get_or_insert(file.append(&pending, rows)?);
        Ok(Run { place: runs[0].place, segments: Stored::Disk { file, offset }, index: self.store_index(extents)? })
    }

    fn store_index(&mut self, extents: Vec<Extent>) -> Result<Stored> {
        match self.pool.lease(size_of_val(&extents[..]), 0) {
            Some(lease) => Ok(Stored::Memory {
                bytes: Buffer::from_vec(bytemuck::cast_vec::<_, u32>(extents)),
                _lease: Some(lease),
            }),
            None => Stored::spill_index(&extents, &self.file()?),
        }
    }

    /// Only this worker appends to it, so what it writes in turn is contiguous.
    fn file(&mut self) -> Result<Arc<SpillFile>> {
        if let Some(file) = &self.file {
            return Ok(file.clone());
        }
        Ok(self.file.insert(Arc::new(SpillFile::create(&self.context)?)).clone())
    }
}
