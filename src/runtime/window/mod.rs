//! Window functions, over rows that a secondary sort has put in order.
//!
//! The reducer gathers a *stretch* of whole partitions: many small ones, or a giant one. It then
//! answers the calls a page of rows at a time. Whatever a call may need from other rows is on a
//! [`PagedBuffer`], which spills, so one path serves partitions of any size within the budget's
//! `operator_bytes`. Rows leave in the order in which they came.

mod aggregate;
mod boundaries;
mod buffer;
mod combiner;
mod counts;
mod frame;
mod pick;
mod rank;
mod relay;
mod scan;
mod sweep;
mod tree;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;

pub use combiner::TopCombiner;
pub use relay::Relay;

use self::boundaries::Boundaries;
pub use self::boundaries::Changes;
use self::buffer::PagedBuffer;
use self::frame::{Framer, Frames};
use crate::aggregate::{FrameBound, FrameExclusion, FrameUnit, WindowCall, WindowFunction};
use crate::context::Context;
use crate::data::{Batch, Emit, Operator};
use crate::error::Result;
use crate::job::Windowing;

/// Some rows, with a mark on each that starts a partition and on each that starts a group of peers.
#[derive(Clone)]
struct Marked {
    rows: Batch,
    partition_starts: BooleanBuffer,
    peer_starts: BooleanBuffer,
}

impl Marked {
    fn slice(&self, rows: Range<usize>) -> Self {
        Self {
            rows: self.rows.slice(rows.start, rows.len()),
            partition_starts: self.partition_starts.slice(rows.start, rows.len()),
            peer_starts: self.peer_starts.slice(rows.start, rows.len()),
        }
    }

    /// The rows, with the marks as two more columns.
    fn pack(self) -> Batch {
        let Self { mut rows, partition_starts, peer_starts } = self;
        rows.columns.extend([partition_starts, peer_starts].map(|marks| Arc::new(BooleanArray::from(marks)) as _));
        rows
    }

    fn unpack(mut rows: Batch) -> Self {
        let marks = rows.columns.split_off(rows.columns.len() - 2);
        let [partition_starts, peer_starts] = [0, 1].map(|at| marks[at].as_boolean().values().clone());
        Self { rows, partition_starts, peer_starts }
    }
}

/// What the partition has beyond the stretch, where workers share one.
#[derive(Clone, Copy, Default)]
struct Outside {
    rows_before: usize,
    rows_after: usize,
    /// Those that end before the stretch.
    peer_groups_before: usize,
}

/// The rows that are being answered. Positions count from the start of the stretch.
struct Page<'a> {
    marked: Marked,
    /// The position of the first row.
    first: usize,
    /// For each row, its partition.
    partitions: &'a [Range<usize>],
    /// For each row, its peers, if some call reads them.
    peers: &'a [Range<usize>],
    outside: Outside,
}

/// One call's way to its results.
trait Function {
    /// Takes note of the next rows of the stretch.
    fn push(&mut self, _: &Marked) -> Result<()> {
        Ok(())
    }

    /// How many of these rows may be answered at once, if large results set a limit.
    fn most_rows(&self, _: &Frames) -> usize {
        usize::MAX
    }

    /// The results of the next page, once the whole stretch is pushed.
    fn evaluate(&mut self, page: &Page, frames: &Frames) -> Result<ArrayRef>;

    /// Takes the state of the rows before the stretch, which every frame holds too.
    fn resume(&mut self, _state: Batch) {}

    /// Forgets the stretch.
    fn clear(&mut self) {}
}

/// Appends the results of a window's calls to rows that are sorted by its partition and order keys.
pub struct WindowReducer {
    partition_keys: Changes,
    /// There are none if no call tells peers apart.
    order_keys: Changes,
    /// Each with its place in `framers`, if it has a frame.
    functions: Vec<(Box<dyn Function>, Option<usize>)>,
    framers: Vec<Framer>,
    /// Whether every result follows from the rows before, so that nothing need be held.
    streams: bool,
    rows: PagedBuffer,
    partitions: Boundaries,
    peers: Option<Boundaries>,
    outside: Outside,
    context: Context,
}

impl WindowReducer {
    pub fn new(windowing: &Windowing, context: &Context) -> Result<Self> {
        let memory_bytes = context.budget.operator_bytes();
        let call_bytes = memory_bytes / 2 / windowing.calls.len().max(1);
        let (mut functions, mut framers) = (Vec::new(), Vec::<Framer>::new());
        for call in &windowing.calls {
            let has_frame = matches!(call.function, WindowFunction::Nth { .. } | WindowFunction::Aggregate(_));
            let mut framer = framers.iter().position(|framer| framer.frame == call.frame).filter(|_| has_frame);
            if has_frame && framer.is_none() {
                framer = Some(framers.len());
                framers.push(Framer::new(&call.frame, windowing.order_by.first(), context, call_bytes / 4)?);
            }
            functions.push((function(call, context, call_bytes / 4 * 3)?, framer));
        }
        let reads_peers = windowing.calls.iter().any(reads_peers);
        let streams = windowing.calls.iter().all(|call| {
            matches!(call.function, WindowFunction::RowNumber | WindowFunction::Rank | WindowFunction::DenseRank)
        });
        Ok(Self {
            partition_keys: Changes::new(windowing.partition_by.clone()),
            order_keys: Changes::new(windowing.order_by.iter().filter(|_| reads_peers).map(|&(at, _)| at).collect()),
            functions,
            framers,
            streams,
            rows: PagedBuffer::new(context, memory_bytes / 8 * 3),
            partitions: Boundaries::new(context, memory_bytes / 16),
            peers: reads_peers.then(|| Boundaries::new(context, memory_bytes / 16)),
            outside: Outside::default(),
            context: context.clone(),
        })
    }

    /// Says that the rows to come are a part of one partition. `states` are those of running totals, by call.
    fn resume(&mut self, outside: Outside, states: impl Iterator<Item = (usize, Batch)>) {
        self.outside = outside;
        states.for_each(|(call, state)| self.functions[call].0.resume(state));
    }

    fn mark(&mut self, rows: Batch) -> Marked {
        let partition_starts = self.partition_keys.starts(&rows);
        let peer_starts = &partition_starts | &self.order_keys.starts(&rows);
        Marked { rows, partition_starts, peer_starts }
    }

    fn hold(&mut self, marked: Marked) -> Result<()> {
        if marked.rows.rows == 0 {
            return Ok(());
        }
        self.partitions.push(self.rows.len(), &marked.partition_starts)?;
        if let Some(peers) = &mut self.peers {
            peers.push(self.rows.len(), &marked.peer_starts)?;
        }
        self.framers.iter_mut().try_for_each(|framer| framer.push(&marked.rows))?;
        self.functions.iter_mut().try_for_each(|(function, _)| function.push(&marked))?;
        self.rows.push(marked.pack())
    }

    /// Answers and emits the stretch.
    fn drain(&mut self, emit: &mut Emit) -> Result<()> {
        let end = self.rows.len();
        for boundaries in std::iter::once(&mut self.partitions).chain(&mut self.peers) {
            boundaries.starts.push_numbers(vec![end as u64])?;
        }
        for index in 0..self.rows.pages() {
            let (first, rows) = self.rows.page(index)?;
            self.answer(first, &Marked::unpack(rows), emit)?;
        }
        self.rows.clear();
        std::iter::once(&mut self.partitions).chain(&mut self.peers).for_each(Boundaries::clear);
        self.framers.iter_mut().for_each(Framer::clear);
        self.functions.iter_mut().for_each(|(function, _)| function.clear());
        Ok(())
    }

    fn answer(&mut self, first: usize, marked: &Marked, emit: &mut Emit) -> Result<()> {
        let partitions = self.partitions.next_ranges(&marked.partition_starts)?;
        let peers = self.peers.as_mut().map_or(Ok(Vec::new()), |peers| peers.next_ranges(&marked.peer_starts))?;
        let page =
            Page { marked: marked.clone(), first, partitions: &partitions, peers: &peers, outside: self.outside };
        let frames = self.framers.iter_mut().map(|framer| framer.frames(&page, self.peers.as_mut()));
        let frames = frames.collect::<Result<Vec<_>>>()?;
        let frames_of = |framer: &Option<usize>, rows: Range<usize>| {
            Frames(framer.iter().flat_map(|&at| &frames[at]).map(|part| &part[rows.clone()]).collect())
        };
        let mut done = 0;
        while done < marked.rows.rows {
            self.context.check_cancelled()?;
            let rest = done..marked.rows.rows;
            let limits =
                self.functions.iter().map(|(function, framer)| function.most_rows(&frames_of(framer, rest.clone())));
            let rows = done..done + limits.fold(rest.len(), usize::min).max(1);
            let page = Page {
                marked: marked.slice(rows.clone()),
                first: first + done,
                partitions: &partitions[rows.clone()],
                peers: peers.get(rows.clone()).unwrap_or_default(),
                outside: self.outside,
            };
            let mut output = page.marked.rows.clone();
            for (function, framer) in &mut self.functions {
                output.columns.push(function.evaluate(&page, &frames_of(framer, rows.clone()))?);
            }
            emit(output)?;
            done = rows.end;
        }
        Ok(())
    }
}

impl Operator for WindowReducer {
    fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()> {
        if self.streams {
            let page =
                Page { marked: self.mark(batch.clone()), first: 0, partitions: &[], peers: &[], outside: self.outside };
            let mut output = batch;
            for (function, _) in &mut self.functions {
                output.columns.push(function.evaluate(&page, &Frames(Vec::new()))?);
            }
            return emit(output);
        }
        for rows in batch.chunks(self.rows.rows_in_a_page(&batch)) {
            let marked = self.mark(rows);
            // The last partition may go on in the next batch.
            let open = marked.partition_starts.set_indices().last();
            if let Some(open) = open {
                self.hold(marked.slice(0..open))?;
                self.drain(emit)?;
            }
            self.hold(marked.slice(open.unwrap_or(0)..marked.rows.rows))?;
        }
        Ok(())
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        self.partition_keys.reset();
        self.drain(emit)
    }
}

fn function(call: &WindowCall, context: &Context, memory_bytes: usize) -> Result<Box<dyn Function>> {
    use WindowFunction::*;
    Ok(match &call.function {
        RowNumber => Box::new(rank::RowNumber::default()),
        Rank => Box::new(rank::Rank::default()),
        DenseRank => Box::new(rank::DenseRank::default()),
        PercentRank => Box::new(rank::PercentRank),
        CumeDist => Box::new(rank::CumeDist),
        Ntile { buckets } => Box::new(rank::Ntile::new(buckets)?),
        Shift { value, offset, default, backward, ignore_nulls } => {
            let values = pick::Values::new(value, *ignore_nulls, context, memory_bytes)?;
            Box::new(pick::Shift::new(values, offset, default, *backward)?)
        }
        Nth { value, n, backward, ignore_nulls } => {
            Box::new(pick::Nth::new(pick::Values::new(value, *ignore_nulls, context, memory_bytes)?, n, *backward)?)
        }
        Aggregate(aggregate) => aggregate::function(aggregate, &call.frame, context, memory_bytes)?,
    })
}

fn reads_peers(call: &WindowCall) -> bool {
    use WindowFunction::*;
    let frame = &call.frame;
    match call.function {
        Rank | DenseRank | PercentRank | CumeDist => true,
        RowNumber | Ntile { .. } | Shift { .. } => false,
        Nth { .. } | Aggregate(_) => {
            let is_bounded = frame.start != FrameBound::Unbounded || frame.end != FrameBound::Unbounded;
            matches!(frame.exclusion, FrameExclusion::Group | FrameExclusion::Ties)
                || frame.unit != FrameUnit::Rows && is_bounded
        }
    }
}
