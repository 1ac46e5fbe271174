//! Conditions as lists of conjuncts, and what can be told about them.

use std::collections::HashSet;

use arrow::datatypes::DataType;

use super::simplify::simplify;
use super::walk::{ColumnSet, columns_of};
use crate::data::{Scalar, Value};
use crate::expr::{Comparison, Expr};

pub fn truth(value: bool) -> Expr {
    Expr::literal(Value::Boolean(value), DataType::Boolean)
}

pub fn null(data_type: DataType) -> Expr {
    Expr::literal(Value::Null, data_type)
}

pub fn bigint(value: i128) -> Expr {
    Expr::literal(Value::Integer(value), DataType::Int64)
}

pub fn compare(op: Comparison, left: Expr, right: Expr) -> Expr {
    Expr::Compare { op, left: Box::new(left), right: Box::new(right) }
}

pub fn not(expr: Expr) -> Expr {
    Expr::Not(Box::new(expr))
}

pub fn is_null(expr: Expr) -> Expr {
    Expr::IsNull(Box::new(expr))
}

/// `value` on the rows where `condition` is true, and NULL on the others, where it is not evaluated.
pub fn only_if(condition: Expr, value: Expr) -> Expr {
    let otherwise = Box::new(null(value.data_type()));
    Expr::Case { branches: vec![(condition, value)], otherwise }
}

/// The conjunction in the given order, without repeats, or `None` if there is nothing to test.
pub fn all(mut conjuncts: Vec<Expr>) -> Option<Expr> {
    drop_repeats(&mut conjuncts);
    if conjuncts.len() > 1 { Some(Expr::And(conjuncts)) } else { conjuncts.pop() }
}

pub fn drop_repeats(exprs: &mut Vec<Expr>) {
    let mut seen = HashSet::new();
    let firsts: Vec<_> = exprs.iter().map(|expr| seen.insert(expr) || expr.is_volatile()).collect();
    let mut firsts = firsts.into_iter();
    exprs.retain(|_| firsts.next() == Some(true));
}

/// The parts whose conjunction has the condition's value, NULL included.
pub fn exact_conjuncts(condition: impl Into<Option<Expr>>) -> Vec<Expr> {
    match condition.into() {
        Some(Expr::And(parts)) => parts.into_iter().flat_map(exact_conjuncts).collect(),
        Some(part) if part != truth(true) => vec![part],
        _ => vec![],
    }
}

/// The parts that are all true just when the condition is, for a place where NULL counts as false.
pub fn conjuncts(condition: impl Into<Option<Expr>>) -> Vec<Expr> {
    let unwrap = |part| match part {
        Expr::Coalesce(mut args) if args.len() == 2 && args[1] == truth(false) => conjuncts(args.swap_remove(0)),
        part => vec![part],
    };
    exact_conjuncts(condition).into_iter().flat_map(unwrap).collect()
}

/// The condition with false in place of NULL. [`conjuncts`] undoes this.
pub fn two_valued(condition: Expr) -> Expr {
    if is_two_valued(&condition) { condition } else { Expr::Coalesce(vec![condition, truth(false)]) }
}

pub fn is_two_valued(condition: &Expr) -> bool {
    match condition {
        Expr::Literal(scalar) => scalar.value != Value::Null,
        Expr::IsNull(_) | Expr::Compare { op: Comparison::Distinct | Comparison::NotDistinct, .. } => true,
        Expr::Not(_) | Expr::And(_) | Expr::Or(_) => condition.children().into_iter().all(is_two_valued),
        Expr::Coalesce(args) => args.iter().any(is_two_valued),
        _ => false,
    }
}

pub fn is_never_true(condition: &Expr) -> bool {
    match condition {
        Expr::Literal(Scalar { value, .. }) => *value != Value::Boolean(true),
        Expr::And(parts) => parts.iter().any(is_never_true),
        Expr::Or(parts) => parts.iter().all(is_never_true),
        _ => false,
    }
}

/// Whether the condition fails every row in which all of `columns` are NULL.
pub fn rejects_nulls(condition: &Expr, columns: &ColumnSet) -> bool {
    let mut padded = condition.clone();
    padded.replace_columns(&mut |id, data_type| columns.contains(&id).then(|| null(data_type.clone())));
    is_never_true(&simplify(padded))
}

/// Whether evaluating it on more rows, or at another time, makes no difference.
pub fn is_harmless(expr: &Expr) -> bool {
    !expr.can_fail() && !expr.is_volatile()
}

/// A comparison with one operand from each of two sides.
pub struct Across<'a> {
    /// As if `left` were written first.
    pub op: Comparison,
    pub left: &'a Expr,
    pub right: &'a Expr,
}

impl<'a> Across<'a> {
    pub fn of(conjunct: &'a Expr, left_side: &ColumnSet, right_side: &ColumnSet) -> Option<Self> {
        let Expr::Compare { op, left, right } = conjunct else { return None };
        let within = |expr: &Expr, side| {
            let columns = columns_of([expr]);
            !columns.is_empty() && columns.is_subset(side) && !expr.is_volatile()
        };
        if within(left, left_side) && within(right, right_side) {
            Some(Self { op: *op, left, right })
        } else if within(right, left_side) && within(left, right_side) {
            Some(Self { op: op.mirrored(), left: right, right: left })
        } else {
            None
        }
    }

    pub fn is_equality(&self) -> bool {
        matches!(self.op, Comparison::Equal | Comparison::NotDistinct)
    }
}
