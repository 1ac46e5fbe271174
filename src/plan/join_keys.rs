//! Readies each join to run: draws its keys from its condition, and puts the smaller side on the right.

use super::estimate::Statistics;
use super::predicate::*;
use super::walk::*;
use super::{ColumnId, Join, JoinKey, JoinKind, Names, Plan};
use crate::expr::{Comparison, Expr};

/// What a table spends on a row beside its columns.
const INDEX_BYTES_PER_ROW: f64 = 16.0;
/// A right side this small stays where it was written, so that small results come in the left side's order.
const SMALL_BYTES: f64 = 65536.0;

/// Expects a pruned plan, since the columns that are left decide which side is smaller.
pub fn choose_sides(mut plan: Plan) -> (Plan, Statistics) {
    let mut inputs = Vec::new();
    plan = plan.map_inputs(&mut |input| {
        let (input, statistics) = choose_sides(input);
        inputs.push(statistics);
        input
    });
    if let Plan::Join(join) = &mut plan {
        let bytes = |side: &Statistics| side.bytes() + INDEX_BYTES_PER_ROW * side.rows;
        // The other kinds, once flipped, must also remember which rows have matched.
        let margin = if matches!(join.kind, JoinKind::Inner | JoinKind::Full) { 1.0 } else { 1.5 };
        let can_flip = !matches!(join.kind, JoinKind::Single | JoinKind::Mark(_));
        if can_flip && bytes(&inputs[1]) > (margin * bytes(&inputs[0])).max(SMALL_BYTES) {
            join.flip();
            inputs.reverse();
        }
    }
    let statistics = Statistics::above(&plan, inputs);
    (plan, statistics)
}

pub fn extract_keys(plan: Plan, names: &mut Names) -> Plan {
    let mut plan = plan.map_inputs(&mut |input| extract_keys(input, names));
    if let Plan::Join(join) = &mut plan {
        extract(join, names);
    }
    plan
}

fn extract(join: &mut Join, names: &mut Names) {
    let is_mark = matches!(join.kind, JoinKind::Mark(_));
    let (left, right) = (join.left.id_set(), join.right.id_set());
    let (mut left_exprs, mut right_exprs, mut rest) = (Vec::new(), Vec::new(), Vec::new());
    for conjunct in exact_conjuncts(join.condition.take()) {
        let test = match &conjuncts(conjunct.clone())[..] {
            // A mark tells NULL from false, and a key cannot.
            [test] if !is_mark || is_two_valued(&conjunct) => test.clone(),
            _ => truth(true),
        };
        match Across::of(&test, &left, &right).filter(Across::is_equality) {
            Some(key) => join.keys.push(JoinKey {
                left: as_column(guarded(key.left, &rest, &left), &mut left_exprs, names),
                right: as_column(guarded(key.right, &rest, &right), &mut right_exprs, names),
                nulls_match: key.op == Comparison::NotDistinct,
            }),
            None => rest.push(conjunct),
        }
    }
    join.condition = all(rest);
    join.left = join.left.take().extend(left_exprs);
    join.right = join.right.take().extend(right_exprs);
}

/// A key is computed for every row of its side. One that can fail skips those that an earlier conjunct rejects.
fn guarded(key: &Expr, earlier: &[Expr], side: &ColumnSet) -> Expr {
    let guards = earlier.iter().filter(|guard| reads_only(guard, side) && !guard.is_volatile());
    match all(guards.cloned().collect()) {
        Some(guard) if key.can_fail() => only_if(guard, key.clone()),
        _ => key.clone(),
    }
}

fn as_column(key: Expr, computed: &mut Vec<(ColumnId, Expr)>, names: &mut Names) -> Expr {
    if let Expr::Column(..) = key {
        return key;
    }
    let (id, data_type) = (names.holding(&key), key.data_type());
    computed.push((id, key));
    Expr::Column(id, data_type)
}
