//! Aggregates over the items of one list. They skip NULLs, and give NULL if nothing is left.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::datatypes::DataType;

use super::builtin::{Builtin, Call, Kernel, function};
use super::list::validity;
use crate::aggregate::accumulator::Accumulator;
use crate::aggregate::bind;
use crate::aggregate::call::AggregateCall;
use crate::data::types::{self, item_type};
use crate::data::{Batch, Value};
use crate::error::{Error, Result};
use crate::expr::args::{Args, check_items};
use crate::expr::cast;
use crate::expr::gather::{broadcast, take};
use crate::expr::order::comparator;
use crate::expr::tree::Expr;
use crate::expr::word::{Exact, native};

/// An entry for the function that applies the aggregate which it names.
macro_rules! of_items {
    ($aggregate:literal, $list:literal, $result:literal) => {
        function(concat!("list_", $aggregate, "(list LIST) -> ANY"))
            .about(
                concat!("The `", $aggregate, "` of the items."),
                concat!("list_", $aggregate, "(", $list, ")"),
                $result,
            )
            .binds(|call| call.delegate_with("list_aggregate", Expr::text($aggregate)))
    };
}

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
        .binds(|Call { args, call, .. }| call("/", vec![call("list_sum", args.clone())?, call("list_count", args)?])),
    function("list_aggregate(list LIST, name VARCHAR, others... ANY) -> ANY")
        .aliases(&["list_aggr", "array_aggregate", "array_aggr", "aggregate"])
        .about("Applies an aggregate to the items. `list_corr(list, x)`, and so on for each, is the same.", "list_aggregate([1, 2], 'sum')", "3")
        .binds(bind_aggregate).prepares(aggregate),
    of_items!("any_value", "[NULL, 2]", "2"),
    of_items!("approx_count_distinct", "[1, 2, 1]", "2"),
    of_items!("bit_and", "[6, 3]", "2"),
    of_items!("bit_or", "[6, 3]", "7"),
    of_items!("bit_xor", "[6, 3]", "5"),
    of_items!("bool_and", "[true, false]", "false"),
    of_items!("bool_or", "[true, false]", "true"),
    of_items!("entropy", "[1, 2]", "1.0"),
    of_items!("histogram", "[5, 5, 6]", "{5=2, 6=1}"),
    of_items!("kurtosis", "[0, 0, 2, 2]", "-6.0"),
    of_items!("kurtosis_pop", "[0, 2]", "-2.0"),
    of_items!("mad", "[1, 2, 9]", "1.0"),
    of_items!("median", "[1, 2, 9]", "2.0"),
    of_items!("mode", "[1, 2, 2]", "2"),
    of_items!("product", "[2, 3]", "6.0"),
    of_items!("sem", "[0, 0, 2, 2]", "0.5"),
    of_items!("skewness", "[1, 2, 3]", "0.0"),
    of_items!("stddev_pop", "[0, 2]", "1.0"),
    of_items!("stddev_samp", "[1, 2, 3]", "1.0"),
    of_items!("var_pop", "[0, 2]", "1.0"),
    of_items!("var_samp", "[0, 2]", "2.0"),
    function("list_dot_product(a DOUBLE[], b DOUBLE[]) -> DOUBLE").aliases(&["list_inner_product", "array_dot_product", "array_inner_product"])
        .about("The sum of the items' products. The lists have one length, and no NULL.", "list_dot_product([1, 2], [3, 4])", "11.0")
        .tries(|args| of_vectors(args, dot)),
    function("list_negative_dot_product(a DOUBLE[], b DOUBLE[]) -> DOUBLE")
        .aliases(&["list_negative_inner_product", "array_negative_dot_product", "array_negative_inner_product"])
        .about("Its negation, which sorts as a distance does.", "list_negative_dot_product([1, 2], [3, 4])", "-11.0")
        .tries(|args| of_vectors(args, |a, b| -dot(a, b))),
    function("array_cross_product(a DOUBLE[], b DOUBLE[]) -> DOUBLE[]")
        .about("The cross product of two lists of three numbers.", "array_cross_product([1, 0, 0], [0, 1, 0])", "[0.0, 0.0, 1.0]").tries(cross_product),
    function("list_distance(a DOUBLE[], b DOUBLE[]) -> DOUBLE").aliases(&["array_distance"])
        .about("The Euclidean distance.", "list_distance([0, 0], [3, 4])", "5.0")
        .tries(|args| of_vectors(args, |a, b| a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + (a - b) * (a - b)).sqrt())),
    function("list_cosine_similarity(a DOUBLE[], b DOUBLE[]) -> DOUBLE").aliases(&["array_cosine_similarity"])
        .about("The cosine of the angle between the two.", "list_cosine_similarity([1, 0], [2, 0])", "1.0")
        .tries(|args| of_vectors(args, cosine)),
    function("list_cosine_distance(a DOUBLE[], b DOUBLE[]) -> DOUBLE").aliases(&["array_cosine_distance"])
        .about("1 less that cosine.", "list_cosine_distance([1, 0], [0, 2])", "1.0")
        .tries(|args| of_vectors(args, |a, b| 1.0 - cosine(a, b))),
];

/// The aggregates that a kernel of their own computes faster.
const SCALAR_AGGREGATES: [&str; 8] = ["count", "min", "max", "sum", "avg", "first", "last", "string_agg"];

fn of_vectors(args: &Args, measure: fn(&[f64], &[f64]) -> f64) -> Result<ArrayRef> {
    let sides = [0, 1].map(|at| (args.lists(at), native::<f64>(args.lists(at).items())));
    args.try_map(|row| {
        let [a, b] = sides.each_ref().map(|(lists, items)| &items[lists.at(row)]);
        if a.len() != b.len() || sides.iter().any(|(lists, _)| lists.at(row).any(|at| lists.items().is_null(at))) {
            let (a, b) = (args.show(0, row), args.show(1, row));
            return Err(Error::data(format!("expected lists of one length and with no NULL, not {a} and {b}")));
        }
        Ok(Some(measure(a, b)))
    })
}

fn cross_product(args: &Args) -> Result<ArrayRef> {
    args.values_of(args.to, &mut |row| {
        let vector = |at: usize| match Value::at(&args.columns[at], args.any(at).index(row)).items() {
            [Value::Float(x), Value::Float(y), Value::Float(z)] => Ok([x.get(), y.get(), z.get()]),
            _ => Err(Error::data(format!("expected a list of three numbers, not {}", args.show(at, row)))),
        };
        let (a, b) = (vector(0)?, vector(1)?);
        Ok(Value::Nested([(1, 2), (2, 0), (0, 1)].map(|(i, j)| Value::float(a[i] * b[j] - a[j] * b[i])).into()))
    })
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
}

fn cosine(a: &[f64], b: &[f64]) -> f64 {
    (dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()).clamp(-1.0, 1.0)
}

fn bind_item(call: Call) -> Result<Expr> {
    let item = item_type(&call.type_of(0));
    call.returns(item)
}

fn bind_sum(mut call: Call) -> Result<Expr> {
    let item = item_type(&call.type_of(0));
    let to = match Exact::of(&item) {
        Some(exact) => types::decimal(38, exact.scale as i8),
        None if item == DataType::Boolean => types::HUGEINT,
        None if item.is_floating() || item.is_null() => DataType::Float64,
        None => return Err(call.mismatch()),
    };
    call.coerce(0, &types::list(to.clone()))?;
    call.returns(to)
}

fn bind_aggregate(mut bound: Call) -> Result<Expr> {
    bound.constant(1)?;
    let name = bound.args[1].as_text().unwrap_or("NULL").to_ascii_lowercase();
    if !SCALAR_AGGREGATES.contains(&name.as_str()) {
        let to = aggregate_call(&bound.args)?.data_type;
        return bound.returns(to);
    }
    bound.args.remove(1);
    if name == "string_agg" && bound.args.len() == 1 {
        bound.args.push(Expr::text(","));
    }
    bound.delegate(&format!("list_{name}"))
}

/// The call over the items, whose columns are numbered as the arguments of `list_aggregate` are.
fn aggregate_call(args: &[Expr]) -> Result<AggregateCall> {
    let others = args.iter().zip(0..).skip(2);
    let others =
        others.map(|(arg, at)| if arg.is_constant() { arg.clone() } else { Expr::Column(at, arg.data_type()) });
    let item = Expr::Column(0, item_type(&args[0].data_type()));
    let name = args[1].as_text().unwrap_or("NULL").to_ascii_lowercase();
    let call = bind::call(&name, [item].into_iter().chain(others).collect())?;
    if call.required_order().is_empty() { Ok(call) } else { Err(Error::unsupported(format!("this {name} of a list"))) }
}

/// Each list is a group.
fn aggregate(args: &[Expr]) -> Result<Kernel> {
    let calls = [aggregate_call(args)?];
    Ok(Box::new(move |args| {
        let (lists, mut positions, mut rows) = (args.lists(0), Vec::new(), Vec::new());
        for row in 0..args.rows {
            check_items(positions.len() + lists.at(row).len())?;
            positions.extend(lists.at(row).map(|at| at as u32));
            rows.resize(positions.len(), row as u32);
        }
        let (positions, rows) = (UInt32Array::from(positions), UInt32Array::from(rows));
        let source = |input: &Expr| match *input {
            Expr::Column(0, _) => take(lists.items(), &positions),
            Expr::Column(at, _) => take(&broadcast(&args.columns[at], args.rows)?, &rows),
            _ => input.constant()?.repeat(rows.len()),
        };
        let mut accumulator = Accumulator::new(&calls)?;
        let inputs = accumulator.inputs().iter().map(|input| match input {
            Expr::Cast { input, to, or_null } => cast::convert(&source(input)?, to, *or_null),
            _ => source(input),
        });
        accumulator.update(&Batch::new(inputs.collect::<Result<_>>()?, rows.len()), rows.values(), args.rows)?;
        args.only(0..1).pick(&accumulator.take_results()?.columns[0], &mut Some)
    }))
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
