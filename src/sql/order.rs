//! `ORDER BY`, `SORT BY`, `DISTRIBUTE BY` and `CLUSTER BY`.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, OrderByKind, OrderBySort};

use super::binder::{Binder, Clause};
use super::location::{Locate, refuse};
use super::scope::Field;
use super::{cast, syntax};
use crate::data::{Order, types};
use crate::error::{Error, Result};
use crate::expr::{self, Expr, SortKey, own_key};
use crate::plan::{Distribution, Plan};

/// The order and the partitions that a query asks for.
#[derive(Default)]
pub enum OrderClauses {
    #[default]
    None,
    Total(Vec<SortKey>),
    Partial(Distribution, Vec<SortKey>),
}

impl OrderClauses {
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        let (mut exprs, keys) = match self {
            Self::None => return vec![],
            Self::Total(keys) => (vec![], keys),
            Self::Partial(Distribution::Reducer(number), keys) => (vec![number], keys),
            Self::Partial(Distribution::Hash(by) | Distribution::Custom(_, by), keys) => (Vec::from_iter(by), keys),
        };
        exprs.extend(keys.iter_mut().map(|key| &mut key.expr));
        exprs
    }

    pub fn sort_keys(&self) -> Vec<SortKey> {
        match self {
            Self::None => vec![],
            Self::Total(keys) | Self::Partial(_, keys) => keys.clone(),
        }
    }

    /// JSON is ordered and partitioned as text.
    pub fn apply(mut self, input: Plan) -> Result<Plan> {
        for key in self.exprs_mut() {
            *key = expr::without_json(key.clone())?;
        }
        Ok(match self {
            Self::None => input,
            Self::Total(keys) => Plan::Sort { input: Box::new(input), keys },
            Self::Partial(by, sort_by) => Plan::Distribute { input: Box::new(input), by, sort_by },
        })
    }
}

/// The position that `written` gives among `items`, if it is a bare number.
pub fn ordinal<'a>(written: &ast::Expr, items: &'a [Field]) -> Result<Option<&'a Field>> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = written else {
        return Ok(None);
    };
    let item = digits.parse::<usize>().ok().and_then(|number| items.get(number.checked_sub(1)?));
    let refusal =
        || Error::invalid(format!("a position must be from 1 to {}, not {digits}", items.len())).near(written);
    item.ok_or_else(refusal).map(Some)
}

/// With its key in place of each collated text.
pub fn collated(keys: Vec<SortKey>) -> Vec<SortKey> {
    keys.into_iter().map(|key| SortKey { expr: own_key(key.expr), ..key }).collect()
}

pub fn direction(options: &ast::OrderByOptions) -> Result<Order> {
    refuse([(matches!(options.sort, Some(OrderBySort::Using(_))), "ORDER BY … USING")])?;
    Ok(Order { descending: options.sort == Some(OrderBySort::Desc), nulls_first: options.nulls_first == Some(true) })
}

impl Binder<'_> {
    pub fn order_clauses(
        &mut self,
        select: &ast::Select,
        order_by: Option<&ast::OrderBy>,
        items: &[Field],
    ) -> Result<OrderClauses> {
        let ast::Select { cluster_by, distribute_by, sort_by, .. } = select;
        let Some(first) = cluster_by.iter().chain(distribute_by).chain(sort_by.iter().map(|key| &key.expr)).next()
        else {
            return Ok(order_by
                .map(|keys| self.order_by(keys, items))
                .transpose()?
                .map_or(OrderClauses::None, OrderClauses::Total));
        };
        if order_by.is_some() {
            return Err(Error::invalid("ORDER BY cannot go with DISTRIBUTE BY, SORT BY or CLUSTER BY")
                .with_hint("ORDER BY orders all rows; SORT BY orders those of each reducer")
                .near(first));
        }
        if !cluster_by.is_empty() && (!distribute_by.is_empty() || !sort_by.is_empty()) {
            return Err(Error::invalid("CLUSTER BY cannot go with DISTRIBUTE BY or SORT BY")
                .with_hint("CLUSTER BY k is short for DISTRIBUTE BY k SORT BY k")
                .near(first));
        }
        let mut keys = self.sort_keys(sort_by, Some(items))?;
        for key in cluster_by {
            keys.push(SortKey { expr: own_key(self.item_or_expr(key, items)?), order: Order::default() });
        }
        let by = match distribute_by.as_slice() {
            [] => Distribution::Hash(keys.iter().map(|key| key.expr.clone()).collect()),
            [ast::Expr::Function(call)] if let Some(by) = self.partitioner(call, items).near(&call.name)? => by,
            by => Distribution::Hash(
                by.iter().map(|key| self.item_or_expr(key, items).map(own_key)).collect::<Result<_>>()?,
            ),
        };
        Ok(OrderClauses::Partial(by, keys))
    }

    /// `reducer(number)`, or a call of a registered partitioner.
    fn partitioner(&mut self, call: &ast::Function, items: &[Field]) -> Result<Option<Distribution>> {
        let name = syntax::name_of(call)?;
        let registered = self.catalog.partitioner(&name);
        if registered.is_none() && name != "reducer" {
            return Ok(None);
        }
        let mut args = Vec::new();
        for arg in syntax::plain_arguments(call)? {
            args.push(if let ast::Expr::Identifier(_) = arg { self.item_or_expr(arg, items) } else { self.expr(arg) }?);
        }
        if let Some(registered) = registered {
            return Ok(Some(Distribution::Custom(registered.clone(), args)));
        }
        let is_whole = |t: &DataType| {
            t.is_integer() || t.is_null() || types::decimal_digits(t).is_some_and(|(_, scale)| scale == 0)
        };
        match <[Expr; 1]>::try_from(args) {
            Ok([number]) if is_whole(&number.data_type()) => {
                Ok(Some(Distribution::Reducer(cast::convert(number, &DataType::Int64)?)))
            }
            _ => Err(Error::invalid("reducer takes one integer, the number of the row's reducer")
                .with_hint("divide integers with //, or cast the number to BIGINT")),
        }
    }

    pub fn order_by(&mut self, order_by: &ast::OrderBy, items: &[Field]) -> Result<Vec<SortKey>> {
        refuse([(order_by.interpolate.is_some(), "INTERPOLATE")])?;
        match &order_by.kind {
            OrderByKind::All(options) => {
                let order = direction(options)?;
                Ok(items.iter().map(|item| SortKey { expr: own_key(item.expr.clone()), order }).collect())
            }
            OrderByKind::Expressions(keys) => {
                let clause = Clause { name: "this ORDER BY", ..self.frame().clause };
                self.in_clause(clause, |binder| binder.sort_keys(keys, Some(items)))
            }
        }
    }

    /// With `items`, a key may name or number one of them.
    pub fn sort_keys(&mut self, keys: &[ast::OrderByExpr], items: Option<&[Field]>) -> Result<Vec<SortKey>> {
        self.written_keys(keys, items).map(collated)
    }

    /// As [`Self::sort_keys`], but a collated text is not yet its key.
    pub fn written_keys(&mut self, keys: &[ast::OrderByExpr], items: Option<&[Field]>) -> Result<Vec<SortKey>> {
        let mut bound = Vec::new();
        for ast::OrderByExpr { expr, options, with_fill } in keys {
            let order = refuse([(with_fill.is_some(), "WITH FILL")]).and_then(|()| direction(options)).near(expr)?;
            let exprs = match items {
                Some(items) => self.for_each_expansion(|binder| binder.item_or_expr(expr, items))?,
                None => vec![(None, self.expr(expr)?)],
            };
            bound.extend(exprs.into_iter().map(|(_, expr)| SortKey { expr, order }));
        }
        Ok(bound)
    }

    /// A key in which a bare name is first an item's, and a bare number is an item's position.
    pub fn item_or_expr(&mut self, written: &ast::Expr, items: &[Field]) -> Result<Expr> {
        if let Some(item) = ordinal(written, items)? {
            return Ok(item.expr.clone());
        }
        match written {
            ast::Expr::Nested(inner) if matches!(**inner, ast::Expr::Identifier(_)) => self.item_or_expr(inner, items),
            ast::Expr::Collate { expr: inner, collation }
                if matches!(**inner, ast::Expr::Identifier(_)) || ordinal(inner, items)?.is_some() =>
            {
                super::collate::bind(self.item_or_expr(inner, items)?, collation).near(written)
            }
            ast::Expr::Identifier(name) if name.quote_style == Some(super::token_tree::INTERNAL) => self.item_or_expr(
                &ast::Expr::Value(ast::Value::Number(name.value.clone(), false).with_span(name.span)),
                items,
            ),
            ast::Expr::Identifier(name) => {
                let is_named = |item: &&Field| item.is_named(None, &name.value);
                let alias = self.frame().aliases.iter().rfind(is_named).map(|alias| alias.expr.clone());
                alias
                    .or_else(|| items.iter().find(is_named).map(|item| item.expr.clone()))
                    .map_or_else(|| self.expr(written), Ok)
            }
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(_), .. }) => {
                Err(Error::invalid("a key in single quotes is the same text for every row")
                    .with_hint("a column's name goes in double quotes")
                    .near(written))
            }
            _ => self.expr(written),
        }
    }
}
