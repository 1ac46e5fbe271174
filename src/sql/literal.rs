//! Literals and parameters.

use arrow::datatypes::DataType;
use sqlparser::ast;

use super::binder::Binder;
use super::cast::convert;
use super::location::refuse;
use crate::data::Value;
use crate::data::types::{self, HUGEINT, INTERVAL, TEXT};
use crate::error::{Error, Result};
use crate::expr::{self, Expr};
use crate::plan::{null, truth};

pub fn text(text: &str) -> Expr {
    Expr::literal(Value::Text(text.into()), TEXT)
}

/// INTEGER, BIGINT or DECIMAL if one holds the digits, and otherwise DOUBLE.
pub fn number(written: &str) -> Result<Expr> {
    let written = written.replace('_', "");
    let (whole, fraction) =
        written.split_once('.').map_or((written.as_str(), None), |(whole, fraction)| (whole, Some(fraction)));
    let exact = format!("{whole}{}", fraction.unwrap_or("")).parse::<i128>().ok();
    let exact = exact.filter(|number| number.unsigned_abs() < 10u128.pow(38));
    let digits = written.bytes().filter(u8::is_ascii_digit).count();
    let data_type = match (exact, fraction) {
        (Some(number), None) if i32::try_from(number).is_ok() && number != i32::MIN.into() => DataType::Int32,
        (Some(number), None) if i64::try_from(number).is_ok() => DataType::Int64,
        (Some(_), None) => HUGEINT,
        (Some(_), Some(fraction)) if digits <= 38 => types::decimal(digits as u8, fraction.len() as i8),
        _ => {
            let number = written.parse().ok().filter(|number: &f64| number.is_finite());
            let number = number
                .ok_or_else(|| Error::invalid(format!("{written:.40} is not a number that a DOUBLE can hold")))?;
            return Ok(Expr::literal(Value::float(number), DataType::Float64));
        }
    };
    Ok(Expr::literal(exact.map_or(Value::Null, Value::Integer), data_type))
}

impl Binder<'_> {
    pub fn literal(&self, written: &ast::Value) -> Result<Expr> {
        use ast::Value::*;
        match written {
            Number(digits, false) => number(digits),
            SingleQuotedString(string) | EscapedStringLiteral(string) | NationalStringLiteral(string) => {
                Ok(text(string))
            }
            DollarQuotedString(string) => Ok(text(&string.value)),
            Boolean(value) => Ok(truth(*value)),
            Null => Ok(null(DataType::Null)),
            Placeholder(name) if let Some(name) = name.strip_prefix('$') => {
                let value = self
                    .catalog
                    .parameter(name)
                    .map_or_else(|| self.catalog.variable(name), |value| Ok(Some(value)))?;
                value.cloned().map(Expr::Literal).ok_or_else(|| {
                    Error::invalid(format!("the parameter ${name} has no value"))
                        .with_hint(format!("give it one with --param {name}=VALUE"))
                })
            }
            Placeholder(name) => {
                Err(Error::unsupported(format!("the placeholder {name}")).with_hint("name it, as in $limit"))
            }
            _ => Err(Error::unsupported(format!("the literal {:.40}", written.to_string()))),
        }
    }

    /// `INTERVAL '1 day'`, or a count and a unit.
    pub fn interval(&mut self, written: &ast::Interval) -> Result<Expr> {
        let ast::Interval { value, leading_field, leading_precision, last_field, fractional_seconds_precision } =
            written;
        let is_precise = leading_precision.is_some() || fractional_seconds_precision.is_some();
        refuse([(last_field.is_some(), "INTERVAL … TO"), (is_precise, "the precision of an INTERVAL")])?;
        let value = self.expr(value)?;
        let Some(unit) = leading_field else { return expr::cast(value, &INTERVAL, false) };
        let unit = unit.to_string().to_ascii_lowercase();
        let one = expr::cast(text(&format!("1 {unit}")), &INTERVAL, false)?;
        let count = match value.data_type() {
            whole if whole.is_integer() => value,
            // Only seconds and their like keep a fraction.
            _ if unit.contains("second") => convert(value, &DataType::Float64)?,
            _ => convert(expr::call("trunc", vec![convert(value, &DataType::Float64)?])?, &DataType::Int64)?,
        };
        expr::call("*", vec![one, count])
    }
}
