//! A `FROM` clause's commas and joins. Any table may read the columns of those before it.

use sqlparser::ast::{self, Ident, JoinConstraint, JoinOperator};

use super::binder::{Binder, Bound, Clause};
use super::deferred::Pending;
use super::location::{Locate, refuse};
use super::query::unit;
use super::sample::sorted_by;
use super::scope::{self, Field};
use super::{deferred, limits, syntax};
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr};
use crate::plan::{self, ColumnId, ColumnSet, JoinKind, Plan, columns_of};

const ON: Clause = Clause::plain("ON");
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
            // This is how POSITIONAL JOIN reaches the parser.
            if *global && matches!(join_operator, CrossJoin(JoinConstraint::None)) {
                left = self.positional(left, relation)?;
                continue;
            }
            if *constraint == JoinConstraint::None && !matches!(join_operator, CrossJoin(_)) {
                let error = super::dialect::syntax_error("JOIN needs ON or USING")
                    .with_hint("for every pair of rows, write CROSS JOIN");
                return Err(if let ast::TableFactor::Table { name, .. } = relation { error.near(name) } else { error });
            }
            left = self.join(left, kind, constraint, *global, |binder| binder.table(relation))?;
        }
        Ok(left)
    }

    /// Pairs the rows of two tables in their order, and pads the shorter with NULLs.
    fn positional(&mut self, left: Bound, right: &ast::TableFactor) -> Result<Bound> {
        self.count_join()?;
        let right = self.table(right)?;
        let [(ours, our_number), (theirs, their_number)] =
            [left.plan, right.plan].map(|plan| plan.numbered(vec![], vec![], &mut self.names));
        let same = expr::compare(Comparison::Equal, our_number.clone(), their_number.clone())?;
        let plan =
            sorted_by(ours.join(theirs, JoinKind::Full, vec![same]), Expr::Coalesce(vec![our_number, their_number]));
        Ok(Bound { plan, fields: [left.fields, right.fields].concat() })
    }

    /// A plan whose copies give the same rows, and if it can be, at the cost of one run.
    pub fn reread(&mut self, plan: Plan) -> Plan {
        if plan.free_columns().is_empty() { plan.share(&mut self.names) } else { plan }
    }

    /// An outer join whose `ON` has a subquery that reads both sides. Each row of the side that is kept gets its
    /// matches from a lateral table.
    fn join_laterally(
        &mut self,
        left: Bound,
        right: Bound,
        kind: JoinKind,
        on: (&ast::Expr, Expr, Pending),
    ) -> Result<Plan> {
        use JoinKind::*;
        let (written, condition, pending) = on;
        let lateral = |kept: Plan, other: Plan, kind, condition: Expr, mut pending: Pending| {
            let is_plain = |part: &Expr| columns_of([part]).iter().all(|id| pending.get(*id).is_none());
            let (plain, rest): (Vec<_>, Vec<_>) = plan::exact_conjuncts(condition).into_iter().partition(is_plain);
            deferred::join(kept, pending.filter(other.filter(plain), Some(Expr::And(rest))), kind, None)
        };
        Ok(match kind {
            Right => lateral(right.plan, left.plan, Left, condition, pending),
            RightSemi => lateral(right.plan, left.plan, Semi, condition, pending),
            RightAnti => lateral(right.plan, left.plan, Anti, condition, pending),
            Full => {
                let fields = [left.fields, right.fields].concat();
                let (again, frame) = self.in_frame(fields, ON, |binder| binder.condition(written))?;
                let (left, right) = (self.reread(left.plan), self.reread(right.plan));
                let padding =
                    left.columns().into_iter().map(|(id, data_type)| (self.names.like(id), plan::null(data_type)));
                let padded = padding.chain(right.columns().into_iter().map(plan::pass)).collect();
                let columns = [left.columns(), right.columns()].concat();
                let ids: Vec<_> = columns.iter().map(|column| column.0).collect();
                let matched = lateral(left.clone(), right.clone(), Left, condition, pending).select(&ids);
                let unmatched = lateral(right, left, Anti, again, frame.pending).project(padded);
                Plan::Union { inputs: [matched, unmatched].map(|part| part.copy(&mut self.names)).into(), columns }
            }
            _ => lateral(left.plan, right.plan, kind, condition, pending),
        })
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
                let (condition, mut frame) = self.in_frame(fields, ON, |binder| binder.condition(written))?;
                if kind == JoinKind::Inner && !is_asof && !frame.pending.is_empty() {
                    let pairs = pair(left.plan, right.plan, kind, None);
                    return Ok(Bound { plan: frame.pending.filter(pairs, Some(condition)), fields: frame.fields });
                }
                let (left_ids, right_ids) = (left.plan.id_set(), right.plan.id_set());
                let reads_both = |id: &ColumnId| {
                    let reads = frame.pending.reach(ColumnSet::from([*id]));
                    !reads.is_disjoint(&left_ids) && !reads.is_disjoint(&right_ids)
                };
                if columns_of([&condition]).iter().any(reads_both) {
                    refuse([(is_asof, "a subquery that reads both sides of an ASOF JOIN")]).near(written)?;
                    let fields = fields_of(kind, left.fields.clone(), right.fields.clone());
                    let plan = self.join_laterally(left, right, kind, (written, condition, frame.pending))?;
                    return Ok(Bound { plan, fields });
                }
                for id in columns_of([&condition]) {
                    let reads = frame.pending.reach(ColumnSet::from([id]));
                    let side = if reads.is_disjoint(&right_ids) { &mut left.plan } else { &mut right.plan };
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
        let fields = fields_of(kind, left.fields, right.fields);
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

/// Those that a join gives.
fn fields_of(kind: JoinKind, left: Vec<Field>, right: Vec<Field>) -> Vec<Field> {
    match kind {
        JoinKind::Semi | JoinKind::Anti => left,
        JoinKind::RightSemi | JoinKind::RightAnti => right,
        _ => left.into_iter().chain(right).collect(),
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
