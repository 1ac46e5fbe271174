//! Folds constants, and brings conditions to the forms that the other rewrites look for.
//!
//! Every step keeps an expression's value, NULL included. A constant that fails stays as it is,
//! to fail only if a row reaches it.

use std::collections::{HashMap, HashSet};

use super::Plan;
use super::predicate::{all, compare, drop_repeats, exact_conjuncts, not, truth};
use crate::data::Value;
use crate::expr::{Comparison, Expr};

pub fn simplify_plan(mut plan: Plan) -> Plan {
    for expr in plan.exprs_mut() {
        *expr = simplify(std::mem::replace(expr, truth(true)));
    }
    if let Plan::Join(join) = &mut plan
        && join.correlated
    {
        join.correlated = !join.right.free_columns().is_disjoint(&join.left.id_set());
    }
    plan.map_inputs(&mut simplify_plan)
}

pub fn simplify(expr: Expr) -> Expr {
    normalize(expr.fold())
}

fn normalize(mut expr: Expr) -> Expr {
    for child in expr.children_mut() {
        *child = normalize(std::mem::replace(child, truth(true)));
    }
    match expr {
        Expr::And(parts) => conjunction(parts),
        Expr::Or(parts) => disjunction(parts),
        Expr::Not(inner) => negation(*inner),
        Expr::Compare { op, left, right } if is_literal(&left) && !is_literal(&right) => {
            Expr::Compare { op: op.mirrored(), left: right, right: left }
        }
        other => other,
    }
}

fn is_literal(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(_))
}

fn conjunction(parts: Vec<Expr>) -> Expr {
    let parts = exact_conjuncts(Expr::And(parts));
    if parts.contains(&truth(false)) { truth(false) } else { all(parts).unwrap_or(truth(true)) }
}

fn disjunction(parts: Vec<Expr>) -> Expr {
    let flatten = |part| if let Expr::Or(parts) = part { parts } else { vec![part] };
    let mut parts: Vec<_> = parts.into_iter().flat_map(flatten).filter(|part| *part != truth(false)).collect();
    if parts.contains(&truth(true)) {
        return truth(true);
    }
    drop_repeats(&mut parts);
    let mut parts = gather_lists(parts);
    if parts.len() > 1 { factor(parts) } else { parts.pop().unwrap_or(truth(false)) }
}

/// What a disjunct looks up among constants, and those constants.
fn lookup(part: &Expr) -> Option<(&Expr, &[Value])> {
    let (input, values) = match part {
        Expr::Compare { op: Comparison::Equal, left, right } => match &**right {
            Expr::Literal(scalar) => (&**left, std::slice::from_ref(&scalar.value)),
            _ => return None,
        },
        Expr::InList { input, values } => (&**input, &values[..]),
        _ => return None,
    };
    // Equal floats, intervals and nested values can be stored differently, which a list would have to settle.
    let plain = values.iter().all(|value| matches!(value, Value::Integer(_) | Value::Text(_) | Value::Null));
    (plain && !input.is_volatile()).then_some((input, values))
}

/// Turns `x = 1 OR x = 2 OR …` into one list, in the place of its first item.
fn gather_lists(parts: Vec<Expr>) -> Vec<Expr> {
    let mut lists: HashMap<Expr, (usize, Vec<Value>)> = HashMap::new();
    for (input, values) in parts.iter().filter_map(lookup) {
        let (uses, list) = lists.entry(input.clone()).or_default();
        *uses += 1;
        list.extend_from_slice(values);
    }
    let gather = |part: Expr| {
        let Some((input, _)) = lookup(&part) else { return Some(part) };
        let (input, (uses, mut values)) = lists.remove_entry(input)?;
        values.sort();
        values.dedup();
        Some(if uses == 1 { part } else { Expr::InList { input: Box::new(input), values: values.into() } })
    };
    parts.into_iter().filter_map(gather).collect()
}

/// Turns `(a AND b) OR (a AND c)` into `a AND (b OR c)`, so that `a` can become a join key.
fn factor(parts: Vec<Expr>) -> Expr {
    fn factors(part: &Expr) -> &[Expr] {
        if let Expr::And(factors) = part { factors } else { std::slice::from_ref(part) }
    }
    let mut common: Vec<_> = factors(&parts[0]).iter().filter(|factor| !factor.is_volatile()).cloned().collect();
    for part in &parts[1..] {
        let present: HashSet<_> = factors(part).iter().collect();
        common.retain(|factor| present.contains(factor));
    }
    // A factor that can fail must stay behind whatever guards it.
    common.retain(|factor| !factor.can_fail() || parts.iter().all(|part| factors(part)[0] == *factor));
    if common.is_empty() {
        return Expr::Or(parts);
    }
    let rest = |part| conjunction(exact_conjuncts(part).into_iter().filter(|item| !common.contains(item)).collect());
    let rest = disjunction(parts.into_iter().map(rest).collect());
    common.push(rest);
    conjunction(common)
}

fn negation(inner: Expr) -> Expr {
    match inner {
        Expr::Not(twice) => *twice,
        Expr::Or(parts) => conjunction(parts.into_iter().map(negation).collect()),
        Expr::Compare { op, left, right } => compare(op.negated(), *left, *right),
        Expr::Literal(_) => not(inner).fold(),
        other => not(other),
    }
}
