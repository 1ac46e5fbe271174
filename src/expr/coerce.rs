//! The conversions that SQL makes by itself.
//!
//! A bare text literal takes the type of whatever it meets, and an integer literal takes any
//! integer type that holds it. JSON is compared as text, and is text where it meets text that is no JSON.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};

use super::collation::{collation_key, key_rows, shared_collation};
use super::statement::in_session_zone;
use super::tree::{Comparison, Expr};
use super::word::{Exact, is_integer};
use crate::data::Value;
use crate::data::json::parts;
use crate::data::types::{self, HUGEINT, TEXT, is_tuple, position_of};
use crate::error::{Error, Result};

impl Expr {
    /// Tells a `DECIMAL(38, 0)` from a `HUGEINT`, which is the same type, by a cast that changes nothing.
    pub fn written_as_decimal(self) -> Self {
        Self::Cast { input: self.into(), to: types::HUGEINT, or_null: false }
    }

    pub fn is_written_as_decimal(&self) -> bool {
        matches!(self, Self::Cast { input, to: types::HUGEINT, .. } if input.data_type() == types::HUGEINT)
    }
}

/// `CAST`, or `TRY_CAST` with `or_null`. A literal stays under its cast, and so no longer adapts.
pub fn cast(input: Expr, to: &DataType, or_null: bool) -> Result<Expr> {
    let from = input.data_type();
    if from == *to && !matches!(input, Expr::Literal(_)) {
        return Ok(input);
    }
    super::cast::check(&from, to)?;
    let zoned = in_session_zone(to);
    let is_zoned = from != *to && !from.is_null() && (zoned != *to || in_session_zone(&from) != from);
    if !is_zoned {
        return Ok(Expr::Cast { input: input.into(), to: to.clone(), or_null });
    }
    Ok(relabel(Expr::Cast { input: zoned_value(input).into(), to: zoned, or_null }, to))
}

/// The value with a type that differs at most in its time zones.
pub(super) fn relabel(value: Expr, to: &DataType) -> Expr {
    if value.data_type() == *to { value } else { Expr::Cast { input: value.into(), to: to.clone(), or_null: false } }
}

/// The value, for a kernel that is to read each TIMESTAMPTZ in it on the clocks of the session's zone.
pub(super) fn zoned_value(value: Expr) -> Expr {
    let zoned = in_session_zone(&value.data_type());
    relabel(value, &zoned)
}

/// An implicit cast. That of a literal is made at once if it succeeds.
pub(super) fn coerce(input: Expr, to: &DataType) -> Result<Expr> {
    match input {
        _ if input.data_type() == *to => Ok(input),
        Expr::Literal(_) => Ok(cast(input, to, false)?.fold()),
        _ => cast(input, to, false),
    }
}

/// The type that holds both, if SQL converts to one by itself.
pub fn common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (json, other) | (other, json) if types::is_json(json) => match other {
            Utf8View => TEXT,
            _ => types::is_json(other).then(types::json)?,
        },
        (Boolean, other) | (other, Boolean) if is_integer(other) => other.clone(),
        (Float64, other) | (other, Float64) if other.is_numeric() => Float64,
        (Float32, other) | (other, Float32) if other.is_numeric() => Float32,
        _ if left.is_numeric() && right.is_numeric() => {
            let (a, b) = (Exact::of(left)?, Exact::of(right)?);
            if left.is_integer() && right.is_integer() {
                let holds_both = |wider: &DataType| Exact::of(wider).is_some_and(|c| c.covers(&a) && c.covers(&b));
                return [left.clone(), right.clone(), Int16, Int32, Int64, HUGEINT].into_iter().find(holds_both);
            }
            let scale = a.scale.max(b.scale);
            types::decimal(((a.digits - a.scale).max(b.digits - b.scale) + scale).min(38), scale as i8)
        }
        (Date32, Timestamp(..)) => right.clone(),
        (Timestamp(..), Date32) => left.clone(),
        (Timestamp(a, None), Timestamp(b, None)) => Timestamp(*a.max(b), None),
        (Timestamp(TimeUnit::Nanosecond, Some(_)), Timestamp(..)) => left.clone(),
        (Timestamp(..), Timestamp(TimeUnit::Nanosecond, Some(_))) => right.clone(),
        (Timestamp(..), Timestamp(..)) => types::timestamp_tz(),
        (List(a), List(b)) => types::list(common_type(a.data_type(), b.data_type())?),
        (Map(a, _), Map(b, _)) => Map(field(a.name(), common_type(a.data_type(), b.data_type())?, false), false),
        (Struct(a), Struct(b)) => Struct(common_fields(a, b, common_type)?),
        _ => return None,
    })
}

fn field(name: &str, data_type: DataType, nullable: bool) -> Arc<Field> {
    Arc::new(Field::new(name, data_type, nullable))
}

/// Finds the type in which values of two types meet.
type Merge = fn(&DataType, &DataType) -> Option<DataType>;

fn common_fields(left: &Fields, right: &Fields, merge_types: Merge) -> Option<Fields> {
    let merge = |a: &Field, b: &Field| {
        let name = if a.name().is_empty() { b.name() } else { a.name() };
        Some(field(name, merge_types(a.data_type(), b.data_type())?, a.is_nullable() || b.is_nullable()))
    };
    if is_tuple(left) || is_tuple(right) {
        return (left.len() == right.len()).then(|| left.iter().zip(right).map(|(a, b)| merge(a, b)).collect())?;
    }
    let shared = left.iter().map(|a| position_of(right, a.name()).map_or(Some(a.clone()), |at| merge(a, &right[at])));
    let added = right.iter().filter(|b| position_of(left, b.name()).is_none());
    shared.chain(added.map(|b| Some(b.clone()))).collect()
}

/// Whether it is a text literal, or a row value with one in it.
fn adapts_text(expr: &Expr) -> bool {
    expr.as_text().is_some() || expr.row_items().is_some_and(|items| items.iter().any(adapts_text))
}

/// The type of `expr` where it meets a value of type `other`.
pub(super) fn adapted(expr: &Expr, other: &DataType) -> DataType {
    let own = expr.data_type();
    if let (Some(items), DataType::Struct(others)) = (expr.row_items(), other)
        && items.len() == others.len()
    {
        let adapt = |(item, other): (&Expr, &Arc<Field>)| {
            field("", if adapts_text(item) { adapted(item, other.data_type()) } else { item.data_type() }, true)
        };
        return DataType::Struct(items.iter().zip(others).map(adapt).collect());
    }
    let adapts = match expr.as_value() {
        Some(Value::Text(text)) if own == TEXT => {
            !other.is_null() && (!types::is_json(other) || parts::document(text).is_ok())
        }
        Some(Value::Integer(n)) if own.is_integer() => {
            is_integer(other) && Exact::of(other).is_some_and(|e| e.holds(*n))
        }
        _ => false,
    };
    if adapts { other.clone() } else { own }
}

/// The type that `merge` finds for all of `exprs`, or the two types that it could not merge.
fn meet(exprs: &[&Expr], merge: Merge) -> Result<DataType, [String; 2]> {
    let adapts = |expr: &&Expr| adapts_text(expr) || expr.as_value().is_some() && expr.data_type().is_integer();
    let (mut literals, fixed): (Vec<&Expr>, Vec<&Expr>) = exprs.iter().copied().partition(adapts);
    literals.sort_by_key(|literal| (adapts_text(literal), literal.is_constant()));
    fixed.into_iter().chain(literals).try_fold(DataType::Null, |common, expr| {
        let own = adapted(expr, &common);
        merge(&common, &own).ok_or_else(|| [types::name(&common), types::name(&own)])
    })
}

/// Casts all to one type, as for the results of CASE or COALESCE, or a column of VALUES.
pub fn unify(exprs: Vec<Expr>) -> Result<Vec<Expr>> {
    let to = meet(&Vec::from_iter(&exprs), common_type).map_err(|[left, right]| {
        Error::invalid(format!("cannot mix values of types {left} and {right}")).with_hint("cast them to one type")
    })?;
    exprs.into_iter().map(|expr| coerce(expr, &to)).collect()
}

/// A test of equality also converts text to the other side's type, and booleans to any number.
fn equality_type(left: &DataType, right: &DataType) -> Option<DataType> {
    match (left, right) {
        (DataType::Null, _) | (_, DataType::Null) => common_type(left, right),
        (&TEXT, other) | (other, &TEXT) => Some(other.clone()),
        (json, other) | (other, json) if types::is_json(json) && !types::is_json(other) => Some(other.clone()),
        (DataType::Boolean, other) | (other, DataType::Boolean) if other.is_numeric() => Some(other.clone()),
        _ => common_type(left, right).or_else(|| match (left, right) {
            (DataType::List(a), DataType::List(b)) => equality_type(a.data_type(), b.data_type()).map(types::list),
            (DataType::Struct(a), DataType::Struct(b)) => common_fields(a, b, equality_type).map(DataType::Struct),
            _ => None,
        }),
    }
}

fn incomparable([left, right]: [String; 2]) -> Error {
    Error::invalid(format!("cannot compare {left} with {right}")).with_hint("cast one side to the type of the other")
}

fn sides(left: Expr, right: Expr, merge: Merge) -> Result<(Expr, Expr)> {
    let to = types::without_json(&meet(&[&left, &right], merge).map_err(incomparable)?);
    Ok((coerce(left, &to)?, coerce(right, &to)?))
}

/// Both sides cast as `=` would cast them, as for a join key or `IN (subquery)`.
pub fn comparable(left: Expr, right: Expr) -> Result<(Expr, Expr)> {
    sides(left, right, equality_type)
}

pub fn compare(op: Comparison, mut left: Expr, mut right: Expr) -> Result<Expr> {
    key_rows(vec![&mut left, &mut right])?;
    let orders = op.mirrored() != op;
    let (left, right) = sides(left, right, if orders { common_type } else { equality_type })?;
    let collation = shared_collation([&left, &right])?;
    let [left, right] = [left, right].map(|side| collation_key(side, collation.as_deref()));
    Ok(Expr::Compare { op, left: left.into(), right: right.into() })
}

/// `input IN (items)`, whether or not the items are constant.
pub fn in_list(mut input: Expr, mut items: Vec<Expr>) -> Result<Expr> {
    key_rows([&mut input].into_iter().chain(&mut items).collect())?;
    let to = meet(&[&input].into_iter().chain(&items).collect::<Vec<_>>(), equality_type).map_err(incomparable)?;
    let to = types::without_json(&to);
    let collation = shared_collation([&input].into_iter().chain(&items))?;
    let key = |value: Expr| coerce(value, &to).map(|value| collation_key(value, collation.as_deref()));
    let input = Box::new(key(input)?);
    let (mut values, mut tests) = (Vec::new(), Vec::new());
    for item in items {
        match key(item)?.fold() {
            Expr::Literal(scalar) => values.push(scalar.value),
            item => tests.push(Expr::Compare { op: Comparison::Equal, left: input.clone(), right: item.into() }),
        }
    }
    values.sort_unstable();
    values.dedup();
    if !values.is_empty() {
        tests.insert(0, Expr::InList { input, values: values.into() });
    }
    Ok(if tests.len() == 1 { tests.remove(0) } else { Expr::Or(tests) })
}

/// Whether a function's argument of type `from` converts to its parameter's type by itself.
pub(super) fn is_implicit(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Null, _) => true,
        (_, &TEXT) => types::is_json(from),
        (DataType::Date32 | DataType::Timestamp(..), DataType::Timestamp(TimeUnit::Microsecond, _)) => true,
        (DataType::List(from), DataType::List(to)) => from == to || is_implicit(from.data_type(), to.data_type()),
        _ => is_integer(from) && is_integer(to) || from.is_numeric() && *to == DataType::Float64,
    }
}

/// JSON as text, at any depth, and any other value as it is.
pub fn without_json(value: Expr) -> Result<Expr> {
    let to = types::without_json(&value.data_type());
    coerce(value, &to)
}
