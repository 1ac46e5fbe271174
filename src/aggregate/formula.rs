//! An aggregate as the calls that compute it, and an expression of their results.

use arrow::datatypes::DataType;

use super::bind::call;
use super::call::{AggregateCall, AggregateFunction};
use super::hive;
use super::table::{self, Binding, Derived};
use crate::data::Value;
use crate::data::types::{self, TEXT};
use crate::error::{Error, Result};
use crate::expr::{self, Expr};

/// Makes a function's value of its calls' results.
pub type Finish = fn(Vec<Expr>) -> Result<Expr>;

pub struct Formula {
    pub calls: Vec<AggregateCall>,
    pub finish: Finish,
}

/// Binds any aggregate of this lowercase name.
pub fn formula(name: &str, args: Vec<Expr>) -> Result<Formula> {
    match table::find(name) {
        Some((_, Binding::Derived(count, derived))) if count.contains(&args.len()) => match derived {
            Derived::WeightedMean => weighted_mean(args),
            Derived::GeometricMean => geometric_mean(args),
            Derived::JsonArray => json_array(args),
            Derived::JsonObject => json_object(args),
            Derived::JsonStructure => json_structure(args),
            Derived::DecimalMean => decimal_mean(args),
            Derived::ExactBins => binned(args, true),
            Derived::Downsampled => downsampled(args),
            Derived::ArgWithNulls { greatest } => arg_with_nulls(args, *greatest),
            Derived::Collect { distinct } => hive::collect(args, *distinct),
            Derived::Percentile => hive::percentile(args),
            Derived::ApproximatePercentile => hive::approximate_percentile(args),
        },
        Some((_, Binding::Plain(AggregateFunction::Histogram))) if args.len() == 2 => binned(args, false),
        _ => hive::overload(name, &args).unwrap_or_else(|| call(name, args).map(Formula::of)),
    }
}

/// The value of a function that is one call.
pub const SOLE_RESULT: Finish = |mut results| Ok(results.remove(0));

impl Formula {
    pub fn of(call: AggregateCall) -> Self {
        Self { calls: vec![call], finish: SOLE_RESULT }
    }
}

fn geometric_mean(args: Vec<Expr>) -> Result<Formula> {
    Ok(Formula { calls: vec![call("avg", vec![expr::call("ln", args)?])?], finish: |mean| expr::call("exp", mean) })
}

fn weighted_mean(args: Vec<Expr>) -> Result<Formula> {
    let zero = Expr::literal(Value::Integer(0), DataType::Int32);
    let weight = expr::call("if", vec![Expr::IsNull(args[0].clone().into()), zero, args[1].clone()])?;
    let calls = vec![call("sum", vec![expr::call("*", args)?])?, call("sum", vec![weight])?];
    Ok(Formula { calls, finish: |sums| expr::call("/", sums) })
}

fn json_array(args: Vec<Expr>) -> Result<Formula> {
    Ok(Formula { calls: vec![call("list", args)?], finish: |items| expr::call("to_json", items) })
}

fn json_object(args: Vec<Expr>) -> Result<Formula> {
    let position = |at| Expr::literal(Value::Integer(at), DataType::Int64);
    let member = expr::call("list_slice", vec![expr::call("json_object", args)?, position(2), position(-2)])?;
    let finish = |mut members: Vec<Expr>| {
        let [open, close] = ["{", "}"].map(|brace| Expr::literal(Value::Text(brace.into()), TEXT));
        expr::cast(
            expr::call("||", vec![expr::call("||", vec![open, members.remove(0)])?, close])?,
            &types::json(),
            false,
        )
    };
    Ok(Formula { calls: vec![call("string_agg", vec![member])?], finish })
}

fn json_structure(args: Vec<Expr>) -> Result<Formula> {
    let finish = |lists| {
        let of_all = expr::call("json_structure", vec![expr::call("to_json", lists)?])?;
        expr::call("json_extract", vec![of_all, Expr::text("$[0]")])
    };
    Ok(Formula { calls: vec![call("list", args)?], finish })
}

/// The least value is computed only for its type.
fn decimal_mean(args: Vec<Expr>) -> Result<Formula> {
    if !args[0].data_type().is_decimal() {
        return Err(Error::invalid("decimal_average takes a DECIMAL").with_hint("use avg, or cast the argument"));
    }
    let finish = |mut results: Vec<Expr>| {
        let to = results.remove(2).data_type();
        expr::cast(expr::call("decimal share", results)?, &to, false)
    };
    Ok(Formula {
        calls: ["sum", "count", "min"].into_iter().map(|name| call(name, args.clone())).collect::<Result<_>>()?,
        finish,
    })
}

/// A histogram of given bins. The bounds are the same in all rows of a group.
fn binned(mut args: Vec<Expr>, is_exact: bool) -> Result<Formula> {
    let (bounds, x) = (args.remove(1).fold(), args.remove(0));
    let has_null = matches!(&bounds, Expr::Literal(list) if list.value == Value::Null || list.value.items().contains(&Value::Null));
    let to =
        expr::common_type(&types::list(x.data_type()), &bounds.data_type()).filter(|_| !has_null).ok_or_else(|| {
            Error::invalid(format!("a histogram's bins must be a list of {} with no NULL", types::name(&x.data_type())))
        })?;
    let item = Some(types::item_type(&to)).filter(|item| !item.is_decimal()).unwrap_or(DataType::Float64);
    let bounds = expr::call("list_distinct", vec![expr::cast(bounds, &types::list(item.clone()), false)?])?;
    let bounds = expr::call("list_sort", vec![bounds])?.fold();
    let is_exact = Expr::literal(Value::Boolean(is_exact), DataType::Boolean);
    let bin = expr::call("bin of", vec![expr::cast(x, &item, false)?, bounds.clone(), is_exact])?;
    let counts = AggregateCall::new(AggregateFunction::BinCounts, vec![bin], types::list(DataType::UInt64));
    Ok(Formula {
        calls: vec![counts, call("any_value", vec![bounds])?],
        finish: |results| expr::call("bins as map", results),
    })
}

/// It holds all of a group's points, as `list` does.
fn downsampled(mut args: Vec<Expr>) -> Result<Formula> {
    let count = expr::cast(args.remove(2), &DataType::Int64, false)?.fold();
    if !matches!(&count, Expr::Literal(count) if matches!(count.value, Value::Integer(2..))) {
        return Err(Error::invalid("the n of lttb must be a constant, and 2 or more"));
    }
    let filter = Some(Expr::And(args.iter().map(hive::is_known).collect()));
    let axis = |(name, value): (&str, Expr)| match value.data_type() {
        DataType::Float32 | DataType::Timestamp(..) => Ok((name.into(), value)),
        DataType::Date32 => Ok((name.into(), expr::cast(value, &types::TIMESTAMP, false)?)),
        _ => Ok((name.into(), expr::cast(value, &DataType::Float64, false)?)),
    };
    let point = expr::struct_pack(["x", "y"].into_iter().zip(args).map(axis).collect::<Result<_>>()?)?;
    let calls = vec![AggregateCall { filter, ..call("list", vec![point])? }, call("min", vec![count])?];
    Ok(Formula { calls, finish: |results| expr::call("largest triangles", results) })
}

/// Wraps the value and the key, so that neither is ever NULL.
fn arg_with_nulls(mut args: Vec<Expr>, greatest: bool) -> Result<Formula> {
    let rank = if greatest { hive::is_known(&args[1]) } else { Expr::IsNull(args[1].clone().into()) };
    args[1] = expr::call("row", vec![rank, args[1].clone()])?;
    args[0] = expr::call("list_value", vec![args[0].clone()])?;
    let finish: Finish =
        if args.len() > 2 { |lists| expr::call("flatten", lists) } else { |list| expr::call("list_first", list) };
    Ok(Formula { calls: vec![call(if greatest { "arg_max" } else { "arg_min" }, args)?], finish })
}
