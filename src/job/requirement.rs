//! What a query asks of a shuffle, and whether a grouping's own shuffle can do it too.

use arrow::datatypes::DataType;

use super::rows::{Ids, ids_of};
use crate::data::Order;
use crate::expr::{Expr, SortKey};
use crate::plan::{Distribution, Join, JoinKey, JoinKind, Plan};

/// What the nodes above ask of the next shuffle below them.
#[derive(Clone, Copy)]
pub enum Demand<'a> {
    Inner,
    /// It is the statement's last, which `reducers` and the output's shape govern.
    Last,
    /// It is a grouping's, which also does a sort or distribution that stands above it.
    Fused(&'a Requirement),
    /// Each of its reducers must be one task, and say its number.
    Reducers,
}

/// How a shuffle is to divide and order its rows.
#[derive(Clone)]
pub struct Requirement {
    /// `None` for ranges of `keys`.
    pub by: Option<Distribution>,
    pub keys: Vec<SortKey>,
    pub is_last: bool,
    /// Whether the query spells it out, so that each reducer's rows must come out together.
    pub is_explicit: bool,
    /// Whether the rows must say which reducer they are from, whatever the output.
    pub needs_part: bool,
    /// Whether each reducer must be one task.
    pub has_whole_reducers: bool,
}

impl Requirement {
    pub fn new(by: Option<&Distribution>, keys: &[SortKey], demand: Demand) -> Self {
        let is_last = matches!(demand, Demand::Last);
        let is_whole = matches!(demand, Demand::Reducers);
        Self {
            by: by.cloned(),
            keys: keys.to_vec(),
            is_last,
            is_explicit: true,
            needs_part: is_whole,
            has_whole_reducers: is_whole,
        }
    }

    /// What a grouping or a window does when the query asks for nothing.
    pub fn hashing(columns: Vec<Expr>, keys: Vec<SortKey>, demand: Demand) -> Self {
        Self { is_explicit: false, ..Self::new(Some(&Distribution::Hash(columns)), &keys, demand) }
    }

    /// What Hadoop's reduce-side join leaves: rows hashed and sorted by the keys.
    pub fn by_keys_of(join: &Join) -> Self {
        let key = |JoinKey { left, right, .. }: &JoinKey| match join.kind {
            JoinKind::Right | JoinKind::RightSemi | JoinKind::RightAnti => right.clone(),
            JoinKind::Full => Expr::Coalesce(vec![left.clone(), right.clone()]),
            _ => left.clone(),
        };
        let keys: Vec<_> = join.keys.iter().map(key).collect();
        Self::new(
            Some(&Distribution::Hash(keys.clone())),
            &Vec::from_iter(keys.into_iter().map(ascending)),
            Demand::Last,
        )
    }

    pub fn args(&self) -> &[Expr] {
        match &self.by {
            Some(Distribution::Hash(args) | Distribution::Custom(_, args)) => args,
            Some(Distribution::Reducer(number)) => std::slice::from_ref(number),
            None => &[],
        }
    }

    fn args_mut(&mut self) -> &mut [Expr] {
        match &mut self.by {
            Some(Distribution::Hash(args) | Distribution::Custom(_, args)) => args,
            Some(Distribution::Reducer(number)) => std::slice::from_mut(number),
            None => &mut [],
        }
    }
}

pub fn ascending(expr: Expr) -> SortKey {
    SortKey { expr, order: Order::default() }
}

/// The requirement in terms of the keys of a grouping just below it, if that grouping's shuffle can do it.
pub fn fuse(mut plan: &Plan, requirement: &Requirement) -> Option<Requirement> {
    let mut fused = requirement.clone();
    let group_keys = loop {
        plan = match plan {
            Plan::Filter { input, .. } => input,
            Plan::Project { input, exprs } => {
                let mut inline =
                    |id, _: &DataType| exprs.iter().find(|column| column.0 == id).map(|column| column.1.clone());
                fused.args_mut().iter_mut().for_each(|arg| arg.replace_columns(&mut inline));
                fused.keys.iter_mut().for_each(|key| key.expr.replace_columns(&mut inline));
                input
            }
            Plan::Aggregate { keys, .. } if !keys.is_empty() => break keys,
            _ => return None,
        };
    };
    let group_ids: Ids = group_keys.iter().map(|key| key.0).collect();
    if !ids_of(fused.args()).is_subset(&group_ids) || fused.args().iter().any(Expr::is_volatile) {
        return None;
    }
    let is_group_key = |key: &&SortKey| matches!(key.expr, Expr::Column(id, _) if group_ids.contains(&id));
    let leading = fused.keys.iter().take_while(is_group_key).count();
    // No two groups tie on all their keys, so what follows those decides nothing.
    if leading == fused.keys.len() || ids_of(fused.keys[..leading].iter().map(|key| &key.expr)) == group_ids {
        fused.keys.truncate(leading);
        return Some(fused);
    }
    fused.by.is_some().then_some(Requirement { keys: Vec::new(), needs_part: true, ..fused })
}
