//! Where a piece of syntax starts, for an error's caret.
//!
//! `sqlparser` can compute whole spans, but it walks the whole tree to do so.

use sqlparser::ast::{Expr, Ident, ObjectName, ObjectNamePart, Query, SetExpr};
use sqlparser::tokenizer::Location;

use crate::error::{Error, Position, Result};

/// Syntax that has a location. An unknown one is at line 0.
pub trait Located {
    fn location(&self) -> Location;
}

pub trait Locate {
    /// Points an error at the syntax, unless it has a more exact place already.
    fn near(self, syntax: impl Located) -> Self;
}

impl Locate for Error {
    fn near(self, syntax: impl Located) -> Self {
        if self.position().is_some() {
            return self;
        }
        match syntax.location() {
            Location { line: 0, .. } => self,
            Location { line, column } => self.at(Position { line: line as usize, column: column as usize }),
        }
    }
}

impl<T> Locate for Result<T> {
    fn near(self, syntax: impl Located) -> Self {
        self.map_err(|error| error.near(syntax))
    }
}

/// Refuses the first feature that is present.
pub fn refuse<const N: usize>(features: [(bool, &str); N]) -> Result<()> {
    features.into_iter().find(|feature| feature.0).map_or(Ok(()), |(_, name)| Err(Error::unsupported(name)))
}

/// Suggests the name that is nearest to a mistaken one, if any is near.
pub fn suggest<'a>(error: Error, wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let letters = |name: &str| name.to_lowercase().chars().filter(|c| c.is_alphanumeric()).take(64).collect::<String>();
    let wrong = letters(wrong);
    let distances = known.into_iter().map(|name| (strsim::osa_distance(&wrong, &letters(name)), name));
    match distances.min_by_key(|(distance, _)| *distance) {
        Some((distance, name)) if distance <= 1 + wrong.len() / 4 && distance < wrong.len() => {
            error.with_hint(format!("did you mean {}?", super::identifier::quoted(name)))
        }
        _ => error,
    }
}

impl<T: Located + ?Sized> Located for &T {
    fn location(&self) -> Location {
        T::location(self)
    }
}

impl<T: Located> Located for Box<T> {
    fn location(&self) -> Location {
        T::location(self)
    }
}

impl Located for Location {
    fn location(&self) -> Location {
        *self
    }
}

impl Located for Ident {
    fn location(&self) -> Location {
        self.span.start
    }
}

impl Located for ObjectName {
    fn location(&self) -> Location {
        self.0.first().and_then(ObjectNamePart::as_ident).map_or(Location::empty(), Ident::location)
    }
}

impl Located for Query {
    fn location(&self) -> Location {
        self.body.location()
    }
}

impl Located for SetExpr {
    fn location(&self) -> Location {
        match self {
            Self::Select(select) => select.select_token.0.span.start,
            Self::Query(query) => query.location(),
            Self::SetOperation { left, .. } => left.location(),
            Self::Values(values) => values.rows.first().map_or(Location::empty(), |row| row.opening_token.0.span.start),
            _ => Location::empty(),
        }
    }
}

impl Located for Expr {
    fn location(&self) -> Location {
        use Expr::*;
        let mut node = self;
        loop {
            node = match node {
                Identifier(name) => return name.location(),
                CompoundIdentifier(names) => return names[0].location(),
                Function(function) => return function.name.location(),
                Value(value) => return value.span.start,
                TypedString(typed) => return typed.value.span.start,
                Case { case_token, .. } | Wildcard(case_token) => return case_token.0.span.start,
                Subquery(subquery) | Exists { subquery, .. } => return subquery.location(),
                Tuple(items) if !items.is_empty() => &items[0],
                Array(array) if !array.elem.is_empty() => &array.elem[0],
                Dictionary(fields) if !fields.is_empty() => return fields[0].key.location(),
                Interval(interval) => &interval.value,
                Nested(expr) | IsNull(expr) | IsNotNull(expr) | IsTrue(expr) | IsFalse(expr) => expr,
                IsNotTrue(expr) | IsNotFalse(expr) | IsDistinctFrom(expr, _) | IsNotDistinctFrom(expr, _) => expr,
                BinaryOp { left, .. } | AnyOp { left, .. } | AllOp { left, .. } => left,
                CompoundFieldAccess { root: expr, .. } | AtTimeZone { timestamp: expr, .. } => expr,
                UnaryOp { expr, .. } | Cast { expr, .. } | In { expr, .. } | Between { expr, .. } => expr,
                Like { expr, .. } | ILike { expr, .. } | SimilarTo { expr, .. } | Collate { expr, .. } => expr,
                Extract { expr, .. } | Ceil { expr, .. } | Floor { expr, .. } | Position { expr, .. } => expr,
                Substring { expr, .. } | Trim { expr, .. } | Overlay { expr, .. } => expr,
                _ => return Location::empty(),
            };
        }
    }
}
