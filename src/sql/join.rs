//! A `FROM` clause's commas and joins. Any table may read the columns of those before it.

use sqlparser::ast::{self, Ident, JoinConstraint, JoinOperator};

use super::binder::{Binder, Bound, Clause};
use super::location::{Locate, refuse};
use super::query::unit;
use super::scope::{self, Field};
use super::{deferred, limits, syntax};
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr};
use crate::plan::{ColumnSet, JoinKind, Plan, columns_of};

const LATERAL: Clause = Clause::plain("FROM");

impl Binder<'_> {
    pub fn tables(&mut self, from: &[ast::TableWithJoins]) -> Result<Bound> {
        let Some((first, rest)) = from.split_first() else { return Ok(Bound { plan: unit(), fields: vec![] }) };
        rest.iter().try_fold(self.joined(first)?, |left, right| {
            self.join(left, JoinKind::Inner, &JoinConstraint::None, false, |binder| binder.joined(right))
        })
    }

    pub fn joined(&mut self, written: &ast::TableWithJoins) -> Result<Bound> {
        use JoinOperator::*;
        let mut left = self.table(&written.relation)?;
        for ast::Join { relation, global, join_operator } in &written.joins {
            let (kind, constraint) = match join_operator {
                Join(on) | Inner(on) | CrossJoin(on) => (JoinKind::Inner, on),
                Left(on) | LeftOuter(on) => (JoinKind::Left, on),
                Right(on) | RightOuter(on) => (JoinKind::Right, on),
                FullOuter(on) => (JoinKind::Full, on),
                Semi(on) | LeftSemi(on) => (JoinKind::Semi, on),
                Anti(on) | LeftAnti(on) => (JoinKind::Anti, on),
                RightSemi(on) => (JoinKind::RightSemi, on),
                RightAnti(on) => (JoinKind::RightAnti, on),
                CrossApply | OuterApply => {
                    return Err(
                        Error::unsupported("APPLY").with_hint("join a subquery, which may read the tables before it")
                    );
                }
                AsOf { .. } => return Err(Error::unsupported("MATCH_CONDITION")),
                StraightJoin(_) => return Err(Error::unsupported("STRAIGHT_JOIN")),
                ArrayJoin | LeftArrayJoin | InnerArrayJoin => return Err(Error::unsupported("ARRAY JOIN")),
            };
            if *constraint == JoinConstraint::None && !matches!(join_operator, CrossJoin(_)) {
                let error = super::dialect::syntax_error("JOIN needs ON or USING")
                    .with_hint("for every pair of rows, write CROSS JOIN");
                return Err(if let ast::TableFactor::Table { name, .. } = relation { error.near(name) } else { error });
            }
            left = self.join(left, kind, constraint, *global, |binder| binder.table(relation))?;
        }
        Ok(left)
    }

    pub fn count_join(&mut self) -> Result<()> {
        self.joins += 1;
        limits::check(self.joins, limits::JOINS, "joins, subqueries and set operations")
    }

    fn join(
        &mut self,
        mut left: Bound,
        kind: JoinKind,
        constraint: &JoinConstraint,
        is_asof: bool,
        right: impl FnOnce(&mut Self) -> Result<Bound>,
    ) -> Result<Bound> {
        self.count_join()?;
        let (mut right, frame) = self.in_frame(left.fields, LATERAL, right)?;
        left.fields = frame.fields;
        let is_lateral = !right.plan.free_columns().is_disjoint(&left.plan.id_set());
        let keeps_right = matches!(kind, JoinKind::Right | JoinKind::Full | JoinKind::RightSemi | JoinKind::RightAnti);
        refuse([(
            is_lateral && (keeps_right || is_asof),
            "a RIGHT, FULL or ASOF JOIN with a table that reads the left side",
        )])?;
        let condition = match constraint {
            JoinConstraint::None => None,
            JoinConstraint::On(written) => {
                let fields = [left.fields.clone(), right.fields.clone()].concat();
                let (condition, mut frame) =
                    self.in_frame(fields, Clause::plain("ON"), |binder| binder.condition(written))?;
                if kind == JoinKind::Inner && !is_asof && !frame.pending.is_empty() {
                    let pairs = pair(left.plan, right.plan, kind, None);
                    return Ok(Bound { plan: frame.pending.filter(pairs, Some(condition)), fields: frame.fields });
                }
                let (left_ids, right_ids) = (left.plan.id_set(), right.plan.id_set());
                for id in columns_of([&condition]) {
                    let reads = frame.pending.reach(ColumnSet::from([id]));
                    let side = match (reads.is_disjoint(&left_ids), reads.is_disjoint(&right_ids)) {
                        (_, true) => &mut left.plan,
                        (true, _) => &mut right.plan,
                        _ => {
                            return Err(Error::unsupported(
                                "a subquery that reads both sides of an outer join, in its ON,",
                            )
                            .near(written));
                        }
                    };
                    *side = frame.pending.supply(side.take(), ColumnSet::from([id]));
                }
                Some(condition)
            }
            JoinConstraint::Using(names) => {
                let names = names.iter().map(|name| syntax::simple_name(name).cloned()).collect::<Result<Vec<_>>>()?;
                Some(merge_columns(&mut left, &mut right, &names, kind)?)
            }
            JoinConstraint::Natural => {
                let shared = left.fields.iter().filter(|field| {
                    !field.needs_table && !field.is_virtual && scope::position_of(&right.fields, &field.name).is_some()
                });
                let names: Vec<_> = shared.map(|field| Ident::new(&field.name)).collect();
                if names.is_empty() {
                    return Err(Error::invalid("the sides of a NATURAL JOIN have no column name in common"));
                }
                Some(merge_columns(&mut left, &mut right, &names, kind)?)
            }
            JoinConstraint::UsingAlias(_, alias) => return Err(Error::unsupported("USING … AS").near(alias)),
        };
        let fields = match kind {
            JoinKind::Semi | JoinKind::Anti => left.fields,
            JoinKind::RightSemi | JoinKind::RightAnti => right.fields,
            _ => left.fields.into_iter().chain(right.fields).collect(),
        };
        let plan = match condition {
            Some(mut condition) if is_asof => {
                if !matches!(constraint, JoinConstraint::On(_)) {
                    relax_last(&mut condition);
                }
                self.asof(left.plan, right.plan, kind, condition)?
            }
            _ if is_asof => return Err(Error::invalid("an ASOF JOIN needs ON or USING")),
            condition => pair(left.plan, right.plan, kind, condition),
        };
        Ok(Bound { plan, fields })
    }
}

/// The join, or where the right side only unnests the left's lists, that `unnest` itself.
fn pair(left: Plan, right: Plan, kind: JoinKind, condition: Option<Expr>) -> Plan {
    let is_unit = |plan: &Plan| matches!(plan, Plan::Values { columns, rows } if columns.is_empty() && rows.len() == 1);
    match right {
        Plan::Unnest { input, lists }
            if kind == JoinKind::Inner && is_unit(&input) && lists.iter().all(|list| !list.1.is_constant()) =>
        {
            Plan::Unnest { input: Box::new(left), lists }.filter(Vec::from_iter(condition))
        }
        right => deferred::join(left, right, kind, condition),
    }
}

/// In an `ASOF JOIN`, the last column of `USING` is the one to be near in.
fn relax_last(equalities: &mut Expr) {
    match equalities {
        Expr::And(parts) => parts.last_mut().into_iter().for_each(relax_last),
        Expr::Compare { op, .. } => *op = Comparison::GreaterOrEqual,
        _ => {}
    }
}

/// `USING`: gives the condition, and puts one column in place of each pair.
fn merge_columns(left: &mut Bound, right: &mut Bound, names: &[Ident], kind: JoinKind) -> Result<Expr> {
    let mut equalities = Vec::new();
    for name in names {
        let (at, right_at) = (scope::require(&left.fields, name)?, scope::require(&right.fields, name)?);
        let (ours, theirs) = (left.fields[at].expr.clone(), right.fields[right_at].expr.clone());
        equalities.push(expr::compare(Comparison::Equal, ours.clone(), theirs.clone()).near(name)?);
        let merged = match kind {
            JoinKind::RightSemi | JoinKind::RightAnti => continue,
            JoinKind::Right => theirs,
            JoinKind::Full => {
                expr::comparable(ours, theirs).map(|(ours, theirs)| Expr::Coalesce(vec![ours, theirs]))?
            }
            _ => ours,
        };
        (left.fields[at].needs_table, right.fields[right_at].needs_table) = (true, true);
        left.fields.insert(at, Field::new(&left.fields[at].name, merged));
    }
    Ok(if equalities.len() == 1 { equalities.remove(0) } else { Expr::And(equalities) })
}
