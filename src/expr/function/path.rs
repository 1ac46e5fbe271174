//! The parts of a file's path.

use super::builtin::{Builtin, Call, function};
use crate::data::Value;
use crate::data::types::TEXT;
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::tree::Expr;

const SLASHES: &[char] = &['/', '\\'];

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("parse_path(path VARCHAR, separator? VARCHAR) -> VARCHAR[]")
        .about("All the parts. Either slash parts them, unless `separator` is `'forward_slash'`, `'system'` or `'backslash'`.", "parse_path('/a/b.csv')", "[/, a, b.csv]")
        .sees_nulls().runs(|args| args.only(0..1).values_of(args.to, &mut |row| {
            let (path, slashes) = (args.texts(0).at(row), slashes(args, row));
            let root = path.get(..1).filter(|first| first.starts_with(slashes));
            let parts = root.into_iter().chain(path.split(slashes).filter(|part| !part.is_empty()));
            Ok(Value::Nested(parts.map(|part| Value::Text(part.into())).collect()))
        })),
    function("parse_filename(path VARCHAR, without_extension? BOOLEAN, separator? VARCHAR) -> VARCHAR; parse_filename(path VARCHAR, separator VARCHAR) -> VARCHAR")
        .about("What follows the last slash.", "parse_filename('a/b.csv', true)", "b")
        .binds(bind_filename).sees_nulls().runs(|args| {
            let is_cut = args.flags(1);
            args.only(0..1).cut(|row, path| {
                let start = path.rfind(slashes(args, row)).map_or(0, |at| at + 1);
                start..path.rfind('.').filter(|&dot| dot >= start && is_cut(row) && !args.is_null(1, row)).unwrap_or(path.len())
            })
        }),
    function("parse_dirpath(path VARCHAR, separator? VARCHAR) -> VARCHAR").about("What comes before the last slash.", "parse_dirpath('a/b/c.csv')", "a/b")
        .sees_nulls().runs(|args| {
            args.only(0..1).cut(|row, path| 0..path.rfind(slashes(args, row)).map_or(0, |at| if path.len() == 1 { 1 } else { at }))
        }),
    function("parse_dirname(path VARCHAR, separator? VARCHAR) -> VARCHAR").about("The first folder.", "parse_dirname('a/b/c.csv')", "a")
        .sees_nulls().runs(|args| args.only(0..1).cut(|row, path| 0..path.find(slashes(args, row)).map_or(0, |at| at.max(1)))),
    function("path_join(path VARCHAR, others... VARCHAR) -> VARCHAR")
        .about("Joins paths or a URL with `/`, and resolves `.` and `..`. A later path that is absolute must begin with the result so far.", "path_join('a/b', '../c')", "a/c")
        .tries(|args| args.try_write(&mut |row, out| join(args, row, out).map(|()| true))),
    function("hive_partition_component(name VARCHAR, value ANY) -> VARCHAR")
        .about("A partition's folder as DuckDB names it, with the escapes of `url_encode`.", "hive_partition_component('day', '1/2')", "day=1%2F2")
        .binds(|mut bound| {
            bound.coerce(1, &TEXT)?;
            let Call { mut args, call, .. } = bound;
            let value = call("coalesce", vec![call("url_encode", args.split_off(1))?, Expr::text("__HIVE_DEFAULT_PARTITION__")])?;
            call("||", vec![call("||", vec![call("url_encode", args)?, Expr::text("=")])?, value])
        }),
];

/// What the last argument names, if it is a separator.
fn slashes(args: &Args, row: usize) -> &'static [char] {
    let last = args.count() - 1;
    match (last > 0 && *args.data_type(last) == TEXT && !args.is_null(last, row)).then(|| args.texts(last).at(row)) {
        Some("forward_slash" | "system") => &['/'],
        Some("backslash") => &['\\'],
        _ => SLASHES,
    }
}

/// Leaves the flag as the second argument.
fn bind_filename(mut call: Call) -> Result<Expr> {
    if call.args.len() == 2 && call.type_of(1) == TEXT {
        call.args.insert(1, Expr::literal(Value::Boolean(false), arrow::datatypes::DataType::Boolean));
    }
    call.finish()
}

/// A URL's scheme and host, or an empty text for the root of an absolute path; and the rest.
fn split_root(path: &str) -> (Option<&str>, &str) {
    match path.split_once("://").filter(|(scheme, _)| !scheme.is_empty() && !scheme.contains(SLASHES)) {
        Some((_, rest)) => {
            let (root, rest) = path.split_at(path.len() - rest.len() + rest.find('/').unwrap_or(rest.len()));
            (Some(root), rest)
        }
        None => (path.starts_with(SLASHES).then_some(""), path),
    }
}

fn join(args: &Args, row: usize, out: &mut String) -> Result<()> {
    let (root, mut parts, mut is_folder) = (split_root(args.texts(0).at(row)).0, Vec::new(), false);
    for at in 0..args.count() {
        let (own_root, path) = split_root(args.texts(at).at(row));
        let before = if own_root.is_some() { std::mem::take(&mut parts) } else { Vec::new() };
        for part in path.split(SLASHES) {
            match (part, parts.last()) {
                ("" | ".", _) => {}
                ("..", None) if root.is_some() => {}
                ("..", Some(&last)) if last != ".." => _ = parts.pop(),
                _ => parts.push(part),
            }
        }
        if own_root.is_some() && (own_root != root || !parts.starts_with(&before)) {
            return Err(Error::data(format!(
                "cannot join the absolute path {} to {}",
                args.show(at, row),
                args.show(0, row)
            )));
        }
        is_folder = path.ends_with(SLASHES);
    }
    out.extend(root.into_iter().flat_map(|root| [root, "/"]));
    out.push_str(&parts.join("/"));
    if out.is_empty() {
        out.push('.');
    }
    if is_folder && !out.ends_with('/') {
        out.push('/');
    }
    Ok(())
}
