//! Rewrites each shared plan once, for the columns and the rows that its readers use.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::estimate::Statistics;
use super::predicate::{all, conjuncts, drop_repeats, is_harmless};
use super::walk::{ColumnSet, columns_of, deep, rename};
use super::{ColumnId, Plan};
use crate::error::Result;
use crate::expr::Expr;

/// A plan with several readers. What is worked out from it is kept, or a chain of such plans would double the
/// work at each link.
#[derive(Debug)]
pub struct SharedPlan {
    plan: Plan,
    statistics: OnceLock<Statistics>,
    nesting: OnceLock<usize>,
}

impl SharedPlan {
    pub fn new(plan: Plan) -> Arc<Self> {
        Arc::new(Self { plan, statistics: OnceLock::new(), nesting: OnceLock::new() })
    }

    pub(super) fn statistics(&self) -> &Statistics {
        self.statistics.get_or_init(|| deep(|| Statistics::of(self)))
    }

    /// The longest chain of shared plans beneath this one.
    fn nesting(&self) -> usize {
        let below = |reader: &Reader| 1 + deep(|| reader.plan.nesting());
        *self.nesting.get_or_init(|| readers_in([&self.plan]).iter().map(below).max().unwrap_or(0))
    }
}

impl Deref for SharedPlan {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.plan
    }
}

impl Plan {
    /// Visits this node and all beneath it, and each shared plan that they read once.
    pub fn for_each_node(&self, visit: &mut dyn FnMut(&Plan)) {
        let (mut pending, mut seen) = (vec![self], HashSet::new());
        while let Some(node) = pending.pop() {
            visit(node);
            match node {
                Self::Shared { plan, .. } => pending.extend(seen.insert(Arc::as_ptr(plan)).then_some(&plan.plan)),
                _ => pending.extend(node.inputs()),
            }
        }
    }
}

/// Rewrites a plan so that it emits the given columns.
type Rewrite<'a> = dyn FnMut(Plan, &[ColumnId]) -> Result<Plan> + 'a;

struct Rewritten {
    original: Arc<SharedPlan>,
    /// The original's columns that are kept, by position.
    kept: Vec<usize>,
    plan: Plan,
}

/// `root` has been rewritten already.
pub fn rewrite_shared(mut root: Plan, rewrite: &mut Rewrite) -> Result<Plan> {
    let mut done: Vec<Rewritten> = Vec::new();
    loop {
        let mut readers = readers_in(done.iter().map(|shared| &shared.plan).chain([&root]));
        readers.retain(|reader| !done.iter().any(|shared| Arc::ptr_eq(&shared.original, reader.plan)));
        // Whatever reads a plan is nested deeper than it, so by then all its readers are known.
        let Some(original) = readers.iter().map(|reader| reader.plan).max_by_key(|plan| plan.nesting()).cloned() else {
            break;
        };
        readers.retain(|reader| Arc::ptr_eq(reader.plan, &original));
        let read = readers.iter().flat_map(|reader| reader.columns);
        let (kept, ids) = (Vec::from_iter(read.map(|column| column.1).collect::<ColumnSet>()), original.ids());
        let wanted: Vec<_> = kept.iter().map(|&at| ids[at]).collect();
        let plan = rewrite(original.plan.clone().filter(common_filters(&readers, &ids, &wanted)), &wanted)?;
        done.push(Rewritten { original, kept, plan });
    }
    while let Some(Rewritten { original, kept, plan }) = done.pop() {
        let plan = SharedPlan::new(plan);
        for reader in done.iter_mut().map(|shared| &mut shared.plan).chain([&mut root]) {
            redirect(reader, &original, &plan, &kept);
        }
    }
    Ok(root)
}

struct Reader<'a> {
    plan: &'a Arc<SharedPlan>,
    columns: &'a [(ColumnId, usize)],
    /// What it tests every row with at once.
    filter: Option<&'a Expr>,
}

fn readers_in<'a>(roots: impl IntoIterator<Item = &'a Plan>) -> Vec<Reader<'a>> {
    let (mut pending, mut readers) = (Vec::from_iter(roots.into_iter().map(|root| (root, None))), Vec::new());
    while let Some((node, filter)) = pending.pop() {
        match node {
            Plan::Shared { plan, columns } => readers.push(Reader { plan, columns, filter }),
            Plan::Filter { input, predicate } => pending.push((input, Some(predicate))),
            _ => pending.extend(node.inputs().into_iter().map(|input| (input, None))),
        }
    }
    readers
}

/// For each of `wanted` that every reader tests: that a row passes one reader's test. Each reads one column, so
/// that it can move on down alone. `ids` are the shared plan's columns.
fn common_filters(readers: &[Reader], ids: &[ColumnId], wanted: &[ColumnId]) -> Vec<Expr> {
    let tests_of = |reader: &Reader| {
        let renamed: HashMap<_, _> = reader.columns.iter().map(|&(id, at)| (id, ids[at])).collect();
        let mut tests = conjuncts(reader.filter.cloned());
        tests.retain(is_harmless);
        tests.iter_mut().for_each(|test| rename(test, &renamed));
        tests
    };
    let tests: Vec<_> = readers.iter().map(tests_of).collect();
    let any_reader = |&id: &ColumnId| {
        let own =
            |tests: &Vec<Expr>| all(tests.iter().filter(|test| columns_of([*test]) == [id].into()).cloned().collect());
        let mut either = tests.iter().map(own).collect::<Option<Vec<_>>>()?;
        drop_repeats(&mut either);
        if either.len() > 1 { Some(Expr::Or(either)) } else { either.pop() }
    };
    wanted.iter().filter_map(any_reader).collect()
}

fn redirect(reader: &mut Plan, old: &Arc<SharedPlan>, new: &Arc<SharedPlan>, kept: &[usize]) {
    if let Plan::Shared { plan, columns } = reader
        && Arc::ptr_eq(plan, old)
    {
        *plan = new.clone();
        columns.iter_mut().for_each(|(_, at)| *at = kept.partition_point(|position| position < at));
    }
    reader.inputs_mut().into_iter().for_each(|input| deep(|| redirect(input, old, new, kept)));
}
