//! `CAST`, with the types that are text inside the engine: JSON and UUID.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, ArrayElemTypeDef};

use crate::data::type_names;
use crate::error::Result;
use crate::expr::{self, Expr, json};

/// `CAST`, or `TRY_CAST` with `or_null`.
pub fn bind(value: Expr, written: &ast::DataType, or_null: bool) -> Result<Expr> {
    let to = type_names::bind(written)?;
    let checked = match written {
        ast::DataType::JSON => json::cast_to(value)?,
        ast::DataType::Array(ArrayElemTypeDef::SquareBracket(item, _)) if **item == ast::DataType::JSON => {
            json::cast_to_list(value)?
        }
        ast::DataType::Uuid => expr::call("as uuid", vec![expr::cast(value, &to, false)?])?,
        _ if json::is_json(&value) => return json::cast_from(value, &to, or_null),
        _ => return expr::cast(value, &to, or_null),
    };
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
