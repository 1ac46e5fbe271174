//! The table of scalar functions and operators.
//!
//! An entry's signature is both what the manual shows and what the binder checks. Binding leaves a
//! call whose arguments have the types that its kernel reads.

mod arithmetic;
mod bins;
pub mod builtin;
mod chars;
mod collated;
mod decimal;
mod encoding;
mod general;
mod hive;
mod json;
mod json_edit;
mod json_nested;
mod json_tree;
mod json_whole;
mod like;
mod list;
mod list_search;
mod list_shape;
mod list_total;
mod number;
mod operators;
mod path;
mod printf;
mod record;
mod regex;
mod session;
mod signature;
mod sort_key;
mod text;
mod time;
mod time_arithmetic;
mod time_part;
mod typing;
mod unicode;
mod uuid;

use std::sync::LazyLock;

pub use builtin::{Builtin, Function, Kernel};
use foldhash::HashMap;
pub use general::begin_task;
pub use hive::{PARTITION_ID, spelling_of as hive_spelling};
pub(super) use like::like_prefix;
pub use record::struct_pack;

use super::lambda::{self, Body};
use super::tree::Expr;
use crate::error::{Error, Result};

/// The manual's sections, in order.
const SECTIONS: &[(&str, &[Builtin])] = &[
    ("Operators", operators::TABLE),
    ("General", general::TABLE),
    ("Types", typing::TABLE),
    ("The session", session::TABLE),
    ("Numbers", number::TABLE),
    ("Exact division", decimal::TABLE),
    ("Bins", bins::TABLE),
    ("Text", text::TABLE),
    ("Unicode", unicode::TABLE),
    ("Patterns", like::TABLE),
    ("Regular expressions", regex::TABLE),
    ("Paths", path::TABLE),
    ("Formatting", printf::TABLE),
    ("Encodings", encoding::TABLE),
    ("UUIDs", uuid::TABLE),
    ("Sort keys", sort_key::TABLE),
    ("Dates, times and intervals", time::TABLE),
    ("Parts of dates and times", time_part::TABLE),
    ("Lists", list::TABLE),
    ("Reshaping lists", list_shape::TABLE),
    ("Aggregates of a list", list_total::TABLE),
    ("Structs and maps", record::TABLE),
    ("JSON", json::TABLE),
    ("Whole JSON values", json_whole::TABLE),
    ("Changing JSON", json_edit::TABLE),
    ("The structure of JSON", json_tree::TABLE),
    ("JSON as lists and structs", json_nested::TABLE),
    ("From Hive and Spark SQL", hive::general::TABLE),
    ("Hive: text", hive::text::TABLE),
    ("Hive: dates and times", hive::time::TABLE),
    ("Hive: arrays, maps and structs", hive::collection::TABLE),
];

/// The steps of casts and of table functions, which the manual leaves out.
const INTERNAL: &[&[Builtin]] = &[
    general::INTERNAL,
    json_nested::INTERNAL,
    json_tree::INTERNAL,
    bins::INTERNAL,
    decimal::INTERNAL,
    encoding::INTERNAL,
    hive::time::INTERNAL,
];

fn builtins() -> impl Iterator<Item = &'static Builtin> {
    SECTIONS.iter().flat_map(|(_, table)| *table)
}

static BY_NAME: LazyLock<HashMap<&str, &Builtin>> = LazyLock::new(|| {
    let names = |function: &'static Builtin| function.about.aliases.iter().chain([&function.about.name]);
    builtins()
        .chain(INTERNAL.iter().copied().flatten())
        .flat_map(|function| names(function).map(move |&name| (name, function)))
        .collect()
});

/// Every scalar function and operator.
pub fn functions() -> impl Iterator<Item = &'static Function> {
    builtins().map(|function| &function.about)
}

/// The same, under the manual's headings.
#[cfg(test)]
pub fn sections() -> impl Iterator<Item = (&'static str, Vec<&'static Function>)> {
    SECTIONS.iter().map(|(title, table)| (*title, table.iter().map(|function| &function.about).collect()))
}

/// Hive's functions that share a name with one of those, for other arguments.
#[cfg(test)]
pub fn overloads() -> Vec<&'static Function> {
    hive::overload::OVERLOADS.iter().map(|function| &function.about).collect()
}

pub fn is_function(name: &str) -> bool {
    BY_NAME.contains_key(name.to_ascii_lowercase().as_str())
}

/// The function with this name in lower case.
pub fn find(name: &str) -> Result<&'static Builtin> {
    BY_NAME.get(name).copied().ok_or_else(|| Error::invalid(format!("there is no function named {name:?}")))
}

/// Binds a call of a function or an operator, by any of its names in any case.
pub fn call(name: &str, args: Vec<Expr>) -> Result<Expr> {
    let name = name.to_ascii_lowercase();
    let function = find(&name)?;
    let args = collated::arguments(function.name(), args)?;
    match hive::overload(&name, &args) {
        Some(overload) => function.bind(args.clone(), call).or_else(|_| overload.bind(args, call)),
        None => function.bind(args, call),
    }
}

/// Binds `name(list, lambda …)` inside `depth` other lambdas. `args` are those beside the lambda.
pub fn call_with_lambda(name: &str, args: Vec<Expr>, depth: usize, body: &mut Body) -> Result<Expr> {
    match find(name)?.name() {
        "invoke" => body(args),
        name => lambda::bind(name, args, depth, body, call),
    }
}
