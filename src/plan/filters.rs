//! Moves each condition as near to the scans as it can go.
//!
//! A conjunct that can fail, such as a cast of text, never overtakes an earlier conjunct, nor
//! anything else that drops rows: either may be what guards it.

use std::collections::{HashMap, HashSet};

use super::predicate::*;
use super::simplify::simplify;
use super::walk::*;
use super::{ColumnId, Join, JoinKind, Plan, WindowLimit};
use crate::aggregate::{WindowCall, WindowFunction};
use crate::data::{Scalar, Value};
use crate::expr::{Comparison, Expr};

pub fn push_filters(plan: Plan) -> Plan {
    push(plan, vec![])
}

/// Applies `filters`, in order, to the plan's rows.
fn push(mut plan: Plan, mut filters: Vec<Expr>) -> Plan {
    let moved = match &mut plan {
        Plan::Filter { input, predicate } => {
            let mut filters = [conjuncts(std::mem::replace(predicate, truth(true))), filters].concat();
            // Decorrelation looks for conditions on an outer query's columns where they were written.
            let own = input.id_set();
            let moved = take_movable(&mut filters, |filter| reads_only(filter, &own));
            return deep(|| push(input.take(), moved)).filter(filters);
        }
        Plan::Scan { .. } if filters.iter().any(is_never_true) => {
            return Plan::Values { columns: plan.columns(), rows: vec![] };
        }
        Plan::Scan { columns, filter, .. } => {
            let (own, positions) = (columns.iter().map(|column| column.0).collect(), columns.iter().copied().collect());
            let mut moved = take_movable(&mut filters, |filter| reads_only(filter, &own) && !filter.is_volatile());
            moved.iter_mut().for_each(|filter| rename(filter, &positions));
            *filter = all([conjuncts(filter.take()), moved].concat());
            return plan.filter(filters);
        }
        Plan::Project { exprs, .. } => take_inlined(&mut filters, exprs),
        Plan::Aggregate { keys, .. } if !keys.is_empty() => take_inlined(&mut filters, keys),
        Plan::Expand { columns, projections, .. } => {
            let same = |at: usize| projections.iter().all(|projection| projection[at] == projections[0][at]);
            let fixed = (0..columns.len()).filter(|&at| same(at)).map(|at| (columns[at].0, projections[0][at].clone()));
            take_inlined(&mut filters, &fixed.collect::<Vec<_>>())
        }
        Plan::Unnest { input, .. } => take_harmless(&mut filters, &input.id_set()),
        Plan::Window { partition_by, calls, keep, .. } => {
            let keys = columns_of(partition_by.iter().filter(|key| matches!(key, Expr::Column(..))));
            *keep = keep.or(rank_limit(calls, &filters));
            take_harmless(&mut filters, &keys)
        }
        Plan::Sort { .. } | Plan::Distribute { .. } => take_movable(&mut filters, |filter| !filter.is_volatile()),
        Plan::Union { columns, .. } => {
            let ids: Vec<_> = columns.iter().map(|column| column.0).collect();
            return plan.map_inputs(&mut |input| {
                let renamed = ids.iter().copied().zip(input.ids()).collect();
                let mut filters = filters.clone();
                filters.iter_mut().for_each(|filter| rename(filter, &renamed));
                push(input, filters)
            });
        }
        Plan::Join(_) => {
            let Plan::Join(join) = plan else { unreachable!("matched as a join") };
            return push_into_join(*join, filters);
        }
        Plan::Values { .. }
        | Plan::Shared { .. }
        | Plan::Aggregate { .. }
        | Plan::Limit { .. }
        | Plan::Transform { .. } => vec![],
    };
    let mut moved = Some(moved);
    plan.map_inputs(&mut |input| push(input, moved.take().unwrap_or_default())).filter(filters)
}

/// Takes out the filters that `can_move` beneath a node that drops no rows.
pub(super) fn take_movable(filters: &mut Vec<Expr>, can_move: impl Fn(&Expr) -> bool) -> Vec<Expr> {
    let mut overtakes = false;
    let moves = |filter: &mut Expr| {
        let moves = can_move(filter) && !(overtakes && filter.can_fail());
        overtakes |= !moves;
        moves
    };
    filters.extract_if(.., moves).collect()
}

/// Takes out the filters over `columns` that can move beneath a node that drops rows.
fn take_harmless(filters: &mut Vec<Expr>, columns: &ColumnSet) -> Vec<Expr> {
    filters.extract_if(.., |filter| reads_only(filter, columns) && is_harmless(filter)).collect()
}

/// Takes out the filters that can be rewritten over the input of a node that computes `exprs`.
fn take_inlined(filters: &mut Vec<Expr>, exprs: &[(ColumnId, Expr)]) -> Vec<Expr> {
    if filters.is_empty() {
        return vec![];
    }
    let computed = exprs.iter().map(|item| item.0).collect();
    let moved = take_movable(filters, |filter| {
        let inlined = inline(filter.clone(), exprs);
        reads_only(filter, &computed)
            && !inlined.is_volatile()
            && size(&inlined) <= size(filter).max(MOST_INLINED_NODES)
    });
    moved.into_iter().flat_map(|filter| conjuncts(simplify(inline(filter, exprs)))).collect()
}

/// The rows of each partition that filters such as `row_number() <= 3` leave of use.
fn rank_limit(calls: &[(ColumnId, WindowCall)], filters: &[Expr]) -> Option<WindowLimit> {
    use WindowFunction::{DenseRank, Rank, RowNumber};
    // Any other function's value may depend on rows that rank lower.
    if !calls.iter().all(|(_, call)| matches!(call.function, RowNumber | Rank | DenseRank)) {
        return None;
    }
    let limit = |filter: &Expr| {
        let (column, last) = match filter {
            Expr::Compare { op, left, right } => match (op, &**right) {
                (Comparison::Less, Expr::Literal(Scalar { value: Value::Integer(n), .. })) => (left, *n - 1),
                (
                    Comparison::LessOrEqual | Comparison::Equal,
                    Expr::Literal(Scalar { value: Value::Integer(n), .. }),
                ) => (left, *n),
                _ => return None,
            },
            Expr::InList { input, values } => match values.last()? {
                Value::Integer(n) => (input, *n),
                _ => return None,
            },
            _ => return None,
        };
        let (_, call) = calls.iter().find(|(id, _)| matches!(**column, Expr::Column(read, _) if read == *id))?;
        let rows = u64::try_from(last.max(1)).ok()?;
        (call.function != DenseRank).then_some(WindowLimit { rows, with_ties: call.function == Rank })
    };
    filters.iter().filter_map(limit).min_by_key(|limit| limit.rows)
}

fn push_into_join(mut join: Join, mut filters: Vec<Expr>) -> Plan {
    if let JoinKind::Mark(mark) = join.kind
        && let Some(wanted) = wanted_mark(&join, mark, &filters)
    {
        join.kind = if wanted { JoinKind::Semi } else { JoinKind::Anti };
        let known = vec![(mark, truth(wanted))];
        let filters = filters.into_iter().flat_map(|filter| conjuncts(simplify(inline(filter, &known)))).collect();
        return push_into_join(join, filters).extend(known);
    }
    tighten(&mut join, &filters);
    if let Some(tests_left) = side_tested_by_value(&join, &filters)
        && let Plan::Join(mut below) = join.left.take()
    {
        let side = if tests_left { &mut below.left } else { &mut below.right };
        *side = Plan::Join(Box::new(Join { left: side.take(), ..join }));
        return deep(|| push_into_join(*below, filters));
    }
    let (left, right) = (join.left.id_set(), join.right.id_set());
    let is_mark = matches!(join.kind, JoinKind::Mark(_));
    let mut on = if is_mark { exact_conjuncts(join.condition.take()) } else { conjuncts(join.condition.take()) };
    let mut to_left = Vec::new();
    match join.kind {
        JoinKind::Inner => {
            on.extend(take_movable(&mut filters, |filter| !filter.is_volatile()));
            add_transitive(&mut on);
        }
        JoinKind::Semi | JoinKind::Anti => to_left = take_harmless(&mut filters, &left),
        JoinKind::Left | JoinKind::Single | JoinKind::Mark(_) => {
            to_left = take_movable(&mut filters, |filter| reads_only(filter, &left) && !filter.is_volatile());
        }
        _ => {}
    }
    if matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
        to_left.extend(take_harmless(&mut on, &left));
        to_left.extend(on.iter().filter_map(|conjunct| implied(conjunct, &left)));
    }
    if join.kind == JoinKind::Inner && !join.correlated {
        [&mut join.left, &mut join.right].into_iter().for_each(|side| tighten_within(side, &on));
    }
    let mut to_right = Vec::new();
    if is_mark && !join.correlated {
        let moves = |part: &mut Expr| is_two_valued(part) && reads_only(part, &right) && is_harmless(part);
        to_right.extend(on.extract_if(.., moves).flat_map(conjuncts));
    } else if !join.correlated && !matches!(join.kind, JoinKind::Full | JoinKind::Right) {
        let mut known = [to_left.clone(), on.clone()].concat();
        add_transitive(&mut known);
        to_right = take_harmless(&mut known, &right);
        take_harmless(&mut on, &right);
        to_right.extend(on.iter().filter_map(|conjunct| implied(conjunct, &right)));
    }
    join.condition = all(on);
    join.left = deep(|| push(join.left.take(), to_left));
    join.right = deep(|| push(join.right.take(), to_right));
    Plan::Join(Box::new(join)).filter(filters)
}

/// The one value of the mark that passes the filters, if a semi or anti join can find those rows.
fn wanted_mark(join: &Join, mark: ColumnId, filters: &[Expr]) -> Option<bool> {
    let is_mark = |expr: &Expr| matches!(expr, Expr::Column(id, _) if *id == mark);
    filters.iter().find_map(|filter| match filter {
        Expr::Not(inner) if is_mark(inner) && join.condition.as_ref().is_none_or(is_two_valued) => Some(false),
        _ => is_mark(filter).then_some(true),
    })
}

/// Gives the join the simplest kind that passes the same rows through `filters`.
fn tighten(join: &mut Join, filters: &[Expr]) {
    let rejects = |side: &Plan| {
        let columns = side.id_set();
        filters.iter().any(|filter| reads_any(filter, &columns) && rejects_nulls(filter, &columns))
    };
    if join.kind == JoinKind::Full && rejects(&join.left) {
        join.kind = JoinKind::Left;
    } else if join.kind == JoinKind::Full && rejects(&join.right) {
        join.kind = JoinKind::Right;
    }
    if matches!(join.kind, JoinKind::Right | JoinKind::RightSemi | JoinKind::RightAnti) && !join.correlated {
        join.flip();
    }
    if join.kind == JoinKind::Single && has_one_row_at_most(&join.right) {
        join.kind = JoinKind::Left;
    }
    if join.kind == JoinKind::Left && rejects(&join.right) {
        join.kind = JoinKind::Inner;
    }
}

/// Tightens the outer joins whose rows reach an inner join's condition unchanged.
fn tighten_within(plan: &mut Plan, on: &[Expr]) {
    let Plan::Join(join) = plan else { return };
    tighten(join, on);
    if matches!(join.kind, JoinKind::Inner | JoinKind::Left) && !join.correlated {
        deep(|| tighten_within(&mut join.left, on));
    }
}

/// For an uncorrelated scalar subquery above an inner join: whether a filter compares it with that join's left
/// side, or with its right. It can then be joined to that side alone.
fn side_tested_by_value(join: &Join, filters: &[Expr]) -> Option<bool> {
    let (JoinKind::Single, false, None, Plan::Join(below)) = (join.kind, join.correlated, &join.condition, &join.left)
    else {
        return None;
    };
    let value = join.right.id_set();
    let tests = |side: &Plan| {
        let (own, both) = (side.id_set(), &side.id_set() | &value);
        filters
            .iter()
            .any(|it| reads_any(it, &value) && reads_any(it, &own) && reads_only(it, &both) && is_harmless(it))
    };
    let is_plain = below.kind == JoinKind::Inner && !below.correlated;
    [true, false].into_iter().find(|&is_left| is_plain && tests(if is_left { &below.left } else { &below.right }))
}

fn has_one_row_at_most(plan: &Plan) -> bool {
    match plan {
        Plan::Aggregate { keys, .. } => keys.is_empty(),
        Plan::Values { rows, .. } => rows.len() <= 1,
        Plan::Limit { limit: Some(0 | 1), .. } => true,
        Plan::Project { input, .. } | Plan::Filter { input, .. } | Plan::Sort { input, .. } => {
            has_one_row_at_most(input)
        }
        _ => false,
    }
}

/// Given `a = b` and `a < 5`, adds `b < 5`.
fn add_transitive(conjuncts: &mut Vec<Expr>) {
    let mut equals: HashMap<ColumnId, Vec<ColumnId>> = HashMap::new();
    for conjunct in conjuncts.iter() {
        if let Expr::Compare { op: Comparison::Equal | Comparison::NotDistinct, left, right } = conjunct
            && let (Expr::Column(left, _), Expr::Column(right, _)) = (&**left, &**right)
        {
            equals.entry(*left).or_default().push(*right);
            equals.entry(*right).or_default().push(*left);
        }
    }
    let bounded = |conjunct: &Expr| match conjunct.children()[..] {
        [Expr::Column(id, _), Expr::Literal(_)] if matches!(conjunct, Expr::Compare { .. }) => Some(*id),
        [Expr::Column(id, _)] if matches!(conjunct, Expr::InList { .. }) => Some(*id),
        _ => None,
    };
    let mut pending: Vec<_> = conjuncts.iter().filter_map(|bound| Some((bounded(bound)?, bound.clone()))).collect();
    let mut known: HashSet<_> = pending.iter().map(|(_, bound)| bound.clone()).collect();
    while let Some((column, bound)) = pending.pop() {
        for &other in equals.get(&column).into_iter().flatten() {
            let mut derived = bound.clone();
            rename(&mut derived, &HashMap::from([(column, other)]));
            if known.insert(derived.clone()) {
                conjuncts.push(derived.clone());
                pending.push((other, derived));
            }
        }
    }
}

/// What a disjunction over both sides of a join asks of one side alone.
fn implied(conjunct: &Expr, side: &ColumnSet) -> Option<Expr> {
    let Expr::Or(parts) = conjunct else { return None };
    let parts = parts.iter().map(|part| all(take_harmless(&mut conjuncts(part.clone()), side)));
    Some(simplify(Expr::Or(parts.collect::<Option<_>>()?)))
}
