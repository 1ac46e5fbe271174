//! Rewrites each shared plan once, for the columns that its readers use.

use std::sync::Arc;

use super::walk::{ColumnSet, deep};
use super::{ColumnId, Plan};
use crate::error::Result;

/// Rewrites a plan so that it emits the given columns.
type Rewrite<'a> = dyn FnMut(Plan, &[ColumnId]) -> Result<Plan> + 'a;

struct Rewritten {
    original: Arc<Plan>,
    /// The original's columns that are kept, by position.
    kept: Vec<usize>,
    plan: Plan,
}

/// `root` has been rewritten already.
pub fn rewrite_shared(mut root: Plan, rewrite: &mut Rewrite) -> Result<Plan> {
    let mut done: Vec<Rewritten> = Vec::new();
    loop {
        let mut readers = Vec::new();
        for plan in done.iter().map(|shared| &shared.plan).chain([&root]) {
            find_readers(plan, &mut readers);
        }
        readers.retain(|(plan, _)| !done.iter().any(|shared| Arc::ptr_eq(&shared.original, plan)));
        // Whatever reads a plan is nested deeper than it, so by then all its readers are known.
        let Some(original) = readers.iter().map(|reader| reader.0).max_by_key(|plan| nesting(plan)).cloned() else {
            break;
        };
        let read = readers.iter().filter(|reader| Arc::ptr_eq(reader.0, &original)).flat_map(|reader| reader.1);
        let kept = Vec::from_iter(read.map(|column| column.1).collect::<ColumnSet>());
        let ids = original.ids();
        let plan = rewrite(Plan::clone(&original), &kept.iter().map(|&at| ids[at]).collect::<Vec<_>>())?;
        done.push(Rewritten { original, kept, plan });
    }
    while let Some(Rewritten { original, kept, plan }) = done.pop() {
        let plan = Arc::new(plan);
        for reader in done.iter_mut().map(|shared| &mut shared.plan).chain([&mut root]) {
            redirect(reader, &original, &plan, &kept);
        }
    }
    Ok(root)
}

type Reader<'a> = (&'a Arc<Plan>, &'a [(ColumnId, usize)]);

fn find_readers<'a>(plan: &'a Plan, readers: &mut Vec<Reader<'a>>) {
    if let Plan::Shared { plan, columns } = plan {
        readers.push((plan, columns));
    }
    plan.inputs().into_iter().for_each(|input| deep(|| find_readers(input, readers)));
}

/// The longest chain of shared plans beneath this one.
fn nesting(plan: &Plan) -> usize {
    let mut readers = Vec::new();
    find_readers(plan, &mut readers);
    readers.sort_by_key(|reader| Arc::as_ptr(reader.0));
    readers.dedup_by_key(|reader| Arc::as_ptr(reader.0));
    readers.into_iter().map(|reader| 1 + deep(|| nesting(reader.0))).max().unwrap_or(0)
}

fn redirect(reader: &mut Plan, old: &Arc<Plan>, new: &Arc<Plan>, kept: &[usize]) {
    if let Plan::Shared { plan, columns } = reader
        && Arc::ptr_eq(plan, old)
    {
        *plan = new.clone();
        columns.iter_mut().for_each(|(_, at)| *at = kept.partition_point(|position| position < at));
    }
    reader.inputs_mut().into_iter().for_each(|input| deep(|| redirect(input, old, new, kept)));
}
