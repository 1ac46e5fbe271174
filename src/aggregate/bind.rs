//! Chooses an aggregate's overload: its casts, constant arguments and result type, as DuckDB does.

use arrow::datatypes::DataType;

use super::call::AggregateFunction::*;
use super::call::{AggregateCall, AggregateFunction, QuantileMethod, Quantiles, Statistic};
use super::custom::CustomAggregate;
use super::table::{self, Binding};
use crate::data::Value;
use crate::data::types::{self, HUGEINT, INTERVAL, TEXT, TIMESTAMP};
use crate::error::{Error, Result};
use crate::expr::coerce;
use crate::expr::tree::Expr;

/// The most values that `min(x, n)` and its kin may ask for.
const MOST_TOP_VALUES: i128 = 1_000_000;

/// Binds the aggregate of this lowercase name. `count(*)` has no arguments.
pub fn call(name: &str, args: Vec<Expr>) -> Result<AggregateCall> {
    let (entry, binding) =
        table::find(name).ok_or_else(|| Error::invalid(format!("there is no aggregate function '{name}'")))?;
    let arguments = Arguments { name, signature: entry.signature, args };
    match binding {
        Binding::Plain(function) => arguments.plain(function.clone()),
        Binding::Statistic(statistic) => arguments.statistic(*statistic),
        Binding::Median => arguments.median(),
        Binding::Quantile(method) => arguments.quantile(*method),
        Binding::MostFrequent => arguments.most_frequent(),
        Binding::StringAgg => arguments.string_agg(),
        Binding::Derived(..) => Err(arguments.mismatch()),
    }
}

pub fn custom_call(custom: &CustomAggregate, args: Vec<Expr>) -> Result<AggregateCall> {
    let args = args.into_iter().map(coerce::without_json).collect::<Result<Vec<_>>>()?;
    let types: Vec<_> = args.iter().map(Expr::data_type).collect();
    let data_type = custom.code.result_type(&types).map_err(|error| error.within(&custom.name))?;
    if !types::is_sql(&data_type) {
        return Err(Error::invalid(format!("{} returns {data_type}, which is none of SQL's types", custom.name))
            .with_hint("return a type that a result can have, such as Utf8View for text"));
    }
    Ok(AggregateCall::new(AggregateFunction::Custom(custom.clone()), args, data_type))
}

struct Arguments<'a> {
    name: &'a str,
    signature: &'a str,
    args: Vec<Expr>,
}

impl Arguments<'_> {
    fn plain(&self, function: AggregateFunction) -> Result<AggregateCall> {
        use DataType::{Boolean, Date32, Float64, Int8, Int64, Null, Time64, Timestamp, UInt64};
        let input = match (&function, self.args.as_slice()) {
            (Count, []) => return Ok(AggregateCall::count_rows()),
            (Count, [Expr::Literal(scalar)]) if scalar.value != Value::Null => return Ok(AggregateCall::count_rows()),
            (Min | Max, [value, n]) => return self.top(function == Max, value, value, n),
            (Arg { greatest, keep_null: false }, [value, key, n]) => return self.top(*greatest, value, key, n),
            (Arg { .. }, [value, _]) => return Ok(AggregateCall::new(function, self.args.clone(), value.data_type())),
            (Arg { .. }, _) => return Err(self.mismatch()),
            (_, [arg]) => arg.data_type(),
            _ => return Err(self.mismatch()),
        };
        let same = input.clone();
        let (to, result) = match (&function, &input) {
            (Count | ApproxCountDistinct, _) => (same, Int64),
            (Sum, Null | Boolean) => (Int8, HUGEINT),
            (Sum, _) if input.is_integer() => (same, HUGEINT),
            (Sum, DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale)) => (same, types::decimal(38, *scale)),
            (Sum | Avg, _) if input.is_floating() || input == Null => (Float64, Float64),
            (Avg, _) if input.is_numeric() => (same, Float64),
            (Avg, Date32) => (TIMESTAMP, TIMESTAMP),
            (Avg, Timestamp(..) | Time64(_) | &INTERVAL) => (same, input),
            (Product, _) if self.is_number(0) => (Float64, Float64),
            (BitAnd | BitOr | BitXor, Null) => (Int64, Int64),
            (BitAnd | BitOr | BitXor, _) if input.is_integer() => (same, input),
            (BoolAnd | BoolOr, _) if input == Boolean || self.is_untyped(0) => (Boolean, Boolean),
            (CountIf, _) if input == Boolean || self.is_untyped(0) => (Boolean, HUGEINT),
            (Min | Max | Mode | First | Last | AnyValue, _) => (same, input),
            (List, _) => (same, types::list(input)),
            (Mad, Date32 | Timestamp(..)) if !matches!(input, Timestamp(_, Some(_))) => (TIMESTAMP, INTERVAL),
            (Mad, Timestamp(..)) => (types::timestamp_tz(), INTERVAL),
            (Mad, Time64(_)) => (same, INTERVAL),
            (Mad, _) if input == DataType::Float32 || input.is_decimal() && input != HUGEINT => (same, input),
            (Mad, _) if self.is_number(0) => (Float64, Float64),
            (Entropy, _) => (same, Float64),
            (Histogram, _) => (same, types::map(input, UInt64)),
            _ => return Err(self.mismatch()),
        };
        Ok(AggregateCall::new(function, vec![self.cast(0, &to)?], result))
    }

    fn top(&self, greatest: bool, value: &Expr, key: &Expr, n: &Expr) -> Result<AggregateCall> {
        let function = Top { greatest, n: self.count(n, "n")? };
        Ok(AggregateCall::new(function, vec![value.clone(), key.clone()], types::list(value.data_type())))
    }

    fn most_frequent(&self) -> Result<AggregateCall> {
        let [value, k] = self.args.as_slice() else { return Err(self.mismatch()) };
        Ok(AggregateCall::new(
            MostFrequent { k: self.count(k, "k")? },
            vec![value.clone()],
            types::list(value.data_type()),
        ))
    }

    /// How many values a list is to have.
    fn count(&self, arg: &Expr, role: &str) -> Result<usize> {
        match self.constant(arg, &DataType::Int64, role)? {
            Value::Integer(count @ 1..=MOST_TOP_VALUES) => Ok(count as usize),
            _ => Err(Error::invalid(format!("the {role} of {} must be from 1 to {MOST_TOP_VALUES}", self.name))),
        }
    }

    fn statistic(&self, statistic: Statistic) -> Result<AggregateCall> {
        let count = if statistic.is_bivariate() { 2 } else { 1 };
        if self.args.len() != count || !(0..count).all(|at| self.is_number(at)) {
            return Err(self.mismatch());
        }
        let args = (0..count).map(|at| self.cast(at, &DataType::Float64)).collect::<Result<_>>()?;
        let result = if statistic == Statistic::RegrCount { DataType::UInt32 } else { DataType::Float64 };
        Ok(AggregateCall::new(AggregateFunction::Statistic(statistic), args, result))
    }

    fn median(&self) -> Result<AggregateCall> {
        let [arg] = self.args.as_slice() else { return Err(self.mismatch()) };
        let input = arg.data_type();
        let between = input.is_numeric() || input.is_temporal() || input == DataType::Null;
        let method = if between { QuantileMethod::Continuous } else { QuantileMethod::Discrete };
        self.quantiles(Quantiles { method, ..Quantiles::median() })
    }

    fn quantile(&self, method: QuantileMethod) -> Result<AggregateCall> {
        let wanted = match (self.args.as_slice(), method) {
            // The size of a sample is not needed, since every value is used.
            ([_, wanted], _) | ([_, wanted, _], QuantileMethod::Lower) => wanted,
            _ => return Err(self.mismatch()),
        };
        let list = matches!(wanted.data_type(), DataType::List(_));
        let to = if list { types::list(DataType::Float64) } else { DataType::Float64 };
        let least = if matches!(method, QuantileMethod::Approximate | QuantileMethod::Lower) { 0.0 } else { -1.0 };
        let values = match self.constant(wanted, &to, "fraction")? {
            Value::Nested(items) => items,
            one => vec![one],
        };
        let fractions = values.iter().map(|value| match value {
            Value::Float(fraction) if (least..=1.0).contains(&fraction.get()) => Ok(*fraction),
            _ => Err(Error::invalid(format!("the fraction of {} must be from {least} to 1", self.name))),
        });
        self.quantiles(Quantiles { method, fractions: fractions.collect::<Result<_>>()?, list })
    }

    fn quantiles(&self, quantiles: Quantiles) -> Result<AggregateCall> {
        use DataType::{Date32, Float32, Float64, Null};
        use QuantileMethod::*;
        let input = self.args[0].data_type();
        let (to, result) = match (quantiles.method, &input) {
            (Discrete | Lower, _) => (input.clone(), input),
            (_, Null) | (Approximate, Float32 | DataType::Decimal128(..)) => (Float64, Float64),
            (Continuous, Date32) => (TIMESTAMP, TIMESTAMP),
            (Continuous, _) if input.is_integer() => (input, Float64),
            (Continuous, &HUGEINT) if !self.args[0].is_written_as_decimal() => (input, Float64),
            (Approximate, &INTERVAL) => return Err(self.mismatch()),
            _ if input.is_numeric() || input.is_temporal() => (input.clone(), input),
            _ => return Err(self.mismatch()),
        };
        let result = if quantiles.list { types::list(result) } else { result };
        Ok(AggregateCall::new(Quantile(quantiles), vec![self.cast(0, &to)?], result))
    }

    fn string_agg(&self) -> Result<AggregateCall> {
        let separator = match self.args.as_slice() {
            [_] => Value::Text(",".into()),
            [_, separator] => self.constant(separator, &TEXT, "separator")?,
            _ => return Err(self.mismatch()),
        };
        let (separator, text) = match separator {
            Value::Text(separator) => (separator, self.cast(0, &TEXT)?),
            _ => (String::new(), Expr::literal(Value::Null, TEXT)),
        };
        Ok(AggregateCall::new(StringAgg { separator }, vec![text], TEXT))
    }

    /// Whether the argument is a NULL or a text literal, which take the type that is wanted.
    fn is_untyped(&self, at: usize) -> bool {
        let arg = &self.args[at];
        arg.data_type() == DataType::Null || matches!(arg, Expr::Literal(scalar) if scalar.data_type == TEXT)
    }

    fn is_number(&self, at: usize) -> bool {
        self.args[at].data_type().is_numeric() || self.is_untyped(at)
    }

    fn cast(&self, at: usize, to: &DataType) -> Result<Expr> {
        let arg = self.args[at].clone();
        if arg.data_type() == *to { Ok(arg) } else { coerce::cast(arg, to, false) }
    }

    fn constant(&self, arg: &Expr, to: &DataType, role: &str) -> Result<Value> {
        if !arg.is_constant() {
            return Err(Error::invalid(format!("the {role} of {} must be a constant", self.name)));
        }
        Ok(coerce::cast(arg.clone(), to, false)?.constant()?.value)
    }

    fn mismatch(&self) -> Error {
        let given: Vec<_> = self.args.iter().map(|arg| types::name(&arg.data_type())).collect();
        Error::invalid(format!("{} cannot take ({})", self.name, given.join(", ")))
            .with_hint(format!("call it as {}; an argument may need a CAST", self.signature))
    }
}

impl Statistic {
    pub fn is_bivariate(self) -> bool {
        use Statistic::*;
        !matches!(
            self,
            VarSamp | VarPop | StddevSamp | StddevPop | Sem | Skewness | Kurtosis | KurtosisPop | KahanSum | KahanAvg
        )
    }
}
