//! `WITH RECURSIVE`. Each step is a job of its own, unless it is a [`PlainStep`]. They run while the statement is bound.
//!
//! The rows so far are in a [`Spool`], and so on disk but for a few. `EXPLAIN` runs none of the steps, and shows
//! the first query followed by one step.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::BooleanArray;
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};

use super::binder::{Binder, Bound};
use super::cast::convert;
use super::location::Locate;
use super::recursion_step::PlainStep;
use super::scope::Field;
use crate::context::Context;
use crate::data::key::interval_cell;
use crate::data::{ARRAY_BYTES, Batch, Column, Value};
use crate::error::{Error, ErrorKind, Result};
use crate::expr::Expr;
use crate::plan::{JoinKind, Plan};
use crate::spill::spool::Spool;
use crate::table::SessionTable;
use crate::table::source::Table;

/// What the first round may run. See [`super::recursion_limit`].
const FIRST_STEPS: usize = 32;
const FIRST_ROWS: usize = 4096;
/// The steps that run as jobs before it is worth asking whether they need to.
const STEPS_AS_JOBS: usize = 4;
/// Plain steps run this many at a time, and their rows become one batch.
const PLAIN_STEPS: usize = 1024;

/// Makes a table of some of a recursion's rows.
type AsTable<'a> = dyn Fn(&Spool) -> Arc<dyn Table> + 'a;

/// How far a recursion has got. It has ended when `newest` is empty.
pub struct Progress {
    all: Spool,
    newest: Spool,
    seen: Option<Seen>,
    keeps_all: bool,
    steps: usize,
    /// Why the next step failed.
    failure: Option<Error>,
}

impl Progress {
    /// Runs up to `count` steps while their rows are few, and says whether any ran. One that fails is left to a job.
    fn run_plain(&mut self, step: &PlainStep, count: usize, context: &Context) -> Result<bool> {
        context.check_cancelled()?;
        let (before, mut room) = (self.steps, context.budget.batch_bytes());
        let can_tell_repeats = self.keeps_all || self.seen.as_ref().is_some_and(|seen| !seen.rows.is_empty());
        if self.newest.len() != 1 || self.newest.bytes() > room / 8 || !can_tell_repeats {
            return Ok(false);
        }
        let (mut newest, mut batches) = (self.newest.get(0)?, Vec::new());
        while newest.rows > 0 && self.steps < before + count {
            let Ok(mut rows) = step.run(&newest) else { break };
            let bytes = rows.bytes() + ARRAY_BYTES * rows.columns.len();
            let Some(rest) = room.checked_sub(bytes) else { break };
            if let Some(seen) = &mut self.seen {
                let Some(free) = seen.free_bytes.checked_sub(seen.growth * rows.bytes() + rows.rows * seen.row_bytes)
                else {
                    break;
                };
                (rows, seen.free_bytes) = (seen.add(&rows)?, free);
            }
            batches.extend((rows.rows > 0).then(|| rows.clone()));
            (newest, room, self.steps) = (rows, rest, self.steps + 1);
        }
        if !batches.is_empty() {
            self.all.push(Batch::concat(&batches)?)?;
        }
        self.newest = Spool::new(context, context.budget.batch_bytes());
        self.newest.push(newest)?;
        Ok(self.steps > before)
    }
}

impl Binder<'_> {
    /// A named query under `RECURSIVE`, whether or not it reads itself.
    pub fn recursive_query(&mut self, name: &str, names: &[String], query: &ast::Query) -> Result<Bound> {
        let is_bare = query.order_by.is_none() && query.limit_clause.is_none() && query.fetch.is_none();
        let (start, quantifier, step) = match &*query.body {
            SetExpr::Query(inner) if is_bare && query.with.is_none() => {
                return self.recursive_query(name, names, inner);
            }
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } if is_bare => {
                (left, *set_quantifier, right)
            }
            _ => return self.query(query),
        };
        let known = self.named_queries.len();
        query.with.iter().try_for_each(|with| self.define_queries(with))?;
        let first = self.body(start)?.renamed(names)?;
        let first = self.storable(first);
        let columns: Vec<_> =
            first.fields.iter().map(|field| Column::new(&field.name, field.expr.data_type())).collect();
        let table =
            |rows: &Spool| -> Arc<dyn Table> { Arc::new(SessionTable::new(name, columns.clone(), rows.clone())) };
        if !self.step(step, table(&Spool::new(self.context, 0)))?.1 {
            self.named_queries.truncate(known);
            return self.query(query);
        }
        let keeps_all = match quantifier {
            SetQuantifier::All => true,
            SetQuantifier::None | SetQuantifier::Distinct => false,
            _ => return Err(Error::unsupported("BY NAME in a recursive query")),
        };
        let is_collated = first.fields.iter().any(|field| field.collation.is_some());
        super::location::refuse([(is_collated, "a collation on a column of a recursive query")])?;
        let first = if keeps_all { first } else { self.without_repeats(first) };
        if self.is_only_planned {
            let next = self.next_rows(step, table(&Spool::new(self.context, 0)))?;
            let ids = columns.iter().map(|column| (self.names.fresh(&column.name), column.data_type.clone()));
            let plan = Plan::Union { inputs: vec![first.plan, next.plan], columns: ids.collect() };
            let field = |(column, (id, data_type)): (&Column, _)| Field::new(&column.name, Expr::Column(id, data_type));
            return Ok(Bound { fields: columns.iter().zip(plan.columns()).map(field).collect(), plan });
        }
        let was_in_step = std::mem::replace(&mut self.recursions.is_in_step, true);
        let number = (!was_in_step).then_some(self.recursions.met);
        self.recursions.met += usize::from(!was_in_step);
        let mut progress = match number.and_then(|number| self.recursions.progress.remove(&number)) {
            Some(progress) => Ok(progress),
            None => self.run_now(first).map(|all| {
                let seen = (!keeps_all).then(|| Seen::new(&columns, self.context));
                Progress { newest: all.clone(), all, seen, keeps_all, steps: 0, failure: None }
            }),
        };
        let may_pause = self.recursions.may_pause && !was_in_step;
        let outcome = progress.as_mut().map_or(Ok(()), |progress| self.advance(progress, step, &table, may_pause));
        self.recursions.is_in_step = was_in_step;
        let progress = progress?;
        let all = table(&progress.all);
        self.recursions.paused.extend((progress.newest.rows() > 0).then(|| all.clone()));
        self.recursions.progress.extend(number.map(|number| (number, progress)));
        outcome.map(|()| self.scan(all))
    }

    /// Runs the steps of one round, or all that are left.
    fn advance(&mut self, progress: &mut Progress, step: &SetExpr, table: &AsTable, may_pause: bool) -> Result<()> {
        if let Some(failure) = &progress.failure {
            return Err(failure.clone());
        }
        let (most_steps, most_rows) = (2 * progress.steps + FIRST_STEPS, 2 * progress.all.rows() + FIRST_ROWS);
        let before = (self.names.clone(), self.joins, self.expanded_nodes);
        let mut plain = None;
        while progress.newest.rows() > 0
            && !(may_pause && (progress.steps >= most_steps || progress.all.rows() >= most_rows))
        {
            if progress.steps >= STEPS_AS_JOBS {
                let plain = plain.get_or_insert_with(|| {
                    let rows = table(&progress.newest);
                    PlainStep::of(&self.next_rows(step, rows.clone()).ok()?.plan, &rows)
                });
                let count = if may_pause { PLAIN_STEPS.min(most_steps - progress.steps) } else { PLAIN_STEPS };
                if let Some(plain) = plain
                    && progress.run_plain(plain, count, self.context)?
                {
                    continue;
                }
            }
            match self.run_step(progress, step, table) {
                // It counts only if the rows so far turn out to be too few.
                Err(failure) if may_pause && failure.kind() == ErrorKind::Data => {
                    progress.failure = Some(failure);
                    break;
                }
                outcome => outcome?,
            }
            // A step's plan has gone, so it counts toward no limit.
            (self.names, self.joins, self.expanded_nodes) = before.clone();
        }
        Ok(())
    }

    fn run_step(&mut self, progress: &mut Progress, step: &SetExpr, table: &AsTable) -> Result<()> {
        let Progress { all, newest, seen, keeps_all, steps, failure: _ } = progress;
        seen.take_if(|seen| seen.rows.is_empty() && !seen.has_room_for(newest));
        let mut rows = self.next_rows(step, table(newest))?;
        if seen.is_none() && !*keeps_all {
            let known = self.scan(table(all));
            rows = self.match_rows(rows, known, JoinKind::Anti, false);
            rows = self.without_repeats(rows);
        }
        let rows = self.run_now(rows)?;
        *newest = match seen {
            Some(seen) if seen.has_room_for(&rows) => seen.keep_new(newest, &rows, self.context)?,
            Some(_) => {
                // The step is run again, the other way.
                *seen = None;
                return Ok(());
            }
            None => rows,
        };
        *steps += 1;
        (0..newest.len()).try_for_each(|at| all.push(newest.get(at)?))
    }

    /// The step's rows, in the types of those that it reads.
    fn next_rows(&mut self, step: &SetExpr, rows: Arc<dyn Table>) -> Result<Bound> {
        let columns = rows.columns().to_vec();
        let Bound { plan, fields } = self.step(step, rows)?.0;
        if fields.len() != columns.len() {
            let (found, first) = (fields.len(), columns.len());
            return Err(
                Error::invalid(format!("this side of UNION has {found} columns, but the first has {first}")).near(step)
            );
        }
        let cast =
            |(field, column): (Field, &Column)| Ok(Field::new(&column.name, convert(field.expr, &column.data_type)?));
        Ok(self.project(plan, fields.into_iter().zip(&columns).map(cast).collect::<Result<_>>()?))
    }

    /// Binds the step over the rows of the one before, and says whether it reads them.
    fn step(&mut self, step: &SetExpr, rows: Arc<dyn Table>) -> Result<(Bound, bool)> {
        self.context.check_cancelled()?;
        let scan = self.scan(rows.clone());
        self.name_query(rows.name(), scan, true);
        let bound = self.body(step);
        self.named_queries.pop();
        Ok((bound?, Arc::strong_count(&rows) > 1))
    }
}

/// The rows so far, while they fit a worker's share. A step then need not join with them all to drop repeats.
struct Seen {
    rows: HashSet<Vec<Value>>,
    row_bytes: usize,
    /// How many times its bytes in a batch a value may take here.
    growth: usize,
    free_bytes: usize,
}

impl Seen {
    fn new(columns: &[Column], context: &Context) -> Self {
        let growth = if columns.iter().any(|column| column.data_type.is_nested()) { size_of::<Value>() / 2 } else { 1 };
        let row_bytes = (columns.len() + 2) * size_of::<Value>();
        Self { rows: HashSet::new(), row_bytes, growth, free_bytes: context.budget.operator_bytes() }
    }

    fn bytes_of(&self, rows: &Spool) -> usize {
        self.growth * rows.bytes() + rows.rows() * self.row_bytes
    }

    fn has_room_for(&self, rows: &Spool) -> bool {
        self.bytes_of(rows) <= self.free_bytes
    }

    /// Those of `rows` that are neither repeats nor among the rows so far, of which `newest` are the last.
    fn keep_new(&mut self, newest: &Spool, rows: &Spool, context: &Context) -> Result<Spool> {
        if self.rows.is_empty() {
            (0..newest.len()).try_for_each(|at| self.add(&newest.get(at)?).map(drop))?;
            self.free_bytes = self.free_bytes.saturating_sub(self.bytes_of(newest));
        }
        let mut kept = Spool::new(context, rows.bytes());
        for at in 0..rows.len() {
            let new = self.add(&rows.get(at)?)?;
            if new.rows > 0 {
                kept.push(new)?;
            }
        }
        self.free_bytes = self.free_bytes.saturating_sub(self.bytes_of(&kept));
        Ok(kept)
    }

    /// Gives the rows that were not there.
    fn add(&mut self, batch: &Batch) -> Result<Batch> {
        let values = |row| batch.columns.iter().map(|column| as_key(Value::at(column, row))).collect();
        batch.filter(&BooleanArray::from(Vec::from_iter((0..batch.rows).map(|row| self.rows.insert(values(row))))))
    }
}

/// One spelling for the values that SQL takes as equal.
fn as_key(value: Value) -> Value {
    match value {
        Value::Float(number) => Value::float(number.get() + 0.0),
        Value::Interval(months, days, nanoseconds) => Value::Integer(interval_cell(months, days, nanoseconds)),
        Value::Nested(items) => Value::Nested(items.into_iter().map(as_key).collect()),
        other => other,
    }
}
