//! Runs a subquery for all values of its outer columns at once.
//!
//! This is Neumann and Kemper's unnesting. The subquery gains a *stand-in* for each outer column,
//! and each of its nodes is made to work within equal stand-ins. Where a filter equates the outer
//! columns with the subquery's own, those are the stand-ins. Otherwise they come from a cross join
//! with the *domain*: the distinct values that the outer columns take.

use std::collections::HashMap;

use arrow::datatypes::DataType;

use super::partial::or_of_no_rows;
use super::predicate::*;
use super::walk::*;
use super::{ColumnId, Join, JoinKind, Names, Plan};
use crate::aggregate::AggregateCall;
use crate::error::Result;
use crate::expr::{Comparison, Expr};

/// A plan that reads no outer column, and its stand-in for each. Among its rows, those whose
/// stand-ins equal a value of the domain are the subquery's rows for that value.
type Unnested = (Plan, Vec<ColumnId>);

type Aggregates = Vec<(ColumnId, AggregateCall)>;

pub struct Dependent<'a> {
    /// The outer query's rows.
    pub left: Plan,
    /// Those of its columns that the subquery reads.
    pub outer: Vec<(ColumnId, DataType)>,
    pub names: &'a mut Names,
}

impl Dependent<'_> {
    pub fn unnest(&mut self, plan: Plan) -> Result<Unnested> {
        deep(|| self.unnest_node(plan))
    }

    fn unnest_node(&mut self, mut plan: Plan) -> Result<Unnested> {
        if !self.is_read_by(&plan) {
            let (domain, stand_ins) = self.domain();
            return Ok((plan.join(domain, JoinKind::Inner, vec![]), stand_ins));
        }
        if let Some(bound) = self.bind_by_equality(&mut plan) {
            return Ok(bound);
        }
        match plan {
            Plan::Join(join) => self.unnest_join(*join),
            Plan::Aggregate { input, keys, aggregates } if keys.is_empty() => {
                let ((groups, stand_ins), results) = self.total(*input, aggregates)?;
                let (domain, values) = self.domain();
                let same = self.same(&values, &stand_ins);
                Ok((domain.join(groups, JoinKind::Left, same).extend(results), values))
            }
            Plan::Aggregate { input, keys, aggregates } => self.group(*input, keys, aggregates),
            Plan::Limit { input, offset, limit } => match *input {
                Plan::Project { input, exprs } => self.unnest(Plan::Limit { input, offset, limit }.project(exprs)),
                input => self.unnest_limit(input, offset, limit),
            },
            Plan::Values { columns, rows } => {
                let input = Box::new(Plan::Values { columns: vec![], rows: vec![vec![]] });
                self.unnest(Plan::Expand { input, columns, projections: rows })
            }
            Plan::Union { inputs, mut columns } => {
                let widen = |input: Plan| {
                    let ids = input.ids();
                    let (input, stand_ins) = self.unnest(input)?;
                    Ok(input.select(&[ids, stand_ins].concat()))
                };
                let inputs = inputs.into_iter().map(widen).collect::<Result<_>>()?;
                let stand_ins = self.fresh();
                columns.extend(self.typed(&stand_ins));
                Ok((Plan::Union { inputs, columns }, stand_ins))
            }
            plan => self.unnest_step(plan),
        }
    }

    /// For a node with one input that only has to carry the stand-ins along.
    fn unnest_step(&mut self, mut plan: Plan) -> Result<Unnested> {
        let (input, mut stand_ins) = self.unnest(plan.inputs_mut()[0].take())?;
        *plan.inputs_mut()[0] = input;
        self.substitute(&mut plan, &stand_ins);
        match &mut plan {
            Plan::Project { exprs, .. } => exprs.extend(self.typed(&stand_ins).into_iter().map(pass)),
            Plan::Window { partition_by, .. } => partition_by.extend(self.columns(&stand_ins)),
            Plan::Expand { columns, projections, .. } => {
                projections.iter_mut().for_each(|projection| projection.extend(self.columns(&stand_ins)));
                stand_ins = self.fresh();
                columns.extend(self.typed(&stand_ins));
            }
            _ => {}
        }
        Ok((plan, stand_ins))
    }

    /// Unnests an aggregation without keys, but gives no row to a value whose input is empty. Once a
    /// left join has padded that value with NULLs, the expressions give the aggregates' true results.
    pub fn total(&mut self, input: Plan, mut aggregates: Aggregates) -> Result<(Unnested, Vec<(ColumnId, Expr)>)> {
        let mut results = Vec::new();
        for (id, call) in &mut aggregates {
            let padded = self.names.like(*id);
            let result = or_of_no_rows(Expr::Column(padded, call.data_type.clone()), call)?;
            results.push((std::mem::replace(id, padded), result));
        }
        Ok((self.group(input, vec![], aggregates)?, results))
    }

    fn group(&mut self, input: Plan, keys: Vec<(ColumnId, Expr)>, aggregates: Aggregates) -> Result<Unnested> {
        let (input, below) = self.unnest(input)?;
        let stand_ins = self.fresh();
        let keys = keys.into_iter().chain(stand_ins.iter().copied().zip(self.columns(&below))).collect();
        let mut plan = Plan::Aggregate { input: Box::new(input), keys, aggregates };
        self.substitute(&mut plan, &below);
        Ok((plan, stand_ins))
    }

    fn unnest_limit(&mut self, input: Plan, offset: u64, limit: Option<u64>) -> Result<Unnested> {
        let (input, keys) = match input {
            Plan::Sort { input, keys } => (input, keys),
            input => (Box::new(input), vec![]),
        };
        let (numbered, number) = input.numbered(vec![], keys.clone(), self.names);
        let bound = |op, rows: u64| compare(op, number.clone(), bigint(rows.min(i64::MAX as u64).into()));
        let mut bounds = vec![bound(Comparison::Greater, offset)];
        bounds.extend(limit.map(|limit| bound(Comparison::LessOrEqual, offset.saturating_add(limit))));
        let kept = numbered.filter(bounds);
        // An aggregate above may depend on the order. If nothing does, the sort is dropped later.
        self.unnest(if keys.is_empty() { kept } else { Plan::Sort { input: Box::new(kept), keys } })
    }

    fn unnest_join(&mut self, mut join: Join) -> Result<Unnested> {
        let is_inner = join.kind == JoinKind::Inner;
        if matches!(join.kind, JoinKind::Right | JoinKind::RightSemi | JoinKind::RightAnti)
            || (is_inner && !self.is_read_by(&join.left))
        {
            join.flip();
        }
        let (left, stand_ins) = self.unnest(join.left)?;
        let (right, theirs) = if join.kind == JoinKind::Full || self.is_read_by(&join.right) {
            self.unnest(join.right)?
        } else {
            (join.right, vec![])
        };
        let on = [self.same(&stand_ins, &theirs), exact_conjuncts(join.condition)].concat();
        let mut plan = left.join(right, join.kind, on);
        self.substitute(&mut plan, &stand_ins);
        if join.kind != JoinKind::Full {
            return Ok((plan, stand_ins));
        }
        let either = self.columns(&stand_ins).into_iter().zip(self.columns(&theirs));
        let merged = self.fresh();
        let exprs = merged.iter().copied().zip(either.map(|(left, right)| Expr::Coalesce(vec![left, right])));
        Ok((plan.extend(exprs.collect()), merged))
    }

    /// Unnests a filter that equates every outer column with an expression of its input.
    fn bind_by_equality(&mut self, plan: &mut Plan) -> Option<Unnested> {
        let Plan::Filter { input, predicate } = plan else { return None };
        if self.is_read_by(input) {
            return None;
        }
        let (own, mut filters) = (input.id_set(), conjuncts(predicate.clone()));
        let mut values = Vec::new();
        for (id, data_type) in &self.outer {
            let outer = ColumnSet::from([*id]);
            let (at, op, value) = filters.iter().enumerate().find_map(|(at, filter)| {
                let equality = Across::of(filter, &outer, &own).filter(Across::is_equality)?;
                let is_plain = matches!(equality.left, Expr::Column(..)) && !equality.right.can_fail();
                is_plain.then(|| (at, equality.op, equality.right.clone()))
            })?;
            let column = Expr::Column(*id, data_type.clone());
            filters[at] = if op == Comparison::Equal { not(is_null(column)) } else { truth(true) };
            values.push(value);
        }
        let stand_ins = self.fresh();
        let mut bound = input.take().extend(stand_ins.iter().copied().zip(values).collect()).filter(filters);
        self.substitute(&mut bound, &stand_ins);
        Some((bound, stand_ins))
    }

    /// Each distinct value of the outer columns once, and perhaps values that they never take.
    fn domain(&mut self) -> Unnested {
        let ids = self.outer_ids();
        // A second run that gave other values would leave some outer rows without their match.
        if !source_of(&self.left, &ids).is_repeatable() && self.left.free_columns().is_empty() {
            self.left = self.left.take().share(self.names);
        }
        let order: Vec<_> = self.outer.iter().map(|column| column.0).collect();
        let source = source_of(&self.left, &ids).clone().select(&order).copy(self.names);
        let stand_ins = self.fresh();
        let keys = stand_ins.iter().copied().zip(self.columns(&source.ids())).collect();
        (source.group_by(keys), stand_ins)
    }

    fn outer_ids(&self) -> ColumnSet {
        self.outer.iter().map(|column| column.0).collect()
    }

    fn is_read_by(&self, plan: &Plan) -> bool {
        !plan.free_columns().is_disjoint(&self.outer_ids())
    }

    fn fresh(&mut self) -> Vec<ColumnId> {
        self.outer.iter().map(|column| self.names.like(column.0)).collect()
    }

    fn typed(&self, stand_ins: &[ColumnId]) -> Vec<(ColumnId, DataType)> {
        stand_ins.iter().zip(&self.outer).map(|(id, column)| (*id, column.1.clone())).collect()
    }

    fn columns(&self, stand_ins: &[ColumnId]) -> Vec<Expr> {
        self.typed(stand_ins).into_iter().map(|(id, data_type)| Expr::Column(id, data_type)).collect()
    }

    fn same(&self, left: &[ColumnId], right: &[ColumnId]) -> Vec<Expr> {
        let pairs = self.columns(left).into_iter().zip(self.columns(right));
        pairs.map(|(left, right)| compare(Comparison::NotDistinct, left, right)).collect()
    }

    /// The conjuncts that pair each outer row with its own rows of the subquery.
    pub fn same_as_outer(&self, stand_ins: &[ColumnId]) -> Vec<Expr> {
        self.same(&self.outer.iter().map(|column| column.0).collect::<Vec<_>>(), stand_ins)
    }

    fn substitute(&self, node: &mut Plan, stand_ins: &[ColumnId]) {
        let renamed: HashMap<_, _> = self.outer.iter().map(|column| column.0).zip(stand_ins.iter().copied()).collect();
        node.exprs_mut().into_iter().for_each(|expr| rename(expr, &renamed));
    }
}

/// The part of a plan from which these columns get all their values. It leaves out the joins of
/// earlier subqueries, or each subquery would double the plan.
fn source_of<'a>(plan: &'a Plan, ids: &ColumnSet) -> &'a Plan {
    let beneath = |input: &'a Plan| ids.is_subset(&input.id_set()).then(|| source_of(input, ids));
    let source = match plan {
        Plan::Join(join) if !matches!(join.kind, JoinKind::Inner | JoinKind::Right | JoinKind::Full) => {
            beneath(&join.left)
        }
        Plan::Project { input, .. } => beneath(input),
        Plan::Filter { input, .. } => beneath(input).filter(|source| !std::ptr::eq(*source, &**input)),
        _ => None,
    };
    source.unwrap_or(plan)
}
