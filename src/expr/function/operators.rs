//! The arithmetic and bitwise operators, and the types of their results.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::arithmetic::{Op, compute};
use super::builtin::{Builtin, Call, function};
use super::time_arithmetic;
use crate::data::Value;
use crate::data::types::{self, HUGEINT};
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::coerce::{adapted, common_type};
use crate::expr::parse;
use crate::expr::tree::Expr;
use crate::expr::word::{Exact, from_words, is_integer, native, primitive};

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("+(a ANY, b? ANY) -> ANY").aliases(&["add", "date_add"])
        .about("Adds numbers, or an interval to a time, or days to a date.", "DATE '2024-02-28' + 2", "2024-03-01")
        .binds(|call| bind(Op::Add, call)).runs(|args| run(Op::Add, args)).fails_if(is_exact),
    function("-(a ANY, b? ANY) -> ANY").aliases(&["subtract"])
        .about("Subtracts or negates. Two dates give days, and two timestamps an interval.", "5 - 1.25", "3.75")
        .binds(|call| bind(Op::Subtract, call)).runs(|args| run(Op::Subtract, args)).fails_if(is_exact),
    function("*(a ANY, b ANY) -> ANY").aliases(&["multiply"])
        .about("Multiplies numbers, or an interval by a number. DECIMAL scales add up.", "1.5 * 2.25", "3.375")
        .binds(|call| bind(Op::Multiply, call)).runs(|args| run(Op::Multiply, args)).fails_if(is_exact),
    function("/(a ANY, b ANY) -> ANY")
        .about("Divides in floating point, or an interval by a number.", "7 / 2", "3.5")
        .binds(|call| bind(Op::Divide, call)).runs(|args| run(Op::Divide, args)).fails_if(is_exact),
    function("//(a ANY, b ANY) -> ANY").aliases(&["divide"])
        .about("Divides, rounding integers toward zero. A divisor of zero is an error.", "-7 // 2", "-3")
        .binds(|call| bind(Op::Quotient, call)).runs(|args| run(Op::Quotient, args)).fails_if(may_divide_by_zero),
    function("%(a ANY, b ANY) -> ANY").aliases(&["mod"])
        .about("The remainder, with the sign of `a`.", "-7 % 2", "-1")
        .binds(|call| bind(Op::Remainder, call)).runs(|args| run(Op::Remainder, args)).fails_if(may_divide_by_zero),
    function("&(a NUMBER, b NUMBER) -> a").about("Bitwise and.", "6 & 3", "2")
        .binds(bind_bits).runs(|args| bits("&", args, |a, b| Some(a & b))),
    function("|(a NUMBER, b NUMBER) -> a").about("Bitwise or.", "6 | 3", "7")
        .binds(bind_bits).runs(|args| bits("|", args, |a, b| Some(a | b))),
    function("xor(a NUMBER, b NUMBER) -> a").about("Bitwise exclusive or.", "xor(6, 3)", "5")
        .binds(bind_bits).runs(|args| bits("xor", args, |a, b| Some(a ^ b))),
    function("~(a NUMBER) -> a").about("Bitwise not.", "~6", "-7").binds(bind_bits).runs(|args| {
        let all = Exact::of(args.to).filter(|range| range.min == 0).map_or(-1, |range| range.max);
        bits("~", args, |a, _| Some(a ^ all))
    }),
    function("<<(a NUMBER, bits NUMBER) -> a").about("Shifts left. Losing a bit is an error.", "1 << 4", "16")
        .binds(bind_bits).tries(|args| bits("<<", args, |a, bits| match (a, bits) {
            (0, 0..) => Some(0),
            (1.., 0..127) => a.checked_mul(1 << bits),
            _ => None,
        })),
    function(">>(a NUMBER, bits NUMBER) -> a").about("Shifts right.", "16 >> 2", "4").binds(bind_bits).runs(|args| {
        let width = 8 * args.to.primitive_width().unwrap_or(0) as i128;
        bits(">>", args, |a, bits| Some(if (0..width).contains(&bits) { a >> bits } else { 0 }))
    }),
];

fn is_exact(_: &[Expr], to: &DataType) -> bool {
    !to.is_floating()
}

fn may_divide_by_zero(args: &[Expr], _: &DataType) -> bool {
    !matches!(args[1].as_value(), Some(Value::Integer(1..)))
}

fn bind(op: Op, mut call: Call) -> Result<Expr> {
    if call.args.iter().any(|arg| arg.data_type().is_temporal()) {
        return time_arithmetic::bind(op, call);
    }
    if let (Op::Remainder, [Expr::Call { name, args, .. }, divisor]) = (op, &call.args[..])
        && name == "md5_number"
    {
        return (call.call)("md5 remainder", vec![args[0].clone(), divisor.clone()]);
    }
    for arg in &mut call.args {
        if let Some(number) = arg.as_text().and_then(number_literal) {
            *arg = number;
        }
    }
    let mut to = operand_type(&call).ok_or_else(|| call.mismatch())?;
    if call.args.len() == 1 {
        let mut call = call.coerce_all(&to)?;
        return if op == Op::Add { Ok(call.args.remove(0)) } else { call.returns(to) };
    }
    let exact = [0, 1].map(|at| Exact::of(&call.type_of(at)).or(Exact::of(&to)));
    if let [Some(a), Some(b)] = exact {
        let (scale, whole) = (a.scale.max(b.scale), (a.digits - a.scale).max(b.digits - b.scale));
        to = match op {
            Op::Divide => DataType::Float64,
            _ if is_integer(&to) => to,
            Op::Multiply => return bind_decimal_product(call, a, b),
            Op::Add | Op::Subtract => types::decimal((whole + scale + 1).min(38), scale as i8),
            Op::Remainder if whole + scale <= 38 => to,
            Op::Quotient | Op::Remainder => DataType::Float64,
        };
    }
    call.coerce_all(&to)?.returns(to)
}

/// Text that is an operand, as a parameter may be, is the number that it spells, with nothing rounded.
fn number_literal(text: &str) -> Option<Expr> {
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    if text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.".contains(&byte)) && text.len() <= 38 {
        let unscaled = parse::decimal(text.as_bytes(), 38, places as i8)?;
        let is_bigint = places == 0 && i64::try_from(unscaled).is_ok();
        let data_type = if is_bigint { DataType::Int64 } else { types::decimal(text.len() as u8, places as i8) };
        return Some(Expr::literal(Value::Integer(unscaled), data_type));
    }
    Some(Expr::literal(Value::float(parse::double(text.as_bytes())?), DataType::Float64))
}

/// The type in which the numbers of a call meet.
fn operand_type(call: &Call) -> Option<DataType> {
    let (left, right) = (&call.args[0], call.args.last()?);
    let (a, b) = match (left.as_value(), right.as_value()) {
        (Some(_), Some(_)) => (left.data_type(), right.data_type()),
        _ => (adapted(left, &right.data_type()), adapted(right, &left.data_type())),
    };
    match common_type(&a, &b).filter(|_| [&a, &b].iter().all(|side| side.is_numeric() || side.is_null()))? {
        DataType::Null => Some(DataType::Int64),
        wider if wider.is_integer() && wider != a && wider != b => Some(DataType::Int64),
        to => Some(to),
    }
}

/// A product of two 64-bit decimals stays in 64 bits, and is checked for overflow.
fn bind_decimal_product(mut call: Call, a: Exact, b: Exact) -> Result<Expr> {
    let scale = a.scale + b.scale;
    if scale > 38 {
        return Err(Error::invalid(format!("the product needs {scale} digits after the point, and DECIMAL has 38"))
            .with_hint("cast an operand to DOUBLE or to a DECIMAL of smaller scale"));
    }
    let digits = (a.digits + b.digits).min(if a.digits.max(b.digits) <= 18 && scale < 18 { 18 } else { 38 });
    call.coerce(0, &types::decimal(a.digits, a.scale as i8))?;
    call.coerce(1, &types::decimal(b.digits, b.scale as i8))?;
    call.returns(types::decimal(digits, scale as i8))
}

fn run(op: Op, args: &Args) -> Result<ArrayRef> {
    match args.to {
        _ if args.data_type(0).is_temporal() => time_arithmetic::compute(op, args),
        _ if args.count() == 2 => compute(op, args),
        DataType::Float32 => {
            Ok(primitive(native::<f32>(&args.columns[0]).iter().map(|x| -x).collect(), args.nulls(), args.to))
        }
        DataType::Float64 => {
            Ok(primitive(native::<f64>(&args.columns[0]).iter().map(|x| -x).collect(), args.nulls(), args.to))
        }
        _ => {
            let zero = Value::column(&[&Value::Integer(0)], args.to)?;
            compute(op, &Args { columns: &[zero, args.columns[0].clone()], ..*args })
        }
    }
}

fn bind_bits(call: Call) -> Result<Expr> {
    let to = operand_type(&call).filter(is_integer).ok_or_else(|| call.mismatch())?;
    call.coerce_all(&to)?.returns(to)
}

/// Applies `apply` to the stored values of the first and last arguments. A result that is `None`
/// or does not fit is an error.
pub fn bits(name: &str, args: &Args, apply: impl Fn(i128, i128) -> Option<i128>) -> Result<ArrayRef> {
    let (a, b, range) = (args.words::<i128>(0), args.words::<i128>(args.count() - 1), Exact::of(args.to));
    let fits = |number: &i128| range.is_some_and(|range| range.holds(*number));
    let results = Args { to: &HUGEINT, ..*args }.checked(name, |row| apply(a.at(row), b.at(row)).filter(fits))?;
    Ok(from_words(native::<i128>(&results), results.nulls().cloned(), args.to))
}
