//! Which text is JSON, and the casts to and from it.
//!
//! JSON has no type of its own, yet it must not be quoted again when it goes into more JSON. So an
//! expression's form tells: it is a call that makes JSON, or it is under a [`MARK`].

use arrow::datatypes::DataType;
use serde_json::json;

use super::{Expr, call, call_with_lambda, cast};
use crate::data::Value;
use crate::data::types::{self, TEXT};
use crate::error::Result;

/// The function that changes nothing, and says that its argument is JSON. Folding takes it away.
pub(super) const MARK: &str = "known json";
const MAKERS: [&str; 8] =
    [MARK, "as json", "json_extract", "json_value", "to_json", "json_array", "json_object", "json_merge_patch"];
/// The functions that only choose among the items of their first argument.
const CHOOSERS: [&str; 7] =
    ["try", "list_extract", "list_slice", "list_filter", "list_reverse", "list_sort", "list_distinct"];

pub fn mark(value: Expr) -> Expr {
    Expr::Call { name: MARK.into(), data_type: value.data_type(), args: vec![value] }
}

/// Whether it is JSON, or a list of JSON.
pub fn is_json(value: &Expr) -> bool {
    let are_json = |parts: Vec<&Expr>| {
        parts.iter().any(|part| is_json(part)) && parts.iter().all(|part| is_literal_json(part) || is_json(part))
    };
    match value {
        Expr::Call { name, .. } if MAKERS.contains(&name.as_str()) => true,
        Expr::Call { name, args, .. } if name == "list_slice" && args[0].data_type() == TEXT => false,
        Expr::Call { name, args, .. } if CHOOSERS.contains(&name.as_str()) => is_json(&args[0]),
        Expr::Call { name, args, .. } if name == "list_transform" => is_json(&args[1]),
        Expr::Call { name, args, .. } if name == "list_value" => are_json(args.iter().collect()),
        Expr::Coalesce(args) => are_json(args.iter().collect()),
        Expr::Case { branches, otherwise } => {
            are_json(branches.iter().map(|branch| &branch.1).chain([&**otherwise]).collect())
        }
        _ => false,
    }
}

fn is_literal_json(value: &Expr) -> bool {
    let is_valid = |text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    value.as_value() == Some(&Value::Null) || value.as_text().is_some_and(is_valid)
}

fn text(text: impl Into<String>) -> Expr {
    Expr::literal(Value::Text(text.into()), TEXT)
}

/// Applies a function to each item. Its lambda reads no other's parameters, so any depth will do.
fn each(list: Expr, apply: fn(Expr) -> Result<Expr>) -> Result<Expr> {
    call_with_lambda("list_transform", vec![list], 0, &mut |mut parameters| apply(parameters.remove(0)))
}

/// `to_json` of a value that is JSON or has some inside it, and `None` for any other.
pub(super) fn embed(value: &Expr) -> Option<Result<Expr>> {
    match value {
        _ if is_json(value) && value.data_type() == TEXT => Some(Ok(value.clone())),
        _ if is_json(value) => Some(join(value.clone())),
        Expr::Call { args, .. } if !args.iter().any(holds_json) => None,
        Expr::Call { name, args, .. } if name == "list_value" => Some(call("json_array", args.clone())),
        Expr::Call { name, args, data_type: DataType::Struct(fields) } if name == "row" => {
            let members = fields.iter().zip(args).flat_map(|(field, arg)| [text(field.name()), arg.clone()]);
            let is_tuple = types::is_tuple(fields);
            Some(if is_tuple { call("json_array", args.clone()) } else { call("json_object", members.collect()) })
        }
        _ => None,
    }
}

fn holds_json(value: &Expr) -> bool {
    is_json(value)
        || matches!(value, Expr::Call { name, args, .. } if matches!(&**name, "row" | "list_value") && args.iter().any(holds_json))
}

/// A list of JSON as one array.
fn join(list: Expr) -> Result<Expr> {
    let items = each(list, |item| call("coalesce", vec![call("to_json", vec![item])?, text("null")]))?;
    let items = call("array_to_string", vec![items, text(",")])?;
    call("||", vec![call("||", vec![text("["), items])?, text("]")]).map(mark)
}

/// `value::JSON`. Text is checked, and keeps its spelling.
pub fn cast_to(value: Expr) -> Result<Expr> {
    call(if value.data_type() == TEXT && !is_json(&value) { "as json" } else { "to_json" }, vec![value])
}

/// `value::JSON[]`.
pub fn cast_to_list(value: Expr) -> Result<Expr> {
    match value.data_type() {
        DataType::List(_) => each(value, cast_to),
        _ => call("from_json_strict", vec![value, text(r#"["JSON"]"#)]),
    }
}

/// A cast of JSON, or of a list of it, to another type.
pub fn cast_from(value: Expr, to: &DataType, or_null: bool) -> Result<Expr> {
    match structure(to) {
        // The cast stays even if it changes nothing, since its result is mere text.
        _ if value.data_type() == *to => Ok(Expr::Cast { input: value.into(), to: to.clone(), or_null }),
        Some(structure) if value.data_type() == TEXT => {
            call(if or_null { "from_json" } else { "from_json_strict" }, vec![value, text(structure.to_string())])
        }
        _ => cast(value, to, or_null),
    }
}

/// The type as `from_json` takes it, unless it has a map in it.
fn structure(data_type: &DataType) -> Option<serde_json::Value> {
    match data_type {
        DataType::List(item) => Some(json!([structure(item.data_type())?])),
        DataType::Struct(fields) => {
            fields.iter().map(|field| Some((field.name().clone(), structure(field.data_type())?))).collect()
        }
        DataType::Map(..) => None,
        plain => Some(types::name(plain).into()),
    }
}

/// The rows of `json_each(json[, path])`, as a list of structs.
pub fn entries(args: Vec<Expr>) -> Result<Expr> {
    call("json entries", args)
}
