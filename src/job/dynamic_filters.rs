//! Finds the scans that a stage's dynamic filter can reach.
//!
//! A join has no use for left rows whose key its right side lacks, nor a top-k for rows past its cutoff. Such a
//! test can move into a scan if the key comes from there unchanged, and all that is made from a row has its key.

use super::{Action, FilterTarget, Input, JoinBuild, Pipeline, Reduce, Stage, Work};
use crate::expr::Expr;
use crate::plan::JoinKind;

/// The scans behind one column of a pipeline that reads `stages`.
pub fn targets(stages: &[Stage], pipeline: &Pipeline, column: usize) -> Vec<FilterTarget> {
    let (mut found, mut pending) =
        (Vec::new(), vec![(pipeline, Expr::Column(column, pipeline.types[column].clone()), false)]);
    while let Some((pipeline, key, is_indirect)) = pending.pop() {
        let Some(key) = pipeline.steps.iter().rev().try_fold(key, |key, step| before(&step.action, key)) else {
            continue;
        };
        match &pipeline.input {
            Input::Scan(id, scan) => {
                found.push(FilterTarget { scan: *id, key: moved(&key, scan.columns[column_of(&key)]), is_indirect });
            }
            Input::Union(pipelines) => {
                pending.extend(pipelines.iter().map(|pipeline| (pipeline, key.clone(), is_indirect)))
            }
            Input::Stage(id) => {
                let origins = origins(stages, &stages[*id].work, column_of(&key));
                pending.extend(origins.into_iter().map(|(pipeline, at)| (pipeline, moved(&key, at), true)));
            }
            Input::Values { .. } | Input::Merge(_) | Input::Limit { .. } | Input::Fed(_) => {}
        }
    }
    found
}

/// A key is a column, perhaps cast.
fn column_of(key: &Expr) -> usize {
    let mut column = 0;
    key.for_each_column(&mut |read| column = read);
    column
}

fn moved(key: &Expr, column: usize) -> Expr {
    let mut key = key.clone();
    key.replace_columns(&mut |_, data_type| Some(Expr::Column(column, data_type.clone())));
    key
}

/// The key in terms of a step's input.
fn before(action: &Action, mut key: Expr) -> Option<Expr> {
    let column = column_of(&key);
    let source = match action {
        Action::Filter { keep, .. } | Action::Unnest { keep, .. } => return Some(moved(&key, *keep.get(column)?)),
        Action::Project(exprs) => &exprs[column],
        Action::Transform(_) => return None,
        // A filter on the first key drops whole groups.
        Action::Reduce(reducer) => return (reducer.keys[0].0 == column).then_some(key),
        Action::Expand(copies) => {
            copies.iter().map(|copy| Some(&copy[column])).reduce(|all, next| all.filter(|_| all == next))??
        }
    };
    let is_kept = match source {
        Expr::Cast { input, .. } => matches!(**input, Expr::Column(..)) && !source.can_fail(),
        other => matches!(other, Expr::Column(..)),
    };
    key.replace_columns(&mut |_, _| Some(source.clone()));
    is_kept.then_some(key)
}

/// The columns of a stage's inputs that have the value of this column of its output.
fn origins<'a>(stages: &'a [Stage], work: &'a Work, column: usize) -> Vec<(&'a Pipeline, usize)> {
    match work {
        Work::Shuffle(exchange) | Work::Sort(exchange) => {
            let is_kept = match &exchange.reduce {
                Reduce::Identity | Reduce::WholeGroups => column < exchange.map.types.len().min(exchange.width()),
                Reduce::Group(grouping) => column < grouping.key_types.len(),
                Reduce::Window { windowing, .. } => windowing.partition_by.contains(&column),
            };
            Vec::from_iter(is_kept.then_some((&exchange.map, column)))
        }
        Work::Join { map, build } => {
            let Work::Build(build) = &stages[*build].work else { return Vec::new() };
            build.spec.output.get(column).map_or_else(Vec::new, |&at| join_origins(map, build, at))
        }
        // Stored rows have other readers.
        Work::Top(_) | Work::Materialize(_) | Work::Build(_) => Vec::new(),
    }
}

/// `column` is among the left side's columns and then the right's.
fn join_origins<'a>(left: &'a Pipeline, build: &'a JoinBuild, column: usize) -> Vec<(&'a Pipeline, usize)> {
    use JoinKind::*;
    let spec = &build.spec;
    let ([own, other], [own_keys, other_keys], column) = match (column.checked_sub(spec.left.types.len()), spec.kind) {
        (None, Inner | Left | Semi | Anti | Single | Mark(_)) => {
            ([left, &build.map], [&spec.left.keys, &spec.right.keys], column)
        }
        (Some(column), Inner | Right | RightSemi | RightAnti) => {
            ([&build.map, left], [&spec.right.keys, &spec.left.keys], column)
        }
        _ => return Vec::new(),
    };
    // A row of the other side whose key fails can only match rows that are of no use.
    let partners = own_keys.iter().zip(other_keys).filter(|(key, _)| **key == column);
    partners.map(|(_, &partner)| (other, partner)).chain([(own, column)]).collect()
}
