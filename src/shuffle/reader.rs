//! The reduce side of a shuffle: gathers a span from every map output.
//!
//! Its rows come map output after map output, so equal keys are in input order. A worker holds one span, or
//! sorts it externally if it is too large, and shares one disk partition with the others.

use std::sync::Arc;

use arrow::buffer::Buffer;

use super::keys::SortColumn;
use super::map_output::Data;
use super::partitions::Partition;
use super::shuffled::{Shuffled, Span};
use super::sort::{RowSorter, emit_sorted};
use super::sorter::Sorter;
use super::store::BucketSize;
use crate::data::{Batch, Emit, Operator};
use crate::error::{Error, Result};
use crate::memory::Lease;
use crate::spill::{FrameReader, segment};

/// Offsets within one batch have 31 bits.
const MOST_BATCH_BYTES: usize = i32::MAX as usize;

/// One worker's way into a shuffle's output. It is quickest if its spans come in order.
pub struct SpanReader<'a> {
    shuffled: &'a Shuffled,
    partition: Option<Arc<Partition>>,
    sorter: RowSorter,
}

impl<'a> SpanReader<'a> {
    pub fn new(shuffled: &'a Shuffled) -> Self {
        Self { shuffled, partition: None, sorter: RowSorter::default() }
    }

    /// Room for all of `span` at once, if there is any. What a worker's own share lacks is leased,
    /// twice over, since an operator may copy the rows.
    pub fn room_for(&self, span: &Span) -> Option<Lease> {
        let context = &self.shuffled.context;
        let lacking = span.bytes.saturating_sub(context.budget.reader_bytes());
        context.pool.lease(2 * lacking, 0).filter(|_| span.bytes <= MOST_BATCH_BYTES)
    }

    /// Emits the span's rows, unsorted, in batches that end with the segment that passes `batch_bytes`.
    pub fn read(&mut self, span: &Span, batch_bytes: usize, emit: &mut Emit) -> Result<()> {
        let Shuffled { outputs, partitions, context, .. } = self.shuffled;
        if !self.partition.as_ref().is_some_and(|partition| partition.buckets.contains(&span.buckets.start)) {
            self.partition = None;
            self.partition = partitions.load(span.buckets.start, outputs, context)?;
        }
        let mut decoder = Decoder::new(self.shuffled, batch_bytes);
        let (first, last) = (span.within.start, span.within.end);
        for (at, output) in outputs.iter().enumerate().take(last.0 + 1).skip(first.0) {
            let mut place = output.index.place(&span.buckets)?;
            place.start = place.start.max(if at == first.0 { first.1 } else { 0 });
            place.end = place.end.min(if at == last.0 { last.1 } else { usize::MAX });
            if place.is_empty() {
                continue;
            }
            let loaded = match self.partition.as_ref().filter(|_| output.is_spilled()) {
                Some(partition) => {
                    partition.block(at, output).map(|(start, block)| block.slice(place.start - start))?
                }
                None => Buffer::default(),
            };
            decoder.push(&output.data, place, loaded, emit)?;
        }
        decoder.flush(emit)
    }

    /// Emits the span's rows in stable order by `keys`, which must start with those that divide the buckets.
    pub fn read_sorted(&mut self, span: &Span, keys: &[SortColumn], emit: &mut Emit) -> Result<()> {
        let Shuffled { bucketing, codec, context, .. } = self.shuffled;
        let (batch_bytes, reader_bytes) = (context.budget.batch_bytes(), context.budget.reader_bytes());
        if span.constant && keys.len() == bucketing.key_count() {
            let mut sorter = RowSorter::default();
            self.read(span, batch_bytes, &mut |rows: Batch| emit_sorted(&mut sorter, &rows, &[], batch_bytes, emit))
        } else if let Some(_room) = self.room_for(span) {
            let mut sorter = std::mem::take(&mut self.sorter);
            self.read(span, usize::MAX, &mut |rows| emit_sorted(&mut sorter, &rows, keys, batch_bytes, emit))?;
            // Buffers that need a lease must not outlast it.
            if span.bytes <= reader_bytes {
                self.sorter = sorter;
            }
            Ok(())
        } else {
            let mut sorter = Sorter::new(codec.types().to_vec(), keys.to_vec(), reader_bytes, context);
            self.read(span, batch_bytes, &mut |rows| sorter.push(rows, emit))?;
            sorter.flush(emit)
        }
    }
}

/// Turns stretches of map outputs into batches that end with the segment that passes `batch_bytes`.
pub(super) struct Decoder<'a> {
    shuffled: &'a Shuffled,
    batch_bytes: usize,
    row_bytes: usize,
    segments: Vec<Buffer>,
    bytes: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(shuffled: &'a Shuffled, batch_bytes: usize) -> Self {
        let row_bytes = shuffled.reduce_bytes(BucketSize { rows: 1, bytes: 0 });
        Self { shuffled, batch_bytes, row_bytes, segments: Vec::new(), bytes: 0 }
    }

    /// Takes the bytes of `data` at `place`. If they are on disk, `loaded` may start with them.
    pub fn push(&mut self, data: &Data, place: std::ops::Range<usize>, loaded: Buffer, emit: &mut Emit) -> Result<()> {
        let context = &self.shuffled.context;
        context.check_cancelled()?;
        match data {
            Data::Memory { segments, .. } => {
                let segments = segment::split(segments.slice_with_length(place.start, place.len()));
                self.add(segments.ok_or_else(|| Error::internal("a map output's index is wrong"))?, emit)
            }
            Data::Disk { file, offset, .. } => {
                let place = offset + place.start as u64..offset + place.end as u64;
                let mut frames = FrameReader::starting_with(file, place, loaded, context.budget.batch_bytes());
                while let Some(segments) = frames.next_segments()? {
                    self.add(segments, emit)?;
                }
                Ok(())
            }
        }
    }

    fn add(&mut self, segments: Vec<Buffer>, emit: &mut Emit) -> Result<()> {
        for segment in segments {
            self.bytes += segment.len() + segment::rows(&segment) * self.row_bytes;
            self.segments.push(segment);
            if self.bytes > self.batch_bytes {
                self.flush(emit)?;
            }
        }
        Ok(())
    }

    pub fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        if std::mem::take(&mut self.bytes) == 0 {
            return Ok(());
        }
        emit(self.shuffled.codec.decode(&std::mem::take(&mut self.segments))?)
    }
}
