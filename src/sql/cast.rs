//! `CAST`, also to UUID, which is text inside the engine, and to the coarse timestamps, which are TIMESTAMP.

use arrow::datatypes::DataType;
use sqlparser::ast;

use crate::data::{type_names, types::HUGEINT};
use crate::error::Result;
use crate::expr::{self, Expr};

/// `CAST`, or `TRY_CAST` with `or_null`.
pub fn bind(value: Expr, written: &ast::DataType, or_null: bool) -> Result<Expr> {
    use ast::DataType::{Dec, Decimal, Numeric};
    let to = type_names::bind(written)?;
    if let Some(unit) = type_names::coarse_unit(written) {
        return expr::cast(expr::cast(value, &DataType::Timestamp(unit, None), or_null)?, &to, false);
    } else if to == HUGEINT && matches!(written, Decimal(_) | Numeric(_) | Dec(_)) {
        return Ok(expr::cast(value, &to, or_null)?.written_as_decimal());
    } else if *written != ast::DataType::Uuid {
        return expr::cast(value, &to, or_null);
    }
    let checked = expr::call("as uuid", vec![expr::cast(value, &to, false)?])?;
    if or_null { expr::call("try", vec![checked]) } else { Ok(checked) }
}

/// A cast, unless the value has the type already.
pub fn convert(value: Expr, to: &DataType) -> Result<Expr> {
    match value {
        _ if value.data_type() == *to => Ok(value),
        Expr::Literal(_) => Ok(expr::cast(value, to, false)?.fold()),
        _ => expr::cast(value, to, false),
    }
}
