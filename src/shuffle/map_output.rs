//! A *run*: one map buffer's segments in bucket order, with an index, in memory or in a spill file.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::Buffer;

use crate::error::Result;
use crate::memory::Lease;
use crate::spill::segment::{self, Extent};
use crate::storage::spill::SpillFile;

/// A run's place in the input: its map task, and which of that task's buffers it was.
pub type InputPosition = (usize, usize);

pub struct Run {
    pub place: InputPosition,
    pub segments: Stored,
    /// An [`Extent`] for each bucket.
    pub index: Stored,
}

pub enum Stored {
    Memory {
        bytes: Buffer,
        _lease: Option<Lease>,
    },
    /// Segments that are stored here are sealed. An index has a checksum after each entry.
    Disk {
        file: Arc<SpillFile>,
        offset: u64,
    },
}

impl Stored {
    /// Writes an index that memory has no room for.
    pub fn spill_index(extents: &[Extent], file: &Arc<SpillFile>) -> Result<Self> {
        let entries: Vec<_> = extents.iter().map(|extent| [extent.end, extent.rows, checksum(extent)]).collect();
        Ok(Self::Disk { offset: file.append(bytemuck::cast_slice(&entries), 0)?, file: file.clone() })
    }
}

fn checksum(extent: &Extent) -> u32 {
    crc32fast::hash(bytemuck::bytes_of(extent))
}

impl Run {
    pub fn is_spilled(&self) -> bool {
        matches!(self.segments, Stored::Disk { .. })
    }

    pub fn extent(&self, bucket: usize) -> Result<Extent> {
        match &self.index {
            Stored::Memory { bytes, .. } => Ok(bytemuck::cast_slice(bytes)[bucket]),
            Stored::Disk { file, offset } => {
                let mut entry = [0u32; 3];
                file.read_at(bytemuck::bytes_of_mut(&mut entry), offset + 12 * bucket as u64)?;
                Some(Extent { end: entry[0], rows: entry[1] })
                    .filter(|e| checksum(e) == entry[2])
                    .ok_or_else(|| file.damaged())
            }
        }
    }

    /// Passes on the segments of `buckets`, in order. It reads them at once if they take no more
    /// than `most_bytes`, and else one at a time.
    pub fn read(
        &self,
        buckets: Range<usize>,
        most_bytes: usize,
        visit: &mut dyn FnMut(Buffer) -> Result<()>,
    ) -> Result<()> {
        let mut start = if buckets.start == 0 { 0 } else { self.extent(buckets.start - 1)?.end as usize };
        let end = self.extent(buckets.end - 1)?.end as usize;
        match &self.segments {
            _ if start == end => Ok(()),
            Stored::Memory { bytes, .. } => segment::split(&bytes.slice_with_length(start, end - start), visit),
            Stored::Disk { file, offset } if end - start <= most_bytes => {
                let mut bytes = vec![0; end - start];
                file.read_at(&mut bytes, offset + start as u64)?;
                segment::split_sealed(&Buffer::from_vec(bytes), &|| file.damaged(), visit)
            }
            Stored::Disk { file, offset } => {
                while start < end {
                    let (segment, length) = segment::read_one(file, offset + start as u64)?;
                    start += length as usize;
                    visit(segment)?;
                }
                Ok(())
            }
        }
    }
}
