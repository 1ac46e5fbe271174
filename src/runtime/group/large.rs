//! Reduces one group whose rows do not fit in memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::compute::{is_not_null, kernels::boolean::and};
use arrow::datatypes::DataType;

use super::reduction::{Section, arrange, position};
use crate::aggregate::{AggregateCall, AggregateFunction, SortedValues, deviation};
use crate::context::Context;
use crate::data::{Batch, Emit, Operator, Order, Value};
use crate::error::Result;
use crate::expr::Expr;
use crate::job::Grouping;
use crate::shuffle::Sorter;
use crate::spill::spool::Spool;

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
    sorter_bytes: usize,
    count: usize,
}

impl LargeGroup {
    pub fn new(grouping: &Grouping, context: &Context) -> Result<Self> {
        let is_ranked = |call: &AggregateCall| {
            (SortedValues::suits(&call.function) || call.function == AggregateFunction::Mad)
                && call.required_order().is_empty()
        };
        let (sorted, folded): (Vec<_>, Vec<_>) = (0..grouping.calls.len())
            .partition(|&at| is_ranked(&grouping.calls[at]) || !grouping.calls[at].required_order().is_empty());
        let sorter_bytes = context.budget.operator_bytes() / 2 / sorted.len().max(1);
        let mut parts = vec![Part::Folded(Section::new(grouping, folded)?)];
        for at in sorted {
            let call = &grouping.calls[at];
            parts.push(if is_ranked(call) {
                let mut types = vec![call.args[0].data_type()];
                types.extend(call.function.favours_earlier().then_some(DataType::UInt64));
                Part::Ranked(Ranked {
                    call: call.clone(),
                    call_position: at,
                    value: position(&grouping.inputs(), &call.args[0]),
                    filter: call.filter.as_ref().map(|filter| position(&grouping.inputs(), filter)),
                    sorter: Sorter::new(types, vec![(0, Order::default())], sorter_bytes, context),
                    sorter_bytes,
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
        if self.call.function.favours_earlier() {
            let places = self.count as u64..(self.count + rows.rows) as u64;
            rows.columns.push(Arc::new(UInt64Array::from_iter_values(places)));
        }
        self.count += rows.rows;
        if rows.columns[0].is_empty() { Ok(()) } else { self.sorter.push(rows, &mut |_| Ok(())) }
    }

    fn finish(mut self, context: &Context) -> Result<ArrayRef> {
        if self.call.function != AggregateFunction::Mad {
            return self.read_sorted(&self.call.clone(), context, &mut |_| Ok(()));
        }
        // The distances are known only once the median is, so the values wait on disk for a second sort.
        let ([of_values, of_distances], mut spool) = (deviation::medians(&self.call), Spool::new(context, 0));
        let median = Value::at(&self.read_sorted(&of_values, context, &mut |values| spool.push(values))?, 0);
        self.sorter =
            Sorter::new(vec![self.call.data_type.clone()], vec![(0, Order::default())], self.sorter_bytes, context);
        for at in 0..spool.len() {
            context.check_cancelled()?;
            let values = spool.get(at)?;
            let distances = deviation::distances(&values.columns[0], |_| median.clone(), &self.call.data_type)?;
            self.sorter.push(Batch::new(vec![distances], values.rows), &mut |_| Ok(()))?;
        }
        self.read_sorted(&of_distances, context, &mut |_| Ok(()))
    }

    /// A call's result for the values in the sorter, which `also` sees too.
    fn read_sorted(&mut self, call: &AggregateCall, context: &Context, also: &mut Emit) -> Result<ArrayRef> {
        let mut values = SortedValues::new(call, self.count);
        self.sorter.flush(&mut |sorted| {
            also(sorted.clone())?;
            values.push(sorted)?;
            admit(values.bytes(), context)
        })?;
        values.finish()
    }
}
