//! Ways to build, visit and copy plans, which all rewrites share.

use std::collections::{BTreeSet, HashMap};

use arrow::datatypes::DataType;

use super::predicate::all;
use super::{ColumnId, Distribution, Join, JoinKind, Names, Plan, SharedPlan};
use crate::aggregate::{Frame, WindowCall, WindowFunction};
use crate::error::Result;
use crate::expr::{Expr, SortKey};

pub type ColumnSet = BTreeSet<ColumnId>;

/// Runs `step` with stack to spare, since generated SQL can make a plan of any depth.
pub fn deep<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, step)
}

/// The inputs of `$plan`, borrowed as it is.
macro_rules! inputs {
    ($plan:expr, $($borrow:tt)+) => {
        match $plan {
            Plan::Scan { .. } | Plan::Values { .. } | Plan::Shared { .. } => vec![],
            Plan::Filter { input, .. }
            | Plan::Project { input, .. }
            | Plan::Unnest { input, .. }
            | Plan::Expand { input, .. }
            | Plan::Aggregate { input, .. }
            | Plan::Window { input, .. }
            | Plan::Transform { input, .. }
            | Plan::Sort { input, .. }
            | Plan::Distribute { input, .. }
            | Plan::Limit { input, .. } => vec![$($borrow)+ **input],
            Plan::Join(join) => vec![$($borrow)+ join.left, $($borrow)+ join.right],
            Plan::Union { inputs, .. } => Vec::from_iter(inputs),
        }
    };
}

/// The expressions over column ids in the node `$plan`, borrowed as it is.
macro_rules! exprs {
    ($plan:expr, $iter:ident, $of_call:ident, $($borrow:tt)+) => {{
        let mut found = Vec::new();
        match $plan {
            Plan::Scan { .. } | Plan::Shared { .. } | Plan::Union { .. } | Plan::Limit { .. } => {}
            Plan::Values { rows, .. } | Plan::Expand { projections: rows, .. } => found.extend(rows.$iter().flatten()),
            Plan::Filter { predicate, .. } => found.push(predicate),
            Plan::Transform { args, .. } => found.extend(args),
            Plan::Project { exprs, .. } | Plan::Unnest { lists: exprs, .. } => {
                found.extend(exprs.$iter().map(|(_, expr)| expr));
            }
            Plan::Aggregate { keys, aggregates, .. } => {
                found.extend(keys.$iter().map(|(_, key)| key));
                found.extend(aggregates.$iter().flat_map(|(_, call)| call.$of_call()));
            }
            Plan::Window { partition_by, order_by, calls, .. } => {
                found.extend(partition_by);
                found.extend(order_by.$iter().map(|key| $($borrow)+ key.expr));
                found.extend(calls.$iter().flat_map(|(_, call)| call.$of_call()));
            }
            Plan::Join(join) => {
                found.extend(join.keys.$iter().flat_map(|key| [$($borrow)+ key.left, $($borrow)+ key.right]));
                found.extend($($borrow)+ join.condition);
            }
            Plan::Sort { keys, .. } => found.extend(keys.$iter().map(|key| $($borrow)+ key.expr)),
            Plan::Distribute { by, sort_by, .. } => {
                match by {
                    Distribution::Hash(keys) | Distribution::Custom(_, keys) => found.extend(keys),
                    Distribution::Reducer(number) => found.push(number),
                }
                found.extend(sort_by.$iter().map(|key| $($borrow)+ key.expr));
            }
        }
        found
    }};
}

impl Plan {
    /// The nodes that this one reads. A shared plan is a root of its own, and no node's input.
    pub fn inputs(&self) -> Vec<&Plan> {
        inputs!(self, &)
    }

    pub fn inputs_mut(&mut self) -> Vec<&mut Plan> {
        inputs!(self, &mut)
    }

    /// This node's expressions over column ids, which a scan's filter is not.
    pub fn exprs(&self) -> Vec<&Expr> {
        exprs!(self, iter, exprs, &)
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        exprs!(self, iter_mut, exprs_mut, &mut)
    }

    /// The ids that this node gives to columns.
    fn defined_mut(&mut self) -> Vec<&mut ColumnId> {
        fn firsts<T>(pairs: &mut [(ColumnId, T)]) -> Vec<&mut ColumnId> {
            pairs.iter_mut().map(|pair| &mut pair.0).collect()
        }
        match self {
            Self::Scan { columns, .. } | Self::Shared { columns, .. } => firsts(columns),
            Self::Values { columns, .. }
            | Self::Expand { columns, .. }
            | Self::Union { columns, .. }
            | Self::Transform { columns, .. } => firsts(columns),
            Self::Project { exprs, .. } | Self::Unnest { lists: exprs, .. } => firsts(exprs),
            Self::Aggregate { keys, aggregates, .. } => firsts(keys).into_iter().chain(firsts(aggregates)).collect(),
            Self::Window { calls, .. } => firsts(calls),
            Self::Join(join) => match &mut join.kind {
                JoinKind::Mark(mark) => vec![mark],
                _ => vec![],
            },
            Self::Filter { .. } | Self::Sort { .. } | Self::Distribute { .. } | Self::Limit { .. } => vec![],
        }
    }

    pub fn ids(&self) -> Vec<ColumnId> {
        self.columns().into_iter().map(|column| column.0).collect()
    }

    pub fn id_set(&self) -> ColumnSet {
        self.ids().into_iter().collect()
    }

    /// Moves the plan out, and leaves one with no rows or columns.
    pub fn take(&mut self) -> Plan {
        std::mem::replace(self, Self::Values { columns: vec![], rows: vec![] })
    }

    /// Rewrites each input. A rewrite may add columns or reorder them, since nodes find columns by
    /// id. A union alone goes by position, so its inputs get their order back.
    pub(super) fn try_map_inputs(mut self, rewrite: &mut dyn FnMut(Plan) -> Result<Plan>) -> Result<Plan> {
        let by_position = matches!(self, Self::Union { .. });
        for input in self.inputs_mut() {
            let order = by_position.then(|| input.ids());
            let rewritten = deep(|| rewrite(input.take()))?;
            *input = if let Some(order) = order { rewritten.select(&order) } else { rewritten };
        }
        Ok(self)
    }

    pub(super) fn map_inputs(self, rewrite: &mut dyn FnMut(Plan) -> Plan) -> Plan {
        self.try_map_inputs(&mut |input| Ok(rewrite(input))).expect("the rewrite cannot fail")
    }

    /// Whether `test` holds for this node or one beneath it.
    pub fn any(&self, test: &dyn Fn(&Plan) -> bool) -> bool {
        test(self) || self.inputs().into_iter().any(|input| deep(|| input.any(test)))
    }

    /// The columns that the plan reads from a query around it.
    pub fn free_columns(&self) -> ColumnSet {
        let mut free = columns_of(self.exprs());
        let inputs = self.inputs();
        for input in &inputs {
            free.extend(deep(|| input.free_columns()));
        }
        for input in inputs {
            if !free.is_empty() {
                free = &free - &input.id_set();
            }
        }
        free
    }

    /// The same plan under fresh column ids.
    pub fn copy(&self, names: &mut Names) -> Plan {
        fn renumber(plan: &mut Plan, fresh: &mut HashMap<ColumnId, ColumnId>, names: &mut Names) {
            for input in plan.inputs_mut() {
                deep(|| renumber(input, fresh, names));
            }
            plan.exprs_mut().into_iter().for_each(|expr| rename(expr, fresh));
            for id in plan.defined_mut() {
                *id = *fresh.entry(*id).or_insert_with(|| names.like(*id));
            }
        }
        let mut copy = self.clone();
        renumber(&mut copy, &mut HashMap::new(), names);
        copy
    }

    /// Whether two runs give the same rows, to the last digit.
    pub fn is_repeatable(&self) -> bool {
        let shuffles = |plan: &Plan| matches!(plan, Self::Aggregate { .. } | Self::Join(_) | Self::Window { .. });
        let varies = |plan: &Plan| match plan {
            _ if plan.exprs().into_iter().any(Expr::is_volatile) => true,
            Self::Transform { .. } => true,
            Self::Limit { input, .. } | Self::Window { input, .. } => input.any(&shuffles),
            Self::Aggregate { aggregates, .. } => {
                aggregates.iter().any(|(_, call)| call.data_type.is_floating() || call.function.sees_order())
            }
            _ => false,
        };
        !self.any(&varies)
    }

    /// The same columns, from a node whose copies all read the rows of one run.
    pub fn share(self, names: &mut Names) -> Plan {
        let columns = self.ids().into_iter().zip(0..).collect();
        Self::Shared { plan: SharedPlan::new(self.copy(names)), columns }
    }

    pub fn filter(self, conjuncts: Vec<Expr>) -> Plan {
        match all(conjuncts) {
            Some(predicate) => Self::Filter { input: Box::new(self), predicate },
            None => self,
        }
    }

    pub fn project(self, exprs: Vec<(ColumnId, Expr)>) -> Plan {
        Self::Project { input: Box::new(self), exprs }
    }

    /// Appends columns.
    pub fn extend(self, exprs: Vec<(ColumnId, Expr)>) -> Plan {
        if exprs.is_empty() {
            return self;
        }
        let passed = self.columns().into_iter().map(pass).chain(exprs).collect();
        self.project(passed)
    }

    /// Emits exactly these columns, in this order.
    pub fn select(self, ids: &[ColumnId]) -> Plan {
        let columns = self.columns();
        if columns.iter().map(|column| &column.0).eq(ids) {
            return self;
        }
        let types: HashMap<_, _> = columns.into_iter().collect();
        self.project(ids.iter().map(|id| pass((*id, types[id].clone()))).collect())
    }

    pub fn group_by(self, keys: Vec<(ColumnId, Expr)>) -> Plan {
        Self::Aggregate { input: Box::new(self), keys, aggregates: vec![] }
    }

    /// Appends `row_number()`, and gives its column.
    pub fn numbered(self, partition_by: Vec<Expr>, order_by: Vec<SortKey>, names: &mut Names) -> (Plan, Expr) {
        let id = names.fresh("row_number()");
        let call =
            WindowCall { function: WindowFunction::RowNumber, frame: Frame::default(), data_type: DataType::Int64 };
        let plan = Self::Window { input: Box::new(self), partition_by, order_by, calls: vec![(id, call)], keep: None };
        (plan, Expr::Column(id, DataType::Int64))
    }

    pub fn first_rows(self, rows: u64) -> Plan {
        Self::Limit { input: Box::new(self), offset: 0, limit: Some(rows) }
    }

    pub fn join(self, right: Plan, kind: JoinKind, conjuncts: Vec<Expr>) -> Plan {
        let condition = all(conjuncts);
        Self::Join(Box::new(Join { left: self, right, kind, keys: vec![], condition, correlated: false }))
    }
}

impl Join {
    /// Swaps the sides, if there is a kind that then gives the same rows.
    pub(super) fn flip(&mut self) {
        self.kind = match self.kind {
            JoinKind::Inner | JoinKind::Full => self.kind,
            JoinKind::Left => JoinKind::Right,
            JoinKind::Right => JoinKind::Left,
            JoinKind::Semi => JoinKind::RightSemi,
            JoinKind::RightSemi => JoinKind::Semi,
            JoinKind::Anti => JoinKind::RightAnti,
            JoinKind::RightAnti => JoinKind::Anti,
            JoinKind::Single | JoinKind::Mark(_) => return,
        };
        std::mem::swap(&mut self.left, &mut self.right);
        self.keys.iter_mut().for_each(|key| std::mem::swap(&mut key.left, &mut key.right));
    }
}

impl Names {
    /// A fresh id with the name of another.
    pub fn like(&mut self, id: ColumnId) -> ColumnId {
        self.fresh(self.of(id).to_owned())
    }

    /// A fresh id that is named after what it holds.
    pub fn holding(&mut self, expr: &Expr) -> ColumnId {
        self.fresh(expr.to_sql(&|id| self.of(id).to_owned()))
    }
}

/// The item of a projection that passes a column on.
pub fn pass((id, data_type): (ColumnId, DataType)) -> (ColumnId, Expr) {
    (id, Expr::Column(id, data_type))
}

pub fn columns_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> ColumnSet {
    let mut columns = ColumnSet::new();
    for expr in exprs {
        expr.for_each_column(&mut |id| {
            columns.insert(id);
        });
    }
    columns
}

pub fn reads_only(expr: &Expr, columns: &ColumnSet) -> bool {
    columns_of([expr]).is_subset(columns)
}

pub fn reads_any(expr: &Expr, columns: &ColumnSet) -> bool {
    !columns_of([expr]).is_disjoint(columns)
}

pub fn rename(expr: &mut Expr, ids: &HashMap<ColumnId, ColumnId>) {
    expr.replace_columns(&mut |id, data_type| Some(Expr::Column(*ids.get(&id)?, data_type.clone())));
}

/// `expr` with each of the columns in `definitions` spelled out.
pub fn inline(mut expr: Expr, definitions: &[(ColumnId, Expr)]) -> Expr {
    expr.replace_columns(&mut |id, _| definitions.iter().find(|item| item.0 == id).map(|item| item.1.clone()));
    expr
}

/// The number of nodes in an expression.
pub fn size(expr: &Expr) -> usize {
    1 + expr.children().into_iter().map(size).sum::<usize>()
}

/// Inlining stops at expressions of this many nodes, or a chain of projections could double one at each step.
pub const MOST_INLINED_NODES: usize = 256;

/// `expr`, reading a batch whose columns are `ids`.
pub fn by_position(expr: &Expr, ids: &[ColumnId]) -> crate::error::Result<Expr> {
    let (mut expr, mut is_lost) = (expr.clone(), false);
    expr.replace_columns(&mut |id, data_type| {
        let position = ids.iter().position(|&known| known == id);
        is_lost |= position.is_none();
        Some(Expr::Column(position?, data_type.clone()))
    });
    if is_lost {
        Err(crate::error::Error::internal("an expression reads a column that its input lacks"))
    } else {
        Ok(expr)
    }
}
