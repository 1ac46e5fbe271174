//! The logical plan, and the rewrites that make it cheaper.

mod algebra;
mod common;
mod decorrelate;
mod dependent;
mod distinct;
mod eager;
mod estimate;
mod exact;
mod filters;
mod join_keys;
mod join_order;
mod join_tree;
mod marks;
mod narrow;
mod partial;
mod pivot;
mod predicate;
mod prune;
mod shared;
mod simplify;
mod sorts;
mod transform;
mod tree;
mod walk;

pub use estimate::estimate;
pub use partial::or_of_no_rows;
pub use predicate::{bigint, exact_conjuncts, is_null, not, null, only_if, truth};
pub use prune::prune;
pub use shared::SharedPlan;
pub use transform::{AddedFile, Code, Command, EmitRows, FileContent, Mapper, Reducer, Transform};
pub use tree::*;
pub use walk::{ColumnSet, by_position, columns_of, deep, pass, rename, size};

use crate::error::Result;

/// Rewrites a query into one that can run: with the same columns, no correlated join, no DISTINCT
/// aggregate, and plain columns for join keys.
pub fn optimize(Query { plan, columns, mut names }: Query) -> Result<Query> {
    let wanted = plan.ids();
    let root = rewrite(plan, &wanted, &mut names)?;
    let plan = shared::rewrite_shared(root, &mut |plan, wanted| rewrite(plan, wanted, &mut names))?;
    Ok(Query { plan, columns, names })
}

fn rewrite(plan: Plan, wanted: &[ColumnId], names: &mut Names) -> Result<Plan> {
    // Filters move first, so that decorrelation copies joins and not cross products.
    let mut plan = filters::push_filters(simplify::simplify_plan(plan));
    if plan.any(&|node| matches!(node, Plan::Join(join) if join.correlated)) {
        plan = filters::push_filters(simplify::simplify_plan(decorrelate::decorrelate(plan, names)?));
    }
    plan = narrow::narrow_tables(sorts::drop_sorts(prune(plan, wanted), true))?;
    plan = algebra::share_sums(exact::answer_from_statistics(plan), names)?;
    plan = pivot::group_before_filtering(plan, names)?;
    plan = distinct::rewrite_distinct(partial::group_before_expanding(plan, names)?, names)?;
    plan = marks::rewrite_marks(plan, names)?;
    plan = eager::group_before_joining(join_order::order_joins(plan), names)?;
    plan = join_keys::extract_keys(plan, names);
    plan = common::share_subexpressions(sorts::lower_limits(plan), names);
    Ok(prune(join_keys::choose_sides(prune(plan, wanted)).0, wanted))
}
