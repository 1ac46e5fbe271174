//! The aggregates of Hive and Spark SQL, as spellings of others.

use arrow::datatypes::DataType;

use super::bind::call;
use super::call::AggregateCall;
use super::formula::Formula;
use crate::data::Value;
use crate::error::Result;
use crate::expr::{self, Expr};

/// `collect_list`, or with `distinct`, `collect_set`. They skip NULLs, and give an empty list for no rows.
pub fn collect(args: Vec<Expr>, distinct: bool) -> Result<Formula> {
    let call = AggregateCall { distinct, filter: Some(is_known(&args[0])), ..call("list", args)? };
    let finish = |mut lists: Vec<Expr>| {
        lists.push(Expr::literal(Value::Nested(Vec::new()), lists[0].data_type()));
        Ok(Expr::Coalesce(lists))
    };
    Ok(Formula { calls: vec![call], finish })
}

pub fn percentile(mut args: Vec<Expr>) -> Result<Formula> {
    args[0] = expr::cast(args[0].clone(), &DataType::Float64, false)?;
    call("quantile_cont", args).map(Formula::of)
}

/// The exact value is within any accuracy, so that argument is not needed.
pub fn approximate_percentile(mut args: Vec<Expr>) -> Result<Formula> {
    args.truncate(2);
    call("quantile_disc", args).map(Formula::of)
}

/// Binds one of DuckDB's names that has arguments which only Hive's function of that name takes.
pub fn overload(name: &str, args: &[Expr]) -> Option<Result<Formula>> {
    let bound = match (name, args) {
        ("count", [_, _, ..]) => expr::call("row", args.to_vec()).and_then(|row| {
            let filter = Some(Expr::And(args.iter().map(is_known).collect()));
            Ok(AggregateCall { filter, ..call("count", vec![row])? })
        }),
        ("first" | "last", [value, Expr::Literal(flag)]) if let Value::Boolean(skips_nulls) = flag.value => {
            let filter = skips_nulls.then(|| is_known(value));
            call(name, vec![value.clone()]).map(|call| AggregateCall { filter, ..call })
        }
        _ => return None,
    };
    Some(bound.map(Formula::of))
}

pub fn is_known(value: &Expr) -> Expr {
    Expr::Not(Expr::IsNull(value.clone().into()).into())
}
