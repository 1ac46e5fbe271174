//! Compiles a user's code to a step, and what needs to know its reducer to a shuffle with one task for each.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::compile::Compiler;
use super::requirement::Demand;
use super::rows::{Rows, ids_of};
use super::{Action, Input, TransformStep, Work};
use crate::data::{PartitionerKind, Value};
use crate::error::Result;
use crate::expr::{self, Expr};
use crate::plan::{Code, ColumnId, Plan, Transform};

/// Whether the plan's rows come straight from the reducers of an `ORDER BY`, `SORT BY` or `DISTRIBUTE BY`.
fn ends_in_reducers(plan: &Plan) -> bool {
    match plan {
        Plan::Project { input, .. } | Plan::Filter { input, .. } | Plan::Unnest { input, .. } => {
            ends_in_reducers(input)
        }
        Plan::Limit { input, limit, .. } => {
            *limit != Some(0) && matches!(**input, Plan::Sort { .. } | Plan::Distribute { .. })
        }
        _ => matches!(plan, Plan::Sort { .. } | Plan::Distribute { .. }),
    }
}

fn is_partition_id(expr: &Expr) -> bool {
    matches!(expr, Expr::Call { name, .. } if name == expr::PARTITION_ID)
}

fn reads_partition_id(expr: &Expr) -> bool {
    is_partition_id(expr) || expr.children().into_iter().any(reads_partition_id)
}

fn replace_partition_id(expr: &mut Expr, number: &Expr) {
    if is_partition_id(expr) {
        expr.clone_from(number)
    }
    expr.children_mut().into_iter().for_each(|child| replace_partition_id(child, number));
}

impl Compiler<'_> {
    pub fn transform(
        &mut self,
        input: &Plan,
        args: &[Expr],
        mut columns: Vec<(ColumnId, DataType)>,
        transform: &Arc<Transform>,
        demand: Demand,
    ) -> Result<Rows> {
        let args: Vec<_> = args.iter().map(|arg| (self.names.holding(arg), arg.clone())).collect();
        let is_reducer = matches!(transform.code, Code::Script(_)) && ends_in_reducers(input);
        let mut rows = match &transform.code {
            Code::Reduce { keys, order_by, .. } => self.whole_groups(input, args.clone(), keys, order_by)?,
            _ => self.select(input, &args, if is_reducer { Demand::Reducers } else { Demand::Inner })?,
        };
        rows.part = None;
        let shuffle = match rows.pipeline.input {
            Input::Stage(id) if is_reducer && let Work::Shuffle(exchange) = &self.stages[id].work => {
                Some((self.stages[id].partitioner, exchange.reducers))
            }
            _ => None,
        };
        let (is_last, reducers) = (matches!(demand, Demand::Last), shuffle.map(|shuffle| shuffle.1));
        if is_last && !rows.pipeline.stages_read().is_empty() {
            self.ending = Some(shuffle.unwrap_or((PartitionerKind::None, 1)));
        }
        let part = (is_last && self.shape.folder && reducers > Some(1)).then(|| self.names.fresh("reducer"));
        columns.extend(part.map(|id| (id, DataType::Int32)));
        let unit = match transform.code {
            Code::Script(_) if is_reducer => "one process for each reducer",
            Code::Script(_) => "one process for each split",
            Code::Map(_) => "once for each batch",
            Code::Reduce { .. } => "once for each group",
        };
        let text =
            format!("transform {} using {}, {unit}", self.sql_list(args.iter().map(|arg| &arg.1)), transform.name());
        let step =
            TransformStep { transform: transform.clone(), reducers, emits_part: part.is_some(), first_partition: 0 };
        Ok(Rows { part, ..rows.step(Action::Transform(step), text, columns) })
    }

    /// If `exprs` ask which reducer their row has come from: the plan's rows, and `exprs` reading that from them.
    pub fn numbered_rows(
        &mut self,
        plan: &Plan,
        exprs: &mut [(ColumnId, Expr)],
        demand: Demand,
    ) -> Result<Option<Rows>> {
        if !(ends_in_reducers(plan) && exprs.iter().any(|item| reads_partition_id(&item.1))) {
            return Ok(None);
        }
        let is_numbered = matches!(demand, Demand::Last) && self.shape.folder;
        let mut rows = self.rows(
            plan,
            &ids_of(exprs.iter().map(|item| &item.1)),
            if is_numbered { demand } else { Demand::Reducers },
        )?;
        let only = || Expr::literal(Value::Integer(0), DataType::Int32);
        let number = rows.part.map_or_else(only, |id| Expr::Column(id, DataType::Int32));
        exprs.iter_mut().for_each(|item| replace_partition_id(&mut item.1, &number));
        rows.part = rows.part.filter(|_| is_numbered);
        Ok(Some(rows))
    }
}
