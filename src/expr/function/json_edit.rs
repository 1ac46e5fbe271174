//! Functions that change a part of a JSON value. What they leave alone keeps its spelling.

use std::borrow::Cow;
use std::collections::HashMap;

use arrow::array::ArrayRef;
use serde_json::Value as Json;

use super::builtin::{Builtin, function};
use super::json::{Step, items, members, minify, steps};
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::cast::json::read;

/// How deep the functions that take the stack follow a value.
const MOST_LEVELS: usize = 128;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("json_set(json JSON, path VARCHAR, value JSON) -> JSON")
        .about("Puts a value at a path, and makes the objects and arrays on the way. `[#]` is past an array's end.", r#"json_set('{"a": 1}', '$.b[0]', '2')"#, r#"{"a":1,"b":[2]}"#)
        .tries(|args| edit(args, Edit { replaces: true, adds: true })),
    function("json_insert(json JSON, path VARCHAR, value JSON) -> JSON").about("The same, if the path has no value yet.", "json_insert('[1]', '$[#]', '2')", "[1,2]")
        .tries(|args| edit(args, Edit { replaces: false, adds: true })),
    function("json_replace(json JSON, path VARCHAR, value JSON) -> JSON").about("The same, if it has one.", "json_replace('[1]', '$[0]', '2')", "[2]")
        .tries(|args| edit(args, Edit { replaces: true, adds: false })),
    function("json_remove(json JSON, path VARCHAR) -> JSON").about("Removes the value at a path.", "json_remove('[1, 2]', '$[0]')", "[2]")
        .tries(|args| edit(args, Edit { replaces: true, adds: false })),
    function("json_strip_nulls(json JSON) -> JSON").about("Removes each member that is `null`, at any depth.", r#"json_strip_nulls('[{"a": null}, null]')"#, "[{},null]")
        .tries(|args| rewrite(args, |members| members.retain(|member| member.1 != "null"))),
    function("json_normalize(json JSON) -> VARCHAR").about("The JSON with each object's keys sorted.", r#"json_normalize('{"b": 1, "a": 2}')"#, r#"{"a":2,"b":1}"#)
        .tries(|args| rewrite(args, |members| members.sort_by(|a, b| a.0.cmp(&b.0)))),
    function("json_deep_merge(json JSON, patch JSON, others... JSON) -> JSON")
        .about("As `json_merge_patch`, but a `null` changes nothing.", r#"json_deep_merge('{"a": 1}', '{"a": null, "b": 2}')"#, r#"{"a":1,"b":2}"#)
        .sees_nulls().tries(|args| args.only(0..0).try_write(&mut |row, out| {
            for at in 0..args.count() {
                *out = if args.is_null(at, row) { String::new() } else { merged(out, read(args, at, row)?, 0)? };
            }
            Ok(!out.is_empty())
        })),
    function("json_merge_patch_diff(old JSON, new JSON) -> JSON")
        .about("The patch with which `json_merge_patch` makes `new` of `old`.", r#"json_merge_patch_diff('{"a": 1, "b": 2}', '{"b": 2}')"#, r#"{"a":null}"#)
        .sees_nulls().tries(|args| args.only(1..2).try_write(&mut |row, out| {
            *out = difference(if args.is_null(0, row) { "" } else { read(args, 0, row)? }, read(args, 1, row)?, 0)?;
            Ok(true)
        })),
];

type Member<'a> = (Cow<'a, str>, &'a str);

/// The depth of the parts of a value that is at this one.
pub fn deeper(depth: usize) -> Result<usize> {
    if depth < MOST_LEVELS {
        Ok(depth + 1)
    } else {
        Err(Error::data(format!("the JSON has more than {MOST_LEVELS} levels")))
    }
}

fn tight(json: &str) -> String {
    let mut out = String::new();
    minify(json, &mut out);
    out
}

/// An object of these keys and this JSON.
pub fn object<'a>(members: impl IntoIterator<Item = Result<(Cow<'a, str>, String)>>) -> Result<String> {
    let members = members.into_iter().map(|member| member.map(|(key, json)| format!("{}:{json}", Json::from(key))));
    Ok(format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(",")))
}

#[derive(Clone, Copy)]
struct Edit {
    replaces: bool,
    adds: bool,
}

/// With no third argument, it removes.
fn edit(args: &Args, edit: Edit) -> Result<ArrayRef> {
    args.try_write(&mut |row, out| {
        let (steps, value) =
            (steps(args.texts(1).at(row))?, (args.count() > 2).then(|| read(args, 2, row)).transpose()?);
        if steps.iter().any(Step::is_wild) {
            return Err(Error::data(format!("the path of a change cannot have a *, as {} has", args.show(1, row))));
        }
        deeper(steps.len())?;
        Ok(edit.apply(Some(read(args, 0, row)?), &steps, value)?.map(|json| *out = json).is_some())
    })
}

impl Edit {
    /// What stands in a place after the edit. `None`, here and for `json`, is that nothing does.
    fn apply(self, json: Option<&str>, steps: &[Step], value: Option<&str>) -> Result<Option<String>> {
        let Some((step, rest)) = steps.split_first() else {
            return Ok(if json.map_or(self.adds, |_| self.replaces) { value } else { json }.map(tight));
        };
        let whole = json.unwrap_or(if matches!(step, Step::Index(_) | Step::End) { "[]" } else { "{}" });
        match (step, whole.as_bytes()[0]) {
            (Step::Key(key) | Step::KeyOrIndex(key), b'{') => {
                let mut members: Vec<_> = members(whole).into_iter().map(|(key, json)| (key, tight(json))).collect();
                let first = members.iter().position(|member| member.0 == *key);
                let new = self.apply(first.map(|at| &*members[at].1), rest, value)?;
                if json.is_none() && new.is_none() {
                    return Ok(None);
                }
                members.retain(|member| member.0 != *key);
                let at = first.unwrap_or(members.len());
                members.splice(at..at, new.map(|new| (key.into(), new)));
                object(members.into_iter().map(Ok)).map(Some)
            }
            (_, b'[') => {
                let mut items: Vec<_> = items(whole).into_iter().map(tight).collect();
                let at = match step {
                    Step::Index(index) => usize::try_from(index + if *index < 0 { items.len() as i64 } else { 0 }).ok(),
                    Step::KeyOrIndex(key) if key != "-" => key.parse().ok(),
                    Step::Key(_) => None,
                    _ => Some(items.len()),
                };
                if let Some(at) = at.filter(|&at| at <= items.len()) {
                    let new = self.apply(items.get(at).map(String::as_str), rest, value)?;
                    items.splice(at..items.len().min(at + 1), new);
                }
                Ok((json.is_some() || !items.is_empty()).then(|| format!("[{}]", items.join(","))))
            }
            _ => Ok(json.map(tight)),
        }
    }
}

/// Applies `change` to the members of every object.
fn rewrite(args: &Args, change: fn(&mut Vec<Member>)) -> Result<ArrayRef> {
    fn walk(json: &str, change: fn(&mut Vec<Member>), depth: usize) -> Result<String> {
        let inner = |json| walk(json, change, deeper(depth)?);
        match json.as_bytes()[0] {
            b'[' => Ok(format!("[{}]", items(json).into_iter().map(inner).collect::<Result<Vec<_>>>()?.join(","))),
            b'{' => {
                let mut members = members(json);
                change(&mut members);
                object(members.into_iter().map(|(key, json)| Ok((key, inner(json)?))))
            }
            _ => Ok(json.into()),
        }
    }
    args.try_write(&mut |row, out| {
        *out = walk(read(args, 0, row)?, change, 0)?;
        Ok(true)
    })
}

/// `json` is empty if there is none.
fn merged(json: &str, patch: &str, depth: usize) -> Result<String> {
    if !json.starts_with('{') || !patch.starts_with('{') {
        return Ok(tight(if patch == "null" && !json.is_empty() { json } else { patch }));
    }
    let (old, mut new) = (members(json), members(patch));
    new.retain(|member| member.1 != "null");
    let [before, after]: [HashMap<_, _>; 2] = [&old, &new].map(|members| members.iter().cloned().collect());
    let kept =
        old.into_iter().filter(|member| !after.contains_key(&member.0)).map(|(key, json)| Ok((key, tight(json))));
    let patched = new
        .into_iter()
        .map(|(key, patch)| Ok((key.clone(), merged(before.get(&key).unwrap_or(&""), patch, deeper(depth)?)?)));
    object(kept.chain(patched))
}

fn difference(old: &str, new: &str, depth: usize) -> Result<String> {
    if !old.starts_with('{') || !new.starts_with('{') {
        return Ok(tight(new));
    }
    let (old, new) = (members(old), members(new));
    let [before, after]: [HashMap<_, _>; 2] = [&old, &new].map(|members| members.iter().cloned().collect());
    let is_same = |a: &str, b: &str| {
        a == b || serde_json::from_str::<Json>(a).is_ok_and(|a| serde_json::from_str(b).is_ok_and(|b: Json| a == b))
    };
    let removed =
        old.into_iter().filter(|member| !after.contains_key(&member.0)).map(|(key, _)| Ok((key, "null".into())));
    let changed = new.into_iter().filter(|(key, json)| !before.get(key).is_some_and(|old| is_same(old, json)));
    object(
        removed.chain(
            changed.map(|(key, json)| {
                Ok((key.clone(), difference(before.get(&key).unwrap_or(&""), json, deeper(depth)?)?))
            }),
        ),
    )
}
