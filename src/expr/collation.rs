//! Collations. A collated text is marked by a call that changes nothing, and is compared by a key.

use super::function::call;
use super::tree::Expr;
use crate::data::types;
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
    } else if text.data_type() != types::TEXT && !text.data_type().is_null() {
        return Err(Error::invalid(format!("COLLATE takes a VARCHAR, not {}", types::name(&text.data_type()))));
    }
    call(MARK, vec![text, Expr::text(&name)])
}

/// The collation of a marked text, or of the first one that a text is computed from.
pub fn collation_of(text: &Expr) -> Option<&str> {
    match text {
        Expr::Call { name, args, .. } if name == MARK => args[1].as_text(),
        Expr::Call { args, .. } | Expr::Coalesce(args) if text.data_type() == types::TEXT => {
            args.iter().find_map(collation_of)
        }
        _ => None,
    }
}

/// What stands for `text` where it is compared, sorted or grouped.
pub fn collation_key(text: Expr, collation: &str) -> Result<Expr> {
    let mut steps = COLLATIONS.iter().filter(|(name, _)| collation.split('.').any(|part| part == *name));
    steps.try_fold(unmarked(text), |text, (_, step)| match step {
        Some(function) => call(function, vec![text]),
        None => Ok(text),
    })
}

fn unmarked(text: Expr) -> Expr {
    match text {
        Expr::Call { name, mut args, .. } if name == MARK => unmarked(args.swap_remove(0)),
        text => text,
    }
}

/// The keys of texts that are compared with each other, if one of them has a collation.
pub fn collation_keys(texts: Vec<Expr>) -> Result<Vec<Expr>> {
    let mut collations = texts.iter().filter_map(collation_of);
    let Some(collation) = collations.next().map(String::from) else { return Ok(texts) };
    if let Some(other) = collations.find(|other| *other != collation) {
        return Err(Error::invalid(format!("the collations {collation} and {other} cannot be compared")));
    }
    let key = |text: Expr| if text.data_type() == types::TEXT { collation_key(text, &collation) } else { Ok(text) };
    texts.into_iter().map(key).collect()
}
