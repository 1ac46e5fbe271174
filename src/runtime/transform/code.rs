//! Calls a program's [`Mapper`] or [`Reducer`]. What they make keeps the order of what they were given.

use std::sync::Mutex;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::context::{Context, lock};
use crate::data::{Batch, Emit, Operator, Scalar, Value, foreign};
use crate::error::{Error, Result};
use crate::expr::{self, format};
use crate::plan::{Mapper, Reducer, Transform};
use crate::runtime::scheduler::check_current_task;
use crate::runtime::window::Changes;
use crate::spill::spool::Spool;

/// Gives the code's rows their declared types, and joins small batches. It holds one batch.
struct Results<'a> {
    transform: &'a Transform,
    context: &'a Context,
    held: Vec<Batch>,
    held_rows: usize,
    held_bytes: usize,
}

impl<'a> Results<'a> {
    fn new(transform: &'a Transform, context: &'a Context) -> Self {
        Self { transform, context, held: Vec::new(), held_rows: 0, held_bytes: 0 }
    }

    fn push(&mut self, made: &RecordBatch, emit: &mut Emit) -> Result<()> {
        check_current_task(self.context)?;
        let budget = &self.context.budget;
        let step = foreign::batch_rows(made, budget.batch_rows(), budget.batch_bytes());
        for start in (0..made.num_rows()).step_by(step) {
            let rows = self.conform(&made.slice(start, step.min(made.num_rows() - start)));
            let rows = rows.map_err(|error| error.within(format_args!("the result of {}", self.transform.name())))?;
            (self.held_rows, self.held_bytes) = (self.held_rows + rows.rows, self.held_bytes + rows.bytes());
            self.held.push(rows);
            if self.held_rows >= budget.batch_rows() / 2 || self.held_bytes >= budget.batch_bytes() / 2 {
                self.flush(emit)?;
            }
        }
        Ok(())
    }

    fn conform(&self, made: &RecordBatch) -> Result<Batch> {
        let (declared, schema) = (&self.transform.outputs, made.schema());
        let given: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let place = |name: &str| {
            given
                .iter()
                .position(|it| *it == name)
                .or_else(|| given.iter().position(|it| it.eq_ignore_ascii_case(name)))
        };
        // By position, a column must not pass for another that it is not named after.
        let is_in_place =
            declared.iter().enumerate().all(|(at, column)| place(&column.name).is_none_or(|found| found == at));
        let by_name: Option<Vec<_>> = declared.iter().map(|column| place(&column.name)).collect();
        let places =
            by_name.or(is_in_place.then(|| (0..declared.len()).collect())).filter(|_| given.len() == declared.len());
        let places = places.ok_or_else(|| {
            let declared: Vec<_> = declared.iter().map(|column| column.name.as_str()).collect();
            Error::data(format!("its columns are {}, and the schema has {}", given.join(", "), declared.join(", ")))
        })?;
        let columns = places.into_iter().zip(declared).map(|(at, column)| {
            expr::conform(made.column(at), &column.data_type)
                .map_err(|it| it.within(format_args!("column \"{}\"", column.name)))
        });
        Ok(Batch::new(columns.collect::<Result<_>>()?, made.num_rows()))
    }

    fn clear(&mut self) -> Vec<Batch> {
        (self.held_rows, self.held_bytes) = (0, 0);
        std::mem::take(&mut self.held)
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        let held = self.clear();
        if held.is_empty() { Ok(()) } else { emit(Batch::concat(&held)?) }
    }
}

pub struct Mapping<'a> {
    mapper: &'a dyn Mapper,
    schema: SchemaRef,
    results: Results<'a>,
}

impl<'a> Mapping<'a> {
    pub fn new(transform: &'a Transform, mapper: &'a dyn Mapper, context: &'a Context) -> Self {
        Self {
            mapper,
            schema: foreign::schema(&transform.inputs, mapper.arrow_types()),
            results: Results::new(transform, context),
        }
    }
}

impl Operator for Mapping<'_> {
    fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()> {
        self.results.clear();
        self.mapper.map(foreign::export(&batch, &self.schema)?, &mut |made| self.results.push(&made, emit))?;
        self.results.flush(emit)
    }

    fn flush(&mut self, _: &mut Emit) -> Result<()> {
        Ok(())
    }
}

/// Takes rows in which each group's are together. The last group so far may go on, so it waits in a [`Spool`].
/// Of the groups that outgrow a worker's share, only one is in memory at a time.
pub struct Reducing<'a> {
    reducer: &'a dyn Reducer,
    schema: SchemaRef,
    keys: &'a [usize],
    changes: Changes,
    open: Spool,
    turn: &'a Mutex<()>,
    results: Results<'a>,
}

fn spool(context: &Context) -> Spool {
    Spool::new(context, context.budget.operator_bytes() / 2)
}

impl<'a> Reducing<'a> {
    pub fn new(
        transform: &'a Transform,
        reducer: &'a dyn Reducer,
        keys: &'a [usize],
        turn: &'a Mutex<()>,
        context: &'a Context,
    ) -> Self {
        let schema = foreign::schema(&transform.inputs, reducer.arrow_types());
        let (changes, results) = (Changes::new(keys.to_vec()), Results::new(transform, context));
        Self { reducer, schema, keys, changes, open: spool(context), turn, results }
    }

    fn reduce(&mut self, rows: Batch, ends: &[usize], emit: &mut Emit) -> Result<()> {
        let exported = foreign::export(&rows, &self.schema)?;
        drop(rows);
        self.reducer.reduce_each(exported, ends, &mut |made| self.results.push(&made, emit))
    }

    fn hold(&mut self, rows: Batch) -> Result<()> {
        let transform = self.results.transform;
        let key = |&at: &usize| {
            let value = Scalar::new(Value::at(&rows.columns[at], 0), transform.inputs[at].data_type.clone());
            format!("{} = {:.60}", transform.inputs[at].name, format::scalar(&value))
        };
        let what = || format!("the group with {}", self.keys.iter().map(key).collect::<Vec<_>>().join(" and "));
        self.results.context.budget.admit(what, self.open.bytes() + rows.bytes())?;
        self.open.push(rows)
    }

    /// Reduces the open group, if there is one.
    fn close(&mut self, emit: &mut Emit) -> Result<()> {
        let context = self.results.context;
        let group = std::mem::replace(&mut self.open, spool(context));
        let load = || Batch::concat(&(0..group.len()).map(|at| group.get(at)).collect::<Result<Vec<_>>>()?);
        if group.bytes() <= context.budget.operator_bytes() {
            return if group.rows() == 0 { Ok(()) } else { self.reduce(load()?, &[group.rows()], emit) };
        }
        // Emitting may wait for an earlier task, which may in turn be waiting for the lock.
        let (mut made, turn) = (spool(context), lock(self.turn));
        self.reduce(load()?, &[group.rows()], &mut |rows| made.push(rows))?;
        self.results.flush(&mut |rows| made.push(rows))?;
        drop(turn);
        (0..made.len()).try_for_each(|at| emit(made.get(at)?))
    }
}

impl Operator for Reducing<'_> {
    fn begin(&mut self, _: usize) -> Result<()> {
        self.changes.reset();
        self.results.clear();
        self.open = spool(self.results.context);
        Ok(())
    }

    fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()> {
        let starts: Vec<_> = self.changes.starts(&batch).set_indices().collect();
        let (Some(&first), Some(&last)) = (starts.first(), starts.last()) else { return self.hold(batch) };
        if first > 0 {
            self.hold(batch.slice(0, first))?;
        }
        self.close(emit)?;
        if last > first {
            let ends: Vec<_> = starts[1..].iter().map(|start| start - first).collect();
            self.reduce(batch.slice(first, last - first), &ends, emit)?;
        }
        self.hold(batch.slice(last, batch.rows - last))
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        self.close(emit)?;
        self.results.flush(emit)
    }
}
