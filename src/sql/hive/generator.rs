//! Hive's table-generating functions, such as `explode`, as `unnest`.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, Ident};

use crate::data::{Value, types};
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr, call};
use crate::plan::{bigint, columns_of, null};
use crate::sql::binder::{Binder, Bound, Clause};
use crate::sql::cast::convert;
use crate::sql::literal::text;
use crate::sql::location::Locate;
use crate::sql::query::unit;
use crate::sql::scope::Field;
use crate::sql::star::members;
use crate::sql::syntax;

/// Whether `name_outer` is the same, but with a row of NULLs where it has none.
pub fn has_outer_form(name: &str) -> bool {
    matches!(name, "explode" | "posexplode" | "inline")
}

pub fn is_generator(name: &str) -> bool {
    has_outer_form(name.strip_suffix("_outer").unwrap_or(name))
        || matches!(name, "stack" | "json_tuple" | "parse_url_tuple")
}

impl Binder<'_> {
    /// A generator in `FROM`. Its arguments may read the tables before it.
    pub fn generator_table(&mut self, name: &str, args: &[&ast::Expr]) -> Result<Bound> {
        let clause = Clause { unnest: true, ..Clause::plain("the arguments of a table function") };
        let (fields, mut frame) = self.in_frame(vec![], clause, |binder| binder.generated(name, args))?;
        let plan = frame.pending.supply(unit(), columns_of(fields.iter().map(|field| &field.expr)));
        Ok(Bound { plan, fields })
    }

    /// The columns of an item of a `SELECT`, if it calls a generator.
    pub fn generator_item(&mut self, written: &ast::Expr, aliases: &[Ident]) -> Result<Option<Vec<Field>>> {
        let ast::Expr::Function(call) = written else { return Ok(None) };
        let name = syntax::name_of(call)?;
        let is_users = || {
            self.catalog.function(&name).is_some()
                || self.catalog.named_macro(&name, false).is_some()
                || self.is_aggregate(&name)
        };
        if !is_generator(&name) || call.name.0.len() > 1 || is_users() {
            return Ok(None);
        }
        let mut fields = self.generated(&name, &syntax::plain_arguments(call)?).near(written)?;
        if !aliases.is_empty() && aliases.len() != fields.len() {
            let message = format!("{name} gives {} columns, and AS names {}", fields.len(), aliases.len());
            return Err(Error::invalid(message).with_hint("name each, as in AS (key, value)").near(written));
        }
        fields.iter_mut().zip(aliases).for_each(|(field, alias)| field.name.clone_from(&alias.value));
        Ok(Some(fields))
    }

    fn generated(&mut self, name: &str, args: &[&ast::Expr]) -> Result<Vec<Field>> {
        let clause = Clause { unnest: false, name: "the arguments of a generator", ..self.frame().clause };
        let args = self.in_clause(clause, |binder| binder.exprs(args.iter().copied()))?;
        let args = args.into_iter().map(|arg| self.reusable(arg)).collect::<Result<Vec<_>>>()?;
        let (name, is_outer) = name.strip_suffix("_outer").map_or((name, false), |name| (name, true));
        let (prefix, lists): (_, Vec<_>) = match (name, &args[..]) {
            ("explode" | "posexplode" | "inline", [whole]) => return self.exploded(name, whole.clone(), is_outer),
            ("stack", [rows, values @ ..]) if !values.is_empty() => ("col", stacked(rows, values)?),
            ("json_tuple" | "parse_url_tuple", [whole, parts @ ..]) if !parts.is_empty() => {
                let part = if name == "json_tuple" { json_member } else { url_part };
                let one_row = |key| call("list_value", vec![part(whole, key)?]);
                ("c", parts.iter().map(one_row).collect::<Result<_>>()?)
            }
            _ if has_outer_form(name) => return Err(Error::invalid(format!("{name} takes one argument"))),
            _ => return Err(Error::invalid(format!("{name} takes at least two arguments"))),
        };
        let field = |(at, list)| Ok(Field::new(format!("{prefix}{at}"), self.items_here(list)?));
        lists.into_iter().enumerate().map(field).collect()
    }

    fn exploded(&mut self, name: &str, whole: Expr, is_outer: bool) -> Result<Vec<Field>> {
        let lists = match (name, whole.data_type()) {
            ("inline", DataType::List(item)) if types::is_struct(item.data_type()) => vec![("col", whole)],
            ("inline", _) => return Err(Error::invalid("inline takes a list of structs")),
            (_, DataType::List(_)) => vec![("col", whole)],
            (_, DataType::Null) => vec![("col", convert(whole, &types::list(DataType::Null))?)],
            (_, DataType::Map(..)) => {
                vec![("key", call("map_keys", vec![whole.clone()])?), ("value", call("map_values", vec![whole])?)]
            }
            (_, other) => {
                return Err(Error::invalid(format!("{name} takes a list or a map, not a {}", types::name(&other))));
            }
        };
        let (length, mut fields) = (call("length", vec![lists[0].1.clone()])?, Vec::new());
        if name == "posexplode" {
            let positions = convert(call("range", vec![length.clone()])?, &types::list(DataType::Int32))?;
            fields.push(Field::new("pos", self.items_here(positions)?));
        }
        for (title, mut list) in lists {
            if is_outer {
                let has_items = expr::compare(Comparison::Greater, length.clone(), bigint(0))?;
                let one_null = Expr::literal(Value::Nested(vec![Value::Null]), list.data_type());
                list = Expr::Case { branches: vec![(has_items, list)], otherwise: Box::new(one_null) };
            }
            fields.push(Field::new(title, self.items_here(list)?));
        }
        if name == "inline" { members(fields.remove(0).expr, 1) } else { Ok(fields) }
    }
}

/// A list for each column, when `values` fill so many rows one after another.
fn stacked(rows: &Expr, values: &[Expr]) -> Result<Vec<Expr>> {
    let count = Some(rows).filter(|rows| rows.is_constant() && rows.data_type().is_integer());
    let Some(Value::Integer(rows @ 1..=100_000)) = count.map(Expr::constant).transpose()?.map(|count| count.value)
    else {
        return Err(Error::invalid("stack starts with a constant number of rows, from 1 to 100000"));
    };
    let width = values.len().div_ceil(rows as usize);
    let cell = |row: usize, at: usize| values.get(row * width + at).cloned().unwrap_or(null(DataType::Null));
    (0..width).map(|at| call("list_value", (0..rows as usize).map(|row| cell(row, at)).collect())).collect()
}

/// NULL if the text is no JSON object.
fn json_member(whole: &Expr, key: &Expr) -> Result<Expr> {
    // As a JSON pointer, in which no other character is special.
    let escaped = [("~", "~0"), ("/", "~1")]
        .into_iter()
        .try_fold(key.clone(), |key, (from, to)| call("replace", vec![key, text(from), text(to)]))?;
    let pointer = call("||", vec![text("/"), escaped])?.fold();
    call("try", vec![call("json_extract_string", vec![whole.clone(), pointer])?])
}

/// `'QUERY:name'` is the value of one parameter.
fn url_part(whole: &Expr, part: &Expr) -> Result<Expr> {
    let spelled = part.is_constant().then(|| part.constant()).transpose()?.map(|part| expr::format::scalar(&part));
    match spelled.as_deref().and_then(|part| part.strip_prefix("QUERY:")) {
        Some(key) => call("parse_url", vec![whole.clone(), text("QUERY"), text(key)]),
        None => call("parse_url", vec![whole.clone(), part.clone()]),
    }
}
