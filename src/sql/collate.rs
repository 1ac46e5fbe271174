//! `COLLATE`, and what it means to `DISTINCT` and to aggregates. Equal texts are spelled as the first of them is.

use sqlparser::ast::{ObjectName, ObjectNamePart};

use super::scope::Field;
use crate::aggregate::{Formula, formula};
use crate::error::{Error, Result};
use crate::expr::{Expr, collate, own_key, unmarked};

pub fn bind(text: Expr, name: &ObjectName) -> Result<Expr> {
    let parts = name.0.iter().filter_map(ObjectNamePart::as_ident).map(|part| part.value.as_str());
    collate(text, &parts.collect::<Vec<_>>().join("."))
}

/// Whether a `SELECT` is still `DISTINCT`, and the keys of its `DISTINCT ON`, which serves for collated items.
pub fn distinct(is_distinct: bool, on: Vec<Expr>, items: &[Field]) -> (bool, Vec<Expr>) {
    if is_distinct && items.iter().any(|item| item.collation.is_some()) {
        (false, items.iter().map(|item| own_key(item.expr.clone())).collect())
    } else {
        (is_distinct, on.into_iter().map(own_key).collect())
    }
}

/// Binds any aggregate of the table. One that compares collated texts compares their keys.
pub fn aggregate(name: &str, mut args: Vec<Expr>, is_distinct: bool) -> Result<Formula> {
    use crate::aggregate::AggregateFunction::*;
    let plain = formula(name, args.clone())?;
    if args.iter().all(|arg| own_key(arg.clone()) == unmarked(arg.clone())) {
        return Ok(plain);
    }
    match (&plain.calls[0].function, name) {
        (_, "min" | "max") => {
            args.insert(1, own_key(args[0].clone()));
            formula(&format!("arg_{name}"), args)
        }
        (Arg { .. } | Top { .. }, _) => {
            args[1] = own_key(args[1].clone());
            formula(name, args)
        }
        (Count | ApproxCountDistinct | Entropy, _) => formula(name, args.into_iter().map(own_key).collect()),
        (First | Last | AnyValue | List | StringAgg { .. }, _) if !is_distinct => Ok(plain),
        _ => {
            let distinct = if is_distinct { " with DISTINCT" } else { "" };
            Err(Error::unsupported(format!("a collation in {name}{distinct}"))
                .with_hint("give it lower(text) COLLATE \"binary\""))
        }
    }
}
