//! JSON as lists and structs.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::builtin::{Builtin, Call, Kernel, function};
use super::json::{Finder, items, kind, members, minify, read, unquote, with_path};
use crate::data::types::{self, TEXT};
use crate::data::{Value, type_names};
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::tree::Expr;
use crate::expr::{cast, json};

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("from_json(json VARCHAR, structure VARCHAR) -> ANY").aliases(&["json_transform"])
        .about("The value with the type that `structure` draws, and NULL for each part that does not fit.",
            r#"from_json('{"a": [1, "x"]}', '{"a": ["INTEGER"]}')"#, "{'a': [1, NULL]}")
        .binds(bind).prepares(|args| prepare(args, false)),
    function("from_json_strict(json VARCHAR, structure VARCHAR) -> ANY").aliases(&["json_transform_strict"])
        .about("The same, with an error for a part that does not fit or is missing.", r#"from_json_strict('["1"]', '["INTEGER"]')"#, "[1]")
        .binds(bind).prepares(|args| prepare(args, true)),
];

#[rustfmt::skip]
pub const INTERNAL: &[Builtin] = &[
    function("known json(json ANY) -> json").runs(|args| Ok(args.columns[0].clone())),
    function("as json(text VARCHAR) -> VARCHAR").tries(|args| {
        args.try_for_each(|row, valid| if valid { read::<&RawValue>(args, 0, row).map(|_| true) } else { Ok(false) })?;
        Ok(args.columns[0].clone())
    }),
    function("json entries(json VARCHAR, path? VARCHAR) -> LIST")
        .binds(|call| {
            let fields = ["key", "value", "type", "atom", "fullkey", "path"].map(|name| Field::new(name, TEXT, true));
            with_path(call)?.returns(types::list(DataType::Struct(fields.to_vec().into())))
        })
        .tries(entries),
];

/// What a structure draws.
enum Shape {
    Json,
    Plain(DataType),
    List(Box<Shape>),
    Struct(Vec<(String, Shape)>),
}

impl Shape {
    fn of(argument: &Expr) -> Result<Self> {
        Self::new(serde_json::from_str(argument.as_text().unwrap_or_default()).unwrap_or_default())
    }

    fn new(structure: Json) -> Result<Self> {
        Ok(match structure {
            Json::String(name) if name.eq_ignore_ascii_case("json") => Self::Json,
            Json::String(name) => Self::Plain(type_names::parse(&name)?),
            Json::Array(mut items) if items.len() == 1 => Self::List(Self::new(items.remove(0))?.into()),
            Json::Object(members) if !members.is_empty() => {
                Self::Struct(members.into_iter().map(|(key, part)| Ok((key, Self::new(part)?))).collect::<Result<_>>()?)
            }
            _ => {
                return Err(Error::invalid("a structure is JSON with the name of a type for each value")
                    .with_hint(r#"write it as '{"id": "BIGINT", "tags": ["VARCHAR"]}'"#));
            }
        })
    }

    /// Its type, or with `as_text`, that with text for every plain value.
    fn data_type(&self, as_text: bool) -> DataType {
        match self {
            Self::Plain(data_type) if !as_text => data_type.clone(),
            Self::Json | Self::Plain(_) => TEXT,
            Self::List(item) => types::list(item.data_type(as_text)),
            Self::Struct(parts) => DataType::Struct(
                parts.iter().map(|(key, part)| Field::new(key, part.data_type(as_text), true)).collect(),
            ),
        }
    }

    fn is_json(&self) -> bool {
        matches!(self, Self::Json) || matches!(self, Self::List(item) if item.is_json())
    }

    /// Valid JSON in this shape, with text for every plain value. `None` is a misfit, under `is_strict`.
    fn cut(&self, json: &str, is_strict: bool) -> Option<Value> {
        let mut text = String::new();
        match self {
            _ if json == "null" => return Some(Value::Null),
            Self::Json => minify(json, &mut text),
            Self::Plain(to) if to.is_numeric() && matches!(json, "true" | "false") => {
                text.push(if json == "true" { '1' } else { '0' });
            }
            Self::Plain(_) => _ = unquote(json, &mut text),
            Self::List(item) if json.starts_with('[') => {
                let items = items(json).into_iter().map(|json| item.cut(json.get(), is_strict));
                return items.collect::<Option<_>>().map(Value::Nested);
            }
            Self::Struct(parts) if json.starts_with('{') || !is_strict => {
                let members = members(json);
                let part = |(key, part): &(String, Self)| match members.iter().find(|member| member.0 == **key) {
                    Some((_, json)) => part.cut(json, is_strict),
                    None => (!is_strict).then_some(Value::Null),
                };
                return parts.iter().map(part).collect::<Option<_>>().map(Value::Nested);
            }
            _ => return (!is_strict).then_some(Value::Null),
        }
        Some(Value::Text(text))
    }
}

fn bind(mut call: Call) -> Result<Expr> {
    call.constant(1)?;
    let shape = Shape::of(&call.args[1])?;
    call.returns(shape.data_type(false)).map(|value| if shape.is_json() { json::mark(value) } else { value })
}

fn prepare(args: &[Expr], is_strict: bool) -> Result<Kernel> {
    let shape = Shape::of(&args[1])?;
    Ok(Box::new(move |args| {
        let texts = args.values_of(&shape.data_type(true), &mut |row| {
            shape.cut(read::<&RawValue>(args, 0, row)?.get(), is_strict).ok_or_else(|| {
                Error::data(format!("the JSON {} does not fit {}", args.show(0, row), types::name(args.to)))
                    .with_hint("from_json and TRY_CAST give NULL for a part that does not fit")
            })
        })?;
        cast::convert(&texts, args.to, !is_strict)
    }))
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
        let item = |(at, json): (usize, &RawValue)| entry(Some(at.to_string()), json.get(), format!("{path}[{at}]"));
        Ok(Value::Nested(match json.as_bytes()[0] {
            b'{' => members(json).into_iter().map(member).collect(),
            b'[' => items(json).into_iter().enumerate().map(item).collect(),
            _ => vec![entry(None, json, path.into())],
        }))
    })
}
