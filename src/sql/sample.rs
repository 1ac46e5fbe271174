//! Some of a table's rows: `USING SAMPLE`, `TABLESAMPLE`, and `LIMIT` with a percentage.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, TableFactor};

use super::binder::{Binder, Bound};
use super::cast::convert;
use super::location::Locate;
use super::query_forms::PERCENT;
use super::syntax::internal_call;
use crate::aggregate::{AggregateCall, Frame, FrameBound, WindowCall, WindowFunction};
use crate::data::{Order, Scalar, Value};
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr, SortKey};
use crate::plan::{self, Plan, bigint};

pub fn double(value: f64) -> Expr {
    Expr::literal(Value::float(value), DataType::Float64)
}

/// In the order of a column.
pub fn sorted_by(plan: Plan, key: Expr) -> Plan {
    Plan::Sort { input: Box::new(plan), keys: vec![SortKey { expr: key, order: Order::default() }] }
}

/// `None` for NULL.
fn number(value: Scalar) -> Result<Option<f64>> {
    let number = convert(Expr::Literal(value), &DataType::Float64)?.constant()?.value;
    Ok(if let Value::Float(number) = number { Some(number.get()) } else { None })
}

impl Binder<'_> {
    /// The rows of `table` that the factor's `TABLESAMPLE` picks, if it has one.
    pub fn table_sample(&mut self, table: Bound, factor: &TableFactor) -> Result<Bound> {
        let (TableFactor::Table { sample: Some(sample), .. } | TableFactor::Derived { sample: Some(sample), .. }) =
            factor
        else {
            return Ok(table);
        };
        let (ast::TableSampleKind::BeforeTableAlias(sample) | ast::TableSampleKind::AfterTableAlias(sample)) = sample;
        match &**sample {
            ast::TableSample { quantity: Some(size), seed: None, offset: None, .. } => self.sample(table, &size.value),
            _ => Err(Error::unsupported(sample.to_string())),
        }
    }

    /// Each row with some chance, or some number of rows at random. [`super::query_forms`] has made the `call`.
    pub fn sample(&mut self, Bound { plan, fields }: Bound, call: &ast::Expr) -> Result<Bound> {
        let (unit, args) = internal_call(call).ok_or_else(|| Error::unsupported("PREWHERE").near(call))?;
        let (plan, random) = match args.get(1) {
            Some(seed) => self.seeded(plan, seed)?,
            None => (plan, expr::call("random", vec![])?),
        };
        let plan = match number(self.constant(args[0], "a sample's size")?).near(args[0])? {
            Some(percent @ 0.0..=100.0) if unit == PERCENT => {
                plan.filter(vec![expr::compare(Comparison::Less, random, double(percent / 100.0))?])
            }
            Some(rows @ 0.0..) if unit != PERCENT => {
                let key = self.fresh_field("random()", DataType::Float64);
                sorted_by(plan.extend(vec![(key.column().0, random)]), key.expr).first_rows(rows as u64)
            }
            _ => return Err(Error::invalid("a sample is a number of rows, or from 0 to 100 percent").near(args[0])),
        };
        Ok(Bound { plan, fields })
    }

    /// For each row a number from 0 up to 1, on which neither the threads nor the memory have any bearing.
    fn seeded(&mut self, plan: Plan, written: &ast::Expr) -> Result<(Plan, Expr)> {
        let seed =
            convert(Expr::Literal(self.constant(written, "a sample's seed")?), &DataType::Int64).near(written)?;
        let mut is_shuffled = false;
        plan.for_each_node(&mut |node| {
            is_shuffled |=
                matches!(node, Plan::Aggregate { .. } | Plan::Join(_) | Plan::Window { .. } | Plan::Distribute { .. });
        });
        // Rows in no promised order are told apart by their values, and only equal ones by their number.
        let columns = plan.columns().into_iter().filter(|_| is_shuffled);
        let values = columns.map(|column| expr::without_json(plan::pass(column).1)).collect::<Result<Vec<_>>>()?;
        let (plan, number) = plan.numbered(values.clone(), vec![], &mut self.names);
        // One round of the hash leaves consecutive numbers evenly spaced.
        let hash = expr::call("hash", vec![expr::call("hash", [vec![seed, number], values].concat())?])?;
        let past_greatest = double((u64::MAX as f64).next_up());
        Ok((plan, expr::call("/", vec![convert(hash, &DataType::Float64)?, past_greatest])?))
    }

    /// `LIMIT percent% OFFSET offset`. The percentage is of all the rows, and is rounded down.
    pub fn first_percent(&mut self, plan: Plan, percent: Scalar, offset: u64) -> Result<Plan> {
        let percent = number(percent)?.unwrap_or(100.0);
        if !(0.0..=100.0).contains(&percent) {
            return Err(Error::invalid("the percentage of a LIMIT must be from 0 to 100"));
        }
        let [number, count] = ["row_number()", "count()"].map(|name| self.fresh_field(name, DataType::Int64));
        let frame = Frame { end: FrameBound::Unbounded, ..Frame::default() };
        let call = |function| WindowCall { function, frame: frame.clone(), data_type: DataType::Int64 };
        let calls = vec![
            (number.column().0, call(WindowFunction::RowNumber)),
            (count.column().0, call(WindowFunction::Aggregate(AggregateCall::count_rows()))),
        ];
        let place = expr::call("-", vec![number.expr.clone(), bigint(offset.into())])?;
        let most = expr::call("*", vec![double(percent / 100.0), count.expr])?;
        let kept = vec![
            expr::compare(Comparison::Greater, place.clone(), bigint(0))?,
            expr::compare(Comparison::LessOrEqual, place, most)?,
        ];
        let ids = plan.ids();
        let plan = Plan::Window { input: Box::new(plan), partition_by: vec![], order_by: vec![], calls, keep: None };
        Ok(sorted_by(plan.filter(kept), number.expr).select(&ids))
    }
}
