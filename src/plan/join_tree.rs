//! Finds the cheapest tree of hash joins by dynamic programming over the sets of relations.

use super::estimate::{MOST_ROWS, OTHER_SHARE};

/// The search takes three steps to the power of their number.
pub const MOST_RELATIONS: usize = 10;
/// What a row costs in a table, and in a join's output, if one that probes costs 1.
const BUILD_COST: f64 = 4.0;
const OUTPUT_COST: f64 = 2.0;

/// A bit for each relation.
pub type Set = usize;

/// Columns that must all be equal.
pub struct Class {
    pub domain: f64,
    /// Each one's relation, and the rows of the table that it comes from.
    pub members: Vec<(Set, f64)>,
}

#[derive(Clone, Copy)]
struct Best {
    rows: f64,
    cost: f64,
    /// One side of the last join.
    side: Set,
}

/// The joins in order, each as the first relation of either side. `None` unless equalities connect all relations.
/// `conditions` are the relations that each other conjunct reads.
pub fn cheapest(rows: &[f64], classes: &[Class], conditions: &[Set]) -> Option<Vec<(usize, usize)>> {
    let all = (1 << rows.len()) - 1;
    let mut best: Vec<Option<Best>> = vec![None; all + 1];
    for set in 1..=all {
        if set.is_power_of_two() {
            best[set] = Some(Best { rows: rows[set.ilog2() as usize], cost: 0.0, side: 0 });
        }
        let sides = std::iter::successors(Some(set), |side| Some((side - 1) & set).filter(|&side| side > set ^ side));
        for side in sides.skip(1) {
            let (Some(one), Some(other)) = (best[side], best[set ^ side]) else { continue };
            let Some(keys) = distinct_keys([side, set ^ side], classes) else { continue };
            let tested = conditions.iter().filter(|&&read| read & !set == 0 && read & side != 0 && read & !side != 0);
            let pairs = (one.rows * other.rows / keys).clamp(1.0, MOST_ROWS);
            let work = one.rows.max(other.rows) + BUILD_COST * one.rows.min(other.rows) + OUTPUT_COST * pairs;
            let cost = one.cost + other.cost + work;
            if best[set].is_none_or(|known| cost < known.cost) {
                best[set] = Some(Best { rows: (pairs * OTHER_SHARE.powi(tested.count() as i32)).max(1.0), cost, side });
            }
        }
    }
    let (mut joins, mut pending) = (Vec::new(), vec![all]);
    while let Some(set) = pending.pop() {
        if let side @ 1.. = best[set]?.side {
            let [one, other] = [side, set ^ side].map(|side| side.trailing_zeros() as usize);
            joins.push((one.min(other), one.max(other)));
            pending.extend([side, set ^ side]);
        }
    }
    joins.reverse();
    Some(joins)
}

/// How many values the key between two sides can have, if they have one: as [`Statistics::pairs`](super::estimate::Statistics::pairs) guesses.
fn distinct_keys(sides: [Set; 2], classes: &[Class]) -> Option<f64> {
    let (mut domain, mut tables) = (None, [1.0f64; 2]);
    for class in classes {
        let largest = |side: Set| class.members.iter().filter(|it| it.0 & side != 0).map(|it| it.1).reduce(f64::max);
        if let [Some(one), Some(other)] = sides.map(largest) {
            domain = Some(domain.unwrap_or(1.0) * class.domain);
            tables = [tables[0].max(one), tables[1].max(other)];
        }
    }
    Some(domain?.min(tables[0]).min(tables[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Joining the two small tables first costs least at that step, but makes a table ten times as large.
    #[test]
    fn it_looks_past_the_next_join() {
        let class = |domain, members: &[(Set, f64)]| Class { domain, members: members.into() };
        let classes = [class(1e6, &[(1, 1e7), (2, 1e6)]), class(10.0, &[(2, 1e6), (4, 100.0)])];
        assert_eq!(cheapest(&[1e7, 1e4, 100.0], &classes, &[]), Some(vec![(0, 1), (0, 2)]));
        assert_eq!(cheapest(&[1e7, 1e4, 100.0], &classes[..1], &[]), None);
    }
}
