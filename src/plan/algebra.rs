//! Computes sums that differ only by a constant from one sum: `sum(x + 3)` is `sum(x) + 3 * count(x)`.
//!
//! Only sums of integers are rewritten, since they are exact.

use super::{ColumnId, Names, Plan};
use crate::aggregate::{self, AggregateCall, AggregateFunction};
use crate::data::Value;
use crate::error::Result;
use crate::expr::{self, Expr};

pub fn share_sums(plan: Plan, names: &mut Names) -> Result<Plan> {
    let mut plan = plan.try_map_inputs(&mut |input| share_sums(input, names))?;
    let Plan::Aggregate { aggregates, .. } = &mut plan else { return Ok(plan) };
    let terms: Vec<_> = aggregates.iter().filter_map(|(_, call)| Some(Linear::of(call)?.term)).collect();
    // A sum and a count are cheaper than three sums.
    let pays = |linear: &Linear| terms.iter().filter(|term| **term == linear.term).count() > 2;
    let mut results = Vec::new();
    for (id, call) in std::mem::take(aggregates) {
        let Some(Linear { term, operator, constant }) = Linear::of(&call).filter(pays) else {
            aggregates.push((id, call));
            continue;
        };
        let mut total = |function: &str| {
            let total = AggregateCall { filter: call.filter.clone(), ..aggregate::call(function, vec![term.clone()])? };
            expr::cast(column_for(total, aggregates, names), &call.data_type, false)
        };
        let (sum, constant) = (total("sum")?, expr::cast(constant, &call.data_type, false)?);
        let operand = if operator == "*" { constant } else { expr::call("*", vec![constant, total("count")?])? };
        results.push((id, expr::cast(expr::call(&operator, vec![sum, operand])?, &call.data_type, false)?));
    }
    Ok(plan.extend(results))
}

/// A sum whose argument is `term operator constant`.
struct Linear {
    term: Expr,
    operator: String,
    constant: Expr,
}

impl Linear {
    fn of(call: &AggregateCall) -> Option<Self> {
        let (AggregateFunction::Sum, [arg], false) = (&call.function, &call.args[..], call.distinct) else {
            return None;
        };
        let Expr::Call { name, args, data_type } = arg else { return None };
        // The rewritten sum cannot overflow with a constant this small.
        let is_small = |value: &Value| matches!(value, Value::Integer(number) if i32::try_from(*number).is_ok());
        let (term, constant) = match (name.as_str(), &args[..]) {
            ("+" | "-" | "*", [term, constant @ Expr::Literal(scalar)]) if is_small(&scalar.value) => (term, constant),
            ("+" | "*", [constant @ Expr::Literal(scalar), term]) if is_small(&scalar.value) => (term, constant),
            _ => return None,
        };
        let is_exact = data_type.is_integer() && !call.exprs().any(Expr::is_volatile);
        is_exact.then(|| Self { term: term.clone(), operator: name.clone(), constant: constant.clone() })
    }
}

/// The result of `call`, which is added to `aggregates` unless it is there.
fn column_for(call: AggregateCall, aggregates: &mut Vec<(ColumnId, AggregateCall)>, names: &mut Names) -> Expr {
    let data_type = call.data_type.clone();
    let id = aggregates.iter().find(|known| known.1 == call).map(|known| known.0).unwrap_or_else(|| {
        let name = call.to_sql(&|expr| expr.to_sql(&|id| names.of(id).to_owned()));
        aggregates.push_mut((names.fresh(name), call)).0
    });
    Expr::Column(id, data_type)
}
