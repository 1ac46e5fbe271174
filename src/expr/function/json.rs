//! JSON's paths, and functions that build it. A value that is extracted keeps its spelling, less the spaces between tokens.

use std::borrow::Cow;

use arrow::array::{ArrayRef, StringViewBuilder};

use super::builtin::{Builtin, Call, function};
use crate::data::Value;
use crate::data::json::{self, parts};
use crate::data::types::{self, TEXT};
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::cast;
use crate::expr::tree::Expr;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("json_extract(json JSON, path VARCHAR|BIGINT|VARCHAR[]) -> JSON").aliases(&["->", "json_extract_path"])
        .about("The JSON at a key, an index from 0, `$.a[0]` or `/a/0`. A `*` in the path, or a list of paths, gives a list.",
            r#"'{"a": [1, "x"]}' -> '$.a[1]'"#, r#""x""#)
        .binds(bind_extract).costly().tries(|args| extract(args, |json, out| { minify(json, out); true })),
    function("json_extract_string(json JSON, path VARCHAR|BIGINT|VARCHAR[]) -> VARCHAR").aliases(&["->>", "json_extract_path_text"])
        .about("The same, with a string unquoted and `null` as NULL.", r#"'{"a": "x"}' ->> 'a'"#, "x")
        .binds(bind_extract_string).costly().tries(|args| extract(args, unquote)),
    function("json_value(json JSON, path VARCHAR|BIGINT|VARCHAR[]) -> JSON")
        .about("The JSON at a path, if it is a string, a number or a boolean.", r#"json_value('{"a": [1]}', 'a')"#, "NULL")
        .binds(bind_extract).costly().tries(|args| extract(args, |json, out| { out.push_str(json); !json.starts_with(['[', '{', 'n']) })),
    function("json_exists(json JSON, path VARCHAR|BIGINT) -> BOOLEAN")
        .about("Whether the path leads to a value.", r#"json_exists('{"a": null}', 'a')"#, "true")
        .binds(|call| with_path(call)?.finish()).tries(|args| {
            let mut finder = Finder::new(args);
            args.try_test(&mut |row| Ok(finder.first(row)?.is_some()))
        }),
    function("json_type(json JSON, path? VARCHAR|BIGINT|VARCHAR[]) -> VARCHAR")
        .about("The kind of value.", "json_type('[1.5]', 0)", "DOUBLE")
        .binds(bind_extract).costly().tries(|args| extract(args, |json, out| { out.push_str(kind(json)); true })),
    function("json_array_length(json JSON, path? VARCHAR|BIGINT) -> UBIGINT")
        .about("The number of items, or 0 if it is not an array.", "json_array_length('[1, 2]')", "2")
        .binds(|call| with_path(call)?.finish()).tries(|args| {
            let mut finder = Finder::new(args);
            args.try_map(|row| Ok(finder.first(row)?.map(|json| items(json).len() as u64)))
        }),
    function("json_keys(json JSON, path? VARCHAR|BIGINT) -> VARCHAR[]")
        .about("The keys of an object.", r#"json_keys('{"a": 1, "b": 2}')"#, "[a, b]")
        .binds(|call| with_path(call)?.finish()).tries(keys),
    function("json_valid(text JSON) -> BOOLEAN").about("Whether the text is JSON.", "json_valid('{')", "false").runs(|args| {
        let texts = args.texts(0);
        args.test(|row| parts::document(texts.at(row)).is_ok())
    }),
    function("json(text JSON) -> JSON").about("Checks JSON, and removes its spaces.", "json('[1, 2]')", "[1,2]")
        .binds(|Call { mut args, call, .. }| call("json_extract", vec![args.remove(0), Expr::text("$")])),
    function("to_json(value ANY) -> JSON").aliases(&["json_quote", "row_to_json", "array_to_json"])
        .about("Any value as JSON.", "to_json({'a': [1, NULL]})", r#"{"a":[1,null]}"#)
        .binds(Call::in_zone).runs(cast::json::format),
    function("json_array(values... ANY) -> JSON").about("An array of these values.", "json_array(1, 'a')", r#"[1,"a"]"#)
        .binds(|call| bind_parts(call, false)).sees_nulls().runs(|args| enclose(args, "[,,]")),
    function("json_object(keys_and_values... ANY) -> JSON")
        .about("An object of keys and values in turn.", "json_object('a', 1)", r#"{"a":1}"#)
        .binds(|call| bind_parts(call, true)).sees_nulls().tries(|args| enclose(args, "{:,}")),
];

/// Leaves a path that is text.
pub fn with_path(mut bound: Call) -> Result<Call> {
    let call = bound.call;
    if bound.args.len() == 1 {
        bound.args.push(Expr::text("$"));
    } else if bound.type_of(1).is_integer() {
        let opened = call("||", vec![Expr::text("$["), bound.args.remove(1)])?;
        bound.args.push(call("||", vec![opened, Expr::text("]")])?.fold());
    }
    bound.args[1].as_text().map(steps).transpose()?;
    Ok(bound)
}

fn bind_extract(bound: Call) -> Result<Expr> {
    let (call, mut bound) = (bound.call, with_path(bound)?);
    if bound.type_of(1) != TEXT {
        let paths = bound.constant(1)?;
        let one = |path: &Value| {
            call(bound.function.about.name, vec![bound.args[0].clone(), Expr::literal(path.clone(), TEXT)])
        };
        let list = call("list_value", paths.items().iter().map(one).collect::<Result<_>>()?)?;
        let null = (Expr::IsNull(bound.args.remove(0).into()), Expr::literal(Value::Null, list.data_type()));
        return Ok(Expr::Case { branches: vec![null], otherwise: list.into() });
    }
    let steps = bound.args[1].as_text().map(steps).transpose()?.unwrap_or_default();
    let one = bound.data_type.clone();
    bound.returns(if steps.iter().any(Step::is_wild) { types::list(one) } else { one })
}

/// A struct's field is taken first, so that no other is read or formatted.
fn bind_extract_string(mut bound: Call) -> Result<Expr> {
    if let (Expr::Cast { input, .. }, Some(Ok(path))) = (&bound.args[0], bound.args[1].as_text().map(steps)) {
        let field = path.iter().try_fold((**input).clone(), |whole, step| match step {
            Step::Key(key) if types::fields(&whole.data_type()).find(key).is_some() => {
                (bound.call)("struct_extract", vec![whole, Expr::text(key)]).ok()
            }
            _ => None,
        });
        match field.filter(|_| !path.is_empty()) {
            Some(field) if field.data_type() == TEXT => return Ok(field),
            Some(field) => bound.args = vec![(bound.call)("to_json", vec![field])?],
            None => {}
        }
    }
    bind_extract(bound)
}

/// Makes JSON of each argument.
fn bind_parts(mut bound: Call, has_keys: bool) -> Result<Expr> {
    if has_keys && bound.args.len() % 2 == 1 {
        return Err(Error::invalid("json_object needs a value for each key"));
    }
    for at in 0..bound.args.len() {
        if has_keys && at % 2 == 0 {
            bound.coerce(at, &TEXT)?;
        }
        bound.args[at] = (bound.call)("to_json", vec![bound.args[at].clone()])?;
    }
    bound.finish()
}

/// `marks` are the opening, what follows an even and an odd argument, and the closing.
fn enclose(args: &Args, marks: &str) -> Result<ArrayRef> {
    let mark = |at: usize| &marks[at..=at];
    args.only(0..0).try_write(&mut |row, out| {
        out.push_str(mark(0));
        for at in 0..args.count() {
            if args.is_null(at, row) && mark(1 + at % 2) == ":" {
                return Err(Error::data("a key of a JSON object cannot be NULL"));
            }
            out.push_str(if at > 0 { mark(2 - at % 2) } else { "" });
            out.push_str(if args.is_null(at, row) { "null" } else { args.texts(at).at(row) });
        }
        out.push_str(mark(3));
        Ok(true)
    })
}

pub enum Step {
    Key(String),
    /// A negative one counts from the end.
    Index(i64),
    /// A step of a JSON pointer.
    KeyOrIndex(String),
    /// Past an array's last item.
    End,
    EveryMember,
    EveryItem,
}

impl Step {
    pub fn is_wild(&self) -> bool {
        matches!(self, Self::EveryMember | Self::EveryItem)
    }

    /// Checks the syntax of the object or array that it looks into.
    fn follow<'a>(&self, json: &'a str, found: &mut Vec<&'a str>) -> parts::Scanned {
        let before = found.len();
        let index = match (self, json.bytes().next()) {
            (Self::Key(wanted) | Self::KeyOrIndex(wanted), Some(b'{')) => {
                let is_wanted = |key: &str| key.len() >= wanted.len() + 2 && parts::text(key) == **wanted;
                let mut member = None;
                parts::members(json, &mut |key, value| member = member.or_else(|| is_wanted(key).then_some(value)))?;
                found.extend(member);
                return Ok(());
            }
            (Self::EveryMember, Some(b'{')) => return parts::members(json, &mut |_, value| found.push(value)),
            (Self::EveryItem, Some(b'[')) => return parts::items(json, &mut |item| found.push(item)),
            (Self::Index(index), Some(b'[')) => *index,
            (Self::KeyOrIndex(key), Some(b'[')) if let Ok(index) = key.parse::<u32>() => index.into(),
            _ => return parts::document(json).map(drop),
        };
        parts::items(json, &mut |item| found.push(item))?;
        let index = if index < 0 { index + (found.len() - before) as i64 } else { index };
        let item = usize::try_from(index).ok().and_then(|index| found[before..].get(index).copied());
        found.truncate(before);
        found.extend(item);
        Ok(())
    }
}

pub fn steps(path: &str) -> Result<Vec<Step>> {
    if let Some(pointer) = path.strip_prefix('/') {
        return Ok(pointer.split('/').map(|key| Step::KeyOrIndex(key.replace("~1", "/").replace("~0", "~"))).collect());
    }
    let Some(mut rest) = path.strip_prefix('$') else {
        return Ok(Vec::from_iter((!path.is_empty()).then(|| Step::Key(path.into()))));
    };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = first_step(rest).ok_or_else(|| {
            Error::data(format!("cannot read the JSON path {path:?} at {rest:?}"))
                .with_hint(r#"its steps are .key, ."key", .*, [0], [-1] and [*]"#)
        })?;
        steps.push(step);
        rest = after;
    }
    Ok(steps)
}

fn first_step(path: &str) -> Option<(Step, &str)> {
    if let Some(quoted) = path.strip_prefix(".\"") {
        return quoted.split_once('"').map(|(key, rest)| (Step::Key(key.into()), rest));
    } else if let Some(path) = path.strip_prefix('.') {
        return match path.split_at(path.find(['.', '[']).unwrap_or(path.len())) {
            ("" | "**", _) => None,
            ("*", rest) => Some((Step::EveryMember, rest)),
            (key, rest) => Some((Step::Key(key.into()), rest)),
        };
    }
    match path.strip_prefix('[')?.split_once(']')? {
        ("*", rest) => Some((Step::EveryItem, rest)),
        ("#", rest) => Some((Step::End, rest)),
        (index, rest) => Some((Step::Index(index.trim_start_matches('#').parse().ok()?), rest)),
    }
}

/// Follows each row's path through its JSON.
pub struct Finder<'a> {
    args: Args<'a>,
    path: Option<&'a str>,
    steps: Vec<Step>,
    found: Vec<&'a str>,
}

impl<'a> Finder<'a> {
    pub fn new(args: &Args<'a>) -> Self {
        Self { args: *args, path: None, steps: Vec::new(), found: Vec::new() }
    }

    fn all(&mut self, row: usize) -> Result<&[&'a str]> {
        let path = self.args.texts(1).at(row);
        if self.path.replace(path) != Some(path) {
            self.steps = steps(path)?;
        }
        self.found.clear();
        self.found.push(match self.steps[..] {
            [] => cast::json::read(&self.args, 0, row)?,
            _ => self.args.texts(0).at(row).trim_start_matches([' ', '\t', '\n', '\r']),
        });
        for step in &self.steps {
            let parents = self.found.len();
            let followed = (0..parents).try_for_each(|at| step.follow(self.found[at], &mut self.found));
            followed.map_err(|offset| cast::json::invalid(&self.args, 0, row, offset))?;
            self.found.drain(..parents);
        }
        Ok(&self.found)
    }

    pub fn first(&mut self, row: usize) -> Result<Option<&'a str>> {
        let first = self.all(row)?.first().copied();
        if self.steps.iter().any(Step::is_wild) {
            return Err(Error::unsupported(format!("the * of the JSON path {} in this place", self.args.show(1, row))));
        }
        Ok(first)
    }
}

/// `write` gives the text for a value, or false for NULL.
fn extract(args: &Args, write: fn(&str, &mut String) -> bool) -> Result<ArrayRef> {
    let mut finder = Finder::new(args);
    if !types::is_nested(args.to) {
        return args.try_write(&mut |row, out| Ok(finder.first(row)?.is_some_and(|json| write(json, out))));
    }
    let (mut texts, mut text, mut count) = (StringViewBuilder::new(), String::new(), 0);
    let ends = args.list_ends(&mut |row| {
        for json in finder.all(row)? {
            text.clear();
            texts.append_option(write(json, &mut text).then_some(&text));
            count += 1;
        }
        Ok(count)
    })?;
    ends.of(json::wrap(texts.finish(), &types::item_type(args.to)))
}

fn keys(args: &Args) -> Result<ArrayRef> {
    let (mut finder, mut keys, mut count) = (Finder::new(args), StringViewBuilder::new(), 0);
    let mut exists = arrow::array::NullBufferBuilder::new(args.rows);
    let mut ends = args.only(0..0).list_ends(&mut |row| {
        let json = if args.is_null(0, row) || args.is_null(1, row) { None } else { finder.first(row)? };
        exists.append(json.is_some());
        for (key, _) in json.map(members).unwrap_or_default() {
            keys.append_value(key);
            count += 1;
        }
        Ok(count)
    })?;
    ends.nulls = exists.finish();
    ends.of(std::sync::Arc::new(keys.finish()))
}

/// The items of valid JSON, if it is an array.
pub fn items(json: &str) -> Vec<&str> {
    let mut items = Vec::new();
    _ = parts::items(json, &mut |item| items.push(item));
    items
}

/// The keys and values of valid JSON, if it is an object.
pub fn members(json: &str) -> Vec<(Cow<'_, str>, &str)> {
    let mut members = Vec::new();
    _ = parts::members(json, &mut |key, value| members.push((parts::text(key), value)));
    members
}

fn unquote(json: &str, out: &mut String) -> bool {
    if json.starts_with('"') {
        out.push_str(&parts::text(json))
    } else {
        minify(json, out)
    }
    json != "null"
}

pub fn minify(json: &str, out: &mut String) {
    parts::minify(json, &mut |part| out.push_str(part));
}

pub fn kind(json: &str) -> &'static str {
    match json.as_bytes()[0] {
        b'{' => "OBJECT",
        b'[' => "ARRAY",
        b'"' => "VARCHAR",
        b'n' => "NULL",
        b't' | b'f' => "BOOLEAN",
        _ if json.parse::<u64>().is_ok() => "UBIGINT",
        _ if json.parse::<i64>().is_ok() => "BIGINT",
        _ => "DOUBLE",
    }
}
