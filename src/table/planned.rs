//! A table that a statement would have made, had it been run and not only checked.

use super::source::{Scan, ScanOptions, Table};
use crate::data::{Column, Tasks};
use crate::error::{Error, Result};
use crate::format::statistics::{ColumnStatistics, Statistics};

/// It has columns, and rows that nobody knows.
#[derive(Debug)]
pub struct PlannedTable {
    name: String,
    columns: Vec<Column>,
    statistics: Statistics,
}

impl PlannedTable {
    pub fn new(name: &str, columns: Vec<Column>) -> Self {
        let sizes = columns.iter().map(|_| ColumnStatistics::of_size(8.0)).collect();
        Self { name: name.into(), columns, statistics: Statistics { rows: None.into(), columns: sizes } }
    }
}

impl Table for PlannedTable {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn statistics(&self) -> &Statistics {
        &self.statistics
    }

    fn describe(&self) -> String {
        format!("table {}", self.name)
    }

    fn splits(&self, _: &Scan, _: &ScanOptions) -> Result<Box<dyn Tasks>> {
        Err(Error::unchecked(format!("depends on the rows of {}", self.name)))
    }
}
