//! Aggregates over the items of one list. They skip NULLs, and give NULL if nothing is left.

use std::cmp::Ordering;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::list::{item_type, validity};
use super::{Builtin, Call, call, function, text};
use crate::data::types;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::expr::args::Args;
use crate::expr::order::comparator;
use crate::expr::word::{Exact, native};

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("list_count(list LIST) -> BIGINT").about("How many items are not NULL.", "list_count([1, NULL])", "1").runs(|args| {
        let (lists, is_valid) = (args.lists(0), validity(args.lists(0).items()));
        args.map(|row| lists.at(row).filter(&is_valid).count() as i64)
    }),
    function("list_min(list LIST) -> ANY").about("The least item.", "list_min([2, 1])", "1")
        .binds(bind_item).runs(|args| extreme(args, Ordering::Less)),
    function("list_max(list LIST) -> ANY").about("The greatest item.", "list_max([2, 1])", "2")
        .binds(bind_item).runs(|args| extreme(args, Ordering::Greater)),
    function("list_sum(list LIST) -> ANY").about("The sum of the items.", "list_sum([1.5, 2])", "3.5").binds(bind_sum).tries(sum),
    function("list_avg(list LIST) -> DOUBLE").about("The mean of the items.", "list_avg([1, 2])", "1.5")
        .binds(|Call { args, .. }| call("/", vec![call("list_sum", args.clone())?, call("list_count", args)?])),
    function("list_aggregate(list LIST, name VARCHAR, separator? VARCHAR) -> ANY")
        .aliases(&["list_aggr", "array_aggregate", "array_aggr", "aggregate"])
        .about("Applies `count`, `min`, `max`, `sum`, `avg`, `first`, `last` or `string_agg`.", "list_aggregate([1, 2], 'sum')", "3")
        .binds(bind_aggregate),
];

fn bind_item(call: Call) -> Result<Expr> {
    let item = item_type(&call.type_of(0));
    call.returns(item)
}

fn bind_sum(mut call: Call) -> Result<Expr> {
    let item = item_type(&call.type_of(0));
    let to = match Exact::of(&item) {
        Some(exact) => types::decimal(38, exact.scale as i8),
        None if item.is_floating() || item.is_null() => DataType::Float64,
        None => return Err(call.mismatch()),
    };
    call.coerce(0, &types::list(to.clone()))?;
    call.returns(to)
}

fn bind_aggregate(mut bound: Call) -> Result<Expr> {
    bound.constant(1)?;
    let name = bound.args.remove(1).as_text().unwrap_or("NULL").to_ascii_lowercase();
    if !["count", "min", "max", "sum", "avg", "first", "last", "string_agg"].contains(&name.as_str()) {
        return Err(Error::unsupported(format!("list_aggregate with {name:?}"))
            .with_hint("unnest the list, and group its items"));
    } else if name == "string_agg" && bound.args.len() == 1 {
        bound.args.push(text(","));
    }
    call(&format!("list_{name}"), bound.args)
}

fn extreme(args: &Args, wanted: Ordering) -> Result<ArrayRef> {
    let lists = args.lists(0);
    let (order, is_valid) = (comparator(lists.items(), lists.items())?, validity(lists.items()));
    args.pick(lists.items(), &mut |row| {
        lists.at(row).filter(&is_valid).reduce(|best, next| if order(next, best) == wanted { next } else { best })
    })
}

fn sum(args: &Args) -> Result<ArrayRef> {
    let (lists, is_valid) = (args.lists(0), validity(args.lists(0).items()));
    let valid = |row: usize| lists.at(row).filter(&is_valid);
    let Some(range) = Exact::of(args.to) else {
        let items = native::<f64>(lists.items());
        return args.map_or_null(|row| valid(row).map(|at| items[at]).reduce(|sum, item| sum + item));
    };
    let items = native::<i128>(lists.items());
    args.try_map(|row| {
        let sum = valid(row).try_fold(0i128, |sum, at| sum.checked_add(items[at])).filter(|&sum| range.holds(sum));
        Ok(valid(row).next().and(Some(sum.ok_or_else(|| args.out_of_range("list_sum", row))?)))
    })
}
