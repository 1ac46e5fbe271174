//! The plan's nodes.

use std::sync::Arc;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::{SharedPlan, Transform};
use crate::aggregate::{AggregateCall, WindowCall};
use crate::data::{Column, Registered};
use crate::expr::{Expr, SortKey};
use crate::shuffle::Partitioner;
use crate::table::source::Table;

/// Names a column throughout a query. One node alone defines each.
pub type ColumnId = usize;

/// Hands out column ids, and remembers what `EXPLAIN` calls each.
#[derive(Debug, Clone, Default)]
pub struct Names(Vec<String>);

impl Names {
    pub fn fresh(&mut self, name: impl Into<String>) -> ColumnId {
        self.0.push(name.into());
        self.0.len() - 1
    }

    pub fn of(&self, id: ColumnId) -> &str {
        &self.0[id]
    }
}

/// A bound query.
#[derive(Debug, Clone)]
pub struct Query {
    pub plan: Plan,
    /// The result's names and types, one for each of the plan's columns, in order.
    pub columns: Vec<Column>,
    pub names: Names,
}

/// A relation. Nodes keep their input's order unless they say otherwise.
#[derive(Debug, Clone)]
pub enum Plan {
    /// Emits `columns`, each with its position in the source. `filter` is over the source's
    /// columns by position, not by id.
    Scan {
        source: Arc<dyn Table>,
        columns: Vec<(ColumnId, usize)>,
        filter: Option<Expr>,
    },
    /// Rows of expressions that read no column. A SELECT without FROM is one empty row.
    Values {
        columns: Vec<(ColumnId, DataType)>,
        rows: Vec<Vec<Expr>>,
    },
    /// Reads rows that are computed once, however many nodes hold the same `plan` (by
    /// [`Arc::ptr_eq`]). Emits `columns`, each with its position among that plan's.
    Shared {
        plan: Arc<SharedPlan>,
        columns: Vec<(ColumnId, usize)>,
    },
    Filter {
        input: Box<Plan>,
        predicate: Expr,
    },
    /// Emits only `exprs`. A column that is just passed on may keep its id.
    Project {
        input: Box<Plan>,
        exprs: Vec<(ColumnId, Expr)>,
    },
    /// Repeats each row for every item of its longest list, and appends the items, NULL past a list's end.
    Unnest {
        input: Box<Plan>,
        lists: Vec<(ColumnId, Expr)>,
    },
    /// Emits each row once for every projection, in no promised order. Serves grouping sets and DISTINCT aggregates.
    Expand {
        input: Box<Plan>,
        columns: Vec<(ColumnId, DataType)>,
        projections: Vec<Vec<Expr>>,
    },
    /// Emits the keys, then the aggregates, in no promised order. With no keys it emits exactly one row.
    Aggregate {
        input: Box<Plan>,
        keys: Vec<(ColumnId, Expr)>,
        aggregates: Vec<(ColumnId, AggregateCall)>,
    },
    /// Appends the calls' results, in no promised order. With `keep`, the query has no use for
    /// rows that rank below the first `keep` of their partition, so they may be dropped.
    Window {
        input: Box<Plan>,
        partition_by: Vec<Expr>,
        order_by: Vec<SortKey>,
        calls: Vec<(ColumnId, WindowCall)>,
        keep: Option<WindowLimit>,
    },
    Join(Box<Join>),
    /// Gives `args` of each row to a user's code, and emits only what that makes of them.
    Transform {
        input: Box<Plan>,
        args: Vec<Expr>,
        columns: Vec<(ColumnId, DataType)>,
        transform: Arc<Transform>,
    },
    /// The inputs' rows, one input after another. Their columns match `columns` by position and type.
    Union {
        inputs: Vec<Plan>,
        columns: Vec<(ColumnId, DataType)>,
    },
    /// `ORDER BY`: a stable total order.
    Sort {
        input: Box<Plan>,
        keys: Vec<SortKey>,
    },
    /// `DISTRIBUTE BY`, `SORT BY` and `CLUSTER BY`: a stable order within each reducer.
    Distribute {
        input: Box<Plan>,
        by: Distribution,
        sort_by: Vec<SortKey>,
    },
    Limit {
        input: Box<Plan>,
        offset: u64,
        limit: Option<u64>,
    },
}

/// How many leading rows of each window partition a query uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowLimit {
    pub rows: u64,
    /// Whether rows that tie with the last of them count too, as for `rank()`.
    pub with_ties: bool,
}

/// Decides which reducer receives a row.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Distribution {
    /// Equal keys share a reducer.
    Hash(Vec<Expr>),
    /// The BIGINT expression is the reducer's number.
    Reducer(Expr),
    Custom(Registered<dyn Partitioner>, Vec<Expr>),
}

/// Emits rows in no promised order. The right side is the one that is built into a table.
#[derive(Debug, Clone)]
pub struct Join {
    pub left: Plan,
    pub right: Plan,
    pub kind: JoinKind,
    /// The binder leaves these empty. A rewrite draws them from the condition, and makes each a
    /// plain column. A pair whose keys do not match is never NULL to a mark, only false.
    pub keys: Vec<JoinKey>,
    /// What a pair must also satisfy, over the columns of both sides.
    pub condition: Option<Expr>,
    /// Whether the right side may read the left's columns, as a correlated subquery or a lateral
    /// table does. Rewrites remove every such use.
    pub correlated: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JoinKey {
    pub left: Expr,
    pub right: Expr,
    /// Whether NULL matches NULL, as in `IS NOT DISTINCT FROM`.
    pub nulls_match: bool,
}

/// Unless it says otherwise, a kind emits the left side's columns and then the right's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// The right rows that have a match.
    RightSemi,
    /// The right rows that have none.
    RightAnti,
    /// As `Left`, but a second match is an error. Serves a scalar subquery.
    Single,
    /// Each left row and a BOOLEAN: whether the condition is true of some right row, or else NULL
    /// if it is NULL for some, as `IN` and `ANY` need. `EXISTS` is a mark join with no condition.
    Mark(ColumnId),
}

impl Plan {
    /// The id and type of each column that the node emits, in order.
    pub fn columns(&self) -> Vec<(ColumnId, DataType)> {
        let typed = |exprs: &[(ColumnId, Expr)]| exprs.iter().map(|(id, expr)| (*id, expr.data_type())).collect();
        match self {
            Self::Scan { source, columns, .. } => {
                columns.iter().map(|&(id, at)| (id, source.columns()[at].data_type.clone())).collect()
            }
            Self::Shared { plan, columns } => {
                let shared = plan.columns();
                columns.iter().map(|&(id, at)| (id, shared[at].1.clone())).collect()
            }
            Self::Values { columns, .. }
            | Self::Expand { columns, .. }
            | Self::Union { columns, .. }
            | Self::Transform { columns, .. } => columns.clone(),
            Self::Filter { input, .. }
            | Self::Sort { input, .. }
            | Self::Distribute { input, .. }
            | Self::Limit { input, .. } => input.columns(),
            Self::Project { exprs, .. } => typed(exprs),
            Self::Unnest { input, lists } => {
                let items = lists.iter().map(|(id, list)| match list.data_type() {
                    DataType::List(item) => (*id, item.data_type().clone()),
                    _ => (*id, DataType::Null),
                });
                input.columns().into_iter().chain(items).collect()
            }
            Self::Aggregate { keys, aggregates, .. } => {
                let mut columns: Vec<_> = typed(keys);
                columns.extend(aggregates.iter().map(|(id, call)| (*id, call.data_type.clone())));
                columns
            }
            Self::Window { input, calls, .. } => {
                let results = calls.iter().map(|(id, call)| (*id, call.data_type.clone()));
                input.columns().into_iter().chain(results).collect()
            }
            Self::Join(join) => match join.kind {
                JoinKind::Semi | JoinKind::Anti => join.left.columns(),
                JoinKind::RightSemi | JoinKind::RightAnti => join.right.columns(),
                JoinKind::Mark(mark) => [join.left.columns(), vec![(mark, DataType::Boolean)]].concat(),
                _ => [join.left.columns(), join.right.columns()].concat(),
            },
        }
    }
}
