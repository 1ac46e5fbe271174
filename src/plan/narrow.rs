//! Lets each table leave out what a scan cannot need, before its statistics are asked for.

use super::Plan;
use crate::error::Result;
use crate::table::source::Scan;

/// The plan's filters have been pushed down, and its columns pruned.
pub fn narrow_tables(mut plan: Plan) -> Result<Plan> {
    let Plan::Scan { source, columns, filter } = &mut plan else { return plan.try_map_inputs(&mut narrow_tables) };
    let scan = Scan {
        source: source.clone(),
        columns: columns.iter().map(|column| column.1).collect(),
        filter: filter.clone(),
    };
    if let Some(narrowed) = source.narrow(&scan)? {
        (*source, *filter) = (narrowed.source, narrowed.filter);
    }
    Ok(plan)
}
