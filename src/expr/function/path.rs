//! The parts of a file's path, between slashes of either kind.

use super::builtin::{Builtin, function};
use crate::data::Value;

const SLASHES: [char; 2] = ['/', '\\'];

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("parse_filename(path VARCHAR, without_extension? BOOLEAN) -> VARCHAR")
        .about("What follows the last slash.", "parse_filename('a/b.csv', true)", "b").runs(|args| {
            let is_cut = |row| args.count() > 1 && Value::at(&args.columns[1], args.any(1).index(row)) == Value::Boolean(true);
            args.cut(|row, path| {
                let start = path.rfind(SLASHES).map_or(0, |at| at + 1);
                start..path.rfind('.').filter(|&dot| dot >= start && is_cut(row)).unwrap_or(path.len())
            })
        }),
    function("parse_dirpath(path VARCHAR) -> VARCHAR").about("What comes before the last slash.", "parse_dirpath('a/b/c.csv')", "a/b")
        .runs(|args| args.cut(|_, path| 0..path.rfind(SLASHES).map_or(0, |at| if path.len() == 1 { 1 } else { at }))),
    function("parse_dirname(path VARCHAR) -> VARCHAR").about("The first folder.", "parse_dirname('a/b/c.csv')", "a")
        .runs(|args| args.cut(|_, path| 0..path.find(SLASHES).map_or(0, |at| at.max(1)))),
    function("parse_path(path VARCHAR) -> VARCHAR[]").about("All the parts.", "parse_path('/a/b.csv')", "[/, a, b.csv]")
        .runs(|args| args.values_of(args.to, &mut |row| {
            let path = args.texts(0).at(row);
            let root = path.get(..1).filter(|first| first.starts_with(SLASHES));
            let parts = root.into_iter().chain(path.split(SLASHES).filter(|part| !part.is_empty()));
            Ok(Value::Nested(parts.map(|part| Value::Text(part.into())).collect()))
        })),
];
