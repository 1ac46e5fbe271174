//! Reduces one group whose rows do not fit in memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::compute::{is_not_null, kernels::boolean::and};
use arrow::datatypes::DataType;

use super::reduction::{Section, arrange, position};
use crate::aggregate::{AggregateCall, AggregateFunction, SortedValues};
use crate::context::Context;
use crate::data::{Batch, Operator, Order};
use crate::error::Result;
use crate::expr::Expr;
use crate::job::Grouping;
use crate::shuffle::Sorter;

/// Takes a group's shuffled values in input order, within half of the operator's budget.
///
/// Most calls fold the rows as they come. A call that needs them in an order, of its own keys or of
/// its values, has an external sort. Only a result that is itself too large, such as a list, is refused.
pub struct LargeGroup {
    parts: Vec<Part>,
    context: Context,
}

enum Part {
    Folded(Section),
    Ordered(Section, Sorter),
    Ranked(Ranked),
}

/// A quantile or a frequency, which reads its values sorted.
struct Ranked {
    call: AggregateCall,
    call_position: usize,
    /// Positions among the shuffled values.
    value: usize,
    filter: Option<usize>,
    sorter: Sorter,
    count: usize,
}

impl LargeGroup {
    pub fn new(grouping: &Grouping, context: &Context) -> Result<Self> {
        let is_ranked = |call: &AggregateCall| SortedValues::suits(&call.function) && call.required_order().is_empty();
        let (sorted, folded): (Vec<_>, Vec<_>) = (0..grouping.calls.len())
            .partition(|&at| is_ranked(&grouping.calls[at]) || !grouping.calls[at].required_order().is_empty());
        let sorter_bytes = context.budget.operator_bytes() / 2 / sorted.len().max(1);
        let mut parts = vec![Part::Folded(Section::new(grouping, folded)?)];
        for at in sorted {
            let call = &grouping.calls[at];
            parts.push(if is_ranked(call) {
                let mut types = vec![call.args[0].data_type()];
                types.extend((call.function == AggregateFunction::Mode).then_some(DataType::UInt64));
                Part::Ranked(Ranked {
                    call: call.clone(),
                    call_position: at,
                    value: position(&grouping.inputs(), &call.args[0]),
                    filter: call.filter.as_ref().map(|filter| position(&grouping.inputs(), filter)),
                    sorter: Sorter::new(types, vec![(0, Order::default())], sorter_bytes, context),
                    count: 0,
                })
            } else {
                let section = Section::new(grouping, vec![at])?;
                let types = section.accumulator.inputs().iter().map(Expr::data_type).collect();
                let sorter = Sorter::new(types, section.order.clone(), sorter_bytes, context);
                Part::Ordered(section, sorter)
            });
        }
        Ok(Self { parts, context: context.clone() })
    }

    pub fn push(&mut self, values: &Batch) -> Result<()> {
        for part in &mut self.parts {
            match part {
                Part::Folded(section) => {
                    section.fold(values, &vec![0; values.rows], 1)?;
                    admit(section.accumulator.bytes(), &self.context)?;
                }
                Part::Ordered(section, sorter) => {
                    sorter.push(values.select(section.inputs.as_deref().unwrap_or_default()), &mut |_| Ok(()))?;
                }
                Part::Ranked(ranked) => ranked.push(values)?,
            }
        }
        Ok(())
    }

    /// The results, as one row.
    pub fn finish(self) -> Result<Batch> {
        let mut results = Vec::new();
        for part in self.parts {
            let mut section = match part {
                Part::Folded(section) => section,
                Part::Ordered(mut section, mut sorter) => {
                    sorter.flush(&mut |inputs| {
                        section.accumulator.update(&inputs, &vec![0; inputs.rows], 1)?;
                        admit(section.accumulator.bytes(), &self.context)
                    })?;
                    section
                }
                Part::Ranked(ranked) => {
                    results.push((ranked.call_position, ranked.finish(&self.context)?));
                    continue;
                }
            };
            results.extend(section.calls.into_iter().zip(section.accumulator.take_results()?.columns));
        }
        Ok(arrange(results, 1))
    }
}

fn admit(bytes: usize, context: &Context) -> Result<()> {
    context.check_cancelled()?;
    context.budget.admit(|| "the result of an aggregate for one group".into(), bytes)
}

impl Ranked {
    fn push(&mut self, values: &Batch) -> Result<()> {
        let mut counted = is_not_null(&values.columns[self.value])?;
        if let Some(filter) = self.filter {
            let none = BooleanArray::new_null(values.rows);
            counted = and(&counted, values.columns[filter].as_boolean_opt().unwrap_or(&none))?;
        }
        let mut rows = values.select(&[self.value]).filter(&counted)?;
        if self.call.function == AggregateFunction::Mode {
            let places = self.count as u64..(self.count + rows.rows) as u64;
            rows.columns.push(Arc::new(UInt64Array::from_iter_values(places)));
        }
        self.count += rows.rows;
        if rows.columns[0].is_empty() { Ok(()) } else { self.sorter.push(rows, &mut |_| Ok(())) }
    }

    fn finish(mut self, context: &Context) -> Result<ArrayRef> {
        let mut values = SortedValues::new(&self.call, self.count);
        self.sorter.flush(&mut |sorted| {
            values.push(sorted)?;
            admit(values.bytes(), context)
        })?;
        values.finish()
    }
}
