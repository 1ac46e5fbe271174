//! Spares `EXISTS`, `IN` and `ANY` from comparing every pair of rows.

use arrow::datatypes::DataType;

use super::predicate::*;
use super::walk::*;
use super::{ColumnId, Join, JoinKind, Names, Plan};
use crate::aggregate;
use crate::error::Result;
use crate::expr::{Comparison, Expr};

pub fn rewrite_marks(plan: Plan, names: &mut Names) -> Result<Plan> {
    let mut join = match plan.try_map_inputs(&mut |input| rewrite_marks(input, names))? {
        Plan::Join(join) if matches!(join.kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_)) => join,
        other => return Ok(other),
    };
    let (left, right) = (join.left.id_set(), join.right.id_set());
    let on = exact_conjuncts(join.condition.clone());
    let comparisons: Vec<_> = on.iter().filter_map(|conjunct| Across::of(conjunct, &left, &right)).collect();
    let equalities: Vec<_> = comparisons.iter().filter(|comparison| comparison.op == Comparison::Equal).collect();
    match (join.kind, &comparisons[..]) {
        _ if on.is_empty() => join.right = join.right.take().first_rows(1),
        (JoinKind::Mark(mark), _) if !equalities.is_empty() => return Ok(null_aware(*join, mark, &equalities, names)),
        (_, [comparison]) if on.len() == 1 => keep_extreme(&mut join, comparison, names)?,
        _ => {}
    }
    Ok(Plan::Join(join))
}

/// `x < ANY (…)` is decided by the greatest value, and by a NULL if there is one.
fn keep_extreme(join: &mut Join, comparison: &Across, names: &mut Names) -> Result<()> {
    let function = match comparison.op {
        Comparison::Less | Comparison::LessOrEqual => "max",
        Comparison::Greater | Comparison::GreaterOrEqual => "min",
        _ => return Ok(()),
    };
    let value = comparison.right;
    let (missing, extreme) = (is_null(value.clone()), names.holding(value));
    let keys = vec![(names.holding(&missing), missing)];
    let aggregates = vec![(extreme, aggregate::call(function, vec![value.clone()])?)];
    join.right = Plan::Aggregate { input: Box::new(join.right.take()), keys, aggregates };
    join.condition = Some(compare(comparison.op, comparison.left.clone(), Expr::Column(extreme, value.data_type())));
    Ok(())
}

/// `IN` is NULL, not false, if a NULL on either side leaves a comparison open. So one hash join
/// finds the equal pairs, and two more see only the pairs that have a NULL. No reducer then needs
/// to know what another holds.
fn null_aware(join: Join, mark: ColumnId, equalities: &[&Across], names: &mut Names) -> Plan {
    let on = exact_conjuncts(join.condition);
    let has_null = |operands: Vec<&Expr>| {
        let mut tests: Vec<_> = operands.into_iter().cloned().map(is_null).collect();
        if tests.len() == 1 { tests.remove(0) } else { Expr::Or(tests) }
    };
    let left_has_null = has_null(equalities.iter().map(|equality| equality.left).collect());
    let right_has_null = has_null(equalities.iter().map(|equality| equality.right).collect());
    // With a single comparison, any one row does as well as all.
    let enough = |rows: Plan| if on.len() == 1 { rows.first_rows(1) } else { rows };

    let (right, always) = (join.right.share(names), names.fresh("true"));
    let is_null_row = compare(Comparison::NotDistinct, left_has_null, Expr::Column(always, DataType::Boolean));
    let cases = [
        (right.clone(), on.iter().cloned().map(two_valued).collect()),
        (enough(right.clone().filter(vec![right_has_null])), on.clone()),
        (enough(right).extend(vec![(always, truth(true))]), [vec![is_null_row], on.clone()].concat()),
    ];
    let (mut plan, mut marks) = (join.left, Vec::new());
    for (rows, mut on) in cases {
        let copy = rows.copy(names);
        let renamed = rows.ids().into_iter().zip(copy.ids()).collect();
        on.iter_mut().for_each(|conjunct| rename(conjunct, &renamed));
        let part = names.like(mark);
        marks.push(Expr::Column(part, DataType::Boolean));
        plan = plan.join(copy, JoinKind::Mark(part), on);
    }
    plan.extend(vec![(mark, Expr::Or(marks))])
}
