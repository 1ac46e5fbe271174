//! A scan's filter and its choice of columns, for readers that know neither.

use crate::context::Context;
use crate::data::{Batch, Emit, Tasks, Worker};
use crate::error::Result;
use crate::expr::{Expr, Program};
use crate::table::source::Scan;

/// The source's columns that a scan emits or filters on, in order.
pub fn needed_columns(scan: &Scan) -> Vec<usize> {
    let mut needed = scan.columns.clone();
    scan.filter.iter().for_each(|filter| filter.for_each_column(&mut |column| needed.push(column)));
    needed.sort_unstable();
    needed.dedup();
    needed
}

/// Counts and filters the rows of `tasks`, which have the scan's [`needed_columns`].
pub fn select(scan: &Scan, tasks: Box<dyn Tasks>, context: &Context) -> Box<dyn Tasks> {
    let needed = needed_columns(scan);
    let position = |column: usize| needed.partition_point(|&other| other < column);
    let mut filter = scan.filter.clone();
    if let Some(filter) = &mut filter {
        filter.replace_columns(&mut |column, data_type| Some(Expr::Column(position(column), data_type.clone())));
    }
    let emitted = scan.columns.iter().copied().map(position).collect();
    Box::new(Selection { tasks, filter, emitted, context: context.clone() })
}

struct Selection {
    tasks: Box<dyn Tasks>,
    filter: Option<Expr>,
    emitted: Vec<usize>,
    context: Context,
}

struct Selector<'a> {
    selection: &'a Selection,
    worker: Box<dyn Worker + 'a>,
    filter: Result<Option<Program>>,
}

impl Tasks for Selection {
    fn count(&self) -> Option<usize> {
        self.tasks.count()
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let filter = self.filter.as_ref().map(Program::new).transpose();
        Box::new(Selector { selection: self, worker: self.tasks.worker(), filter })
    }
}

impl Worker for Selector<'_> {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        self.worker.run(task, &mut |batch: Batch| {
            self.selection.context.counters.map_input_records.add(batch.rows);
            let mut kept = batch.select(&self.selection.emitted);
            if let Some(filter) = self.filter.as_ref().map_err(Clone::clone)? {
                kept = kept.filter(&filter.select(&batch)?)?;
            }
            if kept.rows > 0 { emit(kept) } else { Ok(()) }
        })
    }
}
