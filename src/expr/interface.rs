//! What the other layers call.

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::DataType;

use super::{Comparison, Expr};
use crate::data::{Batch, Scalar, Value};
use crate::error::{Error, Result};

fn refuse<T>(_: impl Sized) -> Result<T> {
    Err(Error::unsupported("this expression"))
}

/// A function or operator, by any of its names in any case. Operators: `+ - * / // % ** || & | << >> ~ -> ->>`,
/// `like` and `ilike` (text, pattern[, escape]); `-`, `+` and `~` also take one argument.
pub fn call(name: &str, args: Vec<Expr>) -> Result<Expr> {
    refuse((name, args))
}
/// `CAST`, or `TRY_CAST` with `or_null`. A literal stays under its `Cast`, and so no longer adapts.
pub fn cast(input: Expr, to: &DataType, or_null: bool) -> Result<Expr> {
    Ok(Expr::Cast { input: Box::new(input), to: to.clone(), or_null })
}
/// The type that holds both, if SQL converts to one by itself.
pub fn common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    (left == right).then(|| left.clone())
}
/// Casts all to one type, as for the results of CASE, COALESCE or a column of VALUES.
pub fn unify(exprs: Vec<Expr>) -> Result<Vec<Expr>> {
    Ok(exprs)
}
/// Both sides cast as a comparison of them would, as for a join key or `IN (subquery)`.
pub fn comparable(left: Expr, right: Expr) -> Result<(Expr, Expr)> {
    Ok((left, right))
}
pub fn compare(op: Comparison, left: Expr, right: Expr) -> Result<Expr> {
    Ok(Expr::Compare { op, left: Box::new(left), right: Box::new(right) })
}
/// `input IN (items)`, whether or not the items are constant.
pub fn in_list(input: Expr, items: Vec<Expr>) -> Result<Expr> {
    refuse((input, items))
}
/// `{'a': x}` and `struct_pack(a := x)`.
pub fn struct_pack(fields: Vec<(String, Expr)>) -> Result<Expr> {
    refuse(fields)
}
pub fn cast_column(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    refuse((column, to))
}
/// Restarts this thread's `random()` sequence.
pub fn seed_random(_seed: u64) {}

/// One row of the function table.
pub struct Function {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub signature: &'static str,
    pub description: &'static str,
    pub example: &'static str,
    pub result: &'static str,
}
/// Every scalar function and operator.
pub fn functions() -> impl Iterator<Item = &'static Function> {
    [].iter()
}
pub fn is_function(name: &str) -> bool {
    functions().any(|function| function.name == name)
}

/// What is known of a column's values. A `min` or `max` of NULL is unknown. Both may leave NaN out.
#[derive(Debug, Clone, PartialEq)]
pub struct Bounds {
    pub min: Value,
    pub max: Value,
    pub may_be_null: bool,
    pub may_be_valid: bool,
}

impl Expr {
    pub fn fold(self) -> Expr {
        self
    }
    /// Whether it reads no column and is not volatile.
    pub fn is_constant(&self) -> bool {
        matches!(self, Self::Literal(_))
    }
    pub fn constant(&self) -> Result<Scalar> {
        if let Self::Literal(scalar) = self { Ok(scalar.clone()) } else { refuse(()) }
    }
    pub fn is_volatile(&self) -> bool {
        false
    }
    pub fn can_fail(&self) -> bool {
        true
    }
    pub fn to_sql(&self, _name: &dyn Fn(usize) -> String) -> String {
        format!("{self:?}")
    }
    /// False only if no row within the bounds can make this true.
    pub fn may_match(&self, _bounds: &dyn Fn(usize) -> Option<Bounds>) -> bool {
        true
    }
}

pub struct Program(Expr);

impl Program {
    pub fn new(expr: &Expr) -> Result<Self> {
        Ok(Self(expr.clone()))
    }
    /// A text result may be coded.
    pub fn evaluate(&self, batch: &Batch) -> Result<ArrayRef> {
        refuse((&self.0, batch))
    }
    pub fn select(&self, batch: &Batch) -> Result<BooleanArray> {
        refuse(batch)
    }
}

pub mod spell {
    use super::*;

    pub struct Speller<'a>(&'a dyn arrow::array::Array);

    impl<'a> Speller<'a> {
        pub fn new(column: &'a dyn arrow::array::Array) -> Self {
            Self(column)
        }
        pub fn is_null(&self, row: usize) -> bool {
            self.0.is_null(row)
        }
        /// Appends a row that is not NULL.
        pub fn write(&self, _row: usize, _out: &mut Vec<u8>) {}
    }

    /// As `CAST(… AS VARCHAR)` gives it, or `NULL`.
    pub fn scalar(scalar: &Scalar) -> String {
        format!("{:?}", scalar.value)
    }
}

pub mod parse {
    use super::*;

    pub fn boolean(_text: &[u8]) -> Option<bool> {
        None
    }
    /// The unscaled value, rounded to `scale`, if it has at most `precision` digits.
    pub fn decimal(_text: &[u8], _precision: u8, _scale: i8) -> Option<i128> {
        None
    }
    /// Days since 1970. Nothing may follow the date.
    pub fn date(_text: &[u8]) -> Option<i32> {
        None
    }
    /// Microseconds since midnight.
    pub fn time(_text: &[u8]) -> Option<i64> {
        None
    }
    /// A date, with or without a time and an offset.
    pub fn timestamp(_text: &[u8]) -> Option<Moment> {
        None
    }

    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Moment {
        /// Microseconds since 1970, in UTC if the text gave an offset.
        pub micros: i64,
        /// The nanoseconds past `micros`, below 1000.
        pub nanos: u16,
        /// The seconds east of UTC that the text gave.
        pub offset: Option<i32>,
    }

    /// A `strptime` format.
    #[derive(Debug, Clone)]
    pub struct Format;

    impl Format {
        pub fn new(format: &str) -> Result<Self> {
            refuse(format)
        }
        pub fn parse(&self, _text: &[u8]) -> Option<Moment> {
            None
        }
    }
}
