//! `ORDER BY` inside a window function, as in `rank(ORDER BY price) OVER (ORDER BY day)`.
//!
//! The function then sees the rows of its frame, in that order. Where the frame is the whole partition, this is an
//! ordinary window, and `first_value` and `last_value` are aggregates. The others read a list of the frame's rows,
//! and so take as long as the frames are large.

use arrow::datatypes::DataType;

use super::binder::Binder;
use super::window::Window;
use crate::aggregate::{self, AggregateCall, Frame, FrameBound, FrameExclusion, FrameUnit, WindowFunction};
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr, SortKey, call};
use crate::plan::{bigint, is_null, not, only_if};

/// The rows of a frame that count, in the call's order.
struct Rows<'a> {
    name: &'a str,
    window: Window,
    keys: Vec<SortKey>,
    filter: Option<Expr>,
}

fn is_whole_partition(Window { order_by, frame, .. }: &Window) -> bool {
    let all_are_peers = order_by.is_empty() && frame.unit != FrameUnit::Rows;
    let is_edge =
        |bound: &FrameBound| *bound == FrameBound::Unbounded || all_are_peers && *bound == FrameBound::CurrentRow;
    is_edge(&frame.start) && is_edge(&frame.end) && frame.exclusion == FrameExclusion::NoOthers
}

fn plus(left: Expr, right: Expr) -> Result<Expr> {
    call("+", vec![left, right])
}

fn minus(left: Expr, right: Expr) -> Result<Expr> {
    call("-", vec![left, right])
}

fn if_positive(count: &Expr, then: Expr, otherwise: Expr) -> Result<Expr> {
    call("if", vec![expr::compare(Comparison::Greater, count.clone(), bigint(0))?, then, otherwise])
}

/// Positions start at 1, and any other gives NULL.
fn item(list: Expr, position: Expr) -> Result<Expr> {
    call("list_extract", vec![list, call("greatest", vec![position, bigint(0)])?])
}

impl Binder<'_> {
    pub fn ordered(
        &mut self,
        name: &str,
        function: WindowFunction,
        keys: Vec<SortKey>,
        window: Window,
    ) -> Result<Expr> {
        use Comparison::{Less, LessOrEqual};
        use WindowFunction::*;
        let ranks = matches!(function, Rank | DenseRank | PercentRank | CumeDist);
        let order_by = if ranks { keys.clone() } else { [&keys[..], &window.order_by].concat() };
        let frame = Frame { end: FrameBound::Unbounded, ..Frame::default() };
        let sorted = Window { partition_by: window.partition_by.clone(), order_by, frame };
        if is_whole_partition(&window) {
            return Ok(self.windowed(name, function, &sorted));
        }
        let filter = match &function {
            Shift { value, ignore_nulls: true, .. } | Nth { value, ignore_nulls: true, .. } => {
                Some(not(is_null(value.clone())))
            }
            _ => None,
        };
        let mut rows = Rows { name, window, keys, filter };
        if let Nth { value, n, backward, .. } = function {
            return match n == bigint(1) {
                true => self.of_frame(&rows, if backward { "last" } else { "first" }, vec![value]),
                false => item(self.of_frame(&rows, "list", vec![value])?, n),
            };
        }
        // The row's place in the whole partition, by which it can be compared with those of the frame.
        let place = self.windowed(name, if ranks { Rank } else { RowNumber }, &sorted);
        rows.keys = vec![SortKey { expr: place.clone(), order: Default::default() }];
        let size = self.of_frame(&rows, "count", vec![])?;
        let places = self.of_frame(&rows, "list", vec![place.clone()])?;
        let count = |op| {
            let mut test = |mut others: Vec<Expr>| expr::compare(op, others.remove(0), place.clone());
            let passing = expr::call_with_lambda("list_filter", vec![places.clone()], 0, &mut test)?;
            Ok::<_, Error>(Expr::Coalesce(vec![call("length", vec![passing])?, bigint(0)]))
        };
        let share = |part: Expr, all: Expr| if_positive(&all, call("/", vec![part, all.clone()])?, bigint(0));
        match function {
            RowNumber | Rank => plus(count(Less)?, bigint(1)),
            PercentRank => share(count(Less)?, minus(size, bigint(1))?),
            CumeDist => share(count(LessOrEqual)?, size),
            Ntile { buckets } => {
                let before = self.as_column(call("least", vec![count(Less)?, minus(size.clone(), bigint(1))?])?);
                bucket(before, size, buckets)
            }
            Shift { value, offset, default, backward, .. } => {
                let offset = if backward { call("-", vec![offset])? } else { offset };
                let from = if_positive(&offset, count(LessOrEqual)?, plus(count(Less)?, bigint(1))?)?;
                let at = self.as_column(plus(from, offset.clone())?);
                let is_outside =
                    Expr::Or(vec![expr::compare(Less, at.clone(), bigint(1))?, expr::compare(Less, size, at.clone())?]);
                let otherwise = Box::new(item(self.of_frame(&rows, "list", vec![value.clone()])?, at)?);
                let stays = expr::compare(Comparison::Equal, offset, bigint(0))?;
                Ok(Expr::Case { branches: vec![(stays, value), (is_outside, default)], otherwise })
            }
            _ => Err(Error::unsupported(format!("ORDER BY inside {name}, over less than a whole partition,"))),
        }
    }

    fn of_frame(&mut self, rows: &Rows, function: &str, args: Vec<Expr>) -> Result<Expr> {
        let mut call = AggregateCall { filter: rows.filter.clone(), ..aggregate::call(function, args.clone())? };
        call.set_order(&rows.keys, &args)?;
        Ok(self.windowed(rows.name, WindowFunction::Aggregate(call), &rows.window))
    }
}

/// `ntile` for the row with so many `before` it. The rows that are left over go to the first buckets, one each.
fn bucket(before: Expr, size: Expr, buckets: Expr) -> Result<Expr> {
    let failure = call("error", vec![Expr::text("ntile needs at least one bucket")])?;
    let is_bad = expr::compare(Comparison::Less, buckets.clone(), bigint(1))?;
    let buckets = call("if", vec![is_bad, expr::cast(failure, &DataType::Int64, false)?, buckets])?;
    let (rows, larger) = (call("//", vec![size.clone(), buckets.clone()])?, call("%", vec![size.clone(), buckets])?);
    let larger_rows = plus(rows.clone(), bigint(1))?;
    let left = minus(call("*", vec![larger.clone(), larger_rows.clone()])?, before.clone())?;
    let (early, late) =
        (call("//", vec![before.clone(), larger_rows])?, call("//", vec![minus(before, larger)?, rows])?);
    Ok(only_if(
        expr::compare(Comparison::Greater, size, bigint(0))?,
        plus(if_positive(&left, early, late)?, bigint(1))?,
    ))
}
