//! Exact quotients of DECIMALs.

use arrow::array::ArrayRef;
use arrow::datatypes::i256;

use super::builtin::{Builtin, Call, function};
use super::operators::bits;
use crate::data::{Value, types};
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::tree::Expr;
use crate::expr::word::Exact;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("decimal_division(a NUMBER, b NUMBER, places? INTEGER) -> ANY")
        .about("The quotient as a DECIMAL, with halves to the even digit. By default it has 6 places or more.", "decimal_division(1, 8, 2)", "0.12")
        .binds(bind).tries(divide),
];

/// The quotient with the type of the dividend.
pub const INTERNAL: &[Builtin] = &[function("decimal share(a NUMBER, b NUMBER) -> a").tries(divide)];

fn bind(mut call: Call) -> Result<Expr> {
    let [Some(a), Some(b)] = [0, 1].map(|at| Exact::of(&call.type_of(at))) else { return Err(call.mismatch()) };
    let places = match (call.args.len() > 2).then(|| call.constant(2)).transpose()? {
        None => i128::from((a.scale + b.digits + 1).max(6)),
        Some(Value::Integer(places @ 0..)) => places,
        Some(_) => return Err(Error::invalid("the places of decimal_division cannot be NULL or negative")),
    };
    let digits = (i128::from(a.digits - a.scale + b.scale) + places).max(1);
    if digits > 38 {
        return Err(Error::invalid(format!("the quotient needs {digits} digits, and DECIMAL has 38"))
            .with_hint("cast the operands to narrower types, or ask for fewer places"));
    }
    call.args.truncate(2);
    call.returns(types::decimal(digits as u8, places as i8))
}

fn divide(args: &Args) -> Result<ArrayRef> {
    let [a, b, to] = [args.data_type(0), args.data_type(1), args.to]
        .map(|side| Exact::of(side).map_or(0, |exact| i32::from(exact.scale)));
    let power = |exponent: i32| i256::from_i128(10).checked_pow(exponent.max(0) as u32);
    let (up, down) = (power(to + b - a), power(a - b - to));
    bits("decimal_division", args, |a, b| {
        let (above, below) = (
            i256::from_i128(a.checked_abs()?).checked_mul(up?)?,
            i256::from_i128(b.checked_abs()?).checked_mul(down?)?,
        );
        let (whole, rest) = (above.checked_div(below)?.to_i128()?, above.checked_rem(below)?);
        let rounds_up = rest.cmp(&(below - rest)).then((whole % 2).cmp(&0)).is_gt();
        Some(a.signum() * b.signum() * whole.checked_add(rounds_up.into())?)
    })
}
