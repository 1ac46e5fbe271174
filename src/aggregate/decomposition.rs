//! The states that each function needs, and how its result follows from them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;

use super::bins::BinCounter;
use super::call::AggregateFunction::*;
use super::call::{AggregateCall, AggregateFunction, Statistic};
use super::collect::{self, Collect};
use super::custom::ErasedAggregate;
use super::extreme::Extreme;
use super::holistic;
use super::moments::{self, Compensated, Pair, Shape, Spread, moments};
use super::pick::{Choice, Pick};
use super::sketch::{DistinctCounter, QuantileEstimator};
use super::state::{State, restrict};
use super::totals::{self, ExactSum, Fold, Operation, RowCount, SkipCount};
use super::words::Words;
use crate::data::Order;
use crate::data::types::{BLOB, INTERVAL, TEXT};
use crate::error::Result;
use crate::expr::tree::Expr;

/// Describes a state. Calls that need equal ones share it.
#[derive(Debug, Clone, PartialEq)]
pub struct StateSpec {
    kind: Kind,
    pub args: Vec<Expr>,
    /// A row counts only if none of these is NULL, and it passes the filter.
    pub required: Vec<Expr>,
    pub filter: Option<Expr>,
}

#[derive(Debug, Clone, PartialEq)]
enum Kind {
    RowCount,
    SkipCount,
    ExactSum {
        part: usize,
    },
    Fold(Operation),
    /// One row after another, with no partial results.
    OrderedFold(Operation),
    Extreme {
        is_greatest: bool,
    },
    Spread,
    Shape,
    Compensated,
    Pair,
    Pick(Choice),
    Collect {
        limit: Option<usize>,
    },
    Object(AggregateFunction),
}

impl StateSpec {
    /// The states of a call, in the order that [`result`] takes their columns.
    pub fn of_call(call: &AggregateCall) -> Vec<Self> {
        let with = |kind, args: &[Expr], required: &[Expr]| Self {
            kind,
            args: args.to_vec(),
            required: required.to_vec(),
            filter: call.filter.clone(),
        };
        let args = call.args.as_slice();
        let strict = |kind| with(kind, args, args);
        let input = args.first().map_or(DataType::Null, Expr::data_type);
        let of_doubles = if call.order_by.is_empty() { Kind::Fold } else { Kind::OrderedFold };
        let sum = |part| strict(if input.is_floating() { of_doubles(Operation::Add) } else { Kind::ExactSum { part } });
        let rows = Self { kind: Kind::RowCount, args: Vec::new(), required: Vec::new(), filter: None };
        let skipped = with(Kind::SkipCount, &[], args);
        vec![match &call.function {
            Count if args.is_empty() && call.filter.is_none() => rows,
            Count => return vec![rows, skipped],
            Avg if input == INTERVAL => return vec![rows, skipped, sum(0), sum(1), sum(2)],
            Avg => return vec![rows, skipped, sum(0)],
            Sum | CountIf => sum(0),
            Product => strict(of_doubles(Operation::Multiply)),
            Min | BoolAnd if Words::suit(&input) => strict(Kind::Fold(Operation::Min)),
            Max | BoolOr if Words::suit(&input) => strict(Kind::Fold(Operation::Max)),
            Min | Max if matches!(input, TEXT | BLOB) => strict(Kind::Extreme { is_greatest: call.function == Max }),
            Min | Max | BoolAnd | BoolOr => {
                let order = Order { descending: matches!(call.function, Max | BoolOr), nulls_first: false };
                strict(Kind::Pick(Choice { keys: vec![(0, order)], later_wins_tie: false }))
            }
            BitAnd => strict(Kind::Fold(Operation::And)),
            BitOr => strict(Kind::Fold(Operation::Or)),
            BitXor => strict(Kind::Fold(Operation::Xor)),
            Statistic(statistic) if statistic.is_bivariate() => strict(Kind::Pair),
            Statistic(Statistic::Skewness | Statistic::Kurtosis | Statistic::KurtosisPop) => strict(Kind::Shape),
            Statistic(Statistic::KahanSum | Statistic::KahanAvg) => strict(Kind::Compensated),
            Statistic(_) => strict(Kind::Spread),
            First | Last | AnyValue | Arg { .. } => {
                let required = match call.function {
                    First | Last => &[],
                    Arg { keep_null: true, .. } => &args[1..],
                    _ => args,
                };
                let keys = call.order_by.iter().map(|key| key.expr.clone());
                with(Kind::Pick(choice(call)), &args.iter().cloned().chain(keys).collect::<Vec<_>>(), required)
            }
            List => with(Kind::Collect { limit: None }, args, &[]),
            Top { n, .. } => with(Kind::Collect { limit: Some(*n) }, &args[..1], args),
            Custom(_) => with(Kind::Object(call.function.clone()), args, &[]),
            function if function.is_holistic() => strict(Kind::Collect { limit: None }),
            sketch => strict(Kind::Object(sketch.clone())),
        }]
    }

    pub fn state(&self) -> Box<dyn State> {
        let types: Vec<_> = self.args.iter().map(Expr::data_type).collect();
        match &self.kind {
            Kind::RowCount => Box::new(RowCount),
            Kind::SkipCount => Box::<SkipCount>::default(),
            Kind::ExactSum { part } => Box::new(ExactSum::new(*part)),
            Kind::Fold(operation) | Kind::OrderedFold(operation) => Box::new(Fold {
                operation: *operation,
                data_type: types[0].clone(),
                is_ordered: matches!(self.kind, Kind::OrderedFold(_)),
            }),
            Kind::Extreme { is_greatest } => Box::new(Extreme::new(*is_greatest, types[0].clone())),
            Kind::Spread => moments::<Spread, _, _>(),
            Kind::Shape => moments::<Shape, _, _>(),
            Kind::Compensated => moments::<Compensated, _, _>(),
            Kind::Pair => moments::<Pair, _, _>(),
            Kind::Pick(choice) => Box::new(Pick::new(choice.clone(), types)),
            Kind::Collect { limit } => Box::new(Collect::new(types[0].clone(), *limit)),
            Kind::Object(function) => object(function, &self.args).state(),
        }
    }
}

/// Ranks rows by the call's second argument, if it has one, then by its ORDER BY.
fn choice(call: &AggregateCall) -> Choice {
    let last = call.function == Last;
    let own = match call.function {
        Arg { greatest, .. } => Some(Order { descending: greatest, nulls_first: false }),
        _ => None,
    };
    let written = call.order_by.iter().map(|key| key.order);
    let written =
        written.map(|order| Order { descending: order.descending != last, nulls_first: order.nulls_first != last });
    Choice { keys: (1..).zip(own.into_iter().chain(written)).collect(), later_wins_tie: last }
}

fn object(function: &AggregateFunction, args: &[Expr]) -> Arc<dyn ErasedAggregate> {
    match function {
        Custom(custom) => custom.code.clone(),
        Quantile(quantiles) => Arc::new(QuantileEstimator { quantiles: quantiles.clone(), input: args[0].data_type() }),
        BinCounts => Arc::new(BinCounter),
        _ => Arc::new(DistinctCounter),
    }
}

/// A call's result, from the columns of its states.
pub fn result(call: &AggregateCall, states: &[ArrayRef]) -> Result<ArrayRef> {
    let input = call.args.first().map_or(DataType::Null, Expr::data_type);
    Ok(match &call.function {
        Count => Arc::new(totals::count(states)),
        Sum | CountIf => totals::sum(&states[0], &input, &call.data_type)?,
        Avg => totals::average(&totals::count(&states[..2]), &states[2..], &input)?,
        Statistic(statistic) => moments::statistic(*statistic, states),
        Product | BitAnd | BitOr | BitXor | List | Top { .. } => states[0].clone(),
        Min | Max | BoolAnd | BoolOr if Words::suit(&input) || matches!(input, TEXT | BLOB) => states[0].clone(),
        Min | Max | BoolAnd | BoolOr | First | Last | AnyValue | Arg { .. } => {
            restrict(&states[1], states[0].nulls().map(|nulls| nulls.inner().clone()))?
        }
        StringAgg { separator } => collect::join_texts(states[0].as_list(), separator)?,
        function if function.is_holistic() => holistic::of_lists(call, states[0].as_list())?,
        function => object(function, &call.args).results(&states[0], &function.name(), &call.data_type)?,
    })
}
