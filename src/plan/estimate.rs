//! Guesses the size of a plan's result from what its files say of themselves.

use std::collections::HashMap;

use arrow::datatypes::DataType;

use super::predicate::{compare, conjuncts};
use super::walk::{columns_of, deep};
use super::{ColumnId, Join, JoinKind, Plan};
use crate::data::Value;
use crate::expr::{Comparison, Expr};
use crate::table::source::Table;

/// A pipe of unknown length is taken to be large, so that it is streamed and not held.
const PIPE_ROWS: f64 = 1e7;
const ITEMS_PER_LIST: f64 = 8.0;
/// The shares of rows that are taken to pass an equality, and any other test, when nothing better is known.
const EQUAL_SHARE: f64 = 0.1;
pub const OTHER_SHARE: f64 = 0.33;
const LEAST_RANGE_SHARE: f64 = 1e-4;

pub const MOST_ROWS: f64 = 1e18;

/// A guess at a relation's size. It depends on no setting.
#[derive(Debug, Clone, Copy)]
pub struct Size {
    pub rows: f64,
    /// Of all rows together, decoded.
    pub bytes: f64,
}

pub fn estimate(plan: &Plan) -> Size {
    let statistics = Statistics::of(plan);
    Size { rows: statistics.rows, bytes: statistics.bytes() }
}

#[derive(Debug, Clone)]
pub struct Statistics {
    pub rows: f64,
    pub columns: HashMap<ColumnId, Values>,
}

/// What is known of one column. Filters leave its domain as it is, since a join's other side still has all of it.
#[derive(Debug, Clone, Copy)]
pub struct Values {
    /// A bound on the distinct values, if there is a better one than `table_rows`.
    pub distinct: Option<f64>,
    /// The rows of the table that the column comes from.
    pub table_rows: f64,
    row_bytes: f64,
    /// The least and the greatest value that may be left, as they are stored.
    range: Option<[f64; 2]>,
    /// The share of the domain that filters on this column have left.
    left: f64,
    null_share: Option<f64>,
}

impl Values {
    fn unknown(data_type: &DataType, table_rows: f64) -> Self {
        let is_boolean = *data_type == DataType::Boolean;
        let row_bytes = data_type.primitive_width().unwrap_or(if is_boolean { 1 } else { 32 }) as f64;
        Self { distinct: is_boolean.then_some(2.0), table_rows, row_bytes, range: None, left: 1.0, null_share: None }
    }

    /// How many values a row could have.
    pub fn domain(&self) -> f64 {
        self.distinct.unwrap_or(f64::INFINITY).min(self.table_rows).max(1.0)
    }
}

fn magnitude(value: &Value) -> Option<f64> {
    match value {
        Value::Integer(number) => Some(*number as f64),
        Value::Float(number) => Some(number.get()).filter(|number| number.is_finite()),
        _ => None,
    }
}

impl Statistics {
    pub fn of(plan: &Plan) -> Self {
        Self::above(plan, plan.inputs().into_iter().map(|input| deep(|| Self::of(input))).collect())
    }

    /// Those of one node, given those of its inputs.
    pub fn above(plan: &Plan, mut inputs: Vec<Self>) -> Self {
        let input = inputs.pop().unwrap_or_else(|| Self { rows: 0.0, columns: HashMap::new() });
        let computed = |exprs: &[(ColumnId, Expr)]| exprs.iter().map(|(id, expr)| (*id, input.values(expr))).collect();
        let (rows, mut known): (f64, HashMap<_, _>) = match plan {
            Plan::Scan { source, columns, filter } => {
                let mut table = Self::of_source(&**source);
                let share = filter.as_ref().map_or(1.0, |filter| table.narrow(filter));
                (table.rows * share, columns.iter().map(|(id, at)| (*id, table.columns[at])).collect())
            }
            Plan::Shared { plan, columns } => {
                let (shared, ids) = (plan.statistics(), plan.ids());
                (shared.rows, columns.iter().map(|(id, at)| (*id, shared.columns[&ids[*at]])).collect())
            }
            Plan::Values { rows, .. } => (rows.len() as f64, HashMap::new()),
            Plan::Filter { predicate, .. } => {
                let mut input = input;
                (input.rows * input.narrow(predicate), input.columns)
            }
            Plan::Project { exprs, .. } => (input.rows, computed(exprs)),
            // A script that is given whole lines mostly cuts them up.
            Plan::Transform { transform, .. } if transform.reads_lines() => {
                (input.rows * ITEMS_PER_LIST, HashMap::new())
            }
            Plan::Transform { .. } => (input.rows, HashMap::new()),
            Plan::Unnest { .. } => (input.rows * ITEMS_PER_LIST, input.columns),
            Plan::Expand { columns, projections, .. } => {
                let widest = |at: usize| {
                    let values = projections.iter().map(|projection| input.values(&projection[at]));
                    values.max_by(|a, b| a.domain().total_cmp(&b.domain()))
                };
                let known = columns.iter().enumerate().filter_map(|(at, column)| Some((column.0, widest(at)?)));
                (input.rows * projections.len() as f64, known.collect())
            }
            Plan::Aggregate { keys, .. } => {
                let combinations = input.combinations(keys.iter().map(|key| &key.1));
                (combinations.min(input.rows / 4.0).max(1.0), computed(keys))
            }
            Plan::Window { .. } | Plan::Sort { .. } | Plan::Distribute { .. } => (input.rows, input.columns),
            Plan::Limit { offset, limit, .. } => {
                ((input.rows - *offset as f64).min(limit.map_or(f64::INFINITY, |limit| limit as f64)), input.columns)
            }
            Plan::Union { inputs: plans, columns } => {
                let rows = input.rows + inputs.iter().map(|other| other.rows).sum::<f64>();
                let last = plans.last().map_or(vec![], Plan::ids);
                let wider = |id: &ColumnId| Values {
                    distinct: None,
                    table_rows: rows,
                    range: None,
                    left: 1.0,
                    ..input.columns[id]
                };
                (rows, columns.iter().zip(&last).map(|(column, id)| (column.0, wider(id))).collect())
            }
            Plan::Join(join) => {
                let mut left = inputs.remove(0);
                let rows = left.join_rows(&input, join);
                left.columns.extend(input.columns);
                (rows, left.columns)
            }
        };
        let rows = rows.clamp(1.0, MOST_ROWS);
        let values = |(id, data_type)| (id, known.remove(&id).unwrap_or_else(|| Values::unknown(&data_type, rows)));
        Self { rows, columns: plan.columns().into_iter().map(values).collect() }
    }

    /// With positions in place of ids.
    fn of_source(source: &dyn Table) -> Self {
        let rows = source.statistics().rows.estimate().map_or(PIPE_ROWS, |rows| rows as f64);
        let columns =
            source.columns().iter().zip(&source.statistics().columns).enumerate().map(|(at, (column, known))| {
                let guess = Values::unknown(&column.data_type, rows);
                let distinct = known.distinct.estimate().map(|distinct| distinct as f64);
                let [min, max] = [&known.min, &known.max].map(|bound| magnitude(&bound.clone().estimate()?));
                let range = min.zip(max).map(<[f64; 2]>::from);
                let null_share = known.nulls.estimate().map(|nulls| nulls as f64 / rows.max(1.0));
                (
                    at,
                    Values {
                        distinct: distinct.or(guess.distinct),
                        row_bytes: known.row_bytes,
                        range,
                        null_share,
                        ..guess
                    },
                )
            });
        Self { rows, columns: columns.collect() }
    }

    pub fn bytes(&self) -> f64 {
        // Summed as integers, so that the map's order cannot change the result.
        self.rows * self.columns.values().map(|values| values.row_bytes.ceil() as u64).sum::<u64>() as f64
    }

    pub fn values(&self, expr: &Expr) -> Values {
        let read: Vec<_> = columns_of([expr]).iter().filter_map(|id| self.columns.get(id)).collect();
        let guess = Values::unknown(&expr.data_type(), self.rows);
        match read[..] {
            [values] if matches!(expr, Expr::Column(..)) => *values,
            [values] => Values { distinct: guess.distinct.or(values.distinct), table_rows: values.table_rows, ..guess },
            [] if !expr.is_volatile() => Values { distinct: Some(1.0), ..guess },
            _ => guess,
        }
    }

    /// How many different rows these keys could have.
    pub fn combinations<'a>(&self, keys: impl Iterator<Item = &'a Expr>) -> f64 {
        keys.map(|key| self.values(key)).map(|values| (values.domain() * values.left).max(1.0)).product()
    }

    /// As [`Self::share`]. It also notes what the condition leaves of each column, so that two bounds make one range.
    fn narrow(&mut self, condition: &Expr) -> f64 {
        let (id, share) = match condition {
            Expr::And(parts) => return parts.iter().map(|part| self.narrow(part)).product(),
            _ if let Some((id, range, share)) = self.bounded(condition) => {
                self.columns.entry(id).and_modify(|values| values.range = Some(range));
                (id, share)
            }
            _ if let [id] = Vec::from_iter(columns_of([condition]))[..] => (id, self.share(condition)),
            _ => return self.share(condition),
        };
        self.columns.entry(id).and_modify(|values| values.left *= share);
        share
    }

    /// For an inequality of a column and a constant: the range that passes, and its share if values are spread evenly.
    fn bounded(&self, condition: &Expr) -> Option<(ColumnId, [f64; 2], f64)> {
        let Expr::Compare { op, left, right } = condition else { return None };
        let (Expr::Column(id, data_type), Expr::Literal(bound)) = (&**left, &**right) else { return None };
        let (values, bound) = (self.columns.get(id)?, magnitude(&bound.value)?);
        let ([min, max], step) = (values.range?, f64::from(!data_type.is_floating()));
        let [least, most] = match op {
            Comparison::Less => [min, max.min(bound - step)],
            Comparison::LessOrEqual => [min, max.min(bound)],
            Comparison::Greater => [min.max(bound + step), max],
            Comparison::GreaterOrEqual => [min.max(bound), max],
            _ => return None,
        };
        // A far outlier would make any range look empty.
        let share = Some((most - least + step) / (max - min + step)).filter(|share| share.is_finite())?;
        Some((*id, [least.min(most), most], share.clamp(LEAST_RANGE_SHARE, 1.0)))
    }

    /// The share of rows that pass a condition.
    fn share(&self, condition: &Expr) -> f64 {
        let one_value = |expr: &Expr| {
            let values = self.values(expr);
            (1.0 / values.domain()).max(if values.distinct.is_some() { 0.0 } else { EQUAL_SHARE })
        };
        match condition {
            Expr::And(_) => {
                let read = columns_of([condition]).into_iter().filter_map(|id| Some((id, *self.columns.get(&id)?)));
                Self { rows: self.rows, columns: read.collect() }.narrow(condition)
            }
            _ if let Some((.., share)) = self.bounded(condition) => share,
            Expr::Or(parts) => 1.0 - parts.iter().map(|part| 1.0 - self.share(part)).product::<f64>(),
            Expr::Not(inner) => (1.0 - self.share(inner)).max(EQUAL_SHARE),
            // An outer join may have added some.
            Expr::IsNull(input) => self.values(input).null_share.unwrap_or(0.0).max(EQUAL_SHARE / 10.0),
            Expr::InList { input, values } => (one_value(input) * values.len() as f64).min(0.8),
            Expr::Compare { op: Comparison::Equal | Comparison::NotDistinct, left, .. } => one_value(left),
            Expr::Compare { op: Comparison::NotEqual | Comparison::Distinct, .. } => 1.0 - EQUAL_SHARE,
            Expr::Call { .. } => EQUAL_SHARE,
            _ => OTHER_SHARE,
        }
    }

    /// How many pairs of a row of this side and one of `other` pass all the conjuncts.
    ///
    /// An equality is taken to join a foreign key to its primary key, so the smaller domain is the true one.
    pub fn pairs(&self, other: &Self, on: &[Expr]) -> f64 {
        let (mut share, mut domain, mut tables) = (1.0, 1.0, [1.0f64; 2]);
        let owns = |side: &Self, expr: &Expr| {
            let read = columns_of([expr]);
            !read.is_empty() && read.iter().all(|id| side.columns.contains_key(id))
        };
        for conjunct in on {
            let operands = match conjunct {
                Expr::Compare { op: Comparison::Equal | Comparison::NotDistinct, left, right } => {
                    [(left, right), (right, left)].into_iter().find(|(a, b)| owns(self, a) && owns(other, b))
                }
                _ => None,
            };
            if let Some((mine, theirs)) = operands {
                let (mine, theirs) = (self.values(mine), other.values(theirs));
                domain *= mine.domain().min(theirs.domain());
                tables = [tables[0].max(mine.table_rows), tables[1].max(theirs.table_rows)];
            } else {
                share *= OTHER_SHARE;
            }
        }
        // The columns of a compound key have no more combinations than their table has rows.
        (self.rows * other.rows * share / domain.min(tables[0]).min(tables[1])).clamp(1.0, MOST_ROWS)
    }

    fn join_rows(&self, right: &Self, join: &Join) -> f64 {
        let keys = join.keys.iter().map(|key| compare(Comparison::Equal, key.left.clone(), key.right.clone()));
        let pairs = self.pairs(right, &keys.chain(conjuncts(join.condition.clone())).collect::<Vec<_>>());
        match join.kind {
            JoinKind::Inner => pairs,
            JoinKind::Left => pairs.max(self.rows),
            JoinKind::Right => pairs.max(right.rows),
            JoinKind::Full => pairs.max(self.rows).max(right.rows),
            JoinKind::Semi => pairs.min(self.rows),
            JoinKind::RightSemi => pairs.min(right.rows),
            JoinKind::Anti => (self.rows - pairs).max(self.rows * OTHER_SHARE),
            JoinKind::RightAnti => (right.rows - pairs).max(right.rows * OTHER_SHARE),
            JoinKind::Single | JoinKind::Mark(_) => self.rows,
        }
    }
}
