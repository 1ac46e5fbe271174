//! Rows that a program has described and not yet computed, and how a query reads them.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::error::ArrowError;
use sqlparser::ast::Ident;
use sqlparser::tokenizer::TokenWithSpan;

use super::binder::{Binder, Bound};
use super::catalog::Catalog;
use super::scope::{self, Field};
use super::{dialect, limits, parser, tokens};
use crate::data::foreign::{self, ArrowTypes};
use crate::data::{Column, Order, Registered, type_names};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::plan::{Code, ColumnId, Mapper, Plan, Reducer, Transform};
use crate::table::source::Table;
use crate::table::{ArrowTable, StreamTable};

/// A description of rows: a query, Arrow data, or a step over another relation.
///
/// It belongs to no session, and clones share everything. Its rows are computed each time that they are read,
/// as a part of the job that reads them.
#[derive(Clone)]
pub struct Relation(Arc<Node>);

struct Node {
    /// As they were last seen. A file's may turn out to be wider.
    columns: Vec<Column>,
    source: Source,
    /// How many relations lie under it, which bounds the recursion that binds and drops it.
    depth: usize,
}

enum Source {
    /// With what its names meant when it was written.
    Query(String, Box<Catalog>),
    Table(Arc<dyn Table>),
    Head(Relation, u64),
    Map(Relation, Registered<dyn Mapper>),
    Reduce {
        input: Relation,
        reducer: Registered<dyn Reducer>,
        keys: Vec<String>,
        order_by: Vec<(String, Order)>,
    },
}

impl Relation {
    /// Batches in memory. Queries share their buffers where the types allow.
    pub fn from_batches(schema: &Schema, batches: Vec<RecordBatch>) -> Result<Self> {
        Self::of_table(Arc::new(ArrowTable::new(schema, batches)?))
    }

    /// A stream, which is read as queries need its rows.
    ///
    /// A query that needs them twice keeps them, on disk if it must. Otherwise only the first 16 MiB are kept,
    /// and a query that comes after one that read further fails.
    pub fn from_reader(reader: impl RecordBatchReader + Send + 'static) -> Result<Self> {
        let failure = |cause| match cause {
            ArrowError::ExternalError(cause) => {
                cause.downcast().map_or_else(|it| Error::data(it.to_string()), |it| *it)
            }
            other => Error::from(other).within("cannot read the Arrow stream"),
        };
        let schema = reader.schema();
        Self::of_table(Arc::new(StreamTable::once(&schema, Box::new(reader.map(move |batch| batch.map_err(failure))))?))
    }

    /// The names and types of its columns. A type that was guessed from a file may widen when the rows are read.
    pub fn schema(&self) -> SchemaRef {
        foreign::schema(&self.0.columns, ArrowTypes::Views)
    }

    /// Its first `rows` rows.
    pub fn head(&self, rows: u64) -> Result<Self> {
        Self::new(self.0.columns.clone(), Source::Head(self.clone(), rows))
    }

    /// The rows that `mapper` makes of these, which have this `schema`. Plans and errors call it by `name`.
    pub fn map(&self, name: &str, schema: &Schema, mapper: impl Mapper + 'static) -> Result<Self> {
        let mapper = Registered::<dyn Mapper> { name: name.into(), code: Arc::new(mapper) };
        Self::new(own_columns(schema)?, Source::Map(self.clone(), mapper))
    }

    /// The rows that `reducer` makes of each group with equal `keys`, which have this `schema`.
    ///
    /// A group's rows are sorted by `order_by`, and ties keep their order. The groups come in no promised order.
    pub fn reduce(
        &self,
        name: &str,
        keys: &[&str],
        order_by: &[(&str, SortOptions)],
        schema: &Schema,
        reducer: impl Reducer + 'static,
    ) -> Result<Self> {
        if keys.is_empty() {
            return Err(Error::invalid("a reduce step needs at least one key"));
        }
        let field = |it: &Column| Field::new(&it.name, Expr::Column(ColumnId::default(), it.data_type.clone()));
        let mut fields: Vec<_> = self.0.columns.iter().map(field).collect();
        scope::make_names_unique(&mut fields);
        for name in keys.iter().chain(order_by.iter().map(|(name, _)| name)) {
            position(&fields, name)?;
        }
        let order = |options: &SortOptions| Order { descending: options.descending, nulls_first: options.nulls_first };
        let source = Source::Reduce {
            input: self.clone(),
            reducer: Registered { name: name.into(), code: Arc::new(reducer) },
            keys: keys.iter().map(|&key| key.into()).collect(),
            order_by: order_by.iter().map(|(name, options)| ((*name).into(), order(options))).collect(),
        };
        Self::new(own_columns(schema)?, source)
    }

    pub(crate) fn of_query(text: &str, catalog: Catalog, columns: Vec<Column>) -> Result<Self> {
        Self::new(columns, Source::Query(text.into(), Box::new(catalog)))
    }

    /// Its text and names, if it is a query.
    pub(crate) fn as_query(&self) -> Option<(&str, &Catalog)> {
        if let Source::Query(text, catalog) = &self.0.source { Some((text, catalog)) } else { None }
    }

    fn of_table(table: Arc<dyn Table>) -> Result<Self> {
        if table.columns().is_empty() {
            return Err(no_columns());
        }
        Self::new(table.columns().to_vec(), Source::Table(table))
    }

    fn new(columns: Vec<Column>, source: Source) -> Result<Self> {
        let depth = match &source {
            Source::Table(_) => 0,
            Source::Query(_, catalog) => catalog.relations().map(|input| input.0.depth + 1).max().unwrap_or(0),
            Source::Head(input, _) | Source::Map(input, _) | Source::Reduce { input, .. } => input.0.depth + 1,
        };
        limits::check(depth, limits::QUERY_LEVELS, "nested queries")?;
        Ok(Self(Arc::new(Node { columns, source, depth })))
    }
}

impl fmt::Debug for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relation").field("columns", &self.0.columns).finish_non_exhaustive()
    }
}

/// The schema that a list such as `who VARCHAR, n BIGINT` spells.
pub fn parse_schema(columns: &str) -> Result<SchemaRef> {
    let parsed = match type_names::parse(&format!("STRUCT({columns})")) {
        Ok(DataType::Struct(fields)) => fields,
        Err(error) if !error.message().contains("STRUCT(") => return Err(error),
        _ => {
            return Err(Error::invalid(format!("'{columns}' is not a list of columns"))
                .with_hint("give each a name and a type, as in 'who VARCHAR, n BIGINT'"));
        }
    };
    let columns: Vec<_> = parsed.iter().map(|field| Column::new(field.name(), field.data_type().clone())).collect();
    Ok(foreign::schema(&columns, ArrowTypes::Views))
}

fn no_columns() -> Error {
    Error::invalid("a table needs at least one column")
}

/// The columns that a step declares.
fn own_columns(schema: &Schema) -> Result<Vec<Column>> {
    let columns = foreign::columns(schema)?;
    for (at, column) in columns.iter().enumerate() {
        if columns[..at].iter().any(|earlier| earlier.name.eq_ignore_ascii_case(&column.name)) {
            return Err(Error::invalid(format!("the column \"{}\" is declared twice", column.name)));
        }
    }
    if columns.is_empty() { Err(no_columns()) } else { Ok(columns) }
}

fn position(fields: &[Field], name: &str) -> Result<usize> {
    scope::require(fields, &Ident::new(name))
}

impl Binder<'_> {
    pub fn relation(&mut self, relation: &Relation) -> Result<Bound> {
        let Node { columns, source, .. } = &*relation.0;
        match source {
            Source::Query(text, catalog) => self.query_in(text, catalog),
            Source::Table(table) => Ok(self.scan(table.clone())),
            Source::Head(input, rows) => {
                let Bound { plan, fields } = self.relation(input)?;
                Ok(Bound { plan: plan.first_rows(*rows), fields })
            }
            Source::Map(input, mapper) => {
                let input = self.relation(input)?.renamed(&[])?;
                Ok(self.code_step(input, columns, Code::Map(mapper.clone())))
            }
            Source::Reduce { input, reducer, keys, order_by } => {
                let input = self.relation(input)?.renamed(&[])?;
                let keys = keys.iter().map(|key| position(&input.fields, key)).collect::<Result<_>>()?;
                let order_by = order_by.iter().map(|(name, order)| Ok((position(&input.fields, name)?, *order)));
                let order_by = order_by.collect::<Result<_>>()?;
                Ok(self.code_step(input, columns, Code::Reduce { reducer: reducer.clone(), keys, order_by }))
            }
        }
    }

    /// Binds a query with its own names. Its files are this statement's, which learns from their wrong guesses.
    fn query_in(&mut self, text: &str, catalog: &Catalog) -> Result<Bound> {
        // Places in another text would mislead.
        let tokens: Vec<_> = tokens::tokenize(text)?.into_iter().map(|it| TokenWithSpan::wrap(it.token)).collect();
        self.spend(tokens.len())?;
        let query = parser::last_query(&mut dialect::parser(tokens))?;
        let mut catalog = catalog.fork();
        catalog.files = self.catalog.files.clone();
        let mut inner = Binder {
            catalog: &catalog,
            names: std::mem::take(&mut self.names),
            frames: Vec::new(),
            decimals: Default::default(),
            named_queries: Vec::new(),
            lambdas: Vec::new(),
            macro_call: Default::default(),
            recursions: std::mem::take(&mut self.recursions),
            ..*self
        };
        let bound = inner.query(&query);
        (self.names, self.joins, self.expanded_nodes) = (inner.names, inner.joins, inner.expanded_nodes);
        self.recursions = inner.recursions;
        bound
    }

    fn code_step(&mut self, Bound { plan, fields: given }: Bound, outputs: &[Column], code: Code) -> Bound {
        let inputs = given.iter().map(|field| Column::new(&field.name, field.expr.data_type())).collect();
        let fields: Vec<_> = outputs.iter().map(|it| self.fresh_field(&it.name, it.data_type.clone())).collect();
        let plan = Plan::Transform {
            input: Box::new(plan),
            args: given.into_iter().map(|field| field.expr).collect(),
            columns: fields.iter().map(Field::column).collect(),
            transform: Arc::new(Transform { inputs, outputs: outputs.to_vec(), code }),
        };
        Bound { plan, fields }
    }
}
