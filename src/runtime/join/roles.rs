//! A join's kind, restated for whichever side is built.

use arrow::datatypes::DataType;

use crate::expr::Expr;
use crate::job::{JoinSide, JoinSpec};
use crate::plan::JoinKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

impl Side {
    pub fn other(self) -> Self {
        if self == Self::Left { Self::Right } else { Self::Left }
    }

    pub fn of(self, spec: &JoinSpec) -> &JoinSide {
        if self == Self::Left { &spec.left } else { &spec.right }
    }
}

/// What a row has met so far. A state only ever rises.
pub mod state {
    pub const UNMATCHED: u8 = 0;
    /// The condition was NULL for some pair, and true for none.
    pub const UNKNOWN: u8 = 1;
    pub const MATCHED: u8 = 2;
}

/// Which of a side's rows the join emits alone, with NULL for any column of the other side.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alone {
    None,
    Matched,
    Unmatched,
    /// All, each with its mark.
    Marked,
}

impl Alone {
    pub fn of(kind: JoinKind, side: Side) -> Self {
        use JoinKind::*;
        match (kind, side) {
            (Full, _) | (Left | Single | Anti, Side::Left) | (Right | RightAnti, Side::Right) => Self::Unmatched,
            (Semi, Side::Left) | (RightSemi, Side::Right) => Self::Matched,
            (Mark(_), Side::Left) => Self::Marked,
            _ => Self::None,
        }
    }

    pub fn emits(self, state: u8) -> bool {
        match self {
            Self::None => false,
            Self::Matched => state == state::MATCHED,
            Self::Unmatched => state != state::MATCHED,
            Self::Marked => true,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Role {
    pub types: Vec<DataType>,
    pub keys: Vec<usize>,
    pub alone: Alone,
    /// Whether a row's second match is an error.
    pub single: bool,
}

/// Where a column comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Probe(usize),
    Build(usize),
    Mark,
}

#[derive(Debug, Clone)]
pub struct Roles {
    pub build: Role,
    pub probe: Role,
    pub nulls_match: Vec<bool>,
    /// Whether the pairs that match are emitted. If not, one match settles a row.
    pub pairs: bool,
    /// Over the columns of `condition_reads`, by position.
    pub condition: Option<Expr>,
    pub condition_reads: Vec<Origin>,
    pub output: Vec<Origin>,
}

impl Roles {
    pub fn new(spec: &JoinSpec, built: Side) -> Self {
        use JoinKind::*;
        let role = |side: Side| Role {
            types: side.of(spec).types.clone(),
            keys: side.of(spec).keys.clone(),
            alone: Alone::of(spec.kind, side),
            single: spec.kind == Single && side == Side::Left,
        };
        let origin = |position: usize| {
            let (side, at) = match position.checked_sub(spec.left.types.len()) {
                None => (Side::Left, position),
                Some(at) if at < spec.right.types.len() => (Side::Right, at),
                Some(_) => return Origin::Mark,
            };
            if side == built { Origin::Build(at) } else { Origin::Probe(at) }
        };
        let (mut condition, mut condition_reads) = (spec.condition.clone(), Vec::new());
        if let Some(condition) = &mut condition {
            condition.replace_columns(&mut |position, data_type| {
                let at = condition_reads.iter().position(|&read| read == origin(position)).unwrap_or_else(|| {
                    condition_reads.push(origin(position));
                    condition_reads.len() - 1
                });
                Some(Expr::Column(at, data_type.clone()))
            });
        }
        Self {
            build: role(built),
            probe: role(built.other()),
            nulls_match: spec.nulls_match.clone(),
            pairs: matches!(spec.kind, Inner | Left | Right | Full | Single),
            condition,
            condition_reads,
            output: spec.output.iter().map(|&position| origin(position)).collect(),
        }
    }

    /// Whether it only matters that the table has a key, and not with which rows.
    pub fn needs_only_keys(&self) -> bool {
        !self.pairs && self.condition.is_none() && self.build.alone == Alone::None
    }

    pub fn reads(&self, column: Origin) -> bool {
        self.output.contains(&column) || self.condition_reads.contains(&column)
    }
}
