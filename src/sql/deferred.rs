//! Values that an expression reads as columns, and that a node of their own must first compute.

use std::collections::BTreeMap;

use crate::aggregate::WindowCall;
use crate::expr::{Expr, SortKey};
use crate::plan::{ColumnId, ColumnSet, Join, JoinKind, Plan, columns_of};

#[expect(clippy::large_enum_variant, reason = "a query has a handful of these")]
pub enum Deferred {
    /// The right side of a single or a mark join.
    Subquery {
        plan: Plan,
        kind: JoinKind,
        condition: Option<Expr>,
    },
    Window {
        partition_by: Vec<Expr>,
        order_by: Vec<SortKey>,
        call: WindowCall,
    },
    Unnest(Expr),
    /// An expression that must be computed once for each row, as a volatile one must.
    Value(Expr),
}

/// What is deferred and not yet in the plan, by its column.
#[derive(Default)]
pub struct Pending(BTreeMap<ColumnId, Deferred>);

impl Deferred {
    fn reads(&self) -> ColumnSet {
        match self {
            Self::Subquery { plan, condition, .. } => &(&columns_of(condition) - &plan.id_set()) | &plan.free_columns(),
            Self::Window { partition_by, order_by, call } => {
                columns_of(partition_by.iter().chain(order_by.iter().map(|key| &key.expr)).chain(call.exprs()))
            }
            Self::Unnest(expr) | Self::Value(expr) => columns_of([expr]),
        }
    }

    /// Whether one node computes both.
    fn goes_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Window { partition_by, order_by, .. }, Self::Window { partition_by: by, order_by: order, .. }) => {
                partition_by == by && order_by == order
            }
            (Self::Unnest(_), Self::Unnest(_)) | (Self::Value(_), Self::Value(_)) => true,
            _ => false,
        }
    }
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, id: ColumnId, deferred: Deferred) {
        self.0.insert(id, deferred);
    }

    pub fn get(&self, id: ColumnId) -> Option<&Deferred> {
        self.0.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ColumnId, &Deferred)> {
        self.0.iter().map(|(id, deferred)| (*id, deferred))
    }

    /// These columns, and all that the deferred ones among them read, however indirectly.
    pub fn reach(&self, mut columns: ColumnSet) -> ColumnSet {
        let mut open: Vec<_> = columns.iter().filter_map(|id| self.0.get(id)).collect();
        while let Some(deferred) = open.pop() {
            open.extend(deferred.reads().into_iter().filter(|id| columns.insert(*id)).filter_map(|id| self.0.get(&id)));
        }
        columns
    }

    /// Every expression, those inside subqueries included.
    pub fn for_each_expr(&mut self, visit: &mut dyn FnMut(&mut Expr)) {
        fn of_plan(plan: &mut Plan, visit: &mut dyn FnMut(&mut Expr)) {
            plan.exprs_mut().into_iter().for_each(&mut *visit);
            plan.inputs_mut().into_iter().for_each(|input| of_plan(input, visit));
        }
        for deferred in self.0.values_mut() {
            match deferred {
                Deferred::Subquery { plan, condition, .. } => {
                    of_plan(plan, visit);
                    condition.iter_mut().for_each(&mut *visit);
                }
                Deferred::Window { partition_by, order_by, call } => {
                    let keys = order_by.iter_mut().map(|key| &mut key.expr);
                    partition_by.iter_mut().chain(keys).chain(call.exprs_mut()).for_each(&mut *visit);
                }
                Deferred::Unnest(expr) | Deferred::Value(expr) => visit(expr),
            }
        }
    }

    /// Adds the nodes that `wanted` needs. An `unnest` comes as late as it can, since it repeats rows.
    pub fn supply(&mut self, mut plan: Plan, wanted: ColumnSet) -> Plan {
        let needed = self.reach(wanted).into_iter().filter_map(|id| Some((id, self.0.get(&id)?.reads())));
        let mut needed: BTreeMap<_, _> = needed.collect();
        loop {
            let ready = needed.iter().filter(|(_, reads)| !reads.iter().any(|id| needed.contains_key(id)));
            let ready: Vec<_> = ready.map(|(id, _)| *id).collect();
            let Some(&first) = ready.iter().min_by_key(|id| matches!(self.0[id], Deferred::Unnest(_))) else {
                return plan;
            };
            let ids: Vec<_> =
                ready.into_iter().filter(|id| *id == first || self.0[id].goes_with(&self.0[&first])).collect();
            needed.retain(|id, _| !ids.contains(id));
            plan = stack(plan, ids.iter().filter_map(|id| self.0.remove_entry(id)).collect());
        }
    }

    /// Keeps the rows on which `predicate`, if there is one, is true.
    pub fn filter(&mut self, plan: Plan, predicate: Option<Expr>) -> Plan {
        self.supply(plan, columns_of(&predicate)).filter(Vec::from_iter(predicate))
    }
}

/// The one node that computes all of `group`.
fn stack(input: Plan, group: Vec<(ColumnId, Deferred)>) -> Plan {
    let (mut calls, mut lists, mut values, mut window) = (Vec::new(), Vec::new(), Vec::new(), None);
    for (id, deferred) in group {
        match deferred {
            Deferred::Subquery { plan, kind, condition } => return join(input, plan, kind, condition),
            Deferred::Window { partition_by, order_by, call } => {
                window = Some((partition_by, order_by));
                calls.push((id, call));
            }
            Deferred::Unnest(list) => lists.push((id, list)),
            Deferred::Value(value) => values.push((id, value)),
        }
    }
    match window {
        Some((partition_by, order_by)) => {
            Plan::Window { input: Box::new(input), partition_by, order_by, calls, keep: None }
        }
        None if values.is_empty() => Plan::Unnest { input: Box::new(input), lists },
        None => input.extend(values),
    }
}

/// A join whose right side may read the left's columns.
pub fn join(left: Plan, right: Plan, kind: JoinKind, condition: Option<Expr>) -> Plan {
    let free = right.free_columns();
    let correlated = !free.is_empty() && !free.is_disjoint(&left.id_set());
    Plan::Join(Box::new(Join { left, right, kind, keys: vec![], condition, correlated }))
}

/// Puts each definition's column in place of its expression, wherever that is a part of `expr`.
pub fn lift(expr: &mut Expr, definitions: &[(ColumnId, Expr)]) {
    match definitions.iter().find(|(_, defined)| defined == expr) {
        // A literal may be an argument that has to stay constant.
        Some(_) if expr.is_constant() => {}
        Some((id, _)) => *expr = Expr::Column(*id, expr.data_type()),
        None => expr.children_mut().into_iter().for_each(|child| lift(child, definitions)),
    }
}
