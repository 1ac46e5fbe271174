//! Functions of numbers. Those on DOUBLE follow IEEE 754: `sqrt(-1)` is NaN and `ln(0)` is `-inf`.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::builtin::{Builtin, Call, function};
use super::operators::bits;
use crate::data::{Value, types};
use crate::error::Result;
use crate::expr::args::Args;
use crate::expr::cast::cast_column;
use crate::expr::tree::Expr;
use crate::expr::word::{Exact, divide_rounding, is_integer, native, pow10, primitive};

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("abs(x NUMBER) -> x").aliases(&["@"]).about("The absolute value.", "abs(-1.5)", "1.5")
        .runs(|args| if args.to.is_floating() { unary(args, f64::abs) } else { bits("abs", args, |x, _| x.checked_abs()) })
        .fails_if(|_, to| to.is_signed_integer()),
    function("sign(x DOUBLE) -> TINYINT").about("-1, 0 or 1.", "sign(-4.2)", "-1").runs(|args| {
        let x = args.values::<f64>(0);
        args.map(|row| i8::from(x.at(row) > 0.0) - i8::from(x.at(row) < 0.0))
    }),
    function("round(x NUMBER, places? INTEGER) -> x")
        .about("Rounds, with halves away from zero. `places` may be negative.", "round(2.567, 2)", "2.57")
        .binds(bind_rounding).runs(|args| round("round", args, f64::round, divide_rounding)).fails_if(is_exact),
    function("round_even(x NUMBER, places? INTEGER) -> x").aliases(&["roundbankers"])
        .about("Rounds, with halves to the even digit.", "round_even(2.5, 0)", "2")
        .binds(bind_rounding).fails_if(is_exact).runs(|args| round("round_even", args, f64::round_ties_even, |x, unit| {
            let away = divide_rounding(x, unit);
            away - if (x % unit).abs() == unit / 2 { away % 2 } else { 0 }
        })),
    function("trunc(x NUMBER, places? INTEGER) -> x").about("Rounds toward zero.", "trunc(-1.57, 1)", "-1.5")
        .binds(bind_rounding).runs(|args| round("trunc", args, f64::trunc, |x, unit| x / unit)),
    function("floor(x NUMBER) -> x").about("Rounds down. An integer gives a DOUBLE.", "floor(-1.5)", "-2")
        .binds(bind_whole).runs(|args| round("floor", args, f64::floor, i128::div_euclid)),
    function("ceil(x NUMBER) -> x").aliases(&["ceiling"]).about("Rounds up. An integer gives a DOUBLE.", "ceil(1.2)", "2")
        .binds(bind_whole).runs(|args| round("ceil", args, f64::ceil, |x, unit| -(-x).div_euclid(unit))),
    function("even(x DOUBLE) -> DOUBLE").about("Rounds away from zero to an even number.", "even(2.5)", "4.0")
        .runs(|args| unary(args, |x| ((x.abs().ceil() / 2.0).ceil() * 2.0).copysign(x))),
    function("pow(x DOUBLE, y DOUBLE) -> DOUBLE").aliases(&["power", "**", "^"])
        .about("`x` to the power of `y`.", "pow(2, 10)", "1024.0")
        .runs(|args| binary(args, |x, y| if y == 2.0 { x * x } else { x.powf(y) })),
    function("sqrt(x DOUBLE) -> DOUBLE").about("The square root.", "sqrt(9)", "3.0").runs(|args| unary(args, f64::sqrt)),
    function("cbrt(x DOUBLE) -> DOUBLE").about("The cube root.", "cbrt(8)", "2.0").runs(|args| unary(args, f64::cbrt)),
    function("exp(x DOUBLE) -> DOUBLE").about("e to the power of `x`.", "exp(0)", "1.0").runs(|args| unary(args, f64::exp)),
    function("ln(x DOUBLE) -> DOUBLE").about("The natural logarithm.", "ln(1)", "0.0").runs(|args| unary(args, f64::ln)),
    function("log(x DOUBLE) -> DOUBLE; log(base DOUBLE, x DOUBLE) -> DOUBLE").aliases(&["log10"])
        .about("The logarithm, by default to base 10.", "log(2, 8)", "3.0")
        .runs(|args| if args.count() == 1 { unary(args, f64::log10) } else { binary(args, |base, x| x.log10() / base.log10()) }),
    function("log2(x DOUBLE) -> DOUBLE").about("The logarithm to base 2.", "log2(8)", "3.0").runs(|args| unary(args, f64::log2)),
    function("pi() -> DOUBLE").about("π.", "pi()", "3.141592653589793").runs(|args| args.map(|_| std::f64::consts::PI)),
    function("degrees(x DOUBLE) -> DOUBLE").about("Radians as degrees.", "degrees(pi())", "180.0")
        .runs(|args| unary(args, f64::to_degrees)),
    function("radians(x DOUBLE) -> DOUBLE").about("Degrees as radians.", "radians(180) = pi()", "true")
        .runs(|args| unary(args, f64::to_radians)),
    function("sin(x DOUBLE) -> DOUBLE").about("The sine.", "sin(0)", "0.0").runs(|args| unary(args, f64::sin)),
    function("cos(x DOUBLE) -> DOUBLE").about("The cosine.", "cos(0)", "1.0").runs(|args| unary(args, f64::cos)),
    function("tan(x DOUBLE) -> DOUBLE").about("The tangent.", "tan(0)", "0.0").runs(|args| unary(args, f64::tan)),
    function("cot(x DOUBLE) -> DOUBLE").about("The cotangent.", "cot(0)", "inf").runs(|args| unary(args, |x| x.tan().recip())),
    function("asin(x DOUBLE) -> DOUBLE").about("The arcsine.", "asin(0)", "0.0").runs(|args| unary(args, f64::asin)),
    function("acos(x DOUBLE) -> DOUBLE").about("The arccosine.", "acos(1)", "0.0").runs(|args| unary(args, f64::acos)),
    function("atan(x DOUBLE) -> DOUBLE").about("The arctangent.", "atan(0)", "0.0").runs(|args| unary(args, f64::atan)),
    function("atan2(y DOUBLE, x DOUBLE) -> DOUBLE").about("The angle of the point (x, y).", "atan2(0, 1)", "0.0")
        .runs(|args| binary(args, f64::atan2)),
    function("sinh(x DOUBLE) -> DOUBLE").about("The hyperbolic sine.", "sinh(0)", "0.0").runs(|args| unary(args, f64::sinh)),
    function("cosh(x DOUBLE) -> DOUBLE").about("The hyperbolic cosine.", "cosh(0)", "1.0").runs(|args| unary(args, f64::cosh)),
    function("tanh(x DOUBLE) -> DOUBLE").about("The hyperbolic tangent.", "tanh(0)", "0.0").runs(|args| unary(args, f64::tanh)),
    function("asinh(x DOUBLE) -> DOUBLE").about("The inverse of `sinh`.", "asinh(0)", "0.0").runs(|args| unary(args, |x| inverse_hyperbolic(x, f64::asinh))),
    function("acosh(x DOUBLE) -> DOUBLE").about("The inverse of `cosh`.", "acosh(1)", "0.0").runs(|args| unary(args, |x| inverse_hyperbolic(x, f64::acosh))),
    function("atanh(x DOUBLE) -> DOUBLE").about("The inverse of `tanh`.", "atanh(0)", "0.0").runs(|args| unary(args, f64::atanh)),
    function("fdiv(x DOUBLE, y DOUBLE) -> DOUBLE").about("The quotient, rounded down.", "fdiv(-7, 2)", "-4.0")
        .runs(|args| binary(args, |x, y| (x / y).floor())),
    function("fmod(x DOUBLE, y DOUBLE) -> DOUBLE").about("The remainder, with the sign of `y`.", "fmod(-7, 2)", "1.0")
        .runs(|args| binary(args, |x, y| match x - y * (x / y).floor() {
            rest if rest.is_finite() => rest,
            _ if x % y == 0.0 => 0.0,
            _ => x % y + if (x < 0.0) == (y < 0.0) { 0.0 } else { y },
        })),
    function("isnan(x DOUBLE) -> BOOLEAN").about("Whether it is NaN.", "isnan(0 / 0)", "true")
        .runs(|args| test(args, f64::is_nan)),
    function("isinf(x DOUBLE|TIMESTAMP) -> BOOLEAN").about("Whether it is infinite.", "isinf(1 / 0)", "true")
        .runs(|args| test(args, f64::is_infinite)),
    function("isfinite(x DOUBLE|TIMESTAMP) -> BOOLEAN").about("Whether it is neither infinite nor NaN.", "isfinite(1)", "true")
        .runs(|args| test(args, f64::is_finite)),
    function("signbit(x DOUBLE) -> BOOLEAN").about("Whether it is negative, as `-0.0` is.", "signbit(-0e0)", "true")
        .runs(|args| test(args, f64::is_sign_negative)),
    function("gcd(a BIGINT, b BIGINT) -> BIGINT").aliases(&["greatest_common_divisor"])
        .about("The greatest common divisor.", "gcd(12, 18)", "6").tries(|args| bits("gcd", args, |a, b| Some(gcd(a, b)))),
    function("lcm(a BIGINT, b BIGINT) -> BIGINT").aliases(&["least_common_multiple"])
        .about("The least common multiple.", "lcm(4, 6)", "12")
        .tries(|args| bits("lcm", args, |a, b| Some((a * b).abs() / gcd(a, b).max(1)))),
    function("factorial(n INTEGER) -> HUGEINT").about("The product of 1 to `n`.", "factorial(5)", "120")
        .tries(|args| bits("factorial", args, |n, _| (1..=n).try_fold(1, i128::checked_mul).filter(|_| n >= 0))),
    function("binom(n INTEGER, k INTEGER) -> HUGEINT").about("The number of ways to choose `k` of `n`.", "binom(5, 2)", "10")
        .tries(|args| bits("binom", args, binomial)),
    function("gamma(x DOUBLE) -> DOUBLE").about("The gamma function, which is `factorial(x - 1)` for a whole number.", "gamma(5)", "24.0")
        .runs(|args| unary(args, libm::tgamma)),
    function("lgamma(x DOUBLE) -> DOUBLE").about("The natural logarithm of its absolute value.", "lgamma(2)", "0.0").runs(|args| unary(args, libm::lgamma)),
    function("nextafter(x DOUBLE, toward DOUBLE) -> DOUBLE; nextafter(x FLOAT, toward FLOAT) -> FLOAT")
        .about("The nearest other number in a direction.", "nextafter(1, 2)", "1.0000000000000002").runs(|args| {
            if *args.to == DataType::Float64 {
                return binary(args, libm::nextafter);
            }
            let (x, toward) = (args.values::<f32>(0), args.values::<f32>(1));
            args.map(|row| libm::nextafterf(x.at(row), toward.at(row)))
        }),
    function("bit_count(x NUMBER) -> TINYINT").about("How many of an integer's bits are set.", "bit_count(7)", "3")
        .binds(|call| if is_integer(&call.type_of(0)) { call.finish() } else { Err(call.mismatch()) })
        .runs(|args| {
            let (x, unused) = (args.words::<i128>(0), 128 - 8 * args.data_type(0).primitive_width().unwrap_or(16));
            args.map(|row| (x.at(row) << unused).count_ones() as i8)
        }),
];

fn is_exact(_: &[Expr], to: &DataType) -> bool {
    !to.is_floating()
}

/// A FLOAT is computed as a DOUBLE.
pub fn unary(args: &Args, apply: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    let numbers = native::<f64>(&cast_column(&args.columns[0], &DataType::Float64)?);
    cast_column(&primitive(numbers.iter().map(|&x| apply(x)).collect(), args.nulls(), &DataType::Float64), args.to)
}

pub fn binary(args: &Args, apply: fn(f64, f64) -> f64) -> Result<ArrayRef> {
    let (x, y) = (args.values::<f64>(0), args.values::<f64>(1));
    args.map(|row| apply(x.at(row), y.at(row)))
}

fn test(args: &Args, holds: fn(f64) -> bool) -> Result<ArrayRef> {
    if args.data_type(0).is_temporal() {
        let moments = args.values::<i64>(0);
        return args
            .test(|row| holds(if crate::expr::calendar::is_finite(moments.at(row)) { 0.0 } else { f64::INFINITY }));
    }
    let x = args.values::<f64>(0);
    args.test(|row| holds(x.at(row)))
}

/// The library's `asinh` and `acosh` overflow on the largest numbers, where halving one takes off ln 2.
fn inverse_hyperbolic(x: f64, apply: fn(f64) -> f64) -> f64 {
    if x.abs() > 1e300 { apply(x / 4.0) + 4f64.ln().copysign(x) } else { apply(x) }
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

/// Each step divides before it multiplies, so that only a result that is too large overflows.
fn binomial(n: i128, k: i128) -> Option<i128> {
    if n < 0 || k < 0 || k > n {
        return (n >= 0 && k >= 0).then_some(0);
    }
    (1..=k.min(n - k)).try_fold(1, |ways: i128, at| {
        let shared = gcd(ways, at);
        (ways / shared).checked_mul((n + 1 - at) / (at / shared))
    })
}

fn bind_whole(call: Call) -> Result<Expr> {
    if is_integer(&call.type_of(0)) {
        return call.coerce_all(&DataType::Float64)?.returns(DataType::Float64);
    }
    bind_rounding(call)
}

/// A DECIMAL keeps its precision and takes `places` as its scale, so they must be constant.
fn bind_rounding(mut call: Call) -> Result<Expr> {
    let Some((digits, scale @ 1..)) = types::decimal_digits(&call.data_type) else { return call.finish() };
    let places = if call.args.len() > 1 { call.constant(1)? } else { Value::Null };
    let places = if let Value::Integer(places) = places { places.clamp(0, scale.into()) } else { 0 };
    call.returns(types::decimal(digits, places as i8))
}

/// Scaling may round a number onto a half, as it does 2.675, which is a little less. `lost` has the sign of what it dropped.
#[inline]
fn off_false_half(scaled: f64, lost: impl Fn(f64) -> f64) -> f64 {
    match (scaled.fract().abs() == 0.5).then(|| lost(scaled)) {
        Some(lost) if lost < 0.0 => scaled.next_down(),
        Some(lost) if lost > 0.0 => scaled.next_up(),
        _ => scaled,
    }
}

/// Rounds a float with `whole`, and an exact number with `divide`, which rounds a quotient.
fn round(name: &str, args: &Args, whole: fn(f64) -> f64, divide: fn(i128, i128) -> i128) -> Result<ArrayRef> {
    let has_places = args.count() > 1;
    if let (Some(from), Some(to)) = (Exact::of(args.data_type(0)), Exact::of(args.to)) {
        return bits(name, args, |x, places| {
            let dropped = (i128::from(from.scale) - if has_places { places } else { 0 }).max(0);
            if dropped == 0 || dropped > 38 {
                return Some(if dropped == 0 { x } else { 0 });
            }
            divide(x, pow10(dropped as u8)).checked_mul(pow10(dropped as u8 + to.scale - from.scale))
        });
    }
    if !has_places {
        return unary(args, whole);
    }
    let columns = [cast_column(&args.columns[0], &DataType::Float64)?, args.columns[1].clone()];
    let doubles = Args { columns: &columns, to: &DataType::Float64, ..*args };
    let (x, places) = (doubles.values::<f64>(0), doubles.values::<i32>(1));
    let rounded = doubles.map(|row| {
        let (x, places) = (x.at(row), places.at(row));
        let unit = match places.unsigned_abs() {
            few @ 0..=18 => pow10(few as u8) as i64 as f64,
            many => 10f64.powf(many.into()),
        };
        let rounded = if places < 0 {
            whole(off_false_half(x / unit, |scaled| (-scaled).mul_add(unit, x))) * unit
        } else {
            whole(off_false_half(x * unit, |scaled| x.mul_add(unit, -scaled))) / unit
        };
        if rounded.is_finite() {
            rounded
        } else if places < 0 && x.is_finite() {
            0.0
        } else {
            x
        }
    })?;
    cast_column(&rounded, args.to)
}
