//! The window function `fill`, as arithmetic on the points that `lag` and `lead` find.

use arrow::datatypes::DataType;

use super::binder::Binder;
use super::cast::convert;
use super::sample::double;
use super::window::Window;
use crate::aggregate::WindowFunction;
use crate::data::types::{self, INTERVAL};
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr, call};
use crate::plan::{bigint, is_null, not, null, only_if};

impl Binder<'_> {
    /// A NULL lies on the line through the known values on its two sides, or at an end, through the nearest two.
    pub fn fill(&mut self, value: Expr, window: &Window) -> Result<Expr> {
        let [key] = &window.order_by[..] else { return Err(Error::invalid("fill needs exactly one key in ORDER BY")) };
        let (value, x) = (self.reusable(value)?, units(key.expr.clone())?);
        let is_placed = call("isfinite", vec![x.clone()])?;
        let is_known = Expr::And(vec![is_placed.clone(), not(is_null(value.clone()))]);
        let point = only_if(is_known, call("row", vec![x.clone(), value.clone()])?);
        let [second_last, last, next, second_next] = [-2, -1, 1, 2].map(|offset| {
            let (value, default) = (point.clone(), null(point.data_type()));
            let shift =
                WindowFunction::Shift { value, offset: bigint(offset), default, backward: false, ignore_nulls: true };
            self.windowed("fill", shift, window)
        });
        let is_between = Expr::And(vec![not(is_null(last.clone())), not(is_null(next.clone()))]);
        let from = call("if", vec![is_null(next.clone()), second_last, last.clone()])?;
        let from = self.as_column(Expr::Coalesce(vec![from, next.clone(), last.clone()]));
        let to = call("if", vec![is_null(last.clone()), second_next, next.clone()])?;
        let to = self.as_column(Expr::Coalesce(vec![to, last, next]));

        let part = |point: &Expr, at| call("struct_extract", vec![point.clone(), bigint(at)]);
        let (start, start_x) = (part(&from, 2)?, part(&from, 1)?);
        let rise = call("-", vec![units(part(&to, 2)?)?, units(start.clone())?])?;
        let run = call("-", vec![part(&to, 1)?, start_x.clone()])?;
        let change = call("/", vec![call("*", vec![call("-", vec![x, start_x])?, rise])?, run.clone()])?;
        let is_one_point = expr::compare(Comparison::Equal, run, double(0.0))?;
        let filled = call("if", vec![is_one_point, start.clone(), moved(start, change, is_between)?])?;
        Ok(Expr::Coalesce(vec![value, only_if(is_placed, filled)]))
    }
}

/// A DOUBLE that counts the least steps of the value's type, if it has any.
fn units(value: Expr) -> Result<Expr> {
    let count = match value.data_type() {
        exact if let Some((_, scale @ 1..)) = types::decimal_digits(&exact) => call(
            "round",
            vec![call("*", vec![convert(value, &DataType::Float64)?, double(10f64.powi(scale.into()))])?],
        )?,
        number if number.is_numeric() || number.is_null() => value,
        DataType::Date32 => {
            call("try", vec![call("-", vec![value, convert(Expr::text("1970-01-01"), &DataType::Date32)?])?])?
        }
        time if time.is_temporal() && time != INTERVAL => call("try", vec![call("epoch_us", vec![value])?])?,
        other => {
            return Err(Error::invalid(format!("fill takes numbers, dates and times, not {}", types::name(&other))));
        }
    };
    convert(count, &DataType::Float64)
}

/// `start` and so many [`units`], or NULL if its type cannot hold that. As in DuckDB, a fraction of a unit is cut
/// off between two points, and rounded beyond them.
fn moved(start: Expr, change: Expr, is_between: Expr) -> Result<Expr> {
    let to = start.data_type();
    let whole = |cut: &str, count: Expr| {
        call("if", vec![is_between.clone(), call(cut, vec![count.clone()])?, call("round", vec![count])?])
    };
    let result = if to.is_floating() || to.is_null() {
        call("+", vec![start, change])?
    } else if to.is_numeric() {
        let scale = types::decimal_digits(&to).map_or(0, |digits| digits.1);
        let count = whole("trunc", call("+", vec![units(start)?, change])?)?;
        call("/", vec![count, double(10f64.powi(scale.into()))])?
    } else if to == DataType::Date32 {
        call("+", vec![start, convert(whole("floor", change)?, &DataType::Int32)?])?
    } else {
        call("+", vec![start, call("to_microseconds", vec![convert(whole("floor", change)?, &DataType::Int64)?])?])?
    };
    if to.is_null() { Ok(null(to)) } else { call("try", vec![convert(result, &to)?]) }
}
