//! The expression tree.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::custom::CustomFunction;
use crate::data::types::{TEXT, is_tuple};
use crate::data::{Order, Scalar, Value};

/// An expression whose types all agree: every conversion is an explicit [`Expr::Cast`].
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expr {
    /// In a plan, a column's id. In a job, its position in the batch.
    Column(usize, DataType),
    Literal(Scalar),
    /// With `or_null`, a value that does not convert becomes NULL, as in `TRY_CAST`.
    Cast {
        input: Box<Expr>,
        to: DataType,
        or_null: bool,
    },
    Compare {
        op: Comparison,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    /// Flat, so that a long chain is not a deep tree.
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    /// `IN` over constants of the input's type, sorted and distinct, so that a NULL is last.
    InList {
        input: Box<Expr>,
        values: Arc<[Value]>,
    },
    /// A branch is evaluated only on the rows that reach it.
    Case {
        branches: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    Coalesce(Vec<Expr>),
    /// A function or operator, by its name in the function table.
    Call {
        name: String,
        args: Vec<Expr>,
        data_type: DataType,
    },
    /// A function that a program has registered.
    Custom {
        function: CustomFunction,
        args: Vec<Expr>,
        data_type: DataType,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Distinct,
    NotDistinct,
}

impl Comparison {
    /// The comparison that gives the same answer with its sides exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }

    /// The comparison that gives the other answer.
    pub fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
            Self::Distinct => Self::NotDistinct,
            Self::NotDistinct => Self::Distinct,
        }
    }

    pub(super) fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal | Self::NotDistinct => ordering.is_eq(),
            Self::NotEqual | Self::Distinct => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::GreaterOrEqual => ordering.is_ge(),
        }
    }

    /// Whether a NULL on either side makes the answer NULL.
    pub(super) fn is_strict(self) -> bool {
        !matches!(self, Self::Distinct | Self::NotDistinct)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortKey {
    pub expr: Expr,
    pub order: Order,
}

/// The children of `$expr`, borrowed as it is.
macro_rules! children {
    ($expr:expr) => {
        match $expr {
            Expr::Column(..) | Expr::Literal(_) => vec![],
            Expr::Cast { input, .. } | Expr::Not(input) | Expr::IsNull(input) | Expr::InList { input, .. } => {
                vec![input]
            }
            Expr::Compare { left, right, .. } => vec![left, right],
            Expr::And(args)
            | Expr::Or(args)
            | Expr::Coalesce(args)
            | Expr::Call { args, .. }
            | Expr::Custom { args, .. } => Vec::from_iter(args),
            Expr::Case { branches, otherwise } => {
                let mut children = Vec::new();
                for (when, then) in branches {
                    children.extend([when, then]);
                }
                children.push(otherwise);
                children
            }
        }
    };
}

impl Expr {
    pub fn literal(value: Value, data_type: DataType) -> Self {
        Self::Literal(Scalar::new(value, data_type))
    }

    pub fn text(text: &str) -> Self {
        Self::literal(Value::Text(text.into()), TEXT)
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Column(_, data_type)
            | Self::Cast { to: data_type, .. }
            | Self::Call { data_type, .. }
            | Self::Custom { data_type, .. } => data_type.clone(),
            Self::Literal(scalar) => scalar.data_type.clone(),
            Self::Case { otherwise, .. } => otherwise.data_type(),
            Self::Coalesce(args) => args[0].data_type(),
            _ => DataType::Boolean,
        }
    }

    pub fn children(&self) -> Vec<&Expr> {
        children!(self)
    }

    pub fn children_mut(&mut self) -> Vec<&mut Expr> {
        children!(self)
    }

    /// Visits this expression and all below it.
    pub(super) fn walk(&self, visit: &mut dyn FnMut(&Expr)) {
        visit(self);
        self.children().into_iter().for_each(|child| child.walk(visit));
    }

    pub(super) fn has_part(&self, holds: &dyn Fn(&Expr) -> bool) -> bool {
        holds(self) || self.children().into_iter().any(|child| child.has_part(holds))
    }

    pub(super) fn as_value(&self) -> Option<&Value> {
        if let Self::Literal(scalar) = self { Some(&scalar.value) } else { None }
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        if let Self::Literal(Scalar { value: Value::Text(text), data_type: TEXT }) = self { Some(text) } else { None }
    }

    /// The items of a row value such as `(a, b)`.
    pub(super) fn row_items(&self) -> Option<&[Expr]> {
        match self {
            Self::Call { name, args, data_type: DataType::Struct(fields) } if name == "row" && is_tuple(fields) => {
                Some(args)
            }
            _ => None,
        }
    }

    /// Calls `visit` with each column that is read, repeats included.
    pub fn for_each_column(&self, visit: &mut dyn FnMut(usize)) {
        match self {
            Self::Column(column, _) => visit(*column),
            _ => self.children().into_iter().for_each(|child| child.for_each_column(visit)),
        }
    }

    /// Puts what `replace` gives in place of each column, unless it gives `None`.
    pub fn replace_columns(&mut self, replace: &mut dyn FnMut(usize, &DataType) -> Option<Expr>) {
        match self {
            Self::Column(column, data_type) => {
                if let Some(replacement) = replace(*column, data_type) {
                    *self = replacement;
                }
            }
            _ => self.children_mut().into_iter().for_each(|child| child.replace_columns(replace)),
        }
    }
}
