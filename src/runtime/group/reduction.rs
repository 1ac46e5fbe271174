//! Turns whole groups of shuffled rows into results. Both reducers find the groups, and leave the rest to this.

use arrow::array::{ArrayRef, UInt32Array};

use crate::aggregate::{Accumulator, AggregateCall};
use crate::data::{Batch, Order};
use crate::error::Result;
use crate::expr::{Expr, SortKey};
use crate::job::Grouping;
use crate::shuffle::sort_indices;

/// A batch's key columns, and the others.
pub fn split(batch: &Batch, key_count: usize) -> (&[ArrayRef], Batch) {
    let (keys, values) = batch.columns.split_at(key_count);
    (keys, Batch::new(values.to_vec(), batch.rows))
}

pub fn join(mut keys: Vec<ArrayRef>, values: Batch) -> Batch {
    keys.extend(values.columns);
    Batch::new(keys, values.rows)
}

/// The one row of a grouping that has no keys and got no rows.
pub fn empty_result(grouping: &Grouping) -> Result<Batch> {
    let mut accumulator = Accumulator::new(&grouping.calls)?;
    accumulator.grow(1);
    accumulator.take_results()
}

/// One group's state, from the states of its parts.
pub fn merge_in_order<'a>(accumulator: &mut Accumulator, parts: impl Iterator<Item = &'a Batch>) -> Result<Batch> {
    accumulator.grow(1);
    parts.filter(|part| part.rows > 0).try_for_each(|part| accumulator.merge(part, &[0], 1))?;
    accumulator.take_states()
}

/// Some of a grouping's calls, which all take a group's rows in one order.
pub struct Section {
    pub accumulator: Accumulator,
    /// The calls' positions in the grouping.
    pub calls: Vec<usize>,
    /// The accumulator's inputs, as positions among the shuffled values. `None` if those are its states.
    pub inputs: Option<Vec<usize>>,
    /// Positions among the accumulator's inputs. If there are none, rows go in as they come.
    pub order: Vec<(usize, Order)>,
}

pub fn position(exprs: &[Expr], wanted: &Expr) -> usize {
    exprs.iter().position(|expr| expr == wanted).expect("the inputs hold whatever a call reads")
}

impl Section {
    /// With a combiner, `calls` must be all of the grouping's.
    pub fn new(grouping: &Grouping, calls: Vec<usize>) -> Result<Self> {
        let chosen: Vec<AggregateCall> = calls.iter().map(|&call| grouping.calls[call].clone()).collect();
        let accumulator = Accumulator::new(&chosen)?.with_no_empty_groups();
        let (shuffled, own) = (grouping.inputs(), accumulator.inputs());
        let inputs = (!grouping.has_combiner()).then(|| own.iter().map(|input| position(&shuffled, input)).collect());
        let order = chosen.first().map(AggregateCall::required_order).unwrap_or_default();
        let order = order.iter().map(|key| (position(own, &key.expr), key.order)).collect();
        Ok(Self { accumulator, calls, inputs, order })
    }

    /// Folds shuffled values in. If the section has an order, these must be all the rows of their groups.
    pub fn fold(&mut self, values: &Batch, ids: &[u32], groups: usize) -> Result<()> {
        let Some(inputs) = &self.inputs else { return self.accumulator.merge(values, ids, groups) };
        let inputs = values.select(inputs);
        if self.order.is_empty() {
            return self.accumulator.update(&inputs, ids, groups);
        }
        let (keys, orders): (Vec<_>, Vec<_>) =
            self.order.iter().map(|&(key, order)| (inputs.columns[key].clone(), order)).unzip();
        let sorted = sort_indices(&keys, &orders)?;
        let ids: Vec<_> = sorted.iter().map(|&row| ids[row as usize]).collect();
        self.accumulator.update(&inputs.take(&UInt32Array::from(sorted))?, &ids, groups)
    }
}

/// Puts each section's results at its calls' positions.
pub fn arrange(mut results: Vec<(usize, ArrayRef)>, groups: usize) -> Batch {
    results.sort_by_key(|(call, _)| *call);
    Batch::new(results.into_iter().map(|(_, column)| column).collect(), groups)
}

/// All of a grouping's calls.
pub struct Reduction(Vec<Section>);

impl Reduction {
    pub fn new(grouping: &Grouping) -> Result<Self> {
        let mut sections: Vec<(Vec<SortKey>, Vec<usize>)> = Vec::new();
        for (at, order) in grouping.calls.iter().map(AggregateCall::required_order).enumerate() {
            match sections.iter_mut().find(|(other, _)| *other == order) {
                Some((_, calls)) => calls.push(at),
                None => sections.push((order, vec![at])),
            }
        }
        sections.into_iter().map(|(_, calls)| Section::new(grouping, calls)).collect::<Result<_>>().map(Self)
    }

    /// Each group's results. Row `i` of `values` is in group `ids[i]`, and every group has a row.
    pub fn results(&mut self, values: &Batch, ids: &[u32], groups: usize) -> Result<Batch> {
        self.each_section(groups, |section| {
            section.fold(values, ids, groups)?;
            section.accumulator.take_results()
        })
    }

    /// The results if each row is a group of its own.
    pub fn results_of_rows(&mut self, values: &Batch) -> Result<Batch> {
        self.each_section(values.rows, |Section { accumulator, inputs, .. }| match inputs {
            Some(inputs) => accumulator.finish(&accumulator.states_of_rows(&values.select(inputs))?),
            None => accumulator.finish(values),
        })
    }

    fn each_section(&mut self, groups: usize, mut reduce: impl FnMut(&mut Section) -> Result<Batch>) -> Result<Batch> {
        let mut results = Vec::new();
        for section in &mut self.0 {
            let columns = reduce(section)?.columns;
            results.extend(section.calls.iter().copied().zip(columns));
        }
        Ok(arrange(results, groups))
    }
}
