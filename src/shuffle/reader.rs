//! The reduce side of a shuffle: gathers buckets from every run.
//!
//! Buckets are read in *spans* of about the cache's size. A span's rows come run after run, so
//! equal keys are in input order. A worker holds one span, or sorts it externally if it is too large.

use std::ops::Range;
use std::sync::Mutex;

use super::keys::SortColumn;
use super::map_output::Run;
use super::sampler::Sampler;
use super::sizing::{self, ROW_OVERHEAD_BYTES};
use super::sort::RowSorter;
use super::sorter::{Sorter, emit_sorted};
use super::store::BucketSize;
use super::writer::Bucketing;
use crate::context::Context;
use crate::data::{Batch, Emit, Operator};
use crate::error::Result;
use crate::memory::{Lease, Pool};
use crate::spill::segment::{self, Codec};

/// Offsets within one batch have 31 bits.
const MOST_BATCH_BYTES: usize = i32::MAX as usize;

/// The output of all map tasks.
pub struct Shuffled {
    pub(super) codec: Codec,
    pub(super) bucketing: Bucketing,
    pub(super) context: Context,
    pub(super) pool: Pool,
    pub(super) sampler: Mutex<Sampler>,
    /// In input order.
    pub(super) runs: Vec<Run>,
    pub(super) buckets: Vec<BucketSize>,
    pub(super) constant: Vec<bool>,
}

/// Neighbouring buckets, or the share that some runs have of one constant bucket.
#[derive(Debug, Clone)]
pub struct Span {
    pub buckets: Range<usize>,
    runs: Range<usize>,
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
    pub fn bucket_count(&self) -> usize {
        self.buckets.len()
    }

    pub fn rows_of(&self, bucket: usize) -> usize {
        self.buckets[bucket].rows
    }

    pub fn rows(&self) -> usize {
        self.buckets.iter().map(|bucket| bucket.rows).sum()
    }

    /// The bytes of all segments, before any compression.
    pub fn bytes(&self) -> usize {
        self.buckets.iter().map(|bucket| bucket.bytes).sum()
    }

    pub fn has_spilled(&self) -> bool {
        self.runs.iter().any(Run::is_spilled)
    }

    /// The memory that a reducer needs for rows of this size: the segments, and their decoded columns.
    pub(super) fn reduce_bytes(&self, size: BucketSize) -> usize {
        let width: usize = self.codec.types().iter().map(|data_type| data_type.primitive_width().unwrap_or(16)).sum();
        size.bytes + size.rows * (width + ROW_OVERHEAD_BYTES)
    }

    /// The span of exactly these buckets.
    pub fn span(&self, buckets: Range<usize>, rank: usize) -> Span {
        let sizes = &self.buckets[buckets.clone()];
        let size = BucketSize { rows: sizes.iter().map(|s| s.rows).sum(), bytes: sizes.iter().map(|s| s.bytes).sum() };
        let constant = buckets.len() == 1 && self.constant[buckets.start];
        let runs = 0..self.runs.len();
        Span { buckets, runs, rows: size.rows, bytes: self.reduce_bytes(size), constant, rank, bucket_rank: rank }
    }

    /// Spans that cover all rows in order. With `split_bytes`, a larger constant bucket becomes
    /// several, so that workers can share a hot key.
    pub fn spans(&self, split_bytes: Option<usize>) -> Result<Vec<Span>> {
        let target_bytes = sizing::bucket_bytes(&self.context.budget);
        let (mut spans, mut rank) = (Vec::<Span>::new(), 0);
        for bucket in (0..self.buckets.len()).filter(|&bucket| self.buckets[bucket].rows > 0) {
            let span = self.span(bucket..bucket + 1, rank);
            rank += span.rows;
            match (spans.last_mut(), split_bytes) {
                (Some(last), _) if last.bytes + span.bytes <= target_bytes && last.runs == span.runs => {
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
        let mut span = Span { runs: 0..0, rows: 0, ..whole.clone() };
        for (at, run) in self.runs.iter().enumerate() {
            span.rows += run.extent(whole.buckets.start)?.rows as usize;
            (span.runs.end, span.bytes) = (at + 1, whole.bytes / whole.rows * span.rows);
            if span.bytes >= split_bytes || at + 1 == self.runs.len() && span.rows > 0 {
                spans.push(span.clone());
                span = Span { runs: at + 1..at + 1, rows: 0, rank: span.rank + span.rows, ..span };
            }
        }
        Ok(())
    }

    /// Room for all of `span` at once, if there is any. What a worker's own share lacks is leased,
    /// twice over, since an operator may copy the rows.
    pub fn room_for(&self, span: &Span) -> Option<Lease> {
        let lacking = span.bytes.saturating_sub(self.context.budget.reader_bytes());
        self.pool.lease(2 * lacking, 0).filter(|_| span.bytes <= MOST_BATCH_BYTES)
    }

    /// Emits the span's rows, unsorted, in batches that end with the segment that passes `batch_bytes`.
    pub fn read(&self, span: &Span, batch_bytes: usize, emit: &mut Emit) -> Result<()> {
        self.read_runs(&self.runs[span.runs.clone()], span.buckets.clone(), batch_bytes, emit)
    }

    pub(super) fn read_runs(
        &self,
        runs: &[Run],
        buckets: Range<usize>,
        batch_bytes: usize,
        emit: &mut Emit,
    ) -> Result<()> {
        let (mut segments, mut bytes, row_bytes) = (Vec::new(), 0, self.reduce_bytes(BucketSize { rows: 1, bytes: 0 }));
        for run in runs {
            self.context.check_cancelled()?;
            run.read(buckets.clone(), batch_bytes, &mut |segment| {
                bytes += segment.len() + segment::rows(&segment) * row_bytes;
                segments.push(segment);
                if bytes <= batch_bytes {
                    return Ok(());
                }
                bytes = 0;
                emit(self.codec.decode(&std::mem::take(&mut segments))?)
            })?;
        }
        if segments.is_empty() { Ok(()) } else { emit(self.codec.decode(&segments)?) }
    }

    /// Emits the span's rows in stable order by `keys`, which must start with those that divide the buckets.
    pub fn read_sorted(&self, span: &Span, keys: &[SortColumn], sorter: &mut RowSorter, emit: &mut Emit) -> Result<()> {
        let budget = self.context.budget;
        let batch_bytes = budget.batch_bytes();
        let settled = match &self.bucketing {
            Bucketing::Hash { keys: hashed, .. } => span.constant && keys.len() == hashed.len(),
            Bucketing::Range { keys: ranged, .. } => span.constant && keys.len() == ranged.len(),
        };
        if settled {
            self.read(span, batch_bytes, &mut |rows: Batch| emit_sorted(sorter, &rows, &[], batch_bytes, emit))
        } else if let Some(_room) = self.room_for(span) {
            // Buffers that need a lease must not outlast it.
            let sorter = if span.bytes > budget.reader_bytes() { &mut RowSorter::default() } else { sorter };
            self.read(span, usize::MAX, &mut |rows| emit_sorted(sorter, &rows, keys, batch_bytes, emit))
        } else {
            let mut sorter =
                Sorter::new(self.codec.types().to_vec(), keys.to_vec(), budget.reader_bytes(), &self.context);
            self.read(span, batch_bytes, &mut |rows| sorter.push(rows, emit))?;
            sorter.flush(emit)
        }
    }
}
