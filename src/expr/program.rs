//! Expressions compiled for evaluation.
//!
//! A branch of CASE, COALESCE, AND or OR never fails on a row that does not reach it. A subtree
//! that reads one coded column runs on its dictionary, and a costly one once for each distinct text.
//! Memory is a few columns, each within the [`limit`].

use std::sync::{Arc, OnceLock};

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::FilterBuilder;
use arrow::datatypes::{DataType, Int32Type, UInt32Type};

use super::args::Args;
use super::function::{self, Builtin, Kernel};
use super::gather::{broadcast, chain, holds_lists, is_shared, share, unshare};
use super::lambda::{Lambda, takes_lambda};
use super::limit::{self, Slicer};
use super::member::Members;
use super::memo::{ByDictionary, ByText};
use super::tree::{Comparison, Expr};
use super::{bits, cast, order};
use crate::data::types::TEXT;
use crate::data::views::Substrings;
use crate::data::{Batch, column_bytes, concat, plain};
use crate::error::{ErrorKind, Result};

/// The columns of more arguments than this are held to the limit together, and not only each by itself.
const FEW_ARGUMENTS: usize = 4;

/// An expression over the columns of a batch, by position. Threads may share it.
pub struct Program {
    root: Node,
    data_type: DataType,
    slicer: Slicer,
}

impl Program {
    pub fn new(expr: &Expr) -> Result<Self> {
        Self::unfolded(&expr.clone().fold())
    }

    fn unfolded(expr: &Expr) -> Result<Self> {
        Ok(Self { root: Node::new(expr, false)?, data_type: expr.data_type(), slicer: Slicer::default() })
    }

    /// The one row of an expression that reads no column.
    pub(super) fn evaluate_constant(expr: &Expr) -> Result<ArrayRef> {
        Node::new(expr, true)?.evaluate(&Batch::new(Vec::new(), 1))
    }

    /// The value for each row. Text may be coded. What it is computed from is bounded in size, but the
    /// result is not: a [`Projection`](super::Projection) bounds that too.
    pub fn evaluate(&self, batch: &Batch) -> Result<ArrayRef> {
        match self.root.step {
            _ if batch.rows == 0 => return Ok(new_empty_array(&self.data_type)),
            Step::Column(at) if !is_shared(&batch.columns[at]) => return Ok(batch.columns[at].clone()),
            _ => {}
        }
        let mut slices = Vec::new();
        self.slicer.run(batch, &|rows| self.evaluate_whole(rows), &mut |_, slice| {
            slices.push(slice);
            Ok(())
        })?;
        concat(&slices)
    }

    /// As [`Self::evaluate`], for a caller that cuts the batch if the result is too large.
    pub(super) fn evaluate_whole(&self, batch: &Batch) -> Result<ArrayRef> {
        broadcast(&self.root.evaluate(batch)?, batch.rows)
    }

    /// Whether the condition is true in each row, with no NULLs.
    pub fn select(&self, batch: &Batch) -> Result<BooleanArray> {
        let select = |rows: &Batch| self.root.truth(rows, &BooleanBuffer::new_set(rows.rows), Nulls::AreFalse);
        let mut selected = BooleanBufferBuilder::new(batch.rows);
        self.slicer.run(batch, &select, &mut |_, truth| {
            selected.append_buffer(&truth.true_rows());
            Ok(())
        })?;
        Ok(selected.finish().into())
    }

    /// A lambda's body, whose results together are the items of lists.
    fn evaluate_items(&self, items: &Batch) -> Result<ArrayRef> {
        let (mut slices, mut bytes) = (vec![new_empty_array(&self.data_type)], 0);
        if items.rows > 0 {
            slices.clear();
            self.slicer.run(items, &|rows| self.evaluate_whole(rows), &mut |_, slice| {
                bytes += column_bytes(&slice);
                slices.push(slice);
                limit::check(bytes)
            })?;
        }
        concat(&slices)
    }
}

struct Node {
    step: Step,
    /// The columns that the subtree reads, ascending.
    columns: Vec<usize>,
    can_fail: bool,
    /// Whether it costs more for a row than picking the row out of its batch does.
    is_costly: bool,
    reuse: Reuse,
}

/// What spares the largest subtree that reads no column, or only one, from running for every row.
enum Reuse {
    Nothing,
    /// A constant that was too large to fold, or that may fail.
    Constant(OnceLock<ArrayRef>),
    /// The column is text, or holds lists.
    Distinct(ByDictionary, Option<Box<ByText>>),
}

enum Step {
    Column(usize),
    Literal(ArrayRef),
    Cast {
        input: Box<Node>,
        to: DataType,
        or_null: bool,
    },
    Compare(Comparison, Box<[Node; 2]>),
    /// OR if the `decisive` answer is true, AND if it is false.
    Connective {
        parts: Vec<Node>,
        decisive: bool,
    },
    Not(Box<Node>),
    IsNull(Box<Node>),
    InList(Box<Node>, Members),
    /// Conditions and results in turn, then the ELSE.
    Case(Vec<Node>),
    Coalesce(Vec<Node>),
    Try(Box<Node>, DataType),
    Lambda(Box<Node>, Box<(Lambda, Program)>),
    Call {
        kernel: Kernel,
        args: Vec<Node>,
        to: DataType,
        is_volatile: bool,
        shares_lists: bool,
    },
}

/// Whether the caller tells a NULL condition from a false one.
#[derive(Clone, Copy, PartialEq)]
enum Nulls {
    Matter,
    AreFalse,
}

/// A condition's answers, one for each row of a batch.
struct Truth(BooleanArray);

impl Truth {
    fn true_rows(&self) -> BooleanBuffer {
        self.0.nulls().map_or_else(|| self.0.values().clone(), |nulls| self.0.values() & nulls.inner())
    }
}

impl Node {
    /// `is_reused` says that an ancestor has a [`Reuse`].
    fn new(expr: &Expr, is_reused: bool) -> Result<Self> {
        let (mut columns, mut column_type, mut is_costly, mut has_costly_call) = (Vec::new(), None, false, false);
        let mut is_custom = false;
        expr.walk(&mut |part| match part {
            Expr::Column(column, data_type) => {
                columns.push(*column);
                column_type = Some(data_type.clone());
            }
            Expr::Call { name, .. } => {
                is_costly = true;
                has_costly_call |= function::find(name).is_ok_and(|function| function.is_costly);
            }
            Expr::Custom { .. } => (is_costly, is_custom) = (true, true),
            Expr::Cast { .. } | Expr::InList { .. } => is_costly = true,
            _ => {}
        });
        columns.sort_unstable();
        columns.dedup();
        let reuse = match column_type {
            _ if is_reused || matches!(expr, Expr::Column(..) | Expr::Literal(_)) => Reuse::Nothing,
            // A program's function sees only values that some row has.
            _ if is_custom => Reuse::Nothing,
            None if expr.is_constant() => Reuse::Constant(OnceLock::new()),
            Some(input) if columns.len() == 1 && (input == TEXT || holds_lists(&input)) && !expr.is_volatile() => {
                Reuse::Distinct(ByDictionary::default(), (has_costly_call && input == TEXT).then(Box::default))
            }
            _ => Reuse::Nothing,
        };
        let child = |child: &Expr| match reuse {
            Reuse::Nothing | Reuse::Distinct(..) if !columns.is_empty() && child.is_constant() => {
                Self::new(child, false)
            }
            Reuse::Nothing => Self::new(child, is_reused),
            _ => Self::new(child, true),
        };
        let children = || expr.children().into_iter().map(child).collect::<Result<Vec<_>>>();
        let step = match expr {
            Expr::Column(column, _) => Step::Column(*column),
            Expr::Literal(scalar) => Step::Literal(scalar.repeat(1)?),
            Expr::Cast { input, to, or_null } => {
                Step::Cast { input: child(input)?.into(), to: to.clone(), or_null: *or_null }
            }
            Expr::Compare { op, left, right } => Step::Compare(*op, [child(left)?, child(right)?].into()),
            Expr::And(_) => Step::Connective { parts: children()?, decisive: false },
            Expr::Or(_) => Step::Connective { parts: children()?, decisive: true },
            Expr::Not(input) => Step::Not(child(input)?.into()),
            Expr::IsNull(input) => Step::IsNull(child(input)?.into()),
            Expr::InList { input, values } => {
                Step::InList(child(input)?.into(), Members::new(values, &input.data_type())?)
            }
            Expr::Case { .. } => Step::Case(children()?),
            Expr::Coalesce(_) => Step::Coalesce(children()?),
            Expr::Call { name, args, data_type } if name == "try" => {
                Step::Try(child(&args[0])?.into(), data_type.clone())
            }
            Expr::Call { name, args, .. } if takes_lambda(name) => {
                let lambda = Lambda::new(name, args)?;
                let body = Program::unfolded(&lambda.body)?;
                Step::Lambda(child(&args[0])?.into(), (lambda, body).into())
            }
            Expr::Call { name, args, data_type } => {
                let function = function::find(name)?;
                let (kernel, &Builtin { is_volatile, shares_lists, .. }) = (function.kernel(args)?, function);
                Step::Call { kernel, args: children()?, to: data_type.clone(), is_volatile, shares_lists }
            }
            Expr::Custom { function, data_type, .. } => {
                let (is_volatile, function) = (function.code.is_volatile(), function.clone());
                let kernel: Kernel = Box::new(move |args| super::custom::evaluate(&function, args));
                Step::Call { kernel, args: children()?, to: data_type.clone(), is_volatile, shares_lists: false }
            }
        };
        Ok(Self { step, columns, can_fail: expr.can_fail_or_overflow(), is_costly, reuse })
    }

    /// A value for each row of a batch that is not empty, or one for all. Text may be coded.
    fn evaluate(&self, batch: &Batch) -> Result<ArrayRef> {
        unshare(self.shared(batch)?)
    }

    /// As [`Self::evaluate`], and lists may be shared.
    fn shared(&self, batch: &Batch) -> Result<ArrayRef> {
        self.reused(batch)?.map_or_else(|| self.run(batch), Ok)
    }

    fn plain(&self, batch: &Batch) -> Result<ArrayRef> {
        Ok(plain(&self.evaluate(batch)?))
    }

    fn run(&self, batch: &Batch) -> Result<ArrayRef> {
        Ok(match &self.step {
            Step::Column(column) => batch.columns[*column].clone(),
            Step::Literal(value) => value.clone(),
            Step::Cast { input, to, or_null } => cast::convert(&input.evaluate(batch)?, to, *or_null)?,
            Step::Compare(op, sides) => {
                Arc::new(order::compare(*op, &sides[0].plain(batch)?, &sides[1].plain(batch)?)?)
            }
            Step::Connective { parts, decisive } => Arc::new(connect(parts, *decisive, batch, Nulls::Matter)?),
            Step::Not(input) => Arc::new(arrow::compute::not(&booleans(&input.evaluate(batch)?))?),
            Step::IsNull(input) => Arc::new(arrow::compute::is_null(&input.evaluate(batch)?)?),
            Step::InList(input, members) => Arc::new(members.contain(&input.plain(batch)?)?),
            Step::Case(parts) => case(parts, batch)?,
            Step::Coalesce(parts) => coalesce(parts, batch)?,
            Step::Try(input, to) => input.or_null(batch, to)?,
            Step::Lambda(lists, lambda) => {
                lambda.0.apply(&lists.evaluate(batch)?, batch, &|items| lambda.1.evaluate_items(items))?
            }
            Step::Call { kernel, args, to, is_volatile, shares_lists } => {
                let (mut columns, mut bytes) = (Vec::with_capacity(args.len()), 0);
                for arg in args {
                    let column =
                        if *shares_lists && columns.is_empty() { arg.shared(batch) } else { arg.evaluate(batch) }?;
                    let column = if is_shared(&column) { column } else { plain(&column) };
                    if args.len() > FEW_ARGUMENTS && arg.is_costly && column.len() > 1 {
                        bytes += column_bytes(&column);
                        limit::check(bytes)?;
                    }
                    columns.push(column);
                }
                let varies = *is_volatile || columns.iter().any(|column| column.len() > 1);
                kernel(&Args { columns: &columns, rows: if varies { batch.rows } else { 1 }, to })?
            }
        })
    }

    /// The value, with NULL in the rows that fail. Those are found by halving the batch.
    fn or_null(&self, batch: &Batch, to: &DataType) -> Result<ArrayRef> {
        match self.evaluate(batch) {
            Ok(values) => broadcast(&values, batch.rows),
            Err(error) if matches!(error.kind(), ErrorKind::Internal | ErrorKind::Memory) => Err(error),
            Err(_) if batch.rows == 1 => Ok(new_null_array(to, 1)),
            Err(_) => {
                let halves = [0..batch.rows / 2, batch.rows / 2..batch.rows].map(|rows| {
                    let mut half = Batch { columns: batch.columns.clone(), rows: rows.len() };
                    self.columns
                        .iter()
                        .for_each(|&at| half.columns[at] = batch.columns[at].slice(rows.start, rows.len()));
                    self.or_null(&half, to)
                });
                concat(&halves.into_iter().collect::<Result<Vec<_>>>()?)
            }
        }
    }

    /// The result from what was computed for other rows, if that is less work.
    fn reused(&self, batch: &Batch) -> Result<Option<ArrayRef>> {
        let (by_dictionary, by_text) = match &self.reuse {
            Reuse::Nothing => return Ok(None),
            Reuse::Constant(value) => {
                if value.get().is_none() {
                    _ = value.set(limit::within(None, || self.run(&Batch::new(Vec::new(), 1)))?);
                }
                return Ok(value.get().cloned());
            }
            Reuse::Distinct(by_dictionary, by_text) => (by_dictionary, by_text),
        };
        let column = &batch.columns[self.columns[0]];
        let run = |values: ArrayRef| {
            let mut rows = Batch { columns: batch.columns.clone(), rows: values.len() };
            rows.columns[self.columns[0]] = values;
            broadcast(&plain(&unshare(self.run(&rows)?)?), rows.rows)
        };
        if let Some(coded) = column.as_dictionary_opt::<Int32Type>() {
            let (values, is_text) = (coded.values(), !is_shared(column));
            // Text has its NULLs only in the codes. A failure is passed over, since no row may use its value.
            let null = || new_null_array(&TEXT, 1);
            let compute = || run(if is_text { chain(&[values.clone(), null()]).ok()?.0 } else { values.clone() }).ok();
            if let Some(results) = by_dictionary.results(values, batch.rows, &compute) {
                let mut codes = coded.keys().values().clone();
                if let Some(nulls) = coded.nulls().filter(|nulls| is_text && nulls.null_count() > 0) {
                    let code_of_null = values.len() as i32;
                    codes =
                        codes.iter().zip(nulls).map(|(&code, valid)| if valid { code } else { code_of_null }).collect();
                }
                return look_up(&results, &UInt32Array::new(codes.into_inner().into(), None)).map(Some);
            }
        }
        by_text.as_ref().map_or(Ok(None), |by_text| by_text.results(&plain(column), &run))
    }

    /// The value for just the `wanted` rows, in their order, or one for all. There must be some.
    fn on_rows(&self, batch: &Batch, wanted: &BooleanBuffer) -> Result<ArrayRef> {
        if !wanted.has_false() || matches!(self.step, Step::Literal(_)) {
            return self.evaluate(batch);
        }
        let filter = FilterBuilder::new(&wanted.clone().into()).build();
        // The columns that are not read keep their places, and their old length.
        let mut subset = Batch { columns: batch.columns.clone(), rows: filter.count() };
        for &column in &self.columns {
            subset.columns[column] = filter.filter(&batch.columns[column])?;
        }
        self.evaluate(&subset)
    }

    /// Whether to run on every row of a batch when only `wanted` of them matter.
    fn runs_on_all(&self, wanted: usize, rows: usize) -> bool {
        wanted == rows || !self.can_fail && wanted * if self.is_costly { 2 } else { 16 } >= rows
    }

    /// The condition for every row. The answers outside `wanted` are arbitrary.
    fn truth(&self, batch: &Batch, wanted: &BooleanBuffer, nulls: Nulls) -> Result<Truth> {
        let count = wanted.count_set_bits();
        if count == 0 {
            return Ok(Truth(wanted.clone().into()));
        }
        if !self.runs_on_all(count, batch.rows) {
            let answers = booleans(&broadcast(&self.on_rows(batch, wanted)?, count)?);
            let nulls = answers.nulls().map(|nulls| NullBuffer::new(scatter(nulls.inner(), wanted)));
            return Ok(Truth(BooleanArray::new(scatter(answers.values(), wanted), nulls)));
        }
        Ok(Truth(match (self.reused(batch)?, &self.step) {
            (Some(answers), _) => booleans(&broadcast(&answers, batch.rows)?),
            (None, Step::Connective { parts, decisive }) => connect(parts, *decisive, batch, nulls)?,
            (None, _) => booleans(&broadcast(&self.run(batch)?, batch.rows)?),
        }))
    }
}

/// A condition's column, which an untyped NULL may be.
fn booleans(column: &ArrayRef) -> BooleanArray {
    column.as_boolean_opt().cloned().unwrap_or_else(|| BooleanArray::new_null(column.len()))
}

/// Moves the `bits` to the places that are set in `places`.
fn scatter(bits: &BooleanBuffer, places: &BooleanBuffer) -> BooleanBuffer {
    let mut bytes = vec![0u8; places.len().div_ceil(8)];
    for (place, bit) in places.set_indices().zip(bits) {
        bytes[place / 8] |= u8::from(bit) << (place % 8);
    }
    BooleanBuffer::new(bytes.into(), 0, places.len())
}

/// The `values` at `positions`, which hold no NULL. Text is coded, and lists are shared, if that makes them smaller.
fn look_up(values: &ArrayRef, positions: &PrimitiveArray<UInt32Type>) -> Result<ArrayRef> {
    let flags = |bits: &BooleanBuffer| bits::look_up_bits(bits, positions.values());
    let nulls = || values.nulls().map(|nulls| NullBuffer::new(flags(nulls.inner()))).filter(|n| n.null_count() > 0);
    if let Some(answers) = values.as_boolean_opt() {
        return Ok(Arc::new(BooleanArray::new(flags(answers.values()), nulls())));
    }
    let Some(texts) = values.as_string_view_opt().filter(|texts| 2 * texts.len() <= positions.len()) else {
        return share(values, positions);
    };
    let dictionary = match texts.nulls() {
        Some(_) => {
            let mut dictionary = Substrings::new(texts, texts.len());
            (0..texts.len()).for_each(|row| dictionary.push(&dictionary.whole(row), 0..texts.value(row).len()));
            dictionary.finish(None)
        }
        None => values.clone(),
    };
    let codes = Int32Array::new(positions.values().inner().clone().into(), nulls());
    Ok(Arc::new(DictionaryArray::try_new(codes, dictionary)?))
}

fn connect(parts: &[Node], decisive: bool, batch: &Batch, nulls: Nulls) -> Result<BooleanArray> {
    let mut open = BooleanBuffer::new_set(batch.rows);
    let mut known = None;
    for part in parts {
        let truth = part.truth(batch, &open, nulls)?;
        let undecided = match (decisive, truth.0.nulls()) {
            (true, _) => !&truth.true_rows(),
            (false, Some(valid)) if nulls == Nulls::Matter => truth.0.values() | &!valid.inner(),
            (false, _) => truth.true_rows(),
        };
        open = &open & &undecided;
        known = NullBuffer::union(known.as_ref(), truth.0.nulls().filter(|_| nulls == Nulls::Matter));
    }
    let valid = known.map(|known| NullBuffer::new(known.inner() | &!&open));
    Ok(BooleanArray::new(if decisive { !&open } else { open }, valid))
}

/// Builds a column whose rows come from several branches.
struct Branches<'a> {
    batch: &'a Batch,
    values: Vec<ArrayRef>,
    /// Where each row is among all of `values`.
    positions: Vec<u32>,
    /// The rows that no branch has taken.
    open: BooleanBuffer,
}

impl<'a> Branches<'a> {
    fn new(batch: &'a Batch) -> Self {
        Self { batch, values: Vec::new(), positions: vec![0; batch.rows], open: BooleanBuffer::new_set(batch.rows) }
    }

    /// Gives the `wanted` rows the value of `node`, which it returns.
    fn take(&mut self, node: &Node, wanted: &BooleanBuffer) -> Result<Option<ArrayRef>> {
        let count = wanted.count_set_bits();
        if count == 0 {
            return Ok(None);
        }
        let start = self.values.iter().map(|values| values.len() as u32).sum::<u32>();
        let values = if node.runs_on_all(count, self.batch.rows) {
            node.evaluate(self.batch)
        } else {
            node.on_rows(self.batch, wanted)
        }?;
        let rows = wanted.set_indices();
        match values.len() {
            1 => rows.for_each(|row| self.positions[row] = start),
            all if all == self.batch.rows => rows.for_each(|row| self.positions[row] = start + row as u32),
            _ => rows.zip(start..).for_each(|(row, position)| self.positions[row] = position),
        }
        self.open = &self.open & &!wanted;
        self.values.push(values.clone());
        Ok(Some(values))
    }

    fn finish(mut self) -> Result<ArrayRef> {
        if self.values.len() == 1 {
            return Ok(self.values.remove(0));
        }
        look_up(&plain(&chain(&self.values)?.0), &self.positions.into())
    }
}

fn case(parts: &[Node], batch: &Batch) -> Result<ArrayRef> {
    let mut branches = Branches::new(batch);
    for branch in parts.chunks(2) {
        let mut wanted = branches.open.clone();
        if let [condition, _] = branch {
            wanted = &wanted & &condition.truth(batch, &wanted, Nulls::AreFalse)?.true_rows();
        }
        branches.take(&branch[branch.len() - 1], &wanted)?;
    }
    branches.finish()
}

fn coalesce(parts: &[Node], batch: &Batch) -> Result<ArrayRef> {
    let mut branches = Branches::new(batch);
    for part in parts {
        let wanted = branches.open.clone();
        let Some(valid) = branches.take(part, &wanted)?.and_then(|values| values.logical_nulls()) else { break };
        let missing = !valid.inner();
        branches.open = match missing.len() {
            1 if missing.value(0) => wanted,
            1 => break,
            all if all == batch.rows => &missing & &wanted,
            _ => scatter(&missing, &wanted),
        };
    }
    branches.finish()
}
