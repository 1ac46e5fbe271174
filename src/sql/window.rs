//! Window functions, their windows and their frames.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, Ident, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType};

use super::binder::{Binder, Clause};
use super::cast::convert;
use super::deferred::Deferred;
use super::function;
use super::location::{Locate, refuse};
use super::syntax::Parts;
use crate::aggregate::{
    self, Finish, Formula, Frame, FrameBound, FrameExclusion, FrameUnit, WindowCall, WindowFunction,
};
use crate::data::Value;
use crate::data::types::{HUGEINT, INTERVAL, TEXT};
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr, Function, SortKey};
use crate::plan::{bigint, null};

impl Binder<'_> {
    pub fn window(&mut self, name: &str, written: &ast::Function, over: &WindowType) -> Result<Expr> {
        let clause = self.frame().clause;
        if !clause.windows {
            return Err(clause.refuse("a window function"));
        }
        let inside = Clause { aggregates: clause.aggregates, ..Clause::plain("a window function") };
        let (partition_by, order_by, frame, (functions, finish)) = self.in_clause(inside, |binder| {
            let functions = binder.window_functions(name, written)?;
            let known = binder.frame().windows.len();
            let mut spec = match over {
                WindowType::NamedWindow(name) => binder.named_window(name, known)?,
                WindowType::WindowSpec(spec) => binder.complete(spec.clone(), known)?,
            };
            let exclusion = take_exclusion(&mut spec);
            let (partition_by, mut order_by) =
                (binder.exprs(&spec.partition_by)?, binder.sort_keys(&spec.order_by, None)?);
            let frame =
                spec.window_frame.map_or(Ok(Frame::default()), |frame| binder.window_frame(&frame, &mut order_by))?;
            Ok((partition_by, order_by, Frame { exclusion, ..frame }, functions))
        })?;
        let set_aside = |(function, data_type): (WindowFunction, DataType)| {
            let call = WindowCall { function, frame: frame.clone(), data_type: data_type.clone() };
            let is_same = |known: &Deferred| match known {
                Deferred::Window { partition_by: by, order_by: order, call: same } => {
                    (by, order, same) == (&partition_by, &order_by, &call)
                }
                _ => false,
            };
            let known = self.frame().pending.iter().find(|(_, known)| is_same(known)).map(|(id, _)| id);
            let id = known.unwrap_or_else(|| self.names.fresh(format!("{name}()")));
            let (partition_by, order_by) = (partition_by.clone(), order_by.clone());
            self.defer(id, data_type, Deferred::Window { partition_by, order_by, call })
        };
        finish(functions.into_iter().map(set_aside).collect())
    }

    /// One of the first `known` windows of the `WINDOW` clause. A window may build only on an earlier one.
    fn named_window(&mut self, name: &Ident, known: usize) -> Result<WindowSpec> {
        let windows = &self.frame().windows[..known];
        let at = windows.iter().position(|window| window.0.value.eq_ignore_ascii_case(&name.value));
        let at = at.ok_or_else(|| Error::invalid(format!("there is no window named {name}")).near(name))?;
        match windows[at].1.clone() {
            NamedWindowExpr::NamedWindow(other) => self.named_window(&other, at),
            NamedWindowExpr::WindowSpec(spec) => self.complete(spec, at),
        }
    }

    /// With what it takes from the window that it names.
    fn complete(&mut self, spec: WindowSpec, known: usize) -> Result<WindowSpec> {
        let Some(name) = &spec.window_name else { return Ok(spec) };
        let base = self.named_window(name, known)?;
        let has_keys = |spec: &WindowSpec| spec.partition_by.iter().any(|key| exclusion(key).is_none());
        let clashes = has_keys(&spec) && has_keys(&base)
            || !spec.order_by.is_empty() && !base.order_by.is_empty()
            || spec.window_frame.is_some() && base.window_frame.is_some();
        if clashes {
            return Err(Error::invalid(format!("a window cannot override a clause of the window {name}")).near(name));
        }
        Ok(WindowSpec {
            window_name: None,
            partition_by: [base.partition_by, spec.partition_by].concat(),
            order_by: [base.order_by, spec.order_by].concat(),
            window_frame: spec.window_frame.or(base.window_frame),
        })
    }

    /// What a call computes, and how its value follows from that.
    fn window_functions(
        &mut self,
        name: &str,
        written: &ast::Function,
    ) -> Result<(Vec<(WindowFunction, DataType)>, Finish)> {
        use WindowFunction::*;
        let Parts { args, is_distinct, order_by, ignores_nulls: ignore_nulls } = Parts::of(written)?;
        let is_plain =
            !is_distinct && order_by.is_empty() && written.filter.is_none() && written.within_group.is_empty();
        let name = match name {
            "first" if is_plain => "first_value",
            "last" if is_plain => "last_value",
            _ => name,
        };
        let Some(Function { signature, .. }) = aggregate::window_function(name) else {
            if !self.is_aggregate(name) {
                let is_scalar = expr::is_function(name);
                return Err(if is_scalar {
                    Error::invalid(format!("{name} cannot take OVER"))
                } else {
                    function::no_function(name)
                });
            }
            let Formula { mut calls, finish } = self.formula(name, written)?;
            // Frames share partial sums, whatever order that adds doubles in.
            calls.iter_mut().filter(|call| !call.function.sees_order()).for_each(|call| call.order_by.clear());
            return Ok((calls.into_iter().map(|call| (Aggregate(call.clone()), call.data_type)).collect(), finish));
        };
        refuse([(!is_plain, &format!("DISTINCT, ORDER BY or FILTER inside {name}"))])?;
        let count = |count: &Expr| convert(count.clone(), &DataType::Int64);
        let function = match (name, self.exprs(args)?.as_slice()) {
            ("row_number", []) => RowNumber,
            ("rank", []) => Rank,
            ("dense_rank" | "rank_dense", []) => DenseRank,
            ("percent_rank", []) => PercentRank,
            ("cume_dist", []) => CumeDist,
            ("ntile", [buckets]) => Ntile { buckets: count(buckets)? },
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let default = rest.get(1).cloned().unwrap_or(null(DataType::Null));
                let to = if value.data_type().is_null() { default.data_type() } else { value.data_type() };
                let default = convert(default, &to)?;
                Shift {
                    value: convert(value.clone(), &to)?,
                    offset: rest.first().map_or(Ok(bigint(1)), count)?,
                    default,
                    backward: name == "lag",
                    ignore_nulls,
                }
            }
            ("first_value" | "last_value", [value]) => {
                Nth { value: value.clone(), n: bigint(1), backward: name == "last_value", ignore_nulls }
            }
            ("nth_value", [value, n]) => Nth { value: value.clone(), n: count(n)?, backward: false, ignore_nulls },
            _ => {
                return Err(Error::invalid(format!("{name} cannot take these arguments"))
                    .with_hint(format!("call it as {signature}")));
            }
        };
        let data_type = match &function {
            Shift { value, .. } | Nth { value, .. } => value.data_type(),
            _ if ignore_nulls => return Err(Error::invalid(format!("{name} cannot take IGNORE NULLS"))),
            PercentRank | CumeDist => DataType::Float64,
            _ => DataType::Int64,
        };
        Ok((vec![(function, data_type)], aggregate::SOLE_RESULT))
    }

    /// A `RANGE` with an offset gives its sort key the type of the bounds.
    fn window_frame(&mut self, written: &ast::WindowFrame, order_by: &mut [SortKey]) -> Result<Frame> {
        use WindowFrameBound::*;
        let ast::WindowFrame { units, start_bound, end_bound } = written;
        let end_bound = end_bound.as_ref().unwrap_or(&CurrentRow);
        if matches!(
            (start_bound, end_bound),
            (Following(None), _)
                | (_, Preceding(None))
                | (Following(_) | CurrentRow, Preceding(_))
                | (Following(_), CurrentRow)
        ) {
            return Err(Error::invalid("the window's frame ends before it starts"));
        }
        let unit = match units {
            WindowFrameUnits::Rows => FrameUnit::Rows,
            WindowFrameUnits::Range => FrameUnit::Range,
            WindowFrameUnits::Groups => FrameUnit::Groups,
        };
        let mut bound = |bound: &WindowFrameBound| match bound {
            CurrentRow => Ok(FrameBound::CurrentRow),
            Preceding(None) | Following(None) => Ok(FrameBound::Unbounded),
            Preceding(Some(offset)) | Following(Some(offset)) => {
                let distance = Expr::Literal(self.constant(offset, "a frame's offset")?);
                frame_bound(unit, distance, matches!(bound, Preceding(_)), order_by).near(offset)
            }
        };
        let mut bounds = [bound(start_bound)?, bound(end_bound)?];
        let mut keys: Vec<_> = bounds
            .iter_mut()
            .filter_map(|bound| if let FrameBound::Key(key) = bound { Some(key) } else { None })
            .collect();
        if !keys.is_empty() {
            keys.push(&mut order_by[0].expr);
            let unified = expr::unify(keys.iter().map(|key| (**key).clone()).collect())?;
            keys.into_iter().zip(unified).for_each(|(key, unified)| *key = unified);
        }
        let [start, end] = bounds;
        Ok(Frame { unit, start, end, exclusion: FrameExclusion::NoOthers })
    }
}

/// What a key of `PARTITION BY` says, if [`super::desugar`] has put it there for an `EXCLUDE`.
fn exclusion(key: &ast::Expr) -> Option<FrameExclusion> {
    let ast::Expr::Identifier(Ident { value, quote_style: Some(super::token_tree::INTERNAL), .. }) = key else {
        return None;
    };
    Some(match value.as_str() {
        "row" => FrameExclusion::CurrentRow,
        "group" => FrameExclusion::Group,
        "ties" => FrameExclusion::Ties,
        _ => FrameExclusion::NoOthers,
    })
}

fn take_exclusion(spec: &mut WindowSpec) -> FrameExclusion {
    let found = spec.partition_by.iter().find_map(exclusion);
    spec.partition_by.retain(|key| exclusion(key).is_none());
    found.unwrap_or(FrameExclusion::NoOthers)
}

fn frame_bound(unit: FrameUnit, distance: Expr, precedes: bool, order_by: &[SortKey]) -> Result<FrameBound> {
    let distance = match (unit, order_by) {
        (FrameUnit::Rows | FrameUnit::Groups, _) => convert(distance, &DataType::Int64)?,
        (_, [key]) if distance.data_type() == TEXT => {
            convert(distance, &if key.expr.data_type().is_temporal() { INTERVAL } else { key.expr.data_type() })?
        }
        (_, [_]) => distance,
        _ => return Err(Error::invalid("a RANGE with an offset needs exactly one key in the window's ORDER BY")),
    };
    let zero =
        if distance.data_type() == INTERVAL { Expr::literal(Value::Interval(0, 0, 0), INTERVAL) } else { bigint(0) };
    if expr::compare(Comparison::GreaterOrEqual, distance.clone(), zero)?.constant()?.value != Value::Boolean(true) {
        return Err(Error::invalid("a frame's offset cannot be negative or NULL"));
    }
    match (unit, distance.constant()?.value) {
        (FrameUnit::Rows | FrameUnit::Groups, Value::Integer(count)) => {
            Ok(FrameBound::Offset(if precedes { -count } else { count } as i64))
        }
        _ => {
            // A key near the end of its type must not overflow.
            let key = match order_by[0].expr.data_type() {
                DataType::UInt64 => convert(order_by[0].expr.clone(), &HUGEINT)?,
                narrow if narrow.is_integer() => convert(order_by[0].expr.clone(), &DataType::Int64)?,
                _ => order_by[0].expr.clone(),
            };
            expr::call(if precedes == order_by[0].order.descending { "+" } else { "-" }, vec![key, distance])
                .map(FrameBound::Key)
        }
    }
}
