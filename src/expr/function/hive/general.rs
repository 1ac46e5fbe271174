//! Hive's functions of NULLs, numbers and tasks.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use crate::data::types::TEXT;
use crate::error::Result;
use crate::expr::args::Args;
use crate::expr::coerce::{cast, compare, unify};
use crate::expr::function::builtin::{Builtin, Call, function, integer, null};
use crate::expr::function::general::{TASK, fraction, next_random, next_seeded};
use crate::expr::function::number::{binary, unary};
use crate::expr::function::operators::bits;
use crate::expr::tree::{Comparison, Expr};

pub const PARTITION_ID: &str = "spark_partition_id";

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("nvl(value ANY, otherwise ANY) -> ANY").about("`coalesce(value, otherwise)`.", "nvl(NULL, 1)", "1")
        .binds(|call| call.delegate("coalesce")),
    function("nvl2(value ANY, then ANY, otherwise ANY) -> ANY")
        .about("`then` if the value is not NULL, else `otherwise`.", "nvl2(NULL, 1, 2)", "2")
        .binds(|mut call| {
            call.args[0] = Expr::Not(Expr::IsNull(call.args[0].clone().into()).into());
            call.delegate("if")
        }),
    function("isnull(value ANY) -> BOOLEAN").about("`value IS NULL`.", "isnull(NULL)", "true")
        .binds(|mut call| Ok(Expr::IsNull(call.args.remove(0).into()))),
    function("isnotnull(value ANY) -> BOOLEAN").about("`value IS NOT NULL`.", "isnotnull(NULL)", "false")
        .binds(|mut call| Ok(Expr::Not(Expr::IsNull(call.args.remove(0).into()).into()))),
    function("equal_null(a ANY, b ANY) -> BOOLEAN").about("`a IS NOT DISTINCT FROM b`.", "equal_null(NULL, NULL)", "true")
        .binds(|Call { mut args, .. }| compare(Comparison::NotDistinct, args.remove(0), args.remove(0))),
    function("nanvl(x DOUBLE, otherwise DOUBLE) -> DOUBLE").about("`x`, unless it is NaN.", "nanvl(0 / 0, 1)", "1.0")
        .binds(|Call { mut args, call, .. }| call("if", vec![call("isnan", vec![args[0].clone()])?, args.remove(1), args.remove(0)])),
    function("zeroifnull(x NUMBER) -> x").about("`coalesce(x, 0)`.", "zeroifnull(NULL)", "0")
        .binds(|call| call.delegate_with("coalesce", integer(0))),
    function("nullifzero(x NUMBER) -> x").about("`nullif(x, 0)`.", "nullifzero(0)", "NULL")
        .binds(|call| call.delegate_with("nullif", integer(0))),
    function("raise_error(message VARCHAR) -> ANY").about("`error(message)`.", "if(1 < 2, 'fine', raise_error('impossible'))", "fine")
        .binds(|call| call.delegate("error")),
    function("elt(index BIGINT, text ANY, others... ANY) -> VARCHAR").about("The text at an index, or NULL.", "elt(2, 'a', 'b')", "b")
        .binds(|Call { mut args, .. }| {
            let index = args.remove(0);
            let branch = |(at, text)| Ok((compare(Comparison::Equal, index.clone(), integer(at))?, cast(text, &TEXT, false)?));
            Ok(Expr::Case { branches: (1..).zip(args).map(branch).collect::<Result<_>>()?, otherwise: null(TEXT).into() })
        }),
    function("field(value ANY, choice ANY, others... ANY) -> INTEGER").about("Which choice equals the value, or 0.", "field('b', 'a', 'b')", "2")
        .binds(|Call { args, call, data_type, .. }| {
            let mut choices = unify(args)?;
            let value = choices.remove(0);
            let position = call("list_position", vec![call("list_value", choices)?, value.clone()])?;
            let position = call("nvl2", vec![value, position, null(data_type)])?;
            call("coalesce", vec![position, integer(0)])
        }),
    function("spark_partition_id() -> INTEGER")
        .about("The number of the reducer that has the row, or of its map task.", "spark_partition_id()", "0")
        .volatile().runs(|args| args.map(|_| TASK.get() as i32)),
    function("rand(seed? BIGINT) -> DOUBLE")
        .about("`random()`. With a constant seed, each task draws the same numbers in every run. They are not Spark's.", "rand() < 1", "true")
        .binds(bind_seed).volatile().sees_nulls().runs(|args| {
            let draw = uniform(args);
            args.only(0..0).map(|_| draw())
        }),
    function("randn(seed? BIGINT) -> DOUBLE").about("The same, from the standard normal distribution.", "abs(randn()) < 10", "true")
        .binds(bind_seed).volatile().sees_nulls().runs(|args| {
            let draw = uniform(args);
            args.only(0..0).map(|_| (-2.0 * (1.0 - draw()).ln()).sqrt() * (std::f64::consts::TAU * draw()).cos())
        }),
    function("pmod(a NUMBER, b NUMBER) -> a").about("The remainder, made positive by adding `b`. It is NULL if `b` is 0.", "pmod(-1, 4)", "3")
        .binds(bind_pmod).runs(|args| match args.to {
            DataType::Float64 => binary(args, |a, b| if a % b < 0.0 { (a % b + b) % b } else { a % b }),
            _ => bits("pmod", args, |a, b| a.checked_rem(b).map(|rest| if rest < 0 && b > 0 { rest + b } else { rest })),
        }),
    function("try_divide(a NUMBER, b NUMBER) -> DOUBLE").about("`a / b`, or NULL if `b` is 0.", "try_divide(1, 0)", "NULL")
        .binds(|Call { mut args, call, .. }| call("/", vec![args.remove(0), call("nullifzero", args)?])),
    function("negative(x NUMBER) -> x").about("`-x`.", "negative(1)", "-1").binds(|call| call.delegate("-")),
    function("positive(x NUMBER) -> x").about("`+x`.", "positive(1)", "1").binds(|call| call.delegate("+")),
    function("bround(x NUMBER, places? INTEGER) -> x").about("`round_even(x, places)`.", "bround(2.5)", "2")
        .binds(|call| call.delegate("round_even")),
    function("rint(x DOUBLE) -> DOUBLE").about("The nearest whole number, with halves to the even one.", "rint(2.5)", "2.0")
        .binds(|call| call.delegate("round_even")),
    function("signum(x DOUBLE) -> DOUBLE").about("-1, 0 or 1.", "signum(-4)", "-1.0")
        .runs(|args| unary(args, |x| if x == 0.0 { x } else { x.signum() })),
    function("e() -> DOUBLE").about("Euler's number.", "e()", "2.718281828459045").runs(|args| args.map(|_| std::f64::consts::E)),
    function("expm1(x DOUBLE) -> DOUBLE").about("`exp(x) - 1`, exact near 0.", "expm1(0)", "0.0").runs(|args| unary(args, f64::exp_m1)),
    function("log1p(x DOUBLE) -> DOUBLE").about("`ln(1 + x)`, exact near 0, and NULL from -1 down.", "log1p(0)", "0.0").runs(|args| {
        let x = args.values::<f64>(0);
        args.try_map(|row| Ok((x.at(row) > -1.0 || x.at(row).is_nan()).then(|| x.at(row).ln_1p())))
    }),
    function("hypot(x DOUBLE, y DOUBLE) -> DOUBLE").about("The distance of (x, y) from the origin.", "hypot(3, 4)", "5.0")
        .runs(|args| binary(args, f64::hypot)),
    function("shiftleft(x INTEGER|BIGINT, bits BIGINT) -> x").about("Java's `<<`, which drops the bits that do not fit.", "shiftleft(1, 31)", "-2147483648")
        .runs(|args| shift(args, i32::wrapping_shl, i64::wrapping_shl)),
    function("shiftright(x INTEGER|BIGINT, bits BIGINT) -> x").about("Java's `>>`.", "shiftright(-8, 1)", "-4")
        .runs(|args| shift(args, i32::wrapping_shr, i64::wrapping_shr)),
    function("shiftrightunsigned(x INTEGER|BIGINT, bits BIGINT) -> x").about("Java's `>>>`.", "shiftrightunsigned(-1, 28)", "15")
        .runs(|args| shift(args, |x, bits| (x as u32).wrapping_shr(bits) as i32, |x, bits| (x as u64).wrapping_shr(bits) as i64)),
    function("width_bucket(x DOUBLE, first DOUBLE, last DOUBLE, buckets BIGINT) -> BIGINT")
        .about("Which of the equal buckets from `first` to `last` holds `x`: 0 before them, and one more than their number after.", "width_bucket(5.3, 0, 10, 5)", "3")
        .runs(width_bucket),
    function("conv(number ANY, radix BIGINT, new_radix BIGINT) -> VARCHAR")
        .about("A number of 64 bits in another base. It has a sign only if `new_radix` is negative.", "conv('ff', 16, 2)", "11111111")
        .binds(|mut call| call.coerce(0, &TEXT).and_then(|()| call.finish()))
        .runs(|args| {
            let (numbers, radixes, new_radixes) = (args.texts(0), args.values::<i64>(1), args.values::<i64>(2));
            args.try_write(&mut |row, out| Ok(convert(numbers.at(row), radixes.at(row), new_radixes.at(row), out).is_some()))
        }),
];

fn bind_seed(mut call: Call) -> Result<Expr> {
    if !call.args.is_empty() {
        call.constant(0)?;
    }
    call.finish()
}

/// Draws from 0 up to 1, by the call's seed if it has one.
fn uniform(args: &Args) -> impl Fn() -> f64 + use<> {
    let seed = (args.count() > 0).then(|| if args.is_null(0, 0) { 0 } else { args.values::<u64>(0).at(0) });
    move || fraction(seed.map_or_else(next_random, next_seeded))
}

/// Takes the operands as `%` has converted them.
fn bind_pmod(Call { function, mut args, call, .. }: Call) -> Result<Expr> {
    match call("%", vec![args.remove(0), call("nullifzero", args)?])? {
        Expr::Call { args, data_type, .. } if data_type.is_floating() => {
            Call { function, args, data_type, call }.coerce_all(&DataType::Float64)?.returns(DataType::Float64)
        }
        Expr::Call { args, data_type, .. } => Call { function, args, data_type, call }.finish(),
        other => Ok(other),
    }
}

fn shift(args: &Args, narrow: fn(i32, u32) -> i32, wide: fn(i64, u32) -> i64) -> Result<ArrayRef> {
    let (x, bits) = (args.words::<i64>(0), args.values::<i64>(1));
    match args.to {
        DataType::Int32 => args.map(|row| narrow(x.at(row) as i32, bits.at(row) as u32)),
        _ => args.map(|row| wide(x.at(row), bits.at(row) as u32)),
    }
}

fn width_bucket(args: &Args) -> Result<ArrayRef> {
    let (numbers, counts) = ([0, 1, 2].map(|at| args.values::<f64>(at)), args.values::<i64>(3));
    args.try_map(|row| {
        let ([x, first, last], count) = (numbers.each_ref().map(|numbers| numbers.at(row)), counts.at(row));
        if !(1..i64::MAX).contains(&count) || x.is_nan() || first == last || !first.is_finite() || !last.is_finite() {
            return Ok(None);
        }
        let buckets_before = count as f64 * (x - first) / (last - first);
        Ok(Some(if buckets_before < 0.0 { 0 } else { (buckets_before as i64).min(count) + 1 }))
    })
}

/// Reads up to the first character that is no digit. A number that is too large is the largest.
fn convert(number: &str, radix: i64, new_radix: i64, out: &mut String) -> Option<()> {
    let [from, to] = [radix as u64, new_radix.unsigned_abs()].map(|radix| (2..=36).contains(&radix).then_some(radix));
    let (from, to, number) = (from?, to?, Some(number.trim_matches(' ')).filter(|number| !number.is_empty())?);
    let digits = number.strip_prefix('-').unwrap_or(number).chars().map_while(|digit| digit.to_digit(from as u32));
    let bits = digits.fold(0u64, |bits, digit| bits.saturating_mul(from).saturating_add(digit.into()));
    let (has_minus, has_top_bit) = (number.starts_with('-'), (bits as i64) < 0);
    let mut rest = match (new_radix < 0, has_minus, has_top_bit) {
        (true, _, true) | (false, true, false) => bits.wrapping_neg(),
        (false, true, true) => u64::MAX,
        _ => bits,
    };
    while rest > 0 || out.is_empty() {
        out.insert(0, char::from_digit((rest % to) as u32, 36)?.to_ascii_uppercase());
        rest /= to;
    }
    if new_radix < 0 && (has_minus || has_top_bit) {
        out.insert(0, '-');
    }
    Some(())
}
