//! JSON as lists and structs.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use serde_json::Value as Json;

use super::builtin::{Builtin, Call, function};
use super::json::{Finder, items, kind, members, minify, with_path};
use crate::data::types::{self, TEXT};
use crate::data::{Value, type_names};
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::cast::{self, json::Decoder};
use crate::expr::tree::Expr;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("from_json(json JSON, structure VARCHAR) -> ANY").aliases(&["json_transform"])
        .about("The value with the type that `structure` draws, and NULL for each part that does not fit.",
            r#"from_json('{"a": [1, "x"]}', '{"a": ["INTEGER"]}')"#, "{'a': [1, NULL]}")
        .binds(bind).costly().tries(|args| Decoder { is_strict: false, convert: cast::convert }.decode(args)),
    function("from_json_strict(json JSON, structure VARCHAR) -> ANY").aliases(&["json_transform_strict"])
        .about("The same, with an error for a part that does not fit or is missing.", r#"from_json_strict('["1"]', '["INTEGER"]')"#, "[1]")
        .binds(bind).costly().tries(|args| Decoder { is_strict: true, convert: cast::convert }.decode(args)),
];

#[rustfmt::skip]
pub const INTERNAL: &[Builtin] = &[
    function("json entries(json JSON, path? VARCHAR) -> LIST")
        .binds(|call| {
            let fields = ["key", "value", "type", "atom", "fullkey", "path"]
                .map(|name| Field::new(name, if matches!(name, "value" | "atom") { types::json() } else { TEXT }, true));
            with_path(call)?.returns(types::list(DataType::Struct(fields.to_vec().into())))
        })
        .tries(entries),
];

/// The type that a structure draws.
fn drawn_type(structure: Json) -> Result<DataType> {
    Ok(match structure {
        Json::String(name) => type_names::parse(&name)?,
        Json::Array(mut items) if items.len() == 1 => types::list(drawn_type(items.remove(0))?),
        Json::Object(members) if !members.is_empty() => {
            let fields = members.into_iter().map(|(key, part)| Ok(Field::new(key, drawn_type(part)?, true)));
            DataType::Struct(fields.collect::<Result<_>>()?)
        }
        _ => {
            return Err(Error::invalid("a structure is JSON with the name of a type for each value")
                .with_hint(r#"write it as '{"id": "BIGINT", "tags": ["VARCHAR"]}'"#));
        }
    })
}

fn bind(mut call: Call) -> Result<Expr> {
    call.constant(1)?;
    let to = drawn_type(serde_json::from_str(call.args[1].as_text().unwrap_or_default()).unwrap_or_default())?;
    Call { data_type: to, ..call }.in_zone()
}

fn entries(args: &Args) -> Result<ArrayRef> {
    let mut finder = Finder::new(args);
    args.values_of(args.to, &mut |row| {
        let (path, Some(json)) = (args.texts(1).at(row), finder.first(row)?) else { return Ok(Value::Null) };
        let entry = |key: Option<String>, json: &str, full_key: String| {
            let mut value = String::new();
            minify(json, &mut value);
            let atom = (!json.starts_with(['[', '{', 'n'])).then(|| value.clone());
            let cells = [key, Some(value), Some(kind(json).into()), atom, Some(full_key), Some(path.into())];
            Value::Nested(cells.map(|cell| cell.map_or(Value::Null, Value::Text)).into())
        };
        let member =
            |(key, json): (std::borrow::Cow<str>, &str)| entry(Some(key.to_string()), json, format!("{path}.{key}"));
        let item = |(at, json): (usize, &str)| entry(Some(at.to_string()), json, format!("{path}[{at}]"));
        Ok(Value::Nested(match json.as_bytes()[0] {
            b'{' => members(json).into_iter().map(member).collect(),
            b'[' => items(json).into_iter().enumerate().map(item).collect(),
            _ => vec![entry(None, json, path.into())],
        }))
    })
}
