//! Lets a `LIMIT` end a recursive query that has no end of its own.
//!
//! The outermost query is bound in rounds. In each, a recursion goes on from where it stopped, until it has about
//! twice the steps or twice the rows. The rounds end once no further row could change the result. If no `LIMIT`
//! is waiting for rows, the next round runs every recursion to its end. No step runs twice.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use super::binder::{Binder, Bound};
use super::recursion::Progress;
use crate::aggregate::{AggregateCall, WindowFunction};
use crate::data::Value;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::plan::{JoinKind, Plan, SharedPlan};
use crate::table::source::Table;

#[derive(Default)]
pub struct Recursions {
    /// Whether a recursion that is met now may stop before its end.
    pub may_pause: bool,
    /// What the earlier rounds have done, by the order in which the binder meets the recursions.
    pub progress: HashMap<usize, Progress>,
    /// How many this round has met. Those inside the step of another are not counted.
    pub met: usize,
    pub is_in_step: bool,
    /// The rows so far of those that have stopped.
    pub paused: Vec<Arc<dyn Table>>,
    /// Set when binding itself needs rows that may still be to come.
    is_interrupted: Cell<bool>,
}

/// What further steps could do to a plan's rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Growth {
    Nothing,
    /// Add rows, after those that are there if they have an order.
    Append,
    Anything,
}

/// One look at a plan.
struct Survey {
    paused: Vec<Arc<dyn Table>>,
    shared: HashMap<*const SharedPlan, Growth>,
    has_waiting_limit: bool,
}

fn reads(node: &Plan, tables: &[Arc<dyn Table>]) -> bool {
    matches!(node, Plan::Scan { source, .. } if tables.iter().any(|table| Arc::ptr_eq(table, source)))
}

impl Recursions {
    /// Ends the round if `plan`, which is about to run, reads a recursion that has stopped early.
    pub fn check_finished(&self, plan: &Plan) -> Result<()> {
        if !self.paused.is_empty() {
            plan.for_each_node(&mut |node| {
                self.is_interrupted.set(self.is_interrupted.get() || reads(node, &self.paused))
            });
        }
        if self.is_interrupted.get() {
            Err(Error::internal("a recursive query was read before its end"))
        } else {
            Ok(())
        }
    }
}

impl Binder<'_> {
    /// Binds an outermost query as often as its recursions need.
    pub fn with_enough_steps(&mut self, bind: impl Fn(&mut Self) -> Result<Bound>) -> Result<Bound> {
        let spent = (self.joins, self.expanded_nodes);
        self.recursions.may_pause = true;
        let bound = loop {
            let bound = bind(self);
            let paused = std::mem::take(&mut self.recursions.paused);
            let mut survey = Survey { paused, shared: HashMap::new(), has_waiting_limit: false };
            if !self.recursions.is_interrupted.take() {
                let (Ok(Bound { plan, .. }), false) = (&bound, survey.paused.is_empty()) else { break bound };
                match self.growth(plan, &mut survey) {
                    Ok(Growth::Nothing) => break bound,
                    Ok(_) => {}
                    Err(error) => break Err(error),
                }
            }
            (self.recursions.may_pause, self.recursions.met) = (survey.has_waiting_limit, 0);
            (self.joins, self.expanded_nodes) = spent;
        };
        self.recursions = Recursions::default();
        bound
    }

    fn growth(&mut self, plan: &Plan, survey: &mut Survey) -> Result<Growth> {
        let inputs = plan.inputs().into_iter().map(|input| crate::plan::deep(|| self.growth(input, survey)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let most = inputs.iter().copied().max().unwrap_or(Growth::Nothing);
        let passes_rows_on = match plan {
            _ if reads(plan, &survey.paused) => return Ok(Growth::Append),
            Plan::Shared { plan, .. } => {
                if let Some(known) = survey.shared.get(&Arc::as_ptr(plan)) {
                    return Ok(*known);
                }
                let growth = self.growth(plan, survey)?;
                survey.shared.insert(Arc::as_ptr(plan), growth);
                return Ok(growth);
            }
            _ if most != Growth::Append => true,
            Plan::Limit { limit: Some(rows), .. } if plan.free_columns().is_empty() => {
                if self.count_rows(plan)? == *rows {
                    return Ok(Growth::Nothing);
                }
                survey.has_waiting_limit = true;
                true
            }
            Plan::Project { .. } | Plan::Limit { .. } => true,
            // The run that counts the rows must find as many as the one that gives them.
            _ if plan.exprs().into_iter().any(Expr::is_volatile) => false,
            Plan::Filter { .. } | Plan::Unnest { .. } => true,
            Plan::Aggregate { aggregates, .. } => aggregates.is_empty(),
            Plan::Window { partition_by, order_by, calls, .. } => {
                let only_numbers = calls.iter().all(|call| call.1.function == WindowFunction::RowNumber);
                partition_by.is_empty() && order_by.is_empty() && only_numbers
            }
            Plan::Join(join) => match join.kind {
                JoinKind::Inner | JoinKind::Semi | JoinKind::RightSemi => true,
                JoinKind::Right | JoinKind::RightAnti => inputs[0] == Growth::Nothing,
                JoinKind::Full => false,
                JoinKind::Left | JoinKind::Anti | JoinKind::Single | JoinKind::Mark(_) => inputs[1] == Growth::Nothing,
            },
            Plan::Union { .. } => inputs.iter().rev().skip(1).all(|input| *input == Growth::Nothing),
            _ => false,
        };
        Ok(if passes_rows_on { most } else { Growth::Anything })
    }

    fn count_rows(&mut self, plan: &Plan) -> Result<u64> {
        let call = AggregateCall::count_rows();
        let count = self.fresh_field("count", call.data_type.clone());
        let plan =
            Plan::Aggregate { input: Box::new(plan.clone()), keys: vec![], aggregates: vec![(count.column().0, call)] };
        match Value::at(&self.run_now(Bound { plan, fields: vec![count] })?.get(0)?.columns[0], 0) {
            Value::Integer(count) => Ok(count as u64),
            _ => Err(Error::internal("a count is no integer")),
        }
    }
}
