//! Window functions, their windows and their frames.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, Ident, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType};

use super::binder::{Binder, Clause};
use super::cast::convert;
use super::deferred::Deferred;
use super::function;
use super::location::{Locate, refuse};
use super::syntax::Parts;
use crate::aggregate::{self, Formula, Frame, FrameBound, FrameExclusion, FrameUnit, WindowCall, WindowFunction};
use crate::data::Value;
use crate::data::types::{HUGEINT, INTERVAL, TEXT};
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr, Function, SortKey};
use crate::plan::{bigint, null};

/// A bound `OVER (…)`.
#[derive(Clone)]
pub struct Window {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub frame: Frame,
}

impl Binder<'_> {
    pub fn window(&mut self, name: &str, written: &ast::Function, over: &WindowType) -> Result<Expr> {
        let clause = self.frame().clause;
        if !clause.windows {
            return Err(clause.refuse("a window function"));
        }
        let inside = Clause { aggregates: clause.aggregates, ..Clause::plain("a window function") };
        self.in_clause(inside, |binder| {
            let window = binder.over(over)?;
            binder.window_call(name, written, window)
        })
    }

    /// The column of one function's results. Equal calls share it.
    pub fn windowed(&mut self, name: &str, function: WindowFunction, window: &Window) -> Expr {
        use WindowFunction::*;
        let (data_type, source) = match &function {
            Shift { value, .. } | Nth { value, .. } => (value.data_type(), Some(value)),
            Aggregate(call) => (call.data_type.clone(), call.args.first()),
            PercentRank | CumeDist => (DataType::Float64, None),
            RowNumber | Rank | DenseRank | Ntile { .. } => (DataType::Int64, None),
        };
        let collation = source.and_then(expr::collation_of).map(String::from);
        let Window { partition_by, order_by, frame } = window.clone();
        let call = WindowCall { function, frame, data_type: data_type.clone() };
        let is_same = |known: &Deferred| match known {
            Deferred::Window { partition_by: by, order_by: order, call: same } => {
                (by, order, same) == (&partition_by, &order_by, &call)
            }
            _ => false,
        };
        let known = self.frame().pending.iter().find(|(_, known)| is_same(known)).map(|(id, _)| id);
        let id = known.unwrap_or_else(|| self.names.fresh(format!("{name}()")));
        expr::marked(self.defer(id, data_type, Deferred::Window { partition_by, order_by, call }), collation.as_deref())
    }

    fn over(&mut self, over: &WindowType) -> Result<Window> {
        let known = self.frame().windows.len();
        let mut spec = match over {
            WindowType::NamedWindow(name) => self.named_window(name, known)?,
            WindowType::WindowSpec(spec) => self.complete(spec.clone(), known)?,
        };
        let exclusion = take_exclusion(&mut spec);
        let partition_by = self.exprs(&spec.partition_by)?.into_iter().map(expr::own_key).collect();
        let mut order_by = self.sort_keys(&spec.order_by, None)?;
        let frame = spec.window_frame.map_or(Ok(Frame::default()), |frame| self.window_frame(&frame, &mut order_by))?;
        Ok(Window { partition_by, order_by, frame: Frame { exclusion, ..frame } })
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

    fn window_call(&mut self, name: &str, written: &ast::Function, window: Window) -> Result<Expr> {
        use WindowFunction::*;
        let Parts { args, is_distinct, order_by, ignores_nulls: ignore_nulls } = Parts::of(written)?;
        let is_plain = !is_distinct && written.filter.is_none() && written.within_group.is_empty();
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
            return finish(calls.into_iter().map(|call| self.windowed(name, Aggregate(call), &window)).collect());
        };
        refuse([(!is_plain, &format!("DISTINCT, FILTER or WITHIN GROUP with {name}"))])?;
        let keys = self.sort_keys(order_by, None)?;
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
            ("fill", [value]) if !ignore_nulls => {
                let order_by = if keys.is_empty() { window.order_by } else { keys };
                return self.fill(value.clone(), &Window { order_by, frame: Frame::default(), ..window });
            }
            ("nth_value", [value, n]) => Nth { value: value.clone(), n: count(n)?, backward: false, ignore_nulls },
            _ => {
                return Err(Error::invalid(format!("{name} cannot take these arguments"))
                    .with_hint(format!("call it as {signature}")));
            }
        };
        if ignore_nulls && !matches!(function, Shift { .. } | Nth { .. }) {
            return Err(Error::invalid(format!("{name} cannot take IGNORE NULLS")));
        }
        if keys.is_empty() {
            Ok(self.windowed(name, function, &window))
        } else {
            self.ordered(name, function, keys, window)
        }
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
                let distance = self.expr(offset)?;
                let distance = if distance.is_constant() {
                    Expr::Literal(distance.constant().near(offset)?)
                } else {
                    self.reusable(distance)?
                };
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
    let is_valid = expr::compare(Comparison::GreaterOrEqual, distance.clone(), zero)?;
    let distance = match (distance.is_constant(), unit) {
        (true, _) if is_valid.constant()?.value != Value::Boolean(true) => {
            return Err(Error::invalid(FrameBound::BAD_OFFSET));
        }
        (true, _) => distance,
        (false, FrameUnit::Rows | FrameUnit::Groups) => return Ok(FrameBound::Varying { count: distance, precedes }),
        // A NULL distance, like a NULL key, leaves the row with its peers.
        (false, FrameUnit::Range) => {
            let failure = expr::call("error", vec![Expr::text("a RANGE frame's offset cannot be negative")])?;
            expr::call("if", vec![crate::plan::not(is_valid), failure, distance])?
        }
    };
    match (unit, distance.constant().map(|distance| distance.value)) {
        (FrameUnit::Rows | FrameUnit::Groups, Ok(Value::Integer(count))) => {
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
