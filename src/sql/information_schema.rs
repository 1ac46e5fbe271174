//! The views of `information_schema`, with the columns that mean something for a session.

use arrow::datatypes::DataType;
use sqlparser::ast::Ident;

use super::binder::{Binder, Bound};
use super::catalog::Definition;
use super::inspect::describe_rule;
use super::literal::text;
use super::scope::Field;
use crate::data::Value;
use crate::data::types::{self, TEXT};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::plan::Plan;

/// Each view's columns, with `#` after the names of those that are numbers.
const VIEWS: [(&str, &str); 4] = [
    ("schemata", "catalog_name schema_name"),
    ("tables", "table_catalog table_schema table_name table_type is_insertable_into"),
    ("views", "table_catalog table_schema table_name view_definition"),
    (
        "columns",
        "table_catalog table_schema table_name column_name ordinal_position# column_default is_nullable data_type \
             character_maximum_length# numeric_precision# numeric_precision_radix# numeric_scale#",
    ),
];

fn number(value: Option<usize>) -> Expr {
    Expr::literal(value.map_or(Value::Null, |value| Value::Integer(value as i128)), DataType::Int32)
}

impl Binder<'_> {
    pub fn information_schema(&mut self, view: &str) -> Result<Bound> {
        let Some((_, columns)) = VIEWS.iter().find(|known| known.0 == view) else {
            let hint = format!("its views are {}", VIEWS.map(|known| known.0).join(", "));
            return Err(Error::unsupported(format!("information_schema.{view}")).with_hint(hint));
        };
        let mut rows = if view == "schemata" { vec![vec![]] } else { Vec::new() };
        for name in self.catalog.names() {
            let own = match (view, self.catalog.definition(name)) {
                ("tables", Some(Definition::Table(_))) => vec![vec![text("BASE TABLE"), text("YES")]],
                ("tables", _) => vec![vec![text("VIEW"), text("NO")]],
                ("views", Some(Definition::View(view))) => vec![vec![text(&view.query.query()?.to_string())]],
                ("columns", _) => self.column_rows(name)?,
                _ => continue,
            };
            rows.extend(own.into_iter().map(|row| [vec![text(name)], row].concat()));
        }
        let rows = rows.into_iter().map(|row| [vec![text("memory"), text("main")], row].concat()).collect();
        let field = |name: &str| match name.strip_suffix('#') {
            Some(name) => self.fresh_field(name, DataType::Int32),
            None => self.fresh_field(name, TEXT),
        };
        let fields: Vec<_> = columns.split(' ').map(field).collect();
        Ok(Bound { plan: Plan::Values { columns: fields.iter().map(Field::column).collect(), rows }, fields })
    }

    /// None for a view that no longer binds, or that reads this very list.
    fn column_rows(&mut self, table: &str) -> Result<Vec<Vec<Expr>>> {
        if std::mem::replace(&mut self.lists_columns, true) {
            return Ok(Vec::new());
        }
        let outer = std::mem::take(&mut self.named_queries);
        let bound = self.named_table(&Ident::new(table));
        (self.named_queries, self.lists_columns) = (outer, false);
        let fields = match bound {
            Err(error) if error.is_unchecked() || error.revision().is_some() => return Err(error),
            Err(error) => {
                self.context.notice(format!("information_schema.columns leaves out {table}: {}", error.message()));
                Vec::new()
            }
            Ok(bound) => bound.fields,
        };
        let row = |(at, field): (usize, &Field)| {
            let ([is_nullable, default], data_type) =
                (describe_rule(self.catalog.rules(table), at)?, field.expr.data_type());
            let digits = match (&data_type, types::decimal_digits(&data_type)) {
                (DataType::Float32, _) => Some([24, 2, 0]),
                (DataType::Float64, _) => Some([53, 2, 0]),
                _ if data_type.is_integer() => data_type.primitive_width().map(|bytes| [8 * bytes, 2, 0]),
                (_, digits) => digits.map(|(digits, scale)| [digits as usize, 10, scale as usize]),
            };
            let start = [
                text(&field.name),
                number(Some(at + 1)),
                default,
                is_nullable,
                text(&types::name(&data_type)),
                number(None),
            ];
            Ok(start.into_iter().chain((0..3).map(|part| number(digits.map(|digits| digits[part])))).collect())
        };
        fields.iter().filter(|field| !field.is_virtual).enumerate().map(row).collect()
    }
}
