//! The aggregate and window functions by name, for the binder, completion and the manual.

use std::ops::RangeInclusive;

use super::call::AggregateFunction::{self, *};
use super::call::QuantileMethod::{self, *};
use super::call::Statistic::{self, *};
use crate::expr::function::builtin::Function;
use Binding::{Median, Plain};

/// The rows that the examples are computed on, as a FROM clause.
pub const EXAMPLE_ROWS: &str = "(VALUES (1, 'a'), (2, 'b'), (2, 'b'), (7, NULL)) t(n, s)";

/// How a function's arguments are read.
pub(super) enum Binding {
    Plain(AggregateFunction),
    Statistic(Statistic),
    Median,
    Quantile(QuantileMethod),
    StringAgg,
    /// Made of other aggregates, given so many arguments.
    Derived(RangeInclusive<usize>, Derived),
}

/// An aggregate that is a [formula](super::Formula) of others.
#[derive(Clone, Copy)]
pub(super) enum Derived {
    WeightedMean,
    GeometricMean,
    JsonArray,
    JsonObject,
    Collect { distinct: bool },
    Percentile,
    ApproximatePercentile,
}

pub fn functions() -> impl Iterator<Item = &'static Function> {
    AGGREGATES.iter().map(|(function, _)| function)
}

/// An example's result is that of each row, joined by commas.
pub fn window_functions() -> impl Iterator<Item = &'static Function> {
    WINDOWS.iter()
}

pub fn window_function(name: &str) -> Option<&'static Function> {
    WINDOWS.iter().find(|function| function.name == name || function.aliases.contains(&name))
}

pub fn is_aggregate(name: &str) -> bool {
    find(name).is_some()
}

pub(super) fn find(name: &str) -> Option<&'static (Function, Binding)> {
    AGGREGATES.iter().find(|(function, _)| function.name == name || function.aliases.contains(&name))
}

/// `name | alias …: signature, description, example => result`
macro_rules! function {
    ($name:literal $(| $alias:literal)*: $signature:literal, $description:literal, $example:literal => $result:literal) => {
        Function {
            name: $name,
            aliases: &[$($alias),*],
            signature: $signature,
            description: $description,
            example: $example,
            result: $result,
        }
    };
}

#[rustfmt::skip]
static AGGREGATES: &[(Function, Binding)] = &[
    (function!("count" | "count_star": "count(*), count(x, …)", "The number of rows, or of those in which no argument is NULL.",
        "count(s)" => "3"), Plain(Count)),
    (function!("count_if" | "countif": "count_if(condition)",
        "The number of rows where the condition is true.",
        "count_if(n > 1)" => "3"), Plain(CountIf)),
    (function!("sum": "sum(number)",
        "The total. It is exact for integers and decimals.",
        "sum(n)" => "12"), Plain(Sum)),
    (function!("avg" | "mean": "avg(number or time)",
        "The mean.",
        "avg(n)" => "3.0"), Plain(Avg)),
    (function!("weighted_avg" | "wavg": "weighted_avg(number, weight)",
        "The mean in which each number counts `weight` times.",
        "weighted_avg(n, length(s))" => "1.6666666666666667"), Binding::Derived(2..=2, Derived::WeightedMean)),
    (function!("geomean" | "geometric_mean": "geomean(number)",
        "The geometric mean.",
        "round(geomean(n), 3)" => "2.3"), Binding::Derived(1..=1, Derived::GeometricMean)),
    (function!("product": "product(number)",
        "The product, as a DOUBLE.",
        "product(n)" => "28.0"), Plain(Product)),
    (function!("min": "min(x[, n])",
        "The least value, or a list of the n least.",
        "min(s)" => "a"), Plain(Min)),
    (function!("max": "max(x[, n])",
        "The greatest value, or a list of the n greatest. NaN is above every number.",
        "max(n, 2)" => "[7, 2]"), Plain(Max)),
    (function!("arg_min" | "argmin" | "min_by": "arg_min(x, key[, n])",
        "The x of the row with the least key, or a list of n. It skips a NULL x.",
        "arg_min(s, n)" => "a"), Plain(Arg { greatest: false, keep_null: false })),
    (function!("arg_max" | "argmax" | "max_by": "arg_max(x, key[, n])",
        "The x of the row with the greatest key, or a list of n. It skips a NULL x.",
        "arg_max(s, n)" => "b"), Plain(Arg { greatest: true, keep_null: false })),
    (function!("arg_min_null": "arg_min_null(x, key)",
        "The x of the row with the least key, even if it is NULL.",
        "arg_min_null(s, n)" => "a"), Plain(Arg { greatest: false, keep_null: true })),
    (function!("arg_max_null": "arg_max_null(x, key)",
        "The x of the row with the greatest key, even if it is NULL.",
        "arg_max_null(s, n)" => "NULL"), Plain(Arg { greatest: true, keep_null: true })),
    (function!("first" | "arbitrary": "first(x [ORDER BY key])",
        "The first value, even if it is NULL.",
        "first(s ORDER BY n)" => "a"), Plain(First)),
    (function!("last": "last(x [ORDER BY key])",
        "The last value, even if it is NULL.",
        "last(n)" => "7"), Plain(Last)),
    (function!("any_value": "any_value(x [ORDER BY key])",
        "The first value that is not NULL.",
        "any_value(s ORDER BY n DESC)" => "b"), Plain(AnyValue)),
    (function!("list" | "array_agg": "list(x [ORDER BY key])",
        "Every value, NULLs included.",
        "list(n ORDER BY n DESC)" => "[7, 2, 2, 1]"), Plain(List)),
    (function!("string_agg" | "group_concat" | "listagg": "string_agg(text[, separator] [ORDER BY key])",
        "The values joined by a constant separator, by default a comma.",
        "string_agg(s, '-')" => "a-b-b"), Binding::StringAgg),
    (function!("json_group_array": "json_group_array(x [ORDER BY key])",
        "Every value, as a JSON array.",
        "json_group_array(n)" => "[1,2,2,7]"), Binding::Derived(1..=1, Derived::JsonArray)),
    (function!("json_group_object": "json_group_object(key, x [ORDER BY key])",
        "A JSON object with a member for each row.",
        "json_group_object(s, n) FILTER (n = 1)" => r#"{"a":1}"#), Binding::Derived(2..=2, Derived::JsonObject)),
    (function!("bool_and" | "every": "bool_and(condition)",
        "Whether every value is true.",
        "bool_and(n > 1)" => "false"), Plain(BoolAnd)),
    (function!("bool_or": "bool_or(condition)",
        "Whether any value is true.",
        "bool_or(n > 1)" => "true"), Plain(BoolOr)),
    (function!("bit_and": "bit_and(integer)",
        "The bits that every value has.",
        "bit_and(n)" => "0"), Plain(BitAnd)),
    (function!("bit_or": "bit_or(integer)",
        "The bits that any value has.",
        "bit_or(n)" => "7"), Plain(BitOr)),
    (function!("bit_xor": "bit_xor(integer)",
        "The bits that an odd number of values have.",
        "bit_xor(n)" => "6"), Plain(BitXor)),
    (function!("median": "median(x)",
        "The middle value. Numbers and times are interpolated.",
        "median(n)" => "2.0"), Median),
    (function!("quantile_cont": "quantile_cont(number or time, fraction or list)",
        "The exact quantile, interpolated between two values.",
        "quantile_cont(n, 0.25)" => "1.75"), Binding::Quantile(Continuous)),
    (function!("quantile_disc" | "quantile": "quantile_disc(x, fraction or list)",
        "The least value that has this fraction of the values at or below it.",
        "quantile_disc(n, [0.25, 1])" => "[1, 7]"), Binding::Quantile(Discrete)),
    (function!("approx_quantile": "approx_quantile(number or time, fraction or list)",
        "A quantile from a histogram of bounded size, so that it has a combiner.",
        "approx_quantile(n, 0.5)" => "2"), Binding::Quantile(Approximate)),
    (function!("approx_count_distinct": "approx_count_distinct(x)",
        "The number of distinct values: exact up to 512, then a HyperLogLog with a standard error of 1.6%.",
        "approx_count_distinct(n)" => "3"), Plain(ApproxCountDistinct)),
    (function!("mode": "mode(x)",
        "The most frequent value. The earliest wins a tie.",
        "mode(n)" => "2"), Plain(Mode)),
    (function!("histogram": "histogram(x)",
        "A map from each value, in order, to its count.",
        "histogram(s)" => "{a=1, b=2}"), Plain(Histogram)),
    (function!("entropy": "entropy(x)",
        "The entropy of the values' frequencies, in bits.",
        "entropy(n)" => "1.5"), Plain(Entropy)),
    (function!("var_samp" | "variance": "var_samp(number)",
        "The sample variance.",
        "var_samp(n)" => "7.333333333333333"), Binding::Statistic(VarSamp)),
    (function!("var_pop": "var_pop(number)",
        "The population variance.",
        "var_pop(n)" => "5.5"), Binding::Statistic(VarPop)),
    (function!("stddev_samp" | "stddev" | "std": "stddev_samp(number)",
        "The sample standard deviation.",
        "round(stddev_samp(n), 3)" => "2.708"), Binding::Statistic(StddevSamp)),
    (function!("stddev_pop": "stddev_pop(number)",
        "The population standard deviation.",
        "round(stddev_pop(n), 3)" => "2.345"), Binding::Statistic(StddevPop)),
    (function!("sem": "sem(number)",
        "The standard error of the mean.",
        "round(sem(n), 3)" => "1.173"), Binding::Statistic(Sem)),
    (function!("skewness": "skewness(number)",
        "The sample skewness.",
        "round(skewness(n), 3)" => "1.813"), Binding::Statistic(Skewness)),
    (function!("kurtosis": "kurtosis(number)",
        "The sample excess kurtosis.",
        "round(kurtosis(n), 3)" => "3.483"), Binding::Statistic(Kurtosis)),
    (function!("kurtosis_pop": "kurtosis_pop(number)",
        "The population excess kurtosis.",
        "round(kurtosis_pop(n), 3)" => "-0.736"), Binding::Statistic(KurtosisPop)),
    (function!("corr": "corr(y, x)",
        "Pearson's correlation coefficient.",
        "round(corr(n * n, n), 3)" => "0.994"), Binding::Statistic(Corr)),
    (function!("covar_samp": "covar_samp(y, x)",
        "The sample covariance.",
        "round(covar_samp(n * n, n), 3)" => "62.0"), Binding::Statistic(CovarSamp)),
    (function!("covar_pop": "covar_pop(y, x)",
        "The population covariance.",
        "covar_pop(n * n, n)" => "46.5"), Binding::Statistic(CovarPop)),
    (function!("regr_count": "regr_count(y, x)",
        "The number of pairs with no NULL, which are those that a regression uses.",
        "regr_count(length(s), n)" => "3"), Binding::Statistic(RegrCount)),
    (function!("regr_avgx": "regr_avgx(y, x)",
        "The mean of x.",
        "regr_avgx(n * n, n)" => "3.0"), Binding::Statistic(RegrAvgx)),
    (function!("regr_avgy": "regr_avgy(y, x)",
        "The mean of y.",
        "regr_avgy(n * n, n)" => "14.5"), Binding::Statistic(RegrAvgy)),
    (function!("regr_sxx": "regr_sxx(y, x)",
        "The sum of the squared deviations of x.",
        "regr_sxx(n * n, n)" => "22.0"), Binding::Statistic(RegrSxx)),
    (function!("regr_syy": "regr_syy(y, x)",
        "The sum of the squared deviations of y.",
        "regr_syy(n * n, n)" => "1593.0"), Binding::Statistic(RegrSyy)),
    (function!("regr_sxy": "regr_sxy(y, x)",
        "The sum of the products of the deviations.",
        "regr_sxy(n * n, n)" => "186.0"), Binding::Statistic(RegrSxy)),
    (function!("regr_slope": "regr_slope(y, x)",
        "The slope of the least-squares line.",
        "regr_slope(2 * n + 1, n)" => "2.0"), Binding::Statistic(RegrSlope)),
    (function!("regr_intercept": "regr_intercept(y, x)",
        "The intercept of the least-squares line.",
        "regr_intercept(2 * n + 1, n)" => "1.0"), Binding::Statistic(RegrIntercept)),
    (function!("regr_r2": "regr_r2(y, x)",
        "The coefficient of determination.",
        "regr_r2(2 * n + 1, n)" => "1.0"), Binding::Statistic(RegrR2)),
    (function!("collect_list": "collect_list(x)", "From Hive: the values that are not NULL. With none, the list is empty.",
        "collect_list(s)" => "[a, b, b]"), Binding::Derived(1..=1, Derived::Collect { distinct: false })),
    (function!("collect_set": "collect_set(x)", "From Hive: the distinct values that are not NULL, in any order.",
        "sort_array(collect_set(s))" => "[a, b]"), Binding::Derived(1..=1, Derived::Collect { distinct: true })),
    (function!("percentile": "percentile(number, fraction or list)", "From Hive: `quantile_cont`, as a DOUBLE.",
        "percentile(n, 0.25)" => "1.75"), Binding::Derived(2..=2, Derived::Percentile)),
    (function!("percentile_approx" | "approx_percentile": "percentile_approx(x, fraction or list[, accuracy])", "From Hive: `quantile_disc`, which is exact.",
        "percentile_approx(n, 0.5)" => "2"), Binding::Derived(2..=3, Derived::ApproximatePercentile)),
];

#[rustfmt::skip]
static WINDOWS: &[Function] = &[
    function!("row_number": "row_number()",
        "The row's place in its partition, from 1.",
        "row_number() OVER (ORDER BY n)" => "1, 2, 3, 4"),
    function!("rank": "rank()",
        "The place of the row's first peer, so that ties leave gaps.",
        "rank() OVER (ORDER BY n)" => "1, 2, 2, 4"),
    function!("dense_rank" | "rank_dense": "dense_rank()",
        "The rank with no gaps.",
        "dense_rank() OVER (ORDER BY n)" => "1, 2, 2, 3"),
    function!("percent_rank": "percent_rank()",
        "The rank as a fraction from 0 to 1.",
        "round(percent_rank() OVER (ORDER BY n), 2)" => "0.0, 0.33, 0.33, 1.0"),
    function!("cume_dist": "cume_dist()",
        "The fraction of the rows that come before this one or tie with it.",
        "cume_dist() OVER (ORDER BY n)" => "0.25, 0.75, 0.75, 1.0"),
    function!("ntile": "ntile(buckets)",
        "The row's bucket, from 1, when the partition is cut evenly.",
        "ntile(2) OVER (ORDER BY n)" => "1, 1, 2, 2"),
    function!("lag": "lag(x[, offset[, default]])",
        "The value from an earlier row, by default the one before.",
        "lag(n) OVER (ORDER BY n)" => "NULL, 1, 2, 2"),
    function!("lead": "lead(x[, offset[, default]])",
        "The value from a later row, by default the next.",
        "lead(n, 2, 0) OVER (ORDER BY n)" => "2, 7, 0, 0"),
    function!("first_value": "first_value(x)",
        "The value from the frame's first row.",
        "first_value(s) OVER (ORDER BY n)" => "a, a, a, a"),
    function!("last_value": "last_value(x)",
        "The value from the frame's last row.",
        "last_value(s) OVER (ORDER BY n)" => "a, b, b, NULL"),
    function!("nth_value": "nth_value(x, n)",
        "The value from the frame's nth row.",
        "nth_value(n, 2) OVER (ORDER BY n)" => "NULL, 2, 2, 2"),
    function!("fill": "fill(x)",
        "`x`, or where it is NULL, the value on the line through the two nearest, along the one key of ORDER BY.",
        "fill(nullif(10 * n, 20)) OVER (ORDER BY n)" => "10, 20, 20, 70"),
];
