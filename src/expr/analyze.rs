//! What can be known of an expression before it runs, and constant folding.

use arrow::datatypes::{DataType, TimeUnit};

use super::calendar::{INFINITE_MICROS, MICROS_PER_DAY};
use super::program::Program;
use super::tree::{Comparison, Expr};
use super::word::{Exact, pow10};
use super::zone::Zone;
use super::{cast, function, lambda, limit};
use crate::data::{Scalar, Value, column_bytes};
use crate::error::{Error, Result};

/// A larger constant is computed where it is used, and not kept in the plan.
const MAX_FOLDED_BYTES: usize = 1 << 20;

impl Expr {
    fn calls_volatile(&self) -> bool {
        match self {
            Self::Call { name, .. } => function::find(name).is_ok_and(|function| function.is_volatile),
            Self::Custom { function, .. } => function.code.is_volatile(),
            _ => false,
        }
    }

    /// Whether two evaluations on one row may differ.
    pub fn is_volatile(&self) -> bool {
        self.has_part(&Self::calls_volatile)
    }

    /// Whether it reads no column and is not volatile.
    pub fn is_constant(&self) -> bool {
        !self.has_part(&|part| match part {
            Self::Call { name, .. } => lambda::is_parameter(name) || part.calls_volatile(),
            // A program's code runs only while the job does.
            _ => matches!(part, Self::Column(..) | Self::Custom { .. }),
        })
    }

    /// Whether it does other than compute each child on every row, so that none may be moved out of it.
    pub fn is_lazy(&self) -> bool {
        match self {
            Self::Call { name, .. } => name == "try" || lambda::takes_lambda(name),
            _ => matches!(self, Self::Case { .. } | Self::Coalesce(_) | Self::And(_) | Self::Or(_)),
        }
    }

    /// Whether some value can make it fail, other than by an overflow of `+`, `-` or `*`.
    pub fn can_fail(&self) -> bool {
        let overflows = |part: &Expr| matches!(part, Self::Call { name, .. } if matches!(&**name, "+" | "-" | "*"));
        self.has_part(&|part| part.fails_itself() && !overflows(part))
    }

    pub fn can_fail_or_overflow(&self) -> bool {
        self.has_part(&Self::fails_itself)
    }

    fn fails_itself(&self) -> bool {
        match self {
            Self::Custom { .. } => true,
            Self::Cast { input, to, or_null } => !or_null && cast::can_fail(&input.data_type(), to),
            Self::Call { name, args, data_type } => {
                function::find(name).is_ok_and(|function| function.can_fail(args, data_type))
            }
            _ => false,
        }
    }

    /// The value of an expression that [`Expr::is_constant`].
    pub fn constant(&self) -> Result<Scalar> {
        match self {
            Self::Literal(scalar) => Ok(scalar.clone()),
            _ if self.is_constant() => Ok(Scalar::new(Value::at(&self.evaluate_once()?, 0), self.data_type())),
            _ => Err(Error::invalid("expected a constant, but this value can change from row to row")),
        }
    }

    fn evaluate_once(&self) -> Result<arrow::array::ArrayRef> {
        Program::evaluate_constant(self)
    }

    /// Makes literals of constant subtrees, and of those that a NULL makes NULL. One that fails is
    /// left as it is, since no row may reach it. A comparison with a constant loses a needless cast.
    pub fn fold(mut self) -> Expr {
        self.fold_in_place();
        self
    }

    fn fold_in_place(&mut self) {
        if matches!(self, Self::Literal(_) | Self::Column(..)) {
            return;
        }
        self.children_mut().into_iter().for_each(Self::fold_in_place);
        let has_null = || self.children().iter().any(|child| child.as_value() == Some(&Value::Null));
        if self.is_strict() && has_null() && !self.is_volatile() {
            *self = Self::literal(Value::Null, self.data_type());
        } else if self.is_constant() {
            let column = limit::within(Some(MAX_FOLDED_BYTES), || self.evaluate_once());
            if let Some(column) = column.ok().filter(|column| column_bytes(column) <= MAX_FOLDED_BYTES) {
                *self = Self::literal(Value::at(&column, 0), self.data_type());
            }
        } else if let Some(simpler) = self.without_cast() {
            *self = simpler;
        }
    }

    /// Whether a NULL in any child makes it NULL.
    fn is_strict(&self) -> bool {
        match self {
            Self::Compare { op, .. } => op.is_strict(),
            Self::Call { name, .. } => function::find(name).is_ok_and(|function| function.is_strict),
            _ => false,
        }
    }

    /// A test of a widened value against constants, as a test of the value itself.
    fn without_cast(&self) -> Option<Expr> {
        match self {
            Self::Cast { input, to, .. } if input.data_type() == *to => Some((**input).clone()),
            Self::Compare { op, left, right } => match (&**left, &**right) {
                (Self::Cast { input, to, .. }, bound @ Self::Literal(_)) => narrow(*op, input, to, bound),
                (bound @ Self::Literal(_), Self::Cast { input, to, .. }) => narrow(op.mirrored(), input, to, bound),
                _ => None,
            },
            Self::InList { input, values } => {
                let Self::Cast { input, to, .. } = &**input else { return None };
                let (factor, range) = widening(&input.data_type(), to)?;
                let values = values.iter().map(|value| match value {
                    Value::Integer(n) if n % factor == 0 && range.holds(n / factor) => Some(Value::Integer(n / factor)),
                    _ => None,
                });
                Some(Self::InList { input: input.clone(), values: values.collect::<Option<_>>()? })
            }
            _ => None,
        }
    }
}

/// What a cast multiplies stored values by, if that is all it does, and the values that it does so for.
fn widening(from: &DataType, to: &DataType) -> Option<(i128, Exact)> {
    if let (DataType::Date32, DataType::Timestamp(TimeUnit::Microsecond, _)) = (from, to)
        && Zone::of(to).is_utc()
    {
        let max = i128::from(INFINITE_MICROS / MICROS_PER_DAY - 1);
        return Some((MICROS_PER_DAY.into(), Exact { min: -max, max, digits: 9, scale: 0 }));
    }
    let (from, to) = (Exact::of(from)?, Exact::of(to)?);
    to.covers(&from).then(|| (pow10(to.scale - from.scale), from))
}

fn narrow(op: Comparison, input: &Expr, to: &DataType, bound: &Expr) -> Option<Expr> {
    let (factor, range) = widening(&input.data_type(), to)?;
    let Some(Value::Integer(bound)) = bound.as_value() else { return None };
    let op = match op {
        _ if bound % factor == 0 => op,
        // The bound lies between two values, and is rounded down.
        Comparison::Less | Comparison::LessOrEqual => Comparison::LessOrEqual,
        Comparison::Greater | Comparison::GreaterOrEqual => Comparison::Greater,
        _ => return None,
    };
    let bound = Some(bound.div_euclid(factor)).filter(|&bound| range.holds(bound))?;
    let right = Expr::literal(Value::Integer(bound), input.data_type());
    let narrowed = Expr::Compare { op, left: input.clone().into(), right: right.into() };
    Some(narrowed.without_cast().unwrap_or(narrowed))
}
