//! The functions that search texts, and so follow a collation.

use super::call_with_lambda;
use crate::data::types::{self, TEXT};
use crate::error::Result;
use crate::expr::collation::{collation_key, shared_collation};
use crate::expr::tree::Expr;

const SEARCHES: [&str; 9] =
    ["like", "ilike", "~~~", "starts_with", "ends_with", "contains", "strpos", "list_contains", "list_position"];
/// The depth of a lambda that has no other inside it, and reads no parameter but its own.
const ANY_DEPTH: usize = 0;

/// The arguments of any function, with keys in place of the texts that it compares.
pub fn arguments(name: &str, args: Vec<Expr>) -> Result<Vec<Expr>> {
    let collation = if SEARCHES.contains(&name) { shared_collation(&args)? } else { None };
    let Some(collation) = collation else { return Ok(args) };
    let key = |text: Expr| Ok(collation_key(text, Some(&collation)));
    let keys = |arg: Expr| match arg.data_type() == types::list(TEXT) {
        true => call_with_lambda("list_transform", vec![arg], ANY_DEPTH, &mut |mut item| key(item.remove(0))),
        false => key(arg),
    };
    args.into_iter().map(keys).collect()
}
