//! The names under which a query's columns are written.

use std::collections::HashSet;

use crate::data::Column;

/// Renames a repeated `a` to `a_1`, as DuckDB does, since readers find columns by name.
pub fn with_unique_names(columns: &[Column]) -> Vec<Column> {
    let given: HashSet<_> = columns.iter().map(|column| column.name.to_lowercase()).collect();
    let mut used = HashSet::new();
    let mut columns = columns.to_vec();
    for column in &mut columns {
        if !used.insert(column.name.to_lowercase()) {
            let mut names = (1..).map(|number| format!("{}_{number}", column.name));
            let is_free = |name: &String| !given.contains(&name.to_lowercase()) && used.insert(name.to_lowercase());
            column.name = names.find(is_free).unwrap_or_default();
        }
    }
    columns
}
