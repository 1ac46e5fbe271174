//! What is known of a table's rows without reading them.

use serde::{Deserialize, Serialize};

use crate::data::Value;

/// It depends on the table alone, and on no setting.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Statistics {
    /// Unknown for a pipe that was not read to its end.
    pub rows: Statistic<u64>,
    /// One for each column.
    pub columns: Vec<ColumnStatistics>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ColumnStatistics {
    /// The decoded bytes of an average row's value.
    pub row_bytes: f64,
    /// In the column's type. They are [`Value::Null`] if every value is NULL, as `min` and `max` are.
    pub min: Statistic<Value>,
    pub max: Statistic<Value>,
    pub nulls: Statistic<u64>,
    /// NULL is not counted.
    pub distinct: Statistic<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Statistic<T> {
    #[default]
    Unknown,
    /// Good for choosing a plan, and for no answer. It need not even be a bound: Parquet's leave NaN out.
    Estimate(T),
    /// What a scan would find.
    Exact(T),
}

impl<T> Statistic<T> {
    pub fn new(value: T, is_exact: bool) -> Self {
        if is_exact { Self::Exact(value) } else { Self::Estimate(value) }
    }

    /// The value, exact or not.
    pub fn estimate(self) -> Option<T> {
        if let Self::Estimate(value) | Self::Exact(value) = self { Some(value) } else { None }
    }

    pub fn is_exact(&self) -> bool {
        matches!(self, Self::Exact(_))
    }

    /// It is known, or exact, only if both are.
    pub fn combine(self, other: Self, combine: impl FnOnce(T, T) -> T) -> Self {
        let is_exact = self.is_exact() && other.is_exact();
        self.estimate().zip(other.estimate()).map_or(Self::Unknown, |(a, b)| Self::new(combine(a, b), is_exact))
    }
}

impl<T> From<Option<T>> for Statistic<T> {
    fn from(estimate: Option<T>) -> Self {
        estimate.map_or(Self::Unknown, Self::Estimate)
    }
}

impl Statistics {
    /// The decoded bytes of these columns in an average row.
    pub fn row_bytes(&self, columns: impl IntoIterator<Item = usize>) -> f64 {
        columns.into_iter().filter_map(|column| self.columns.get(column)).map(|column| column.row_bytes).sum()
    }
}

impl ColumnStatistics {
    /// Those of a column of which only the size is known.
    pub fn of_size(row_bytes: f64) -> Self {
        Self { row_bytes, ..Self::default() }
    }

    /// Those of so many rows that all hold `value`.
    pub fn of_constant(value: &Value, rows: u64) -> Self {
        let bound = Statistic::Exact(if rows == 0 { Value::Null } else { value.clone() });
        let nulls = if *value == Value::Null { rows } else { 0 };
        let (nulls, distinct) = (Statistic::Exact(nulls), Statistic::Exact((rows > nulls).into()));
        Self { row_bytes: 0.0, min: bound.clone(), max: bound, nulls, distinct }
    }

    /// Takes in the bounds and the NULLs of more rows.
    pub fn add(&mut self, other: Self) {
        // NULL is the greatest of all values.
        let greater = |a, b| if b == Value::Null || (a != Value::Null && a > b) { a } else { b };
        self.min = std::mem::take(&mut self.min).combine(other.min, Value::min);
        self.max = std::mem::take(&mut self.max).combine(other.max, greater);
        self.nulls = self.nulls.combine(other.nulls, u64::saturating_add);
    }
}
