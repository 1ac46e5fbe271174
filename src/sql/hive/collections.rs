//! Lists, maps and structs in Hive's text, where each level of nesting has a delimiter of its own.

use arrow::datatypes::DataType;

use super::storage::RowFormat;
use crate::data::Value;
use crate::data::types::{self, TEXT};
use crate::error::Result;
use crate::expr::{self, Comparison, Expr, call};
use crate::plan::{bigint, is_null, not, null, only_if};
use crate::sql::cast::convert;
use crate::sql::literal::text;
use crate::sql::star::members;

/// A lambda's depth need only differ from that of those around it, so the level of its list serves.
fn each(list: Expr, level: usize, convert_item: impl Fn(Expr) -> Result<Expr>) -> Result<Expr> {
    expr::call_with_lambda("list_transform", vec![list], level - 1, &mut |values| convert_item(values[0].clone()))
}

fn unless(test: Expr, exception: Expr, value: Expr) -> Expr {
    Expr::Case { branches: vec![(test, exception)], otherwise: Box::new(value) }
}

fn item(list: Expr, at: usize) -> Result<Expr> {
    call("list_extract", vec![list, bigint(at as i128 + 1)])
}

impl RowFormat {
    /// The text, or NULL if it is what stands for that.
    pub fn or_null(&self, written: Expr) -> Result<Expr> {
        Ok(unless(expr::compare(Comparison::Equal, written.clone(), text(&self.null))?, null(TEXT), written))
    }

    /// The value of a field's text. A field of the row itself is at `level` 1.
    pub fn decode(&self, written: Expr, to: &DataType, level: usize) -> Result<Expr> {
        if !types::is_nested(to) {
            return convert(written, to);
        }
        let split = |whole: Expr, level| call("string_split", vec![whole, text(&self.separator(level)?)]);
        let inner = |part: Expr, to: &DataType, level| self.decode(self.or_null(part)?, to, level);
        let is_empty = expr::compare(Comparison::Equal, written.clone(), text(""))?;
        let parts = split(written.clone(), level)?;
        let items = unless(is_empty, Expr::literal(Value::Nested(Vec::new()), parts.data_type()), parts.clone());
        let value = match to {
            DataType::List(field) => each(items, level, |part| inner(part, field.data_type(), level + 1))?,
            DataType::Map(entry, _) => {
                let sides = types::fields(entry.data_type());
                let side = |at: usize| {
                    each(items.clone(), level, |pair| {
                        inner(item(split(pair, level + 1)?, at)?, sides[at].data_type(), level + 2)
                    })
                };
                call("map", vec![side(0)?, side(1)?])?
            }
            _ => {
                let mut fields = Vec::new();
                for (at, field) in types::fields(to).iter().enumerate() {
                    fields.push((field.name().clone(), inner(item(parts.clone(), at)?, field.data_type(), level + 1)?));
                }
                only_if(not(is_null(written)), expr::struct_pack(fields)?)
            }
        };
        convert(value, to)
    }

    /// A nested value as the text of one field, and any other as it is.
    pub fn encode(&self, value: Expr, level: usize) -> Result<Expr> {
        let join = |parts: Expr, level| call("array_to_string", vec![parts, text(&self.separator(level)?)]);
        let parts = match value.data_type() {
            DataType::List(_) => each(value.clone(), level, |part| self.encode_part(part, level + 1))?,
            DataType::Map(..) => each(call("map_entries", vec![value.clone()])?, level, |entry| {
                let sides = members(entry, 1)?.into_iter().map(|side| self.encode_part(side.expr, level + 2));
                join(call("list_value", sides.collect::<Result<_>>()?)?, level + 1)
            })?,
            other if types::is_struct(&other) => {
                let fields = members(value.clone(), 1)?.into_iter().map(|it| self.encode_part(it.expr, level + 1));
                call("list_value", fields.collect::<Result<_>>()?)?
            }
            _ => return Ok(value),
        };
        Ok(only_if(not(is_null(value)), Expr::Coalesce(vec![join(parts, level)?, text("")])))
    }

    /// The text of what is inside a collection. One that would be read back as several is an error.
    fn encode_part(&self, value: Expr, level: usize) -> Result<Expr> {
        let (written, mut clashes) = (convert(self.encode(value, level)?, &TEXT)?, Vec::new());
        for outer in 1..level {
            clashes.push(call("contains", vec![written.clone(), text(&self.separator(outer)?)])?);
        }
        let message = call("||", vec![text("an item holds the delimiter of its collection: "), written.clone()])?;
        let refusal = convert(call("error", vec![message])?, &TEXT)?;
        Ok(unless(Expr::Or(clashes), refusal, Expr::Coalesce(vec![written, text(&self.null)])))
    }
}
