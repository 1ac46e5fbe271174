//! Chooses how an aggregate is computed over frames.
//!
//! | Call | Way | Time for `n` rows |
//! |---|---|---|
//! | one whose states merge | [`Tree`] | `n` |
//! | the same with DISTINCT, from the partition's start | a [`Tree`] of first occurrences | `n log n` |
//! | a quantile, `mode`, or a DISTINCT count or exact sum, over large frames that fit memory | [`Sweep`] | `n log n` |
//! | any other | [`Scanner`] | the sizes of the distinct frames |

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};

use super::buffer::PagedBuffer;
use super::frame::Frames;
use super::scan::{Distinct, Scanner};
use super::sweep::Sweep;
use super::tree::Tree;
use super::{Function, Marked, Page};
use crate::aggregate::{Accumulator, AggregateCall, AggregateFunction, Frame, FrameBound, FrameExclusion};
use crate::context::Context;
use crate::data::{Batch, Operator};
use crate::error::Result;
use crate::expr::{Expr, Program};

/// A sketch's state grows with its rows up to about this many, of this size.
const SKETCH_ENTRIES: usize = 2048;
const SKETCH_ENTRY_BYTES: usize = 24;

pub fn function(
    call: &AggregateCall,
    frame: &Frame,
    context: &Context,
    memory_bytes: usize,
) -> Result<Box<dyn Function>> {
    if *call == AggregateCall::count_rows() {
        return Ok(Box::new(CountRows { is_running: frame.start == FrameBound::Unbounded }));
    }
    let plain = AggregateCall { distinct: false, ..call.clone() };
    let accumulator = Accumulator::new(std::slice::from_ref(&plain))?;
    let inputs = Inputs::new(call, accumulator.inputs())?;
    let only_grows = frame.start == FrameBound::Unbounded && frame.exclusion == FrameExclusion::NoOthers;
    Ok(match (merges(call), inputs.is_distinct) {
        (true, false) => Box::new(Merged::new(call, accumulator, inputs, context, memory_bytes)),
        (true, true) if only_grows => Box::new(FirstOccurrences {
            distinct: Distinct::new(&inputs, true, context, memory_bytes / 2),
            merged: Merged::new(call, accumulator, inputs, context, memory_bytes / 8 * 3),
            counts: PagedBuffer::new(context, memory_bytes / 8),
            partition: 0,
            rows: 0,
        }),
        _ => Box::new(Scanned {
            has_long_results: call.function.is_holistic() && !is_summary(&call.function),
            buffer: PagedBuffer::new(context, memory_bytes / 4),
            scanner: Scanner::new(plain, &inputs, context, memory_bytes / 4)?,
            sweep: Sweep::new(call, &inputs, context, memory_bytes / 2),
            inputs,
            memory_bytes: context.budget.batch_bytes(),
        }),
    })
}

/// Whether the call's state is small, and can be had from those of a frame's parts.
pub fn merges(call: &AggregateCall) -> bool {
    !call.function.is_holistic() && call.required_order().is_empty()
}

fn is_summary(function: &AggregateFunction) -> bool {
    use AggregateFunction::*;
    matches!(function, Quantile(_) | Mad | Mode | MostFrequent { .. } | Entropy | Top { .. })
}

/// The columns that are kept for a call: first those that its accumulator takes.
pub struct Inputs {
    programs: Vec<Program>,
    pub types: Vec<DataType>,
    /// How many the accumulator takes.
    pub taken: usize,
    /// Where the arguments and the filter are, unless only the accumulator needs them.
    pub args: Vec<usize>,
    pub filter: Option<usize>,
    pub is_distinct: bool,
}

impl Inputs {
    fn new(call: &AggregateCall, taken: &[Expr]) -> Result<Self> {
        let is_distinct = call.distinct && !call.function.ignores_duplicates();
        let mut exprs = taken.to_vec();
        let mut place = |expr: &Expr| {
            exprs.iter().position(|known| known == expr).unwrap_or_else(|| {
                exprs.push(expr.clone());
                exprs.len() - 1
            })
        };
        let (mut args, mut filter) = (Vec::new(), None);
        if is_distinct || Sweep::suits(call) {
            (args, filter) = (call.args.iter().map(&mut place).collect(), call.filter.as_ref().map(place));
        }
        let programs = exprs.iter().map(Program::new).collect::<Result<_>>()?;
        let types = exprs.iter().map(Expr::data_type).collect();
        Ok(Self { programs, types, taken: taken.len(), args, filter, is_distinct })
    }

    fn evaluate(&self, rows: &Batch) -> Result<Batch> {
        let columns = self.programs.iter().map(|program| program.evaluate(rows));
        Ok(Batch::new(columns.collect::<Result<_>>()?, rows.rows))
    }

    fn for_accumulator(&self, mut inputs: Batch) -> Batch {
        inputs.columns.truncate(self.taken);
        inputs
    }
}

/// How many of the frames, from the first, have a total `cost` within `bytes`.
fn frames_within(frames: &Frames, bytes: usize, cost: impl Fn(usize) -> usize) -> usize {
    let mut total = 0;
    let fits = |&row: &usize| {
        total += cost(frames.size(row));
        total <= bytes
    };
    (0..frames.rows()).take_while(fits).count()
}

struct CountRows {
    is_running: bool,
}

impl Function for CountRows {
    fn evaluate(&mut self, page: &Page, frames: &Frames) -> Result<ArrayRef> {
        let before = if self.is_running { page.outside.rows_before } else { 0 };
        Ok(Arc::new(Int64Array::from_iter_values((0..frames.rows()).map(|row| (before + frames.size(row)) as i64))))
    }
}

struct Merged {
    inputs: Inputs,
    tree: Tree,
    /// The memory for the states of a page's frames, if they are sketches.
    sketch_bytes: Option<usize>,
}

impl Merged {
    fn new(
        call: &AggregateCall,
        accumulator: Accumulator,
        inputs: Inputs,
        context: &Context,
        memory_bytes: usize,
    ) -> Self {
        use AggregateFunction::*;
        let is_sketch = matches!(call.function, ApproxCountDistinct | BinCounts | Quantile(_) | Custom(_));
        let tree = Tree::new(accumulator, context, memory_bytes);
        Self { inputs, tree, sketch_bytes: is_sketch.then_some(memory_bytes / 2) }
    }
}

impl Function for Merged {
    fn push(&mut self, marked: &Marked) -> Result<()> {
        self.tree.inputs().push(self.inputs.for_accumulator(self.inputs.evaluate(&marked.rows)?))
    }

    fn most_rows(&self, frames: &Frames) -> usize {
        let cost = |size: usize| size.min(SKETCH_ENTRIES) * SKETCH_ENTRY_BYTES;
        self.sketch_bytes.map_or(usize::MAX, |bytes| frames_within(frames, bytes, cost)).min(self.tree.most_rows())
    }

    fn evaluate(&mut self, _: &Page, frames: &Frames) -> Result<ArrayRef> {
        self.tree.aggregate(frames)
    }

    fn resume(&mut self, state: Batch) {
        self.tree.earlier = Some(state);
    }

    fn clear(&mut self) {
        self.tree.clear();
    }
}

/// A frame that starts with its partition holds a value if it holds the value's first occurrence. So
/// only those go into the tree.
struct FirstOccurrences {
    distinct: Distinct,
    merged: Merged,
    /// For each row, and for the stretch's end, how many first occurrences come before. Empty until
    /// the whole stretch is pushed.
    counts: PagedBuffer,
    partition: i64,
    rows: usize,
}

impl FirstOccurrences {
    fn plant(&mut self) -> Result<()> {
        let Self { distinct, merged: Merged { inputs, tree, .. }, counts, .. } = self;
        let mut numbers = Vec::new();
        let mut fill_to = |position: usize, count: usize, is_last: bool| {
            while counts.len() + numbers.len() <= position {
                numbers.push(count as u64);
                if numbers.len() == 1024 {
                    counts.push_numbers(std::mem::take(&mut numbers))?;
                }
            }
            if is_last { counts.push_numbers(std::mem::take(&mut numbers)) } else { Ok(()) }
        };
        distinct.flush(&mut |firsts| {
            let positions = firsts.columns[inputs.types.len() + 1].as_primitive::<Int64Type>().values();
            for (&position, count) in positions.iter().zip(tree.inputs().len()..) {
                fill_to(position as usize, count, false)?;
            }
            tree.inputs().push(inputs.for_accumulator(firsts))
        })?;
        fill_to(self.rows, tree.inputs().len(), true)
    }
}

impl Function for FirstOccurrences {
    fn push(&mut self, marked: &Marked) -> Result<()> {
        let mut rows = self.merged.inputs.evaluate(&marked.rows)?;
        let partitions = marked.partition_starts.iter().map(|is_start| {
            self.partition += i64::from(is_start);
            self.partition
        });
        rows.columns.push(Arc::new(Int64Array::from_iter_values(partitions)));
        rows.columns.push(Arc::new(Int64Array::from_iter_values(self.rows as i64..(self.rows + rows.rows) as i64)));
        self.rows += rows.rows;
        self.distinct.push(rows, &mut |_| Ok(()))
    }

    fn most_rows(&self, frames: &Frames) -> usize {
        self.merged.most_rows(frames)
    }

    fn evaluate(&mut self, page: &Page, frames: &Frames) -> Result<ArrayRef> {
        if self.counts.len() == 0 {
            self.plant()?;
        }
        let ranges = self.counts.ranges(frames.0[0])?;
        self.merged.evaluate(page, &Frames(vec![&ranges]))
    }

    fn clear(&mut self) {
        self.merged.clear();
        self.counts.clear();
        self.rows = 0;
    }
}

struct Scanned {
    inputs: Inputs,
    buffer: PagedBuffer,
    scanner: Scanner,
    sweep: Option<Sweep>,
    /// Whether a result may be as large as its frame, and if so the memory for those of a page.
    has_long_results: bool,
    memory_bytes: usize,
}

impl Function for Scanned {
    fn push(&mut self, marked: &Marked) -> Result<()> {
        self.buffer.push(self.inputs.evaluate(&marked.rows)?)
    }

    fn most_rows(&self, frames: &Frames) -> usize {
        let row_bytes = self.buffer.bytes() / self.buffer.len();
        if self.has_long_results {
            frames_within(frames, self.memory_bytes, |size| size * row_bytes)
        } else {
            usize::MAX
        }
    }

    fn evaluate(&mut self, _: &Page, frames: &Frames) -> Result<ArrayRef> {
        let (rows, places) = frames.distinct();
        let swept = self.sweep.as_mut().map_or(Ok(None), |sweep| sweep.aggregate(&mut self.buffer, frames, &rows))?;
        let results = swept.map_or_else(|| self.scanner.aggregate(&mut self.buffer, frames, &rows), Ok)?;
        Ok(Batch::new(vec![results], rows.len()).take(&places.into())?.columns.remove(0))
    }

    fn clear(&mut self) {
        self.buffer.clear();
        self.scanner.clear();
        self.sweep.iter_mut().for_each(Sweep::clear);
    }
}
