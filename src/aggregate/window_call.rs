//! One use of a window function in a query.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::call::AggregateCall;
use crate::expr::Expr;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub frame: Frame,
    pub data_type: DataType,
}

/// Counts and offsets are BIGINT, and a default has the type of its value.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile {
        buckets: Expr,
    },
    /// `lead`, or with `backward`, `lag`.
    Shift {
        value: Expr,
        offset: Expr,
        default: Expr,
        backward: bool,
        ignore_nulls: bool,
    },
    /// `nth_value` and `first_value`, or with `backward`, `last_value`. `n` starts at 1.
    Nth {
        value: Expr,
        n: Expr,
        backward: bool,
        ignore_nulls: bool,
    },
    Aggregate(AggregateCall),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub unit: FrameUnit,
    pub start: FrameBound,
    pub end: FrameBound,
    pub exclusion: FrameExclusion,
}

/// The frame of a window that names none: the rows so far, and the current one's peers.
impl Default for Frame {
    fn default() -> Self {
        let (start, end) = (FrameBound::Unbounded, FrameBound::CurrentRow);
        Self { unit: FrameUnit::Range, start, end, exclusion: FrameExclusion::NoOthers }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameUnit {
    Rows,
    Range,
    Groups,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameBound {
    /// The partition's edge.
    Unbounded,
    CurrentRow,
    /// For ROWS and GROUPS: this many after the current one, or before it if negative.
    Offset(i64),
    /// For ROWS and GROUPS: as many after the current one, or before it, as a BIGINT of the row says.
    Varying {
        count: Expr,
        precedes: bool,
    },
    /// For RANGE: where the window's one sort key reaches this value, such as `key - 3`, which has the key's type.
    Key(Expr),
}

impl FrameBound {
    pub const BAD_OFFSET: &str = "a frame's offset cannot be negative or NULL";
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameExclusion {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}

/// The expressions of `$call`, borrowed as it is.
macro_rules! exprs {
    ($function:expr, $bounds:expr, $of_aggregate:ident) => {{
        let mut exprs = match $function {
            WindowFunction::Ntile { buckets } => vec![buckets],
            WindowFunction::Shift { value, offset, default, .. } => vec![value, offset, default],
            WindowFunction::Nth { value, n, .. } => vec![value, n],
            WindowFunction::Aggregate(call) => call.$of_aggregate().collect(),
            _ => vec![],
        };
        for bound in $bounds {
            if let FrameBound::Key(key) | FrameBound::Varying { count: key, .. } = bound {
                exprs.push(key);
            }
        }
        exprs
    }};
}

impl WindowCall {
    /// Every expression that the call reads from a row.
    pub fn exprs(&self) -> Vec<&Expr> {
        exprs!(&self.function, [&self.frame.start, &self.frame.end], exprs)
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        exprs!(&mut self.function, [&mut self.frame.start, &mut self.frame.end], exprs_mut)
    }
}
