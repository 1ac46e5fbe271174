//! The state of binding one statement, and the lookup of names.
//!
//! Every expression of a `SELECT` is first bound over the columns of its `FROM`. An aggregate, a
//! window function, a subquery or an `unnest` in it is set aside in the [`Frame`], and a fresh column
//! takes its place. The plan's nodes are then stacked in SQL's order, each with what it needs.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::DataType;
use sqlparser::ast::{self, Ident};
use sqlparser::tokenizer::Location;

use super::catalog::Catalog;
use super::deferred::{Deferred, Pending};
use super::limits;
use super::location::{Locate, Located, suggest};
use super::named_query::{NamedQuery, inline_single_uses};
use super::scope::{self, Field};
use crate::aggregate::AggregateCall;
use crate::context::Context;
use crate::data::{Column, Scalar, types};
use crate::error::{Error, Result};
use crate::expr::{self, Expr};
use crate::plan::{self, ColumnId, Names, Plan, Query};
use crate::spill::spool::Spool;

/// Runs a query on whose rows the rest of a statement's plan depends.
pub type Run<'a> = dyn Fn(Query) -> Result<Spool> + 'a;

pub struct Binder<'a> {
    pub run: &'a Run<'a>,
    pub catalog: &'a Catalog,
    pub context: &'a Context,
    pub names: Names,
    /// One for each query around the expression that is being bound, the innermost last.
    pub frames: Vec<Frame>,
    /// What `WITH` has named, the innermost last.
    pub named_queries: Vec<NamedQuery>,
    /// The parameters of each lambda around it.
    pub lambdas: Vec<Vec<Field>>,
    /// That of the macro whose body it is.
    pub macro_call: MacroCall,
    pub expression_levels: usize,
    pub query_levels: usize,
    pub joins: usize,
    pub expanded_nodes: usize,
    /// The columns that a cast made `DECIMAL(38, 0)`, and that are no `HUGEINT`.
    pub decimals: HashSet<ColumnId>,
    /// Whether the plan is to be shown, and not run.
    pub is_only_planned: bool,
    pub recursions: super::recursion_limit::Recursions,
    /// Whether views are being bound for `information_schema.columns`.
    pub lists_columns: bool,
}

#[derive(Default)]
pub struct MacroCall {
    pub args: Vec<Field>,
    /// How many lambdas are around the call. The body does not see their parameters.
    pub outer_lambdas: usize,
}

/// A plan and the names of its values. Those of a query are exactly the plan's columns. Those of a
/// `FROM` clause may be expressions of them.
pub struct Bound {
    pub plan: Plan,
    pub fields: Vec<Field>,
}

/// What the expressions of one `SELECT` can see, and what they have set aside.
#[derive(Default)]
pub struct Frame {
    pub fields: Vec<Field>,
    /// The items so far that have an `AS`.
    pub aliases: Vec<Field>,
    pub clause: Clause,
    pub windows: Vec<ast::NamedWindowDefinition>,
    pub pending: Pending,
    pub aggregates: Vec<(ColumnId, AggregateCall)>,
    /// The calls of `grouping()`.
    pub groupings: Vec<(ColumnId, Vec<Expr>, Location)>,
    /// The columns that group keys read, once the query is known to group.
    pub grouped: Option<plan::ColumnSet>,
    /// Where each column was first named outside an aggregate.
    pub uses: HashMap<ColumnId, Location>,
    /// The keys that only some grouping sets have.
    pub partial_keys: Vec<ast::Expr>,
    /// Set where `COLUMNS(…)` may be used.
    pub expansion: Option<Expansion>,
}

/// An expression that is being bound once for each column of its `COLUMNS(…)`.
#[derive(Default)]
pub struct Expansion {
    /// Empty until `COLUMNS` is met.
    pub columns: Vec<Field>,
    pub pattern: Option<String>,
    pub turn: usize,
}

/// The part of a query that is being bound, and what may be called there.
#[derive(Clone, Copy, Default)]
pub struct Clause {
    pub name: &'static str,
    pub aggregates: bool,
    pub windows: bool,
    pub unnest: bool,
}

impl Clause {
    pub const fn plain(name: &'static str) -> Self {
        Self { name, aggregates: false, windows: false, unnest: false }
    }

    pub const fn full(name: &'static str) -> Self {
        Self { name, aggregates: true, windows: true, unnest: true }
    }

    pub fn refuse(self, what: &str) -> Error {
        let error = Error::invalid(format!("{what} cannot be used in {}", self.name));
        match self.name {
            "WHERE" => error.with_hint("HAVING filters on aggregates, and QUALIFY on window functions"),
            _ => error,
        }
    }
}

impl Bound {
    pub fn field(&self, name: &Ident) -> Result<&Field> {
        Ok(&self.fields[scope::require(&self.fields, name)?])
    }

    /// With each field's collation in its expression, as a `FROM` clause has it.
    pub fn collated(mut self) -> Self {
        self.fields.iter_mut().filter(|field| field.collation.is_some()).for_each(|field| field.expr = field.value());
        self
    }

    /// Gives these names to the first columns, and makes all names differ.
    pub fn renamed(mut self, names: &[String]) -> Result<Self> {
        if names.len() > self.fields.len() {
            return Err(Error::invalid(format!("{} names are given to {} columns", names.len(), self.fields.len())));
        }
        self.fields.iter_mut().zip(names).for_each(|(field, name)| field.name.clone_from(name));
        scope::make_names_unique(&mut self.fields);
        Ok(self)
    }
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a Catalog, context: &'a Context, run: &'a Run<'a>) -> Self {
        Self {
            run,
            catalog,
            context,
            names: Names::default(),
            frames: Vec::new(),
            named_queries: Vec::new(),
            lambdas: Vec::new(),
            macro_call: MacroCall::default(),
            expression_levels: 0,
            query_levels: 0,
            joins: 0,
            expanded_nodes: 0,
            decimals: HashSet::new(),
            is_only_planned: false,
            lists_columns: false,
            recursions: Default::default(),
        }
    }

    /// The rows of a query. It reads pipes so that the statement can read them again.
    pub fn run_now(&self, bound: Bound) -> Result<Spool> {
        if !bound.plan.free_columns().is_empty() {
            return Err(Error::unsupported(
                "a PIVOT, a LIMIT or a recursive query that reads an outer query's columns",
            ));
        }
        self.recursions.check_finished(&bound.plan)?;
        bound.plan.for_each_node(&mut |node| {
            if let Plan::Scan { source, .. } = node {
                source.expect_rescan();
            }
        });
        (self.run)(self.finish(bound))
    }

    pub fn finish(&self, Bound { mut plan, fields }: Bound) -> Query {
        inline_single_uses(&mut plan);
        let columns = fields.into_iter().map(|field| Column::new(field.name, field.expr.data_type())).collect();
        Query { plan, columns, names: self.names.clone() }
    }

    pub fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("expressions are bound inside a frame")
    }

    /// Runs `bind` where `fields` can be named. The frame comes back with what was set aside.
    pub fn in_frame<T>(
        &mut self,
        fields: Vec<Field>,
        clause: Clause,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Frame)> {
        self.frames.push(Frame { fields, clause, ..Frame::default() });
        let bound = bind(self);
        let frame = self.frames.pop().unwrap_or_default();
        Ok((bound?, frame))
    }

    pub fn in_clause<T>(&mut self, clause: Clause, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.frame().clause, clause);
        let bound = bind(self);
        self.frame().clause = outer;
        bound
    }

    /// The value of an expression that is known before any row is read.
    pub fn constant(&mut self, written: &ast::Expr, role: &'static str) -> Result<Scalar> {
        let (bound, _) = self.in_frame(vec![], Clause::plain(role), |binder| binder.expr(written))?;
        if !bound.is_constant() {
            return Err(Error::unsupported(format!("a column or a subquery in {role}")).near(written));
        }
        bound.constant().near(written)
    }

    pub fn fresh_field(&mut self, name: &str, data_type: DataType) -> Field {
        self.expanded_nodes += 1;
        Field::new(name, Expr::Column(self.names.fresh(name), data_type))
    }

    /// A query of these items. One that only passes on a column of the input keeps its id.
    pub fn project(&mut self, input: Plan, mut fields: Vec<Field>) -> Bound {
        let ids = input.ids();
        let mut free: HashSet<_> = ids.iter().copied().collect();
        let mut exprs = Vec::new();
        for field in &mut fields {
            field.expr = expr::unmarked(std::mem::replace(&mut field.expr, plan::truth(true)));
            let id = match field.expr {
                Expr::Column(id, _) if free.remove(&id) => id,
                _ => self.names.fresh(&field.name),
            };
            self.decimals.extend(field.expr.is_written_as_decimal().then_some(id));
            let column = Expr::Column(id, field.expr.data_type());
            let column = Field { collation: field.collation.take(), ..Field::new(&field.name, column) };
            exprs.push((id, std::mem::replace(field, column).expr));
        }
        let changes_nothing = exprs.iter().map(|item| item.0).eq(ids);
        Bound { plan: if changes_nothing { input } else { input.project(exprs) }, fields }
    }

    /// With a type that a table can keep for each column: an untyped NULL becomes an INTEGER.
    pub fn storable(&mut self, Bound { plan, mut fields }: Bound) -> Bound {
        for field in fields.iter_mut().filter(|field| field.expr.data_type().is_null()) {
            field.expr = Expr::Cast { input: field.expr.clone().into(), to: DataType::Int32, or_null: false };
        }
        self.project(plan, fields)
    }

    /// Counts the nodes of a copy, since copies of copies can grow without bound.
    pub fn spend(&mut self, nodes: usize) -> Result<()> {
        self.expanded_nodes += nodes;
        limits::check(self.expanded_nodes, limits::EXPANDED_NODES, "terms, with its views and aliases spelled out")
    }

    /// The same value for a second use. One that differs each time is computed once, as a column.
    pub fn reusable(&mut self, value: Expr) -> Result<Expr> {
        self.spend(plan::size(&value))?;
        // Inside a lambda there is no row to give a column to.
        Ok(if value.is_volatile() && self.lambdas.is_empty() { self.as_column(value) } else { value })
    }

    pub fn defer(&mut self, id: ColumnId, data_type: DataType, deferred: Deferred) -> Expr {
        self.frame().pending.insert(id, deferred);
        Expr::Column(id, data_type)
    }

    pub fn as_column(&mut self, value: Expr) -> Expr {
        let (id, data_type) = (self.names.holding(&value), value.data_type());
        self.defer(id, data_type, Deferred::Value(value))
    }

    /// `column`, `table.column`, or either followed by fields of a struct.
    pub fn named_value(&mut self, path: &[Ident]) -> Result<Expr> {
        let is = |name: &Ident, word: &str| name.value.eq_ignore_ascii_case(word) && !self.is_table(name);
        let path = match path {
            [catalog, schema, rest @ ..] if rest.len() > 1 && is(catalog, "memory") && is(schema, "main") => rest,
            [schema, rest @ ..]
                if rest.len() > 1 && schema.value.eq_ignore_ascii_case("main") && self.is_table(&rest[0]) =>
            {
                rest
            }
            _ => path,
        };
        if let Some(value) = self.parameter(&path[0]) {
            self.spend(plan::size(&value))?;
            if self.lambdas.is_empty() {
                self.frame().check_allowed(&value).near(&path[0])?;
            }
            return path[1..].iter().try_fold(value, scope::field_of);
        }
        if path[0].quote_style == Some(super::token_tree::INTERNAL) {
            let columns = self.all_columns(None)?;
            let column = path[0].value.parse::<usize>().ok().and_then(|number| columns.get(number.checked_sub(1)?));
            let column = column.ok_or_else(|| Error::invalid(format!("there is no column #{}", path[0].value)))?;
            return path[1..].iter().try_fold(column.expr.clone(), scope::field_of);
        }
        for level in (0..self.frames.len()).rev() {
            let Some((value, used)) = self.frames[level].resolve(path)? else { continue };
            self.spend(plan::size(&value) - 1)?;
            let frame = &mut self.frames[level];
            if frame.clause.aggregates {
                value.for_each_column(&mut |id| _ = frame.uses.entry(id).or_insert(path[0].location()));
            }
            frame.check_allowed(&value).near(&path[0])?;
            return path[used..].iter().try_fold(value, scope::field_of);
        }
        if let ([first, name, rest @ ..], Some(frame)) = (path, self.frames.last())
            && first.value.eq_ignore_ascii_case("alias")
            && let Some(item) = frame.aliases.iter().rfind(|item| item.is_named(None, &name.value))
        {
            let value = frame.check_allowed(&item.expr).map(|()| item.expr.clone()).near(name)?;
            self.spend(plan::size(&value))?;
            return rest.iter().try_fold(value, scope::field_of);
        }
        let fields = || self.frames.iter().rev().flat_map(|frame| frame.fields.iter().chain(&frame.aliases));
        Err(match path {
            [table, name, ..] if self.is_table(table) => {
                scope::no_column(name, fields().filter(|f| f.is_of(&table.value)))
            }
            [table, _, ..] => self.no_table_in_from(table),
            _ => scope::no_column(&path[0], fields()),
        })
    }

    /// The value of a lambda's or a macro's parameter.
    pub fn parameter(&self, name: &Ident) -> Option<Expr> {
        let lambdas = self.lambdas.iter().skip(self.macro_call.outer_lambdas).rev().flatten();
        lambdas.chain(&self.macro_call.args).find(|it| it.is_named(None, &name.value)).map(|it| it.expr.clone())
    }

    fn is_table(&self, name: &Ident) -> bool {
        self.frames.iter().flat_map(|frame| &frame.fields).any(|field| field.is_of(&name.value))
    }

    pub fn no_table_in_from(&self, name: &Ident) -> Error {
        let tables = self.frames.iter().flat_map(|frame| &frame.fields).filter_map(|field| field.table.as_deref());
        suggest(Error::invalid(format!("there is no table named {name} in FROM")), &name.value, tables).near(name)
    }
}

impl Frame {
    /// The value that the path starts with, and how many of its names that takes.
    fn resolve(&self, path: &[Ident]) -> Result<Option<(Expr, usize)>> {
        if let [table, name, ..] = path
            && let Some(at) = scope::find(&self.fields, Some(table), name)?
        {
            return Ok(Some((self.fields[at].expr.clone(), 2)));
        }
        let name = &path[0];
        let is_table = path.len() > 1 && self.fields.iter().any(|field| field.is_of(&name.value));
        let column = scope::find(&self.fields, None, name)?.map(|at| &self.fields[at].expr);
        let alias = self.aliases.iter().rfind(|alias| alias.is_named(None, &name.value)).map(|alias| &alias.expr);
        // A column comes before an alias, unless grouping has done away with it.
        let is_gone = |column: &&Expr| {
            self.clause.aggregates
                && self.grouped.as_ref().is_some_and(|kept| plan::columns_of([*column]).is_disjoint(kept))
        };
        let value = if column.as_ref().is_some_and(is_gone) { alias.or(column) } else { column.or(alias) };
        match value {
            Some(value) if is_table && !types::is_nested(&value.data_type()) => Ok(None),
            Some(value) => Ok(Some((value.clone(), 1))),
            None if path.len() == 1 => {
                let row = self.fields.iter().filter(|field| field.is_of(&name.value) && !field.is_virtual);
                let row: Vec<_> = row.map(|field| (field.name.clone(), field.expr.clone())).collect();
                Ok(if row.is_empty() { None } else { Some((expr::struct_pack(row)?, 1)) })
            }
            None => Ok(None),
        }
    }

    pub fn is_aggregate(&self, id: ColumnId) -> bool {
        self.aggregates.iter().any(|call| call.0 == id) || self.groupings.iter().any(|call| call.0 == id)
    }

    /// Refuses an alias or an item that brings in what the clause cannot have.
    pub fn check_allowed(&self, value: &Expr) -> Result<()> {
        for id in self.pending.reach(plan::columns_of([value])) {
            match self.pending.get(id) {
                Some(Deferred::Window { .. }) if !self.clause.windows => {
                    return Err(self.clause.refuse("a window function"));
                }
                Some(Deferred::Unnest(_)) if !self.clause.unnest => return Err(self.clause.refuse("unnest")),
                None if !self.clause.aggregates && self.is_aggregate(id) => {
                    return Err(self.clause.refuse("an aggregate"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
