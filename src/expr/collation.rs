//! Collations. A collated text is marked by a call that changes nothing, and is compared by a key.
//!
//! Only the binder reads the marks. A plan compares, sorts and groups the keys, as it would any text.

use super::tree::Expr;
use crate::data::Value;
use crate::data::types::{self, TEXT};
use crate::error::{Error, Result};

const MARK: &str = "collate";
/// The function that makes each collation's key. Those without one compare bytes.
const COLLATIONS: [(&str, Option<&str>); 6] = [
    ("nocase", Some("lower")),
    ("noaccent", Some("strip_accents")),
    ("nfc", Some("nfc_normalize")),
    ("binary", None),
    ("c", None),
    ("posix", None),
];

/// `text COLLATE name`, where a name such as `nocase.noaccent` joins several.
pub fn collate(text: Expr, name: &str) -> Result<Expr> {
    let name = name.to_ascii_lowercase();
    if let Some(unknown) = name.split('.').find(|part| COLLATIONS.iter().all(|(known, _)| known != part)) {
        return Err(Error::unsupported(format!("the collation {unknown}")).with_hint("use NOCASE, NOACCENT or NFC"));
    }
    let parts = COLLATIONS.iter().map(|known| known.0).filter(|known| name.split('.').any(|part| part == *known));
    let name = parts.collect::<Vec<_>>().join(".");
    match text.data_type() {
        TEXT => Ok(marked(text, Some(&name))),
        other if other.is_null() => Ok(marked(Expr::literal(Value::Null, TEXT), Some(&name))),
        other => Err(Error::invalid(format!("COLLATE takes a VARCHAR, not {}", types::name(&other)))),
    }
}

/// A text with a collation that [`collation_of`] gave. Any other value stays as it is.
pub fn marked(text: Expr, collation: Option<&str>) -> Expr {
    match collation {
        Some(name) if text.data_type() == TEXT => {
            Expr::Call { name: MARK.into(), args: vec![unmarked(text), Expr::text(name)], data_type: TEXT }
        }
        _ => text,
    }
}

pub fn unmarked(text: Expr) -> Expr {
    match text {
        Expr::Call { name, mut args, .. } if name == MARK => args.swap_remove(0),
        text => text,
    }
}

/// The collation of a marked text, or of the first one that a text is computed from.
pub fn collation_of(text: &Expr) -> Option<&str> {
    match text {
        Expr::Call { name, args, .. } if name == MARK => args[1].as_text(),
        _ if text.data_type() != TEXT => None,
        _ => text.children().into_iter().find_map(collation_of),
    }
}

/// The collation under which these values are compared with each other.
pub fn shared_collation<'a>(values: impl IntoIterator<Item = &'a Expr>) -> Result<Option<String>> {
    let mut collations = values.into_iter().filter_map(collation_of);
    let first = collations.next();
    match (first, collations.find(|other| Some(*other) != first)) {
        (Some(first), Some(other)) => {
            Err(Error::invalid(format!("the collations {first} and {other} cannot be compared"))
                .with_hint("give both sides the same COLLATE"))
        }
        _ => Ok(first.map(String::from)),
    }
}

/// What stands for `value` where it is compared under `collation`.
pub fn collation_key(value: Expr, collation: Option<&str>) -> Expr {
    let Some(collation) = collation.filter(|_| value.data_type() == TEXT) else { return value };
    let steps = COLLATIONS.iter().filter(|(name, _)| collation.split('.').any(|part| part == *name));
    let apply = |text, function: &str| Expr::Call { name: function.into(), args: vec![text], data_type: TEXT };
    steps.filter_map(|step| step.1).fold(unmarked(value), apply)
}

/// What stands for `value` where it is sorted or grouped.
pub fn own_key(value: Expr) -> Expr {
    let collation = collation_of(&value).map(String::from);
    collation_key(value, collation.as_deref())
}

/// Puts keys in place of the collated items of row values that are compared with each other.
pub fn key_rows(rows: Vec<&mut Expr>) -> Result<()> {
    let widths = rows.iter().map(|row| row.row_items().map_or(0, <[Expr]>::len));
    let mut columns: Vec<Vec<&mut Expr>> = (0..widths.min().unwrap_or(0)).map(|_| Vec::new()).collect();
    for row in rows.into_iter().filter(|row| row.row_items().is_some()) {
        columns.iter_mut().zip(row.children_mut()).for_each(|(column, item)| column.push(item));
    }
    for items in columns {
        if let Some(collation) = shared_collation(items.iter().map(|item| &**item))? {
            items.into_iter().for_each(|item| *item = collation_key(item.clone(), Some(&collation)));
        }
    }
    Ok(())
}
