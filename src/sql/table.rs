//! One table of a `FROM` clause: a name, a path, a subquery or a function.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::{self, Ident, ObjectName, TableFactor};

use super::binder::{Binder, Bound, Clause};
use super::catalog::{Definition, View};
use super::location::{Locate, refuse, suggest};
use super::query::unit;
use super::scope::Field;
use super::syntax::{self, alias_columns, simple_name};
use super::{cast, dialect, parser, token_tree};
use crate::data::{Scalar, Value};
use crate::error::{Error, Result};
use crate::expr::{self, Expr};
use crate::format::Format;
use crate::plan::{self, Plan, columns_of};
use crate::table::source::Table;
use crate::table::{LISTINGS, RangeTable};

const READERS: [(&str, Format); 12] = [
    ("read_csv", Format::Csv),
    ("read_csv_auto", Format::Csv),
    ("read_parquet", Format::Parquet),
    ("parquet_scan", Format::Parquet),
    ("read_json", Format::Json),
    ("read_json_auto", Format::Json),
    ("read_ndjson", Format::Json),
    ("read_ndjson_auto", Format::Json),
    ("read_json_objects", Format::Json),
    ("read_json_objects_auto", Format::Json),
    ("read_ndjson_objects", Format::Json),
    ("read_lines", Format::Lines),
];
const GENERATORS: [&str; 5] = ["range", "generate_series", "unnest", "json_each", "json_tree"];

/// A file's name up to its first dot, which is what a query calls the table.
fn stem(path: &str) -> &str {
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or(path);
    name.split('.').next().unwrap_or(name)
}

pub fn unchecked_table(name: &Ident) -> Error {
    Error::unchecked(format!("needs {name}, which could not be checked"))
}

impl Binder<'_> {
    pub fn table(&mut self, factor: &TableFactor) -> Result<Bound> {
        let table = self.whole_table(factor)?;
        self.table_sample(table.collated(), factor)
    }

    fn whole_table(&mut self, factor: &TableFactor) -> Result<Bound> {
        let (bound, name, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample: _,
                index_directives,
                inheritance,
            } => {
                refuse([
                    (!with_hints.is_empty() || !index_directives.is_empty(), "a table hint"),
                    (version.is_some(), "a table's version"),
                    (!partitions.is_empty(), "PARTITION"),
                    (json_path.is_some(), "a JSON path in FROM"),
                    (inheritance.is_some(), "ONLY"),
                    (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
                    (*with_ordinality && args.is_none(), "WITH ORDINALITY after a table's name"),
                ])
                .near(name)?;
                match (args, name.0.as_slice()) {
                    (Some(args), _) => return self.called_table(name, &args.args, *with_ordinality, alias.as_ref()),
                    (None, [.., schema, view]) if schema.to_string().eq_ignore_ascii_case("information_schema") => {
                        let view = view.as_ident().map_or(String::new(), |view| view.value.to_ascii_lowercase());
                        (self.information_schema(&view).near(name)?, view, alias)
                    }
                    // A file's name with no quotes, such as sales.csv.
                    (None, [first, _, ..])
                        if simple_name(name).is_err() && std::path::Path::new(&name.to_string()).exists() =>
                    {
                        (self.files(None, &[name.to_string()], &[]).near(name)?, first.to_string(), alias)
                    }
                    (None, _) => {
                        let name = simple_name(name)?;
                        let is_path = self.catalog.definition(&name.value).is_none() && name.value.contains(['.', '/']);
                        (self.named_table(name)?, if is_path { stem(&name.value) } else { &name.value }.into(), alias)
                    }
                }
            }
            TableFactor::Function { name, args, with_ordinality, alias, lateral: _ } => {
                return self.called_table(name, args, *with_ordinality, alias.as_ref());
            }
            TableFactor::Derived { subquery, alias, sample: _, lateral: _ } => {
                (self.query(subquery)?, "unnamed_subquery".into(), alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => return self.joined(table_with_joins),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut joined = self.joined(table_with_joins)?;
                joined.fields.retain(|field| !field.needs_table);
                (joined, String::new(), alias)
            }
            TableFactor::Pivot { alias, .. } | TableFactor::Unpivot { alias, .. } => {
                self.count_join()?;
                (self.reshaped_table(factor)?, "unnamed_pivot".into(), alias)
            }
            other => return Err(Error::unsupported(format!("FROM {:.40}", other.to_string()))),
        };
        aliased(bound, &name, alias.as_ref())
    }

    /// A query that `WITH` named, or else what the session named, or else a path.
    pub fn named_table(&mut self, name: &Ident) -> Result<Bound> {
        if let Some(named) = self.named_query(name)? {
            return Ok(named);
        }
        let may_be_path = name.quote_style == Some('\'') || name.value.contains(['.', '/']);
        match &self.catalog.readable(&name.value, may_be_path).near(name)? {
            Some(Definition::Relation(relation)) => self.relation(relation),
            Some(Definition::Table(source)) => Ok(self.scan(source.clone())),
            Some(Definition::Path(path)) => self.files(None, std::slice::from_ref(path), &[]),
            Some(Definition::Files(view)) => self.files(view.format, std::slice::from_ref(&view.path), &view.options),
            Some(Definition::Unchecked) => Err(unchecked_table(name)),
            Some(Definition::External(table)) => self.external_table(table),
            Some(Definition::View(view)) => self.view(view),
            None if may_be_path => self.files(None, std::slice::from_ref(&name.value), &[]),
            None => Err(self.no_table(name)),
        }
        .near(name)
    }

    pub fn no_table(&self, name: &Ident) -> Error {
        let known = self.catalog.names().chain(self.named_queries.iter().map(|named| named.name.as_str()));
        let error = Error::invalid(format!("there is no table named {name}"))
            .with_hint("a file's path goes in single quotes, as in FROM 'sales.csv'");
        suggest(error, &name.value, known).near(name)
    }

    /// A view sees nothing of the query that reads it.
    fn view(&mut self, view: &View) -> Result<Bound> {
        let query = view.query.query()?;
        let outer = (take(&mut self.frames), take(&mut self.named_queries), take(&mut self.macro_call));
        let bound = self.spend(view.query.tokens()).and_then(|()| self.query(&query));
        (self.frames, self.named_queries, self.macro_call) = outer;
        bound?.renamed(&view.columns)
    }

    pub fn files(&mut self, format: Option<Format>, paths: &[String], options: &[(String, Scalar)]) -> Result<Bound> {
        Ok(self.scan(self.catalog.files.open(format, paths, options, self.context)?))
    }

    pub fn scan(&mut self, source: Arc<dyn Table>) -> Bound {
        let mut fields: Vec<_> =
            source.columns().iter().map(|column| self.fresh_field(&column.name, column.data_type.clone())).collect();
        fields.iter_mut().rev().take(source.virtual_columns()).for_each(|field| field.is_virtual = true);
        let columns = fields.iter().map(|field| field.column().0).zip(0..).collect();
        Bound { plan: Plan::Scan { source, columns, filter: None }, fields }
    }

    fn called_table(
        &mut self,
        written: &ObjectName,
        args: &[ast::FunctionArg],
        numbered: bool,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Bound> {
        let called = simple_name(written)?;
        let name = called.value.to_ascii_lowercase();
        let (positional, mut named) = syntax::split_arguments(args).near(written)?;
        let mut bound = if called.quote_style == Some(token_tree::INTERNAL) {
            if name.ends_with("pivot") {
                self.reshape(&name, &positional)
            } else {
                self.inspect(&name, positional.first().copied())
            }
        } else if let Some(forms) = self.catalog.named_macro(&name, true) {
            self.table_macro(&name, forms, (positional, named))
        } else if LISTINGS.contains(&name.as_str()) && named.is_empty() {
            self.paths(&positional)
                .and_then(|paths| Ok(self.scan(self.catalog.files.describe(&name, &paths, self.context)?)))
        } else if matches!(name.as_str(), "query" | "query_table") && named.is_empty() {
            self.table_of_text(&name, &positional)
        } else if let Some((_, format)) = READERS.iter().find(|reader| reader.0 == name) {
            let mut paths = Vec::new();
            for arg in positional {
                match arg {
                    ast::Expr::BinaryOp { left, op: ast::BinaryOperator::Eq, right }
                        if let ast::Expr::Identifier(option) = &**left =>
                    {
                        named.push((option, right));
                    }
                    _ => paths.push(arg),
                }
            }
            self.read(*format, name.contains("objects"), &paths, &named)
        } else if super::hive::is_generator(&name) && named.is_empty() {
            self.generator_table(&name, &positional)
        } else if !GENERATORS.contains(&name.as_str()) && !LISTINGS.contains(&name.as_str()) {
            let known = READERS.iter().map(|reader| reader.0).chain(GENERATORS).chain(LISTINGS);
            Err(suggest(Error::invalid(format!("there is no table function named {called}")), &name, known))
        } else if let Some((option, _)) = named.first() {
            Err(Error::unsupported(format!("the option {option} of {name} in FROM")))
        } else {
            let mut bound = self.generate(&name, &positional, numbered).near(written)?;
            // As in PostgreSQL, the alias of a single column's table names the column too.
            if let (Some(alias), 1) = (alias, bound.fields.len() - usize::from(numbered)) {
                bound.fields[0].name.clone_from(&alias.name.value);
                bound.fields[0].other_name = alias.columns.is_empty().then(|| name.clone());
            }
            return aliased(bound, &name, alias);
        }
        .near(written)?;
        if numbered {
            let number;
            (bound.plan, number) = bound.plan.numbered(vec![], vec![], &mut self.names);
            bound.fields.push(Field::new("ordinality", number));
        }
        aliased(bound, &name, alias)
    }

    /// With `is_untyped`, each JSON value is a row of one column.
    fn read(
        &mut self,
        format: Format,
        is_untyped: bool,
        paths: &[&ast::Expr],
        named: &[(&Ident, &ast::Expr)],
    ) -> Result<Bound> {
        let paths = self.paths(paths)?;
        let options =
            named.iter().map(|(name, value)| Ok((name.value.to_ascii_lowercase(), self.option_value(value)?)));
        let mut options = options.collect::<Result<Vec<_>>>()?;
        options.extend(is_untyped.then(|| ("maximum_depth".into(), Scalar::new(Value::Integer(0), DataType::Int64))));
        self.files(Some(format), &paths, &options)
    }

    fn paths(&mut self, args: &[&ast::Expr]) -> Result<Vec<String>> {
        let refusal = || Error::invalid("expected one path or one list of paths, and then options as name = value");
        let [written] = args else { return Err(refusal()) };
        let given = self.option_value(written)?.value;
        let items = if let Value::Nested(items) = given { items } else { vec![given] };
        items.into_iter().map(|item| if let Value::Text(path) = item { Ok(path) } else { Err(refusal()) }).collect()
    }

    /// `query('SELECT …')`, or `query_table` of a table's name or a path.
    fn table_of_text(&mut self, function: &str, args: &[&ast::Expr]) -> Result<Bound> {
        let refusal = || Error::invalid(format!("{function} takes one text"));
        let [written] = args else { return Err(refusal()) };
        let Value::Text(text) = self.option_value(written)?.value else { return Err(refusal()) };
        if function == "query_table" {
            return self.named_table(&Ident::new(text));
        }
        // Places in the text are none in the statement.
        let tokens = super::tokens::tokenize(&text).map_err(|error| Error::new(error.kind(), error.message()))?;
        let tokens = tokens.into_iter().map(|token| sqlparser::tokenizer::TokenWithSpan::wrap(token.token));
        self.query(&*parser::last_query(&mut dialect::parser(tokens.collect()))?)
    }

    /// One of the [`GENERATORS`]. Their arguments may read the tables before them.
    fn generate(&mut self, name: &str, args: &[&ast::Expr], numbered: bool) -> Result<Bound> {
        let clause = Clause::plain("the arguments of a table function");
        let ((source, fields), mut frame) = self.in_frame(vec![], clause, |binder| {
            let args = args.iter().map(|arg| binder.expr(arg)).collect::<Result<Vec<_>>>()?;
            if matches!(name, "range" | "generate_series")
                && !numbered
                && let Some(bounds) = integer_bounds(&args)?
            {
                return Ok((Some(RangeTable::new(name, bounds, name != "range")?), vec![]));
            }
            let list = match (name, args.as_slice()) {
                ("unnest", [list]) => list.clone(),
                ("unnest", _) => return Err(Error::invalid("unnest takes one list")),
                ("json_each", _) => expr::call("json entries", args)?,
                ("json_tree", _) => expr::call("json nodes", args)?,
                _ => expr::call(name, args)?,
            };
            let list = binder.reusable(list)?;
            let item = binder.items_of(list.clone())?;
            let mut fields =
                if name.starts_with("json_") { super::star::members(item, 1)? } else { vec![Field::new(name, item)] };
            if numbered {
                let numbers = expr::call("generate_series", vec![plan::bigint(1), expr::call("length", vec![list])?])?;
                fields.push(Field::new("ordinality", binder.items_of(numbers)?));
            }
            Ok((None, fields))
        })?;
        if let Some(source) = source {
            return Ok(self.scan(Arc::new(source)));
        }
        let plan = frame.pending.supply(unit(), columns_of(fields.iter().map(|field| &field.expr)));
        Ok(Bound { plan, fields })
    }
}

/// The start, stop and step of a range whose arguments are constant integers.
fn integer_bounds(args: &[Expr]) -> Result<Option<[i64; 3]>> {
    let mut numbers = Vec::new();
    for arg in args {
        if !arg.is_constant()
            || !(arg.data_type().is_numeric() || matches!(arg, Expr::Literal(_)) && !arg.data_type().is_temporal())
        {
            return Ok(None);
        }
        let whole = cast::convert(arg.clone(), &DataType::Int64)?;
        let is_exact = expr::compare(expr::Comparison::Equal, whole.clone(), arg.clone())?.constant()?.value
            == Value::Boolean(true);
        match whole.constant()?.value {
            Value::Integer(number) if is_exact => numbers.push(number as i64),
            _ => return Ok(None),
        }
    }
    Ok(match numbers[..] {
        [stop] => Some([0, stop, 1]),
        [start, stop] => Some([start, stop, 1]),
        [start, stop, step] => Some([start, stop, step]),
        _ => None,
    })
}

fn aliased(bound: Bound, name: &str, alias: Option<&ast::TableAlias>) -> Result<Bound> {
    let (mut bound, name) = match alias {
        Some(alias) => (bound.renamed(&alias_columns(alias)?).near(&alias.name)?, alias.name.value.as_str()),
        None => (bound.renamed(&[])?, name),
    };
    for field in &mut bound.fields {
        field.table = Some(name.into());
    }
    Ok(bound)
}
