//! Narrows a probe's candidates by the inequalities in a join's condition.
//!
//! The rows of each key are sorted by one inequality's built operand. The greatest value so far, and the least
//! still to come, then only rise, so a search in each finds the stretch outside which no row can pass. It is
//! tight for points, for bands and for intervals that do not nest. The condition still decides each pair in it.

use std::ops::Range;

use arrow::array::ArrayRef;

use super::roles::{Alone, Origin, Roles};
use crate::data::{Batch, Order};
use crate::expr::{Comparison, Expr, Program};
use crate::plan::exact_conjuncts;
use crate::shuffle::Keys;

/// With fewer rows for each key, testing them all is as quick.
const LEAST_GROUP_ROWS: usize = 16;

/// Holds a word for each built row and bound.
pub struct Bands(Vec<Bound>);

/// An inequality between the two sides.
struct Bound {
    /// Whether the built operand must be the lesser.
    is_upper: bool,
    /// Over the probe side's columns.
    probe: Program,
    /// In the table's order: for an upper bound the least word from each row to its group's end, and for a
    /// lower one the greatest from the group's start.
    extremes: Vec<u64>,
}

/// One batch's operand for each bound. NULL passes no inequality.
pub struct Operands(Vec<Option<Vec<Option<u64>>>>);

impl Bands {
    /// Sorts each group's stretch of `order`, if the condition has inequalities that pay.
    pub fn new(roles: &Roles, built: &Batch, starts: &[u32], order: &mut [u32]) -> Option<Self> {
        // A mark must see the pairs whose condition is NULL.
        if [roles.probe.alone, roles.build.alone].contains(&Alone::Marked)
            || built.rows < LEAST_GROUP_ROWS * (starts.len() - 1)
        {
            return None;
        }
        let mut bounds: Vec<Bound> = Vec::new();
        for (is_upper, build, probe) in
            exact_conjuncts(roles.condition.clone()).iter().filter_map(|it| split(it, roles))
        {
            if bounds.iter().all(|bound| bound.is_upper != is_upper) {
                // An operand that fails here may never be reached in the condition.
                let values = Program::new(&build).and_then(|build| build.evaluate(built)).ok()?;
                let of_null = if is_upper { u64::MAX } else { 0 };
                let extremes = words(values).map(|word| word.unwrap_or(of_null)).collect();
                bounds.push(Bound { is_upper, probe: Program::new(&probe).ok()?, extremes });
            }
        }
        let groups = || starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        let first = &bounds.first()?.extremes;
        groups().for_each(|group| order[group].sort_unstable_by_key(|&row| (first[row as usize], row)));
        for Bound { is_upper, extremes, .. } in &mut bounds {
            *extremes = order.iter().map(|&row| extremes[row as usize]).collect();
            for group in groups() {
                let words = &mut extremes[group];
                match is_upper {
                    true => (1..words.len()).rev().for_each(|at| words[at - 1] = words[at - 1].min(words[at])),
                    false => (1..words.len()).for_each(|at| words[at] = words[at].max(words[at - 1])),
                }
            }
        }
        Some(Self(bounds))
    }

    /// An operand that fails narrows nothing.
    pub fn operands(&self, batch: &Batch) -> Operands {
        Operands(self.0.iter().map(|bound| Some(words(bound.probe.evaluate(batch).ok()?).collect())).collect())
    }

    /// The part of `built`, which is within one group, that may pass with a probe row.
    #[inline]
    pub fn narrow(&self, operands: &Operands, row: u32, mut built: Range<u32>) -> Range<u32> {
        for (bound, operands) in self.0.iter().zip(&operands.0) {
            let extremes = &bound.extremes[built.start as usize..built.end as usize];
            match operands.as_ref().map(|operands| operands[row as usize]) {
                Some(Some(word)) if bound.is_upper => {
                    built.end = built.start + extremes.partition_point(|&least| least <= word) as u32;
                }
                Some(Some(word)) => built.start += extremes.partition_point(|&greatest| greatest < word) as u32,
                Some(None) => built.end = built.start,
                None => {}
            }
        }
        built
    }
}

/// The first word of each value's sort key. A lesser value never has a greater one.
fn words(values: ArrayRef) -> impl Iterator<Item = Option<u64>> {
    let rows = values.len();
    let key = Keys::of(&Batch::new(vec![values], rows), &[(0, Order::default())]).0.remove(0);
    (0..rows).map(move |row| (!key.column.is_null(row)).then(|| key.word(row, 0)))
}

/// For an inequality between the sides: whether it bounds the built one from above, and each side's operand.
fn split(conjunct: &Expr, roles: &Roles) -> Option<(bool, Expr, Expr)> {
    let Expr::Compare { op, left, right } = conjunct else { return None };
    let is_less = match op {
        Comparison::Less | Comparison::LessOrEqual => true,
        Comparison::Greater | Comparison::GreaterOrEqual => false,
        _ => return None,
    };
    if left.data_type() != right.data_type() || left.data_type().is_nested() || conjunct.is_volatile() {
        return None;
    }
    let over = |operand: &Expr, is_built: bool| {
        let (mut operand, mut reads) = (operand.clone(), [false; 2]);
        operand.replace_columns(&mut |read, data_type| {
            let origin = roles.condition_reads[read];
            reads[usize::from(matches!(origin, Origin::Build(_)) == is_built)] = true;
            let (Origin::Build(at) | Origin::Probe(at)) = origin else { return None };
            Some(Expr::Column(at, data_type.clone()))
        });
        (reads == [false, true]).then_some(operand)
    };
    let sides = |build, probe, is_upper| Some((is_upper, over(build, true)?, over(probe, false)?));
    sides(left, right, is_less).or_else(|| sides(right, left, !is_less))
}
