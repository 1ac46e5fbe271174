//! One use of an aggregate function in a query.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::custom::ErasedAggregate;
use crate::data::{Float, Order, Registered};
use crate::error::{Error, Result};
use crate::expr::tree::{Expr, SortKey};

/// What an aggregate computes, with any constant arguments.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AggregateFunction {
    /// Counts rows if it has no argument.
    Count,
    CountIf,
    Sum,
    Avg,
    Product,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    BoolAnd,
    BoolOr,
    Statistic(Statistic),
    Quantile(Quantiles),
    /// The median absolute deviation.
    Mad,
    Mode,
    /// A list of the `k` most frequent values.
    MostFrequent {
        k: usize,
    },
    /// A list of how many rows have each number from 0 up.
    BinCounts,
    Histogram,
    Entropy,
    First,
    Last,
    AnyValue,
    /// The first argument where the second is least, or greatest.
    Arg {
        greatest: bool,
        keep_null: bool,
    },
    /// A list of the first argument where the last one has its `n` least values, or greatest.
    Top {
        greatest: bool,
        n: usize,
    },
    List,
    StringAgg {
        separator: String,
    },
    ApproxCountDistinct,
    Custom(Registered<dyn ErasedAggregate>),
}

/// A function of the moments of one column, or of two: `y`, then `x`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Statistic {
    VarSamp,
    VarPop,
    StddevSamp,
    StddevPop,
    Sem,
    Skewness,
    Kurtosis,
    KurtosisPop,
    Corr,
    CovarSamp,
    CovarPop,
    RegrCount,
    RegrAvgx,
    RegrAvgy,
    RegrSxx,
    RegrSyy,
    RegrSxy,
    RegrSlope,
    RegrIntercept,
    RegrR2,
    /// With what each addition rounds off kept aside.
    KahanSum,
    KahanAvg,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Quantiles {
    pub method: QuantileMethod,
    /// From -1 to 1. A negative one counts down from the greatest value.
    pub fractions: Vec<Float>,
    /// Whether the result is a list. If not, there is one fraction.
    pub list: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum QuantileMethod {
    Continuous,
    Discrete,
    /// The lower of the two values that `Continuous` lies between.
    Lower,
    Approximate,
}

impl AggregateFunction {
    /// Whether the order of a group's rows can change the result, and not only settle a tie.
    pub fn is_order_sensitive(&self) -> bool {
        matches!(
            self,
            Self::First | Self::Last | Self::AnyValue | Self::List | Self::StringAgg { .. } | Self::Custom(_)
        )
    }

    /// Whether the order of a group's rows can change the result at all.
    pub fn sees_order(&self) -> bool {
        self.is_order_sensitive() || matches!(self, Self::Arg { .. } | Self::Top { .. }) || self.favours_earlier()
    }

    /// Whether it ranks values by their frequency, and a tie by which came first.
    pub fn favours_earlier(&self) -> bool {
        matches!(self, Self::Mode | Self::MostFrequent { .. })
    }

    /// Whether the state is the group's values themselves, and so grows with its rows.
    pub fn is_holistic(&self) -> bool {
        match self {
            Self::Quantile(quantiles) => quantiles.method != QuantileMethod::Approximate,
            Self::Mad
            | Self::Mode
            | Self::MostFrequent { .. }
            | Self::Histogram
            | Self::Entropy
            | Self::Top { .. }
            | Self::List
            | Self::StringAgg { .. } => true,
            _ => false,
        }
    }

    /// Whether DISTINCT makes no difference.
    pub fn ignores_duplicates(&self) -> bool {
        use AggregateFunction::*;
        matches!(self, Min | Max | BitAnd | BitOr | BoolAnd | BoolOr | ApproxCountDistinct)
    }

    pub fn name(&self) -> String {
        let name = match self {
            Self::Statistic(statistic) => return snake_case(statistic),
            Self::Quantile(quantiles) => match quantiles.method {
                _ if quantiles.is_median() => "median",
                QuantileMethod::Continuous => "quantile_cont",
                QuantileMethod::Discrete => "quantile_disc",
                QuantileMethod::Lower => "reservoir_quantile",
                QuantileMethod::Approximate => "approx_quantile",
            },
            Self::Arg { greatest: false, keep_null: true } => "arg_min_null",
            Self::Arg { greatest: true, keep_null: true } => "arg_max_null",
            Self::Arg { greatest: false, .. } | Self::Top { greatest: false, .. } => "arg_min",
            Self::Arg { .. } | Self::Top { .. } => "arg_max",
            Self::MostFrequent { .. } => "approx_top_k",
            Self::StringAgg { .. } => "string_agg",
            Self::Custom(custom) => &custom.name,
            plain => return snake_case(plain),
        };
        name.into()
    }

    fn constant_sql(&self) -> Option<String> {
        match self {
            Self::Quantile(quantiles) if !quantiles.is_median() => {
                let fractions: Vec<_> = quantiles.fractions.iter().map(|fraction| fraction.get().to_string()).collect();
                Some(if quantiles.list { format!("[{}]", fractions.join(", ")) } else { fractions.concat() })
            }
            Self::Top { n, .. } | Self::MostFrequent { k: n } => Some(n.to_string()),
            Self::StringAgg { separator } => Some(format!("'{}'", separator.replace('\'', "''"))),
            _ => None,
        }
    }
}

/// The name of a variant with no fields, as SQL spells it.
fn snake_case(variant: &dyn std::fmt::Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

impl Quantiles {
    pub fn median() -> Self {
        Self { method: QuantileMethod::Continuous, fractions: vec![Float::new(0.5)], list: false }
    }

    /// Counts from the other end. Since 0 has no sign, from the top it is 1.
    fn reverse(&mut self) {
        for fraction in &mut self.fractions {
            *fraction = Float::new(if fraction.get() == 0.0 { 1.0 } else { -fraction.get() });
        }
    }

    fn is_median(&self) -> bool {
        matches!(self.method, QuantileMethod::Continuous | QuantileMethod::Discrete)
            && !self.list
            && self.fractions == [Float::new(0.5)]
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    pub args: Vec<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    /// The order in which the function sees a group's rows. Empty if it makes no difference.
    pub order_by: Vec<SortKey>,
    pub data_type: DataType,
}

impl AggregateCall {
    /// A call with no DISTINCT, FILTER or ORDER BY.
    pub fn new(function: AggregateFunction, args: Vec<Expr>, data_type: DataType) -> Self {
        Self { function, args, distinct: false, filter: None, order_by: Vec::new(), data_type }
    }

    /// `count(*)`.
    pub fn count_rows() -> Self {
        Self::new(AggregateFunction::Count, Vec::new(), DataType::Int64)
    }

    /// Obeys an `ORDER BY` inside the call, which was written with these `args`.
    pub fn set_order(&mut self, order_by: &[SortKey], args: &[Expr]) -> Result<()> {
        use AggregateFunction::*;
        match (&mut self.function, order_by.first()) {
            // Each step of a sum of doubles rounds.
            (Sum | Avg | Product, _) if self.args[0].data_type().is_floating() => self.order_by = order_by.to_vec(),
            (Quantile(quantiles), Some(key)) if key.order.descending && key.expr == args[0] => quantiles.reverse(),
            (Quantile(quantiles), Some(key)) if key.order.descending && !quantiles.is_median() => {
                return Err(Error::unsupported("a quantile in descending order of anything but its argument"));
            }
            (function, _) if function.sees_order() => self.order_by = order_by.to_vec(),
            _ => {}
        }
        Ok(())
    }

    /// The call as SQL, with its expressions as `format` gives them.
    pub fn to_sql(&self, format: &dyn Fn(&Expr) -> String) -> String {
        let args: Vec<_> = self.args.iter().map(format).chain(self.function.constant_sql()).collect();
        let args = if args.is_empty() { "*".into() } else { args.join(", ") };
        let mut sql = format!("{}({}{args}", self.function.name(), if self.distinct { "DISTINCT " } else { "" });
        for (at, key) in self.order_by.iter().enumerate() {
            sql += if at == 0 { " ORDER BY " } else { ", " };
            sql += &format(&key.expr);
            sql += if key.order.descending { " DESC" } else { "" };
            sql += if key.order.nulls_first { " NULLS FIRST" } else { "" };
        }
        match &self.filter {
            Some(filter) => format!("{sql}) FILTER (WHERE {})", format(filter)),
            None => sql + ")",
        }
    }

    /// The order in which the caller must feed a group's rows to an [`Accumulator`](super::Accumulator).
    /// It is empty for a function that keeps one row, which compares the keys itself.
    pub fn required_order(&self) -> Vec<SortKey> {
        use AggregateFunction::*;
        match &self.function {
            First | Last | AnyValue | Arg { .. } => Vec::new(),
            Top { greatest, .. } => {
                let order = Order { descending: *greatest, nulls_first: false };
                std::iter::once(SortKey { expr: self.args[1].clone(), order }).chain(self.order_by.clone()).collect()
            }
            _ => self.order_by.clone(),
        }
    }

    /// Every expression that the call reads from a row.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.args.iter().chain(&self.filter).chain(self.order_by.iter().map(|key| &key.expr))
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.args.iter_mut().chain(&mut self.filter).chain(self.order_by.iter_mut().map(|key| &mut key.expr))
    }
}
