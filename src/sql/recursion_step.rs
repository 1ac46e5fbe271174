//! A recursion's step that only filters and computes, as one that counts or walks a text does. It needs no job.

use std::sync::Arc;

use crate::data::Batch;
use crate::error::Result;
use crate::expr::{Expr, Program};
use crate::plan::{Plan, by_position};
use crate::table::source::Table;

pub struct PlainStep(Vec<Action>);

enum Action {
    Filter(Program),
    Project(Vec<Program>),
}

impl PlainStep {
    /// `None` unless the plan reads nothing but `rows`, one by one.
    pub fn of(mut plan: &Plan, rows: &Arc<dyn Table>) -> Option<Self> {
        let program = |expr: &Expr, input: &Plan| Program::new(&by_position(expr, &input.ids()).ok()?).ok();
        let mut actions = Vec::new();
        loop {
            plan = match plan {
                Plan::Filter { input, predicate } => {
                    actions.push(Action::Filter(program(predicate, input)?));
                    input
                }
                Plan::Project { input, exprs } => {
                    actions.push(Action::Project(exprs.iter().map(|it| program(&it.1, input)).collect::<Option<_>>()?));
                    input
                }
                Plan::Scan { source, columns, filter: None } => {
                    let is_whole = columns.iter().map(|column| column.1).eq(0..rows.columns().len());
                    return (Arc::ptr_eq(source, rows) && is_whole).then_some(Self(actions));
                }
                _ => return None,
            }
        }
    }

    pub fn run(&self, rows: &Batch) -> Result<Batch> {
        self.0.iter().rev().try_fold(rows.clone(), |rows, action| match action {
            _ if rows.rows == 0 => Ok(rows),
            Action::Filter(predicate) => {
                let passed = predicate.select(&rows)?;
                if passed.true_count() == rows.rows { Ok(rows) } else { rows.filter(&passed) }
            }
            Action::Project(programs) => {
                Ok(Batch::new(programs.iter().map(|it| it.evaluate(&rows)).collect::<Result<_>>()?, rows.rows).plain())
            }
        })
    }
}
