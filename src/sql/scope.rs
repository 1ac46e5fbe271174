//! The columns that a name can mean.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use sqlparser::ast::Ident;

use super::identifier::quoted;
use super::location::{Locate, suggest};
use crate::error::{Error, Obstacle, Result, Revision};
use crate::expr::{self, Expr};
use crate::plan::ColumnId;

/// A named value: a column of a table, or an item of a `SELECT`.
#[derive(Debug, Clone)]
pub struct Field {
    pub table: Option<String>,
    pub name: String,
    pub expr: Expr,
    /// Whether only `table.name` finds it, as after `USING`.
    pub needs_table: bool,
    /// Whether `*` leaves it out, as it does a file's `filename`.
    pub is_virtual: bool,
    /// A name that finds it too, as `range` finds the column `r` of `range(3) r`.
    pub other_name: Option<String>,
    /// How its text compares, where `expr` is a column and so cannot say.
    pub collation: Option<String>,
}

impl Field {
    pub fn new(name: impl Into<String>, expr: Expr) -> Self {
        let collation = expr::collation_of(&expr).map(String::from);
        Self {
            table: None,
            name: name.into(),
            expr,
            needs_table: false,
            is_virtual: false,
            other_name: None,
            collation,
        }
    }

    /// Its value, with its collation.
    pub fn value(&self) -> Expr {
        expr::marked(self.expr.clone(), self.collation.as_deref())
    }

    /// For a field of a [`Bound`](super::binder::Bound) query, which is always a plain column.
    pub fn column(&self) -> (ColumnId, DataType) {
        let Expr::Column(id, data_type) = &self.expr else { unreachable!("a query's fields are columns") };
        (*id, data_type.clone())
    }

    pub fn is_of(&self, table: &str) -> bool {
        self.table.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(table))
    }

    pub fn is_named(&self, table: Option<&Ident>, name: &str) -> bool {
        [&self.name].into_iter().chain(&self.other_name).any(|own| own.eq_ignore_ascii_case(name))
            && table.map_or(!self.needs_table, |table| self.is_of(&table.value))
    }

    fn full_name(&self) -> String {
        self.table
            .as_ref()
            .map_or_else(|| quoted(&self.name), |table| format!("{}.{}", quoted(table), quoted(&self.name)))
    }
}

pub fn position_of(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| field.is_named(None, name))
}

/// Where the one field with this name is, if there is any.
pub fn find(fields: &[Field], table: Option<&Ident>, name: &Ident) -> Result<Option<usize>> {
    let mut found = fields.iter().enumerate().filter(|(_, field)| field.is_named(table, &name.value));
    match (found.next(), found.next()) {
        (Some((_, first)), Some((_, second))) => {
            let hint = match (first.full_name(), second.full_name()) {
                (first, second) if first == second => "give each table its own name with AS".into(),
                (first, second) => format!("write {first} or {second}"),
            };
            Err(Error::invalid(format!("more than one column is named {name}")).with_hint(hint).near(name))
        }
        (first, _) => Ok(first.map(|(at, _)| at)),
    }
}

/// As [`find`], for a field that must be there.
pub fn require(fields: &[Field], name: &Ident) -> Result<usize> {
    find(fields, None, name)?.ok_or_else(|| no_column(name, fields))
}

/// The error for a name that none of `known` has.
pub fn no_column<'a>(name: &Ident, known: impl IntoIterator<Item = &'a Field>) -> Error {
    const SHOWN: usize = 12;
    let mut seen = HashSet::new();
    let names: Vec<_> = known.into_iter().map(|field| field.name.as_str()).filter(|name| seen.insert(*name)).collect();
    let mut error = Error::invalid(format!("there is no column named {name}"));
    if !names.is_empty() {
        let shown: Vec<_> = names.iter().take(SHOWN).map(|name| quoted(name)).collect();
        let more = if names.len() > SHOWN { ", …" } else { "" };
        let text = if name.quote_style.is_some() { "text goes in single quotes; " } else { "" };
        error = error.with_hint(format!("{text}the columns are {}{more}", shown.join(", ")));
    }
    let lower = name.value.to_ascii_lowercase();
    let error = match lower.as_str() {
        "filename" | "file_row_number" => error
            .with_hint(format!(
                "{lower} is a column of files, which * leaves out: name it in the query that reads them"
            ))
            .with_revision(Revision::AddColumn(lower)),
        _ => error.with_obstacle(Obstacle::NoColumn),
    };
    suggest(error, &name.value, names).near(name)
}

/// Numbers the names that repeat: `a`, `a_1`, `a_2`.
pub fn make_names_unique(fields: &mut [Field]) {
    let (mut taken, mut counts) = (HashSet::new(), std::collections::HashMap::new());
    for field in fields {
        let base = field.name.clone();
        let count = counts.entry(base.to_ascii_lowercase()).or_insert(0);
        while !taken.insert(field.name.to_ascii_lowercase()) {
            *count += 1;
            field.name = format!("{base}_{count}");
        }
    }
}

/// `value.name`.
pub fn field_of(value: Expr, name: &Ident) -> Result<Expr> {
    expr::call("struct_extract", vec![value, Expr::text(&name.value)]).near(name)
}
