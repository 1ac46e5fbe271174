//! A join as a stage runs it: by column position.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::plan::{ColumnId, Join, JoinKind};

/// Rows that may match share a key, so any hash partition of both sides can be joined alone.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JoinSpec {
    pub kind: JoinKind,
    pub left: JoinSide,
    pub right: JoinSide,
    /// For each key, whether NULL matches NULL.
    pub nulls_match: Vec<bool>,
    /// Over the left side's columns and then the right's.
    pub condition: Option<Expr>,
    /// What to emit, by position among the left side's columns, then the right's, then the mark.
    pub output: Vec<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JoinSide {
    pub types: Vec<DataType>,
    /// Positions among this side's columns. Each has the type of the other side's.
    pub keys: Vec<usize>,
}

impl JoinSpec {
    /// For a rewritten join whose inputs arrive as [`Plan::columns`](crate::plan::Plan::columns) lists them.
    pub fn new(join: &Join, output: &[ColumnId]) -> Result<Self> {
        let (left, right) = (join.left.columns(), join.right.columns());
        let mut ids: Vec<_> = left.iter().chain(&right).map(|column| column.0).collect();
        if let JoinKind::Mark(mark) = join.kind {
            ids.push(mark);
        }
        let position = |id: ColumnId| ids.iter().position(|&known| known == id);
        let lost = || Error::internal("a join reads a column that its inputs lack");
        let key = |expr: &Expr, first: usize| match expr {
            Expr::Column(id, _) => position(*id).and_then(|at| at.checked_sub(first)).ok_or_else(lost),
            _ => Err(lost()),
        };
        let mut condition = join.condition.clone();
        if let Some(condition) = &mut condition {
            condition.replace_columns(&mut |id, data_type| Some(Expr::Column(position(id)?, data_type.clone())));
        }
        let left_keys = join.keys.iter().map(|pair| key(&pair.left, 0)).collect::<Result<_>>()?;
        let right_keys = join.keys.iter().map(|pair| key(&pair.right, left.len())).collect::<Result<_>>()?;
        Ok(Self {
            kind: join.kind,
            left: JoinSide { types: left.into_iter().map(|column| column.1).collect(), keys: left_keys },
            right: JoinSide { types: right.into_iter().map(|column| column.1).collect(), keys: right_keys },
            nulls_match: join.keys.iter().map(|pair| pair.nulls_match).collect(),
            condition,
            output: output.iter().map(|&id| position(id).ok_or_else(lost)).collect::<Result<_>>()?,
        })
    }

    /// Whether the join emits right rows once it has seen the whole left side. If not, each part of
    /// the left side can be joined alone to a copy of the right.
    pub fn emits_right_last(&self) -> bool {
        matches!(self.kind, JoinKind::Right | JoinKind::Full | JoinKind::RightSemi | JoinKind::RightAnti)
    }
}
