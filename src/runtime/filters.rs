//! The dynamic filters that stages have made for the scans that follow them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::context::lock;
use crate::expr::Expr;
use crate::job::{FilterTarget, ScanId};
use crate::table::source::DynamicFilter;

#[derive(Default)]
pub struct ScanFilters(Mutex<HashMap<ScanId, Vec<Arc<DynamicFilter>>>>);

/// One key's filter, in all the scans that it reaches.
pub struct KeyFilter(Vec<(Arc<DynamicFilter>, Expr)>);

impl ScanFilters {
    /// A filter for each of `targets`, which passes every row until it is set.
    pub fn add_all(&self, targets: &[FilterTarget]) -> KeyFilter {
        let mut filters = lock(&self.0);
        let add = |target: &FilterTarget| {
            (filters.entry(target.scan).or_default().push_mut(Arc::default()).clone(), target.key.clone())
        };
        KeyFilter(targets.iter().map(add).collect())
    }

    pub fn of(&self, scan: ScanId) -> Vec<Arc<DynamicFilter>> {
        lock(&self.0).get(&scan).cloned().unwrap_or_default()
    }
}

impl KeyFilter {
    /// Every column that `predicate` reads stands for the key.
    pub fn set(&self, predicate: &Expr) {
        for (filter, key) in &self.0 {
            let mut predicate = predicate.clone();
            predicate.replace_columns(&mut |_, _| Some(key.clone()));
            *lock(filter) = Some(predicate);
        }
    }
}
