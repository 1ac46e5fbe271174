//! A pipeline while it is compiled, when its columns are still known by their ids.

use std::collections::BTreeSet;

use arrow::datatypes::DataType;

use super::{Action, Input, Pipeline, Step};
use crate::data::Order;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::plan::{ColumnId, by_position};

pub type Ids = BTreeSet<ColumnId>;

/// The columns that these expressions read.
pub fn ids_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Ids {
    let mut ids = Ids::new();
    exprs.into_iter().for_each(|expr| expr.for_each_column(&mut |id| ids.extend([id])));
    ids
}

pub struct Rows {
    pub pipeline: Pipeline,
    /// One for each of the pipeline's columns.
    pub ids: Vec<ColumnId>,
    /// The column of reducers' numbers, which every step passes on.
    pub part: Option<ColumnId>,
    /// The order within a reducer, if these rows are the statement's last shuffle's.
    pub order: Vec<OrderedBy>,
    /// Whether every step passes on the columns of `order` too.
    pub carries_order: bool,
    /// The columns that the statement's last shuffle hashed, if its keys are all columns.
    pub hashed: Vec<ColumnId>,
}

pub struct OrderedBy {
    pub id: ColumnId,
    pub order: Order,
    pub text: String,
}

impl Rows {
    pub fn new(input: Input, columns: Vec<(ColumnId, DataType)>) -> Self {
        let (ids, types) = columns.into_iter().unzip();
        Self {
            pipeline: Pipeline { input, steps: Vec::new(), types },
            ids,
            part: None,
            order: Vec::new(),
            carries_order: false,
            hashed: Vec::new(),
        }
    }

    pub fn position(&self, id: ColumnId) -> Option<usize> {
        self.ids.iter().position(|&known| known == id)
    }

    fn carried(&self) -> Ids {
        self.order.iter().filter(|_| self.carries_order).map(|key| key.id).chain(self.part).collect()
    }

    /// The same columns, from a new input that `wrap` makes of the pipeline so far.
    pub fn within(self, wrap: impl FnOnce(Pipeline) -> Input) -> Self {
        let types = self.pipeline.types.clone();
        Self { pipeline: Pipeline { input: wrap(self.pipeline), steps: Vec::new(), types }, ..self }
    }

    pub fn step(mut self, action: Action, text: String, columns: Vec<(ColumnId, DataType)>) -> Self {
        self.pipeline.steps.push(Step { action, text });
        (self.ids, self.pipeline.types) = columns.into_iter().unzip();
        self
    }

    /// The positions of the columns that are `wanted` or carried, and those columns.
    fn kept(&self, wanted: &Ids) -> (Vec<usize>, Vec<(ColumnId, DataType)>) {
        let carried = self.carried();
        let kept = self.ids.iter().enumerate().filter(|(_, id)| wanted.contains(id) || carried.contains(id));
        kept.map(|(at, &id)| (at, (id, self.pipeline.types[at].clone()))).unzip()
    }

    fn positioned<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| by_position(expr, &self.ids)).collect()
    }

    pub fn filter(self, predicate: &Expr, wanted: &Ids, text: String) -> Result<Self> {
        let (predicate, (keep, columns)) = (by_position(predicate, &self.ids)?, self.kept(wanted));
        Ok(self.step(Action::Filter { predicate, keep }, text, columns))
    }

    /// Emits `exprs`, and then the carried columns that they leave out.
    pub fn project(mut self, exprs: &[(ColumnId, Expr)], text: String) -> Result<Self> {
        let mut positioned = self.positioned(exprs.iter().map(|(_, expr)| expr))?;
        let mut columns: Vec<_> = exprs.iter().map(|(id, expr)| (*id, expr.data_type())).collect();
        for key in self.order.iter_mut().map(|key| &mut key.id).chain(&mut self.hashed) {
            let alias = exprs.iter().find(|(_, expr)| matches!(expr, Expr::Column(id, _) if id == key));
            *key = alias.map_or(*key, |alias| alias.0);
        }
        for id in self.carried().into_iter().filter(|id| !exprs.iter().any(|(emitted, _)| emitted == id)) {
            let at = self.position(id).ok_or_else(|| Error::internal("a carried column was lost"))?;
            positioned.push(Expr::Column(at, self.pipeline.types[at].clone()));
            columns.push((id, self.pipeline.types[at].clone()));
        }
        let is_in_place = |(at, expr): (usize, &Expr)| matches!(expr, Expr::Column(from, _) if *from == at);
        if positioned.len() == self.ids.len() && positioned.iter().enumerate().all(is_in_place) {
            self.ids = columns.into_iter().map(|column| column.0).collect();
            return Ok(self);
        }
        Ok(self.step(Action::Project(positioned), text, columns))
    }

    /// `items` are the columns that `lists` turn into.
    pub fn unnest(self, lists: &[&Expr], items: &[(ColumnId, DataType)], wanted: &Ids, text: String) -> Result<Self> {
        let (lists, (keep, mut columns)) = (self.positioned(lists.iter().copied())?, self.kept(wanted));
        columns.extend_from_slice(items);
        Ok(self.step(Action::Unnest { lists, keep }, text, columns))
    }

    pub fn expand(self, projections: &[Vec<Expr>], columns: &[(ColumnId, DataType)]) -> Result<Self> {
        let copies = projections.iter().map(|exprs| self.positioned(exprs)).collect::<Result<Vec<_>>>()?;
        let text = format!("repeat each row {} times", copies.len());
        Ok(self.step(Action::Expand(copies), text, columns.to_vec()))
    }
}
