//! The map's work on each batch: filters, projections, unnesting, and a user's code.

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array, new_null_array};
use arrow::datatypes::DataType;

use super::in_place::InPlaceReducer;
use super::tasks::{FnWorker, Opened};
use super::transform::Transformer;
use crate::context::Context;
use crate::data::{Batch, Emit, Operator, Tasks, Value, Worker, column_bytes};
use crate::error::Result;
use crate::expr::{self, Expr, Program, Projection};
use crate::job::{Action, InPlace, Step};
use crate::memory::Budget;

/// Tasks whose batches go through some steps, in order. A task is a step's partition: what a step holds
/// back comes out when the task ends.
pub struct Stepped<'a> {
    input: Opened<'a>,
    steps: Vec<Compiled<'a>>,
    context: Context,
}

/// What all workers share of a step.
enum Compiled<'a> {
    Filter(Program, &'a [usize]),
    Reduce(&'a InPlace),
    /// One projection, or an expansion's several.
    Project(Vec<Projection>),
    /// With whether a projection follows, which needs no copy of a list that is kept.
    Unnest(Projection, &'a [usize], bool),
    Transform(Transformer<'a>),
}

pub fn programs(exprs: &[Expr]) -> Result<Vec<Program>> {
    exprs.iter().map(Program::new).collect()
}

pub fn evaluate(programs: &[Program], batch: &Batch) -> Result<Vec<ArrayRef>> {
    programs.iter().map(|program| program.evaluate(batch)).collect()
}

impl<'a> Stepped<'a> {
    pub fn over(input: Opened<'a>, steps: &'a [Step], context: &Context) -> Result<Opened<'a>> {
        if steps.is_empty() {
            return Ok(input);
        }
        let compile = |(at, step): (usize, &'a Step)| {
            Ok(match &step.action {
                Action::Filter { predicate, keep } => Compiled::Filter(Program::new(predicate)?, keep),
                Action::Reduce(step) => Compiled::Reduce(step),
                Action::Project(exprs) => Compiled::Project(vec![Projection::new(exprs)?]),
                Action::Expand(copies) => {
                    Compiled::Project(copies.iter().map(|exprs| Projection::new(exprs)).collect::<Result<_>>()?)
                }
                Action::Transform(step) => Compiled::Transform(Transformer::new(step, context)?),
                Action::Unnest { lists, keep } => {
                    let is_projected = steps.get(at + 1).is_some_and(|next| matches!(next.action, Action::Project(_)));
                    Compiled::Unnest(Projection::new(lists)?, keep, is_projected)
                }
            })
        };
        Ok(Box::new(Self {
            input,
            steps: steps.iter().enumerate().map(compile).collect::<Result<_>>()?,
            context: context.clone(),
        }))
    }
}

impl Compiled<'_> {
    /// One worker's state for the step.
    fn operator<'a>(&'a self, context: &'a Context) -> Result<Box<dyn Operator + 'a>> {
        let budget = &context.budget;
        Ok(match self {
            Self::Filter(predicate, keep) => {
                stateless(|batch, emit| emit(batch.select(keep).filter(&predicate.select(&batch)?)?))
            }
            Self::Reduce(step) => Box::new(InPlaceReducer::new(step, context)?),
            Self::Project(copies) => stateless(|batch, emit| {
                copies.iter().try_for_each(|copy| copy.run(&batch, budget.batch_bytes(), &mut |_, result| emit(result)))
            }),
            Self::Transform(transformer) => transformer.operator(context)?,
            Self::Unnest(lists, keep, shares) => stateless(|batch, emit| {
                lists.run(&batch, budget.batch_bytes(), &mut |rows, lists| {
                    unnest(&lists.columns, &rows.select(keep), *shares, budget, emit)
                })
            }),
        })
    }
}

fn stateless<'a>(step: impl Fn(Batch, &mut Emit) -> Result<()> + 'a) -> Box<dyn Operator + 'a> {
    struct Stateless<F>(F);
    impl<F: Fn(Batch, &mut Emit) -> Result<()>> Operator for Stateless<F> {
        fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()> {
            self.0(batch, emit)
        }

        fn flush(&mut self, _: &mut Emit) -> Result<()> {
            Ok(())
        }
    }
    Box::new(Stateless(step))
}

fn push(operators: &mut [Box<dyn Operator + '_>], batch: Batch, emit: &mut Emit) -> Result<()> {
    match operators {
        _ if batch.rows == 0 => Ok(()),
        [] => emit(batch),
        [first, rest @ ..] => first.push(batch, &mut |batch| push(rest, batch, emit)),
    }
}

impl Tasks for Stepped<'_> {
    fn count(&self) -> Option<usize> {
        self.input.count()
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let mut worker = self.input.worker();
        let mut operators: Result<Vec<_>> = self.steps.iter().map(|step| step.operator(&self.context)).collect();
        Box::new(FnWorker(move |task, emit: &mut Emit| {
            let mut operators = &mut operators.as_mut().map_err(|error| error.clone())?[..];
            operators.iter_mut().try_for_each(|operator| operator.begin(task))?;
            if !worker.run(task, &mut |batch| push(operators, batch, emit))? {
                return Ok(false);
            }
            while let Some(first) = operators.split_off_first_mut() {
                first.flush(&mut |batch| push(operators, batch, emit))?;
            }
            Ok(true)
        }))
    }
}

/// Emits `kept` beside the lists' items, in batches that stay within the budget however long a list is.
fn unnest(lists: &[ArrayRef], kept: &Batch, shares: bool, budget: &Budget, emit: &mut Emit) -> Result<()> {
    // An untyped NULL has no items.
    let lists: Vec<Option<&ListArray>> = lists.iter().map(|list| list.as_list_opt()).collect();
    let length = |list: &Option<&ListArray>, row| {
        list.filter(|list| list.is_valid(row)).map_or(0, |list| list.value_length(row) as u32)
    };
    let copied = kept.columns.iter().filter(|column| !shares || !matches!(column.data_type(), DataType::List(_)));
    let copied_bytes: usize = copied.map(|column| column_bytes(column)).sum();
    let most_rows = (budget.batch_bytes() / (copied_bytes / kept.rows + 1)).clamp(1, budget.batch_rows());

    // One list with no NULL has its items in order already.
    let dense = if let [Some(list)] = lists[..] { Some(list).filter(|list| list.null_count() == 0) } else { None };
    if let Some(list) = dense.filter(|_| kept.columns.is_empty()) {
        let (start, end) = (list.value_offsets()[0] as usize, list.value_offsets()[kept.rows] as usize);
        return Batch::new(vec![list.values().slice(start, end - start)], end - start)
            .chunks(most_rows)
            .try_for_each(emit);
    }
    let mut pairs = (0..kept.rows).flat_map(|row| {
        let longest = lists.iter().map(|list| length(list, row)).max().unwrap_or(0);
        (0..longest).map(move |item| (row as u32, item))
    });
    loop {
        let (rows, items): (Vec<u32>, Vec<u32>) = pairs.by_ref().take(most_rows).unzip();
        let Some(&first) = rows.first() else { return Ok(()) };
        let mut batch = expr::repeat_rows(kept, &rows)?;
        for list in &lists {
            batch.columns.push(match list {
                None => new_null_array(&DataType::Null, batch.rows),
                Some(array) if dense.is_some() => {
                    array.values().slice(array.value_offsets()[first as usize] as usize + items[0] as usize, batch.rows)
                }
                Some(array) => {
                    let place = |(&row, &item): (&u32, &u32)| {
                        (item < length(list, row as usize)).then(|| array.value_offsets()[row as usize] as u32 + item)
                    };
                    let places: UInt32Array = rows.iter().zip(&items).map(place).collect();
                    arrow::compute::take(array.values(), &places, None)?
                }
            });
        }
        if shares { emit(batch)? } else { expr::unshare_rows(batch, emit)? }
    }
}

/// Some rows of a `VALUES`.
pub fn values(types: &[DataType], rows: &[Vec<Expr>]) -> Result<Batch> {
    let value = |expr: &Expr| match expr {
        Expr::Literal(scalar) => Ok(scalar.value.clone()),
        _ => Ok(Value::at(&Program::new(expr)?.evaluate(&Batch::new(Vec::new(), 1))?, 0)),
    };
    let column = |(at, data_type): (usize, &DataType)| {
        let cells = rows.iter().map(|row| value(&row[at])).collect::<Result<Vec<_>>>()?;
        Value::column(&cells.iter().collect::<Vec<_>>(), data_type)
    };
    Ok(Batch::new(types.iter().enumerate().map(column).collect::<Result<_>>()?, rows.len()))
}
