//! An aggregate as the calls that compute it, and an expression of their results.

use arrow::datatypes::DataType;

use super::bind::call;
use super::call::AggregateCall;
use super::hive;
use super::table::{self, Binding, Derived};
use crate::data::Value;
use crate::data::types::{self, TEXT};
use crate::error::Result;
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
            Derived::Collect { distinct } => hive::collect(args, *distinct),
            Derived::Percentile => hive::percentile(args),
            Derived::ApproximatePercentile => hive::approximate_percentile(args),
        },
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
