//! The output of all map tasks, and how reducers divide it into *spans* of about the cache's size.

use std::ops::Range;

use super::bucketing::Bucketing;
use super::map_output::MapOutput;
use super::partitions::Partitions;
use super::sampler::Sampler;
use super::sizing::{self, ROW_OVERHEAD_BYTES};
use super::store::BucketSize;
use crate::context::Context;
use crate::error::Result;
use crate::spill::segment::Codec;

pub struct Shuffled {
    pub(super) codec: Codec,
    pub(super) bucketing: Bucketing,
    pub(super) is_stable: bool,
    pub(super) context: Context,
    pub(super) sampler: Sampler,
    /// In input order.
    pub(super) outputs: Vec<MapOutput>,
    pub(super) buckets: Vec<BucketSize>,
    pub(super) constant: Vec<bool>,
    pub(super) partitions: Partitions,
}

/// A map output's number, and a byte of it.
pub(super) type Offset = (usize, usize);

/// Neighbouring buckets, or a stretch of one constant bucket.
#[derive(Debug, Clone)]
pub struct Span {
    pub buckets: Range<usize>,
    /// It has only what lies in this stretch of the map outputs.
    pub(super) within: Range<Offset>,
    pub rows: usize,
    /// The memory that a reducer needs for all of it at once.
    pub bytes: usize,
    /// Whether its rows all have one key.
    pub constant: bool,
    /// The rows of all earlier spans.
    pub rank: usize,
    /// The rows of all earlier buckets.
    pub bucket_rank: usize,
}

impl Shuffled {
    pub(super) fn new(
        codec: Codec,
        bucketing: Bucketing,
        is_stable: bool,
        sampler: Sampler,
        (outputs, mut buckets): (Vec<MapOutput>, Vec<BucketSize>),
        context: Context,
    ) -> Self {
        buckets.resize(bucketing.count(), BucketSize::default());
        let (constant, partitions) = (bucketing.constant(), Partitions::default());
        Self { codec, bucketing, is_stable, context, sampler, outputs, buckets, constant, partitions }
    }

    pub fn bucket_count(&self) -> usize {
        self.buckets.len()
    }

    /// The reducer that a bucket's share of the hash belongs to. It is 0 in a total order.
    pub fn reducer_of(&self, bucket: usize) -> usize {
        bucket * self.bucketing.reducers() / self.buckets.len()
    }

    pub fn rows(&self) -> usize {
        self.buckets.iter().map(|bucket| bucket.rows).sum()
    }

    /// The rows of each of the bucketing's reducers.
    pub fn reducer_rows(&self) -> Vec<usize> {
        let reducers = self.buckets.chunks(self.buckets.len() / self.bucketing.reducers());
        reducers.map(|buckets| buckets.iter().map(|bucket| bucket.rows).sum()).collect()
    }

    /// The bytes of all segments, before any compression.
    pub fn bytes(&self) -> usize {
        self.buckets.iter().map(|bucket| bucket.bytes).sum()
    }

    pub(super) fn spill_count(&self) -> usize {
        self.outputs.iter().filter(|output| output.is_spilled()).count()
    }

    /// The memory that a reducer needs for rows of this size: the segments, and their decoded columns.
    pub(super) fn reduce_bytes(&self, size: BucketSize) -> usize {
        let width: usize = self.codec.types().iter().map(|data_type| data_type.primitive_width().unwrap_or(16)).sum();
        size.bytes + size.rows * (width + ROW_OVERHEAD_BYTES)
    }

    /// The span of one bucket, with no rank.
    pub fn span(&self, bucket: usize) -> Span {
        let (size, constant) = (self.buckets[bucket], self.constant[bucket]);
        let (buckets, within) = (bucket..bucket + 1, (0, 0)..(self.outputs.len(), 0));
        Span { buckets, within, rows: size.rows, bytes: self.reduce_bytes(size), constant, rank: 0, bucket_rank: 0 }
    }

    /// Spans that cover all rows in order, each within one of the bucketing's reducers. With `split_bytes`, a
    /// larger constant bucket becomes several, so that workers can share a hot key.
    pub fn spans(&self, split_bytes: Option<usize>) -> Result<Vec<Span>> {
        let target_bytes = sizing::bucket_bytes(&self.context.budget);
        let owner = |bucket| (self.reducer_of(bucket), self.partitions.holding(bucket));
        let (mut spans, mut rank) = (Vec::<Span>::new(), 0);
        for bucket in (0..self.buckets.len()).filter(|&bucket| self.buckets[bucket].rows > 0) {
            let span = Span { rank, bucket_rank: rank, ..self.span(bucket) };
            rank += span.rows;
            match (spans.last_mut(), split_bytes) {
                (Some(last), _)
                    if last.bytes + span.bytes <= target_bytes
                        && last.within == span.within
                        && owner(last.buckets.start) == owner(bucket) =>
                {
                    (last.buckets.end, last.constant) = (bucket + 1, false);
                    (last.rows, last.bytes) = (last.rows + span.rows, last.bytes + span.bytes);
                }
                (_, Some(bytes)) if span.constant && span.bytes > bytes => self.split(&span, bytes, &mut spans)?,
                _ => spans.push(span),
            }
        }
        Ok(spans)
    }

    fn split(&self, whole: &Span, split_bytes: usize, spans: &mut Vec<Span>) -> Result<()> {
        let (row_bytes, mut start, mut rank, mut passed) = (whole.bytes / whole.rows, (0, 0), whole.rank, whole.rank);
        for (at, output) in self.outputs.iter().enumerate() {
            let marks = output.marks_in(&output.index.place(&whole.buckets)?);
            let last = output.index.extent(whole.buckets.start)?;
            for mark in marks.iter().chain([&last]) {
                let (end, rows) = ((at, mark.end as usize), passed + mark.rows as usize - rank);
                if rows > 0 && (rows * row_bytes >= split_bytes || rank + rows == whole.rank + whole.rows) {
                    spans.push(Span { within: start..end, rows, bytes: rows * row_bytes, rank, ..whole.clone() });
                    (start, rank) = (end, rank + rows);
                }
            }
            passed += last.rows as usize;
        }
        Ok(())
    }
}
