//! `COLUMNS(…)`, which repeats the expression around it for each column that it picks.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::binder::{Binder, Expansion};
use super::cast::convert;
use super::literal::text;
use super::scope::Field;
use super::syntax;
use crate::data::Value;
use crate::error::{Error, Result};
use crate::expr::{self, Expr};
use crate::plan::bigint;

/// A column that `COLUMNS` picked, and the regular expression that did so, if any.
pub struct Picked {
    pub name: String,
    pattern: Option<String>,
}

impl Picked {
    /// An alias with the column's name for `\0`, and the pattern's groups for `\1` to `\9`.
    pub fn fill(&self, alias: &str) -> Result<String> {
        let mut parts = alias.split('\\');
        let mut name = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            match (part.bytes().next(), &self.pattern) {
                (Some(b'0'), _) => name.extend([&self.name, &part[1..]]),
                (Some(digit @ b'1'..=b'9'), Some(pattern)) => {
                    let args = vec![text(&self.name), text(pattern), bigint((digit - b'0').into())];
                    name.extend([&expr::format::scalar(&expr::call("regexp_extract", args)?.constant()?), &part[1..]]);
                }
                _ => name.extend(["\\", part]),
            }
        }
        Ok(name)
    }
}

impl Binder<'_> {
    /// Binds once, or if that meets `COLUMNS(…)`, once for each of its columns.
    pub fn for_each_expansion(
        &mut self,
        bind: impl Fn(&mut Self) -> Result<Expr>,
    ) -> Result<Vec<(Option<Picked>, Expr)>> {
        self.frame().expansion = Some(Expansion::default());
        let mut values = Vec::new();
        while self.frame().expansion.is_some() {
            let value = bind(self)?;
            let Expansion { columns, pattern, turn } = self.frame().expansion.take().unwrap_or_default();
            values.push((columns.get(turn).map(|column| Picked { name: column.name.clone(), pattern }), value));
            let turn = turn + 1;
            self.frame().expansion = (turn < columns.len()).then_some(Expansion { columns, pattern: None, turn });
        }
        Ok(values)
    }

    /// The column of `COLUMNS(…)` whose turn it is.
    pub fn expanded_column(&mut self, call: &ast::Function) -> Result<Expr> {
        let known = self.frame().expansion.take().ok_or_else(|| Error::unsupported("COLUMNS here"))?;
        let (columns, pattern) = self.picked_columns(call)?;
        let names = |fields: &[Field]| fields.iter().map(|field| field.name.clone()).collect::<Vec<_>>();
        if !known.columns.is_empty() && names(&known.columns) != names(&columns) {
            return Err(Error::invalid("every COLUMNS in one expression must pick the same columns"));
        }
        let column = columns[known.turn].expr.clone();
        self.frame().expansion = Some(Expansion { columns, pattern, turn: known.turn });
        Ok(column)
    }

    /// At least one column, and the regular expression if the call gives one.
    pub fn picked_columns(&mut self, call: &ast::Function) -> Result<(Vec<Field>, Option<String>)> {
        let refusal = || Error::invalid("COLUMNS takes *, a regular expression, a list of names or a lambda");
        let [FunctionArg::Unnamed(choice)] = syntax::argument_list(call)? else { return Err(refusal()) };
        let (all, mut regex) = (self.all_columns(None)?, None);
        let columns = match choice {
            FunctionArgExpr::Wildcard => all,
            FunctionArgExpr::QualifiedWildcard(table) => self.all_columns(Some(table))?,
            FunctionArgExpr::WildcardWithOptions(options) => self.star(None, options)?,
            FunctionArgExpr::Expr(ast::Expr::Lambda(lambda)) if let [parameter] = &lambda.params[..] => {
                passing(all, |name| {
                    self.lambdas.push(vec![Field::new(&parameter.name.value, name)]);
                    let test = self.expr(&lambda.body);
                    self.lambdas.pop();
                    convert(test?, &arrow::datatypes::DataType::Boolean)
                })?
            }
            FunctionArgExpr::Expr(choice) => match self.constant(choice, "COLUMNS")?.value {
                Value::Text(pattern) => {
                    let pattern = regex.insert(pattern);
                    passing(all, |name| expr::call("regexp_matches", vec![name, text(pattern)]))?
                }
                Value::Nested(names) => {
                    let is_it =
                        |field: &Field, name: &Value| matches!(name, Value::Text(name) if field.is_named(None, name));
                    if !names.iter().all(|name| all.iter().any(|field| is_it(field, name))) {
                        return Err(Error::invalid("COLUMNS lists a name that no column has"));
                    }
                    all.into_iter().filter(|field| names.iter().any(|name| is_it(field, name))).collect()
                }
                _ => return Err(refusal()),
            },
        };
        if columns.is_empty() { Err(Error::invalid("COLUMNS picks no column")) } else { Ok((columns, regex)) }
    }
}

/// The fields of whose names the `test` is true.
pub fn passing(fields: Vec<Field>, mut test: impl FnMut(Expr) -> Result<Expr>) -> Result<Vec<Field>> {
    let mut kept = Vec::new();
    for field in fields {
        if test(text(&field.name))?.constant()?.value == Value::Boolean(true) {
            kept.push(field);
        }
    }
    Ok(kept)
}
