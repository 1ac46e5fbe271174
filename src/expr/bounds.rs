//! Deciding from a column's bounds that no row can pass a condition.

use std::cmp::Ordering;

use arrow::datatypes::DataType;

use super::cast;
use super::function::like_prefix;
use super::tree::{Comparison, Expr};
use crate::data::Value;

/// What is known of a column's values. A `min` or `max` of NULL is unknown. Both may leave NaN out.
#[derive(Debug, Clone, PartialEq)]
pub struct Bounds {
    pub min: Value,
    pub max: Value,
    pub may_be_null: bool,
    pub may_be_valid: bool,
}

type Known<'a> = &'a dyn Fn(usize) -> Option<Bounds>;

/// The answers that a condition may give, other than NULL.
#[derive(Clone, Copy)]
struct Answers {
    yes: bool,
    no: bool,
}

impl Answers {
    const EITHER: Self = Self { yes: true, no: true };

    fn negated(self) -> Self {
        Self { yes: self.no, no: self.yes }
    }

    fn and(self, other: Self) -> Self {
        Self { yes: self.yes && other.yes, no: self.no || other.no }
    }

    fn or(self, other: Self) -> Self {
        self.negated().and(other.negated()).negated()
    }
}

impl Expr {
    /// False only if no row within the columns' bounds can make this condition true.
    pub fn may_match(&self, known: &dyn Fn(usize) -> Option<Bounds>) -> bool {
        answers(self, known).yes
    }
}

fn answers(condition: &Expr, known: Known) -> Answers {
    if let Some(value) = only_value(condition, known) {
        return Answers { yes: value == Value::Boolean(true), no: value == Value::Boolean(false) };
    }
    let (always, never) = (Answers { yes: true, no: false }, Answers { yes: false, no: true });
    let found = match condition {
        Expr::And(parts) => Some(parts.iter().map(|part| answers(part, known)).fold(always, Answers::and)),
        Expr::Or(parts) => Some(parts.iter().map(|part| answers(part, known)).fold(never, Answers::or)),
        Expr::Not(input) => Some(answers(input, known).negated()),
        Expr::IsNull(input) => bounds(input, known).map(|b| Answers { yes: b.may_be_null, no: b.may_be_valid }),
        Expr::Compare { op, left, right } if op.is_strict() => {
            bounds(left, known).zip(bounds(right, known)).map(|(left, right)| compare(*op, &left, &right))
        }
        Expr::InList { input, values } => bounds(input, known).map(|range| {
            let each = values.iter().map(|value| compare(Comparison::Equal, &range, &exactly(value)));
            each.fold(never, Answers::or)
        }),
        Expr::Call { name, args, .. } => prefix_test(name, args, known),
        _ => bounds(condition, known).map(|range| compare(Comparison::Equal, &range, &exactly(&Value::Boolean(true)))),
    };
    found.unwrap_or(Answers::EITHER)
}

/// The expression's value, if each column that it reads has only one, as a Hive folder's does.
fn only_value(expr: &Expr, known: Known) -> Option<Value> {
    let single = |column: usize| match known(column)? {
        Bounds { may_be_valid: false, .. } => Some(Value::Null),
        Bounds { min: Value::Null | Value::Float(_), .. } | Bounds { may_be_null: true, .. } => None,
        Bounds { min, max, .. } => (min == max).then_some(min),
    };
    let mut all_single = true;
    expr.for_each_column(&mut |column| all_single = all_single && single(column).is_some());
    let mut expr = all_single.then(|| expr.clone())?;
    expr.replace_columns(&mut |column, data_type| Some(Expr::literal(single(column)?, data_type.clone())));
    Some(expr.constant().ok()?.value)
}

fn exactly(value: &Value) -> Bounds {
    let is_null = *value == Value::Null;
    Bounds { min: value.clone(), max: value.clone(), may_be_null: is_null, may_be_valid: !is_null }
}

/// Bounds that take NaN in.
fn bounds(expr: &Expr, known: Known) -> Option<Bounds> {
    match expr {
        Expr::Literal(scalar) => Some(exactly(&scalar.value)),
        Expr::Column(column, data_type) => {
            let mut bounds = known(*column)?;
            if data_type.is_floating() {
                bounds.max = Value::Null;
                if matches!(bounds.min, Value::Float(min) if min.get().is_nan()) {
                    bounds.min = Value::Null;
                }
            }
            Some(bounds)
        }
        Expr::Cast { input, to, or_null: false } if cast::keeps_order(&input.data_type(), to) => {
            let convert = |value: Value, from: DataType| {
                let cast = Expr::Cast { input: Expr::literal(value, from).into(), to: to.clone(), or_null: true };
                cast.constant().map_or(Value::Null, |scalar| scalar.value)
            };
            let Bounds { min, max, may_be_null, may_be_valid } = bounds(input, known)?;
            let (min, max) = (convert(min, input.data_type()), convert(max, input.data_type()));
            Some(Bounds { min, max, may_be_null, may_be_valid })
        }
        _ => None,
    }
}

/// The order of two bounds, if both are known and of a type whose values order as SQL's do.
fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Null | Value::Interval(..) | Value::Nested(_), _) | (_, Value::Null) => None,
        (Value::Float(left), Value::Float(right)) if left.get() == right.get() => Some(Ordering::Equal),
        _ => Some(left.cmp(right)),
    }
}

fn compare(op: Comparison, left: &Bounds, right: &Bounds) -> Answers {
    let (lowest, highest) = (order(&left.min, &right.max), order(&left.max, &right.min));
    let possible = lowest.unwrap_or(Ordering::Less)..=highest.unwrap_or(Ordering::Greater);
    let may_give = |answer: bool| {
        let orderings = [Ordering::Less, Ordering::Equal, Ordering::Greater];
        let mut orderings = orderings.into_iter().filter(|ordering| possible.contains(ordering));
        left.may_be_valid && right.may_be_valid && orderings.any(|ordering| op.holds(ordering) == answer)
    };
    Answers { yes: may_give(true), no: may_give(false) }
}

/// `starts_with`, or a LIKE whose pattern begins with fixed text.
fn prefix_test(name: &str, args: &[Expr], known: Known) -> Option<Answers> {
    let prefix = match (name, args) {
        ("starts_with", [_, prefix]) => prefix.as_text()?,
        ("like", [_, pattern]) => like_prefix(pattern.as_text()?),
        _ => return None,
    };
    let range = bounds(&args[0], known)?;
    let below = matches!(&range.max, Value::Text(max) if max.as_str() < prefix);
    let above = matches!(&range.min, Value::Text(min) if min.as_str() > prefix && !min.starts_with(prefix));
    Some(Answers { yes: range.may_be_valid && !below && !above, no: range.may_be_valid })
}

#[cfg(test)]
mod tests {
    use super::Comparison::*;
    use super::*;
    use crate::data::types::TEXT;
    use crate::expr::{call, compare};

    fn between(min: Value, max: Value) -> impl Fn(usize) -> Option<Bounds> {
        move |_| Some(Bounds { min: min.clone(), max: max.clone(), may_be_null: false, may_be_valid: true })
    }

    fn test(op: Comparison, data_type: DataType, value: Value) -> Expr {
        compare(op, Expr::Column(0, data_type.clone()), Expr::literal(value, data_type)).unwrap()
    }

    #[test]
    fn integers_are_pruned_exactly_when_no_value_in_range_matches() {
        let known = between(Value::Integer(3), Value::Integer(5));
        for op in [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual] {
            for bound in 2..=6 {
                let condition = test(op, DataType::Int32, Value::Integer(bound));
                assert_eq!(condition.may_match(&known), (3..=5).any(|n| op.holds(n.cmp(&bound))));
                assert_eq!(Expr::Not(condition.into()).may_match(&known), (3..=5).any(|n| !op.holds(n.cmp(&bound))));
            }
        }
    }

    #[test]
    fn a_nan_may_hide_above_the_maximum_and_zeros_are_equal() {
        let known = between(Value::float(0.0), Value::float(0.0));
        let may_match = |op, bound| test(op, DataType::Float64, Value::float(bound)).may_match(&known);
        assert!(may_match(Greater, 9.0) && may_match(NotEqual, 0.0) && may_match(Equal, f64::NAN));
        assert!(may_match(LessOrEqual, -0.0));
        assert!(!may_match(Less, 0.0) && !may_match(Equal, -1.0));
    }

    #[test]
    fn any_function_of_a_single_value_is_decided_and_so_is_a_prefix() {
        let text = |text: &str| Value::Text(text.into());
        let like = |pattern| call("like", vec![Expr::Column(0, TEXT), Expr::literal(text(pattern), TEXT)]).unwrap();
        assert!(!like("%x").may_match(&between(text("ab"), text("ab"))));
        let known = between(text("bb"), text("dd"));
        let matches = ["a%", "b%", "c_", "dd%", "de%", "%z"].map(|pattern| like(pattern).may_match(&known));
        assert_eq!(matches, [false, true, true, true, false, true]);
    }
}
