//! Functions that compare, merge or lay out whole JSON values.

use arrow::array::ArrayRef;
use serde_json::Value as Json;

use super::builtin::{Builtin, function};
use super::json::{members, minify};
use super::json_edit::deeper;
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::cast::json::read;
use crate::expr::limit;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("json_contains(json JSON, part JSON) -> BOOLEAN")
        .about("Whether the JSON, or a value inside it, has all that `part` has.", r#"json_contains('{"a": [1, 2]}', '[2]')"#, "true")
        .tries(|args| args.try_test(&mut |row| Ok(contains(&tree(args, 0, row)?, &tree(args, 1, row)?)))),
    function("json_merge_patch(json JSON, patch JSON, others... JSON) -> JSON")
        .about("Puts each patch's members into the JSON. A `null` removes one.", r#"json_merge_patch('{"a": 1}', '{"b": 2}')"#, r#"{"a":1,"b":2}"#)
        .sees_nulls().tries(merge_patches),
    function("json_pretty(json JSON) -> VARCHAR")
        .about("The JSON on lines, indented by four spaces.", "replace(json_pretty('[1]'), chr(10), '/')", "[/    1/]")
        .tries(|args| args.try_write(&mut |row, out| pretty(read(args, 0, row)?, out).map(|()| true))),
];

fn tree(args: &Args, at: usize, row: usize) -> Result<Json> {
    serde_json::from_str(read(args, at, row)?)
        .map_err(|error| Error::data(format!("cannot compare the JSON {}: {error}", args.show(at, row))))
}

fn contains(json: &Json, part: &Json) -> bool {
    covers(json, part)
        || match json {
            Json::Array(items) => items.iter().any(|item| contains(item, part)),
            Json::Object(members) => members.values().any(|member| contains(member, part)),
            _ => false,
        }
}

fn covers(json: &Json, part: &Json) -> bool {
    match (json, part) {
        (Json::Array(items), Json::Array(wanted)) => {
            wanted.iter().all(|part| items.iter().any(|item| covers(item, part)))
        }
        (Json::Object(members), Json::Object(wanted)) => {
            wanted.iter().all(|(key, part)| members.get(key).is_some_and(|member| covers(member, part)))
        }
        _ => json == part,
    }
}

/// A NULL patch gives NULL, and a patch of NULL gives the patch.
fn merge_patches(args: &Args) -> Result<ArrayRef> {
    args.only(0..0).try_write(&mut |row, out| {
        for at in 0..args.count() {
            let before = std::mem::take(out);
            match (args.is_null(at, row), !before.starts_with('{')) {
                (true, _) => {}
                (false, true) => minify(read(args, at, row)?, out),
                (false, false) => merge(&before, read(args, at, row)?, 0, out)?,
            }
        }
        Ok(!out.is_empty())
    })
}

fn merge(json: &str, patch: &str, depth: usize, out: &mut String) -> Result<()> {
    if !patch.starts_with('{') {
        minify(patch, out);
        return Ok(());
    }
    let depth = deeper(depth)?;
    let (old, new) = (members(json), members(patch));
    let kept =
        old.iter().filter(|member| new.iter().all(|other| other.0 != member.0)).map(|(key, json)| (key, None, *json));
    let patched = new.iter().filter(|member| member.1 != "null").map(|(key, patch)| {
        (key, Some(old.iter().find(|member| member.0 == *key).map_or("", |member| member.1)), *patch)
    });
    out.push('{');
    for (at, (key, json, patch)) in kept.chain(patched).enumerate() {
        out.extend([if at > 0 { "," } else { "" }, &Json::from(&**key).to_string(), ":"]);
        match json {
            Some(json) => merge(json, patch, depth, out)?,
            None => minify(patch, out),
        }
    }
    out.push('}');
    Ok(())
}

fn pretty(json: &str, out: &mut String) -> Result<()> {
    let mut tight = String::new();
    minify(json, &mut tight);
    let (mut depth, mut in_string, mut is_escaped, mut previous) = (0, false, false, ' ');
    for next in tight.chars() {
        if !in_string {
            let (opened, closes) = (matches!(previous, '[' | '{'), matches!(next, ']' | '}'));
            depth = depth + usize::from(opened) - usize::from(closes);
            if opened != closes || previous == ',' {
                limit::check(out.len() + 4 * depth)?;
                out.extend(["\n"].into_iter().chain(std::iter::repeat_n("    ", depth)));
            } else if previous == ':' {
                out.push(' ');
            }
        }
        in_string ^= next == '"' && !is_escaped;
        (is_escaped, previous) = (next == '\\' && !is_escaped, next);
        out.push(next);
    }
    Ok(())
}
