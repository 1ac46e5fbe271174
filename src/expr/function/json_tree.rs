//! The whole of a JSON value: each of its nodes, and the structure that they have.

use std::borrow::Cow;
use std::collections::HashMap;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};

use super::builtin::{Builtin, function};
use super::json::{Finder, items, kind, members, minify, with_path};
use super::json_edit::{deeper, object};
use crate::data::Value;
use crate::data::json::parts;
use crate::data::types::{self, TEXT};
use crate::error::Result;
use crate::expr::args::Args;
use crate::expr::cast::json::read;
use crate::expr::limit;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("json_structure(json JSON) -> JSON")
        .about("The structure, as `from_json` takes it. A part of mixed kinds is `JSON`.", r#"json_structure('{"a": [1, 2.5]}')"#, r#"{"a":["DOUBLE"]}"#)
        .costly().tries(|args| args.try_write(&mut |row, out| {
            *out = structure(vec![read(args, 0, row)?], 0)?;
            Ok(true)
        })),
];

#[rustfmt::skip]
pub const INTERNAL: &[Builtin] = &[
    function("json nodes(json JSON, path? VARCHAR) -> LIST")
        .binds(|call| {
            let fields = ["key", "value", "type", "atom", "id", "parent", "fullkey", "path"].map(|name| {
                let data_type = match name {
                    "value" | "atom" => types::json(),
                    "id" | "parent" => DataType::UInt64,
                    _ => TEXT,
                };
                Field::new(name, data_type, true)
            });
            with_path(call)?.returns(types::list(DataType::Struct(fields.to_vec().into())))
        })
        .tries(nodes),
];

/// The one structure of all these values.
fn structure(mut values: Vec<&str>, depth: usize) -> Result<String> {
    values.retain(|&json| json != "null");
    let mut kinds: Vec<_> = values.iter().map(|json| kind(json)).collect();
    kinds.sort_unstable();
    kinds.dedup();
    let name = match kinds[..] {
        ["ARRAY"] => {
            return Ok(format!("[{}]", structure(values.into_iter().flat_map(items).collect(), deeper(depth)?)?));
        }
        ["OBJECT"] => {
            let (mut fields, mut places) = (Vec::<(Cow<str>, Vec<_>)>::new(), HashMap::new());
            for (key, json) in values.into_iter().flat_map(members) {
                match *places.entry(key.clone()).or_insert(fields.len()) {
                    at if at < fields.len() => fields[at].1.push(json),
                    _ => fields.push((key, vec![json])),
                }
            }
            if !fields.is_empty() {
                return object(fields.into_iter().map(|(key, values)| Ok((key, structure(values, deeper(depth)?)?))));
            }
            "JSON"
        }
        [] => "NULL",
        [only] => only,
        ["BIGINT", "UBIGINT"] => "HUGEINT",
        _ if kinds.iter().all(|kind| matches!(*kind, "BIGINT" | "DOUBLE" | "UBIGINT")) => "DOUBLE",
        _ => "JSON",
    };
    Ok(format!("\"{name}\""))
}

/// A node that is still to be listed.
struct Node<'a> {
    key: Option<String>,
    json: &'a str,
    parent: Option<usize>,
    full_key: String,
    /// How much of `full_key` is the parent's.
    path_bytes: usize,
}

/// The rows of `json_tree`, with each node before its parts. An id counts the keys and values before it in the document.
fn nodes(args: &Args) -> Result<ArrayRef> {
    let mut finder = Finder::new(args);
    args.values_of(args.to, &mut |row| {
        let (document, path, Some(json)) = (args.texts(0).at(row), args.texts(1).at(row), finder.first(row)?) else {
            return Ok(Value::Null);
        };
        let offset = |part: &str| part.as_ptr().addr() - document.as_ptr().addr();
        let mut pending = vec![Node { key: None, json, parent: None, full_key: path.into(), path_bytes: path.len() }];
        let (mut rows, mut bytes, mut id, mut counted) = (Vec::new(), 0, 0, 0);
        while let Some(Node { key, json, parent, full_key, path_bytes }) = pending.pop() {
            id += count_tokens(&document.as_bytes()[std::mem::replace(&mut counted, offset(json))..offset(json)]);
            let part = |key: String, json, step: String| Node {
                key: Some(key),
                json,
                parent: Some(id),
                full_key: full_key.clone() + &step,
                path_bytes: full_key.len(),
            };
            pending.extend(members(json).into_iter().rev().map(|(key, json)| part(key.to_string(), json, step(&key))));
            pending.extend(
                items(json)
                    .into_iter()
                    .enumerate()
                    .rev()
                    .map(|(at, json)| part(at.to_string(), json, format!("[{at}]"))),
            );
            let mut value = String::new();
            minify(json, &mut value);
            let text = |text: Option<&str>| text.map_or(Value::Null, |text| Value::Text(text.into()));
            let number = |id: Option<usize>| id.map_or(Value::Null, |id| Value::Integer(id as i128));
            let cells = [
                text(key.as_deref()),
                text(Some(&value)),
                text(Some(kind(json))),
                text((!json.starts_with(['[', '{', 'n'])).then_some(&value)),
                number(Some(id)),
                number(parent),
                text(Some(&full_key)),
                text(Some(&full_key[..path_bytes])),
            ];
            bytes += cells.iter().map(Value::bytes).sum::<usize>();
            limit::check(bytes)?;
            rows.push(Value::Nested(cells.into()));
        }
        Ok(Value::Nested(rows))
    })
}

fn step(key: &str) -> String {
    let is_plain = key.starts_with(|first: char| first.is_ascii_alphabetic())
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_plain { format!(".{key}") } else { format!(".{}", serde_json::Value::from(key)) }
}

/// The keys and values that begin in a stretch of JSON, which starts and ends between tokens.
fn count_tokens(json: &[u8]) -> usize {
    let is_separator = |byte: &u8| b",:]} \t\r\n".contains(byte);
    let (mut at, mut count) = (0, 0);
    while let Some(byte) = json.get(at) {
        count += usize::from(!is_separator(byte));
        at = match byte {
            b'"' => parts::string_end(json, at).unwrap_or(json.len()),
            b'[' | b'{' => at + 1,
            _ => at + json[at..].iter().take_while(|byte| !is_separator(byte)).count().max(1),
        };
    }
    count
}
