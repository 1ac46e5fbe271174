//! A *map output*: the rows of a stretch of the input, in bucket order, with an index.
//!
//! In memory it is one map buffer's segments. In a spill file it is frames, each within one bucket, with
//! the segments of many neighbouring map buffers.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::buffer::Buffer;

use crate::context::{Context, lock};
use crate::error::Result;
use crate::memory::Lease;
use crate::spill::segment::Extent;
use crate::storage::spill::SpillFile;

/// A place in the input: a map task, and one of that task's buffers.
pub type InputPosition = (usize, usize);

pub struct MapOutput {
    /// Of its first buffer.
    pub position: InputPosition,
    pub data: Data,
    pub index: Index,
    /// As stored.
    pub bytes: usize,
}

pub enum Data {
    Memory {
        segments: Buffer,
        _lease: Lease,
    },
    Disk {
        file: Arc<SpillFile>,
        offset: u64,
        /// Places inside large buckets where a frame ends, in order, each with its bucket's rows up to there.
        marks: Vec<Extent>,
    },
}

/// An [`Extent`] for each bucket.
pub enum Index {
    Memory {
        extents: Vec<Extent>,
        _lease: Lease,
    },
    /// Each entry is followed by its checksum.
    Disk {
        file: Arc<SpillFile>,
        place: Range<u64>,
        /// The pages that were read last, each with its number. Workers are at neighbouring buckets.
        pages: Box<[Mutex<IndexPage>; 2]>,
    },
}

type IndexPage = (usize, Vec<u8>);
type IndexEntry = [u32; 3];
const PAGE_BYTES: usize = 128 * size_of::<IndexEntry>();

impl Index {
    /// The index of a spill, which goes to `file` too if memory has no room for it.
    pub fn of_spill(extents: Vec<Extent>, file: &Arc<SpillFile>, context: &Context) -> Result<Self> {
        if let Some(lease) = context.pool.lease(size_of_val(&extents[..]), 0) {
            return Ok(Self::Memory { extents, _lease: lease });
        }
        let entries: Vec<IndexEntry> = extents.iter().map(|at| [at.end, at.rows, checksum(at)]).collect();
        let place = file.append(bytemuck::cast_slice(&entries), 0, context)?;
        Ok(Self::Disk { file: file.clone(), place, pages: Box::default() })
    }

    pub fn extent(&self, bucket: usize) -> Result<Extent> {
        match self {
            Self::Memory { extents, .. } => Ok(extents[bucket]),
            Self::Disk { file, place, pages } => {
                let at = bucket * size_of::<IndexEntry>();
                let (number, mut page) = (at / PAGE_BYTES, lock(&pages[at / PAGE_BYTES % 2]));
                if page.0 != number || page.1.is_empty() {
                    let start = place.start + (number * PAGE_BYTES) as u64;
                    *page = (number, file.read(start..place.end.min(start + PAGE_BYTES as u64))?);
                }
                let entry = &page.1[at % PAGE_BYTES..][..size_of::<IndexEntry>()];
                let [end, rows, sum]: IndexEntry = bytemuck::pod_read_unaligned(entry);
                Some(Extent { end, rows }).filter(|extent| checksum(extent) == sum).ok_or_else(|| file.damaged())
            }
        }
    }

    /// Where these buckets, which are not none, lie in their map output.
    pub fn place(&self, buckets: &Range<usize>) -> Result<Range<usize>> {
        let start = if buckets.start == 0 { 0 } else { self.extent(buckets.start - 1)?.end };
        Ok(start as usize..self.extent(buckets.end - 1)?.end as usize)
    }
}

fn checksum(extent: &Extent) -> u32 {
    crc32fast::hash(bytemuck::bytes_of(extent))
}

impl MapOutput {
    pub fn is_spilled(&self) -> bool {
        matches!(self.data, Data::Disk { .. })
    }

    /// Those strictly inside `place`.
    pub fn marks_in(&self, place: &Range<usize>) -> &[Extent] {
        let Data::Disk { marks, .. } = &self.data else { return &[] };
        let later = &marks[marks.partition_point(|mark| mark.end as usize <= place.start)..];
        &later[..later.partition_point(|mark| (mark.end as usize) < place.end)]
    }
}
