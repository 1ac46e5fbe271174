//! Order as a property of a table, and the ranges of its first key in which such a table is read.

use crate::data::Value;
use crate::memory::{Budget, MIB};
use crate::shuffle::SortColumn;

/// Up to this many rows, no way to bring them together is much worse than another.
pub const FEW_ROWS: usize = 1 << 20;
/// A range reads a page or so too many from each run that it cuts, so it should take far more from each.
const LEAST_RUN_ROWS: usize = 1 << 16;
/// With more sorted runs than this over one key, a range is as costly to sort as a shuffle is.
const MOST_RUNS: usize = 16;
const TASKS_PER_WORKER: usize = 8;

/// What a table says of its order. It is a claim, which chooses a plan and decides no result.
#[derive(Debug, Clone)]
pub struct TableOrder {
    /// What each stretch is sorted by, as positions among the table's columns. There is at least one.
    pub keys: Vec<SortColumn>,
    pub stretches: Vec<Stretch>,
    /// Whether the table is read in [`KeyRanges`] already, so that all of its rows are sure to be sorted by the keys.
    pub is_ranged: bool,
}

/// Some sorted rows, with bounds on their first key. Both are NULL if every key is.
#[derive(Debug, Clone)]
pub struct Stretch {
    pub min: Value,
    pub max: Value,
    pub rows: usize,
}

/// Rows sorted stably by `keys`, in tasks that each have all rows of some values of the first.
#[derive(Debug, Clone)]
pub struct KeyRanges {
    /// Positions among the table's columns, all of which the scan emits.
    pub keys: Vec<SortColumn>,
    /// Ascending, whatever the order. Each starts a range, and NULL has a range of its own.
    pub cuts: Vec<Value>,
}

/// Cuts for some tables that are read side by side.
pub struct Division {
    pub cuts: Vec<Value>,
    /// No range has more.
    pub most_rows: usize,
    /// Whether some table's stretches overlap, so that its ranges have to be sorted.
    pub overlaps: bool,
}

impl TableOrder {
    /// The most stretches that overlap at one key. Those that only touch do not.
    fn runs(&self) -> usize {
        let spans = self.stretches.iter().filter(|stretch| stretch.min < stretch.max);
        let mut edges: Vec<_> = spans.flat_map(|stretch| [(&stretch.min, 1), (&stretch.max, -1)]).collect();
        edges.sort_unstable();
        let open = edges.iter().scan(0_isize, |open, edge| {
            *open += edge.1;
            Some(*open)
        });
        open.max().unwrap_or(0).unsigned_abs()
    }
}

impl Division {
    /// `None` if a shuffle would share the work out better.
    pub fn of(orders: &[TableOrder], row_bytes: usize, budget: &Budget) -> Option<Self> {
        let mut stretches: Vec<_> = orders.iter().flat_map(|order| &order.stretches).collect();
        stretches.sort_by_key(|stretch| &stretch.min);
        let total: usize = stretches.iter().map(|stretch| stretch.rows).sum();
        let runs = orders.iter().map(TableOrder::runs).max().unwrap_or(0);

        let fitting = budget.operator_bytes().min(4 * MIB) / row_bytes.max(1);
        let least = runs.max(1) * LEAST_RUN_ROWS.min(8 * budget.batch_rows());
        let task_rows = (total / (TASKS_PER_WORKER * budget.workers)).min(fitting).max(least);
        let (mut cuts, mut rows) = (Vec::new(), 0);
        for (at, stretch) in stretches.iter().enumerate().filter(|(_, stretch)| stretch.min != Value::Null) {
            if rows >= task_rows && stretches[at - 1].min < stretch.min {
                cuts.push(stretch.min.clone());
                rows = 0;
            }
            rows += stretch.rows;
        }

        // A stretch counts in each range that it reaches past the start of.
        let mut changes = vec![0_isize; cuts.len() + 2];
        for Stretch { min, max, rows } in stretches {
            let first = cuts.partition_point(|cut| cut <= min);
            changes[first] += rows.cast_signed();
            changes[cuts.partition_point(|cut| cut < max).max(first) + 1] -= rows.cast_signed();
        }
        let sizes = changes.iter().scan(0, |rows, change| {
            *rows += change;
            Some(rows.unsigned_abs())
        });
        let most_rows = sizes.max().unwrap_or(0);
        let is_even = most_rows <= FEW_ROWS.max(total / budget.workers.clamp(2, 8));
        (total <= FEW_ROWS || is_even && runs <= MOST_RUNS).then_some(Self { cuts, most_rows, overlaps: runs > 1 })
    }
}
