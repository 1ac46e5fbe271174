//! The dynamic filters that stages have made for the scans that follow them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::join::JoinKeys;
use crate::context::lock;
use crate::data::KeySet;
use crate::expr::Expr;
use crate::job::{FilterTarget, ScanId};
use crate::table::source::DynamicFilter;

#[derive(Default)]
pub struct ScanFilters {
    predicates: Mutex<HashMap<ScanId, Vec<Arc<DynamicFilter>>>>,
    sets: Mutex<Vec<(JoinKeys, FilterTarget)>>,
}

/// One key's filter, in all the scans that it reaches.
pub struct KeyFilter(Vec<(Arc<DynamicFilter>, Expr)>);

impl ScanFilters {
    /// A filter for each of `targets`, which passes every row until it is set.
    pub fn add_all(&self, targets: &[FilterTarget]) -> KeyFilter {
        let mut filters = lock(&self.predicates);
        let add = |target: &FilterTarget| {
            (filters.entry(target.scan).or_default().push_mut(Arc::default()).clone(), target.key.clone())
        };
        KeyFilter(targets.iter().map(add).collect())
    }

    pub fn of(&self, scan: ScanId) -> Vec<Arc<DynamicFilter>> {
        lock(&self.predicates).get(&scan).cloned().unwrap_or_default()
    }

    pub fn add_set(&self, set: &JoinKeys, targets: &[FilterTarget]) {
        lock(&self.sets).extend(targets.iter().map(|target| (set.clone(), target.clone())));
    }

    /// Each with its key, over the table's columns.
    pub fn key_sets(&self, scan: ScanId) -> Vec<(Arc<dyn KeySet>, Expr)> {
        let own = |(set, target): &(JoinKeys, FilterTarget)| {
            Some((set.upgrade().filter(|_| target.scan == scan)?, target.key.clone()))
        };
        lock(&self.sets).iter().filter_map(own).collect()
    }

    /// Each with its key, over what a scan of these `columns` emits. Where the scan feeds the join directly, the
    /// join's own probe does as much.
    pub fn sets_of(&self, scan: ScanId, columns: &[usize]) -> Vec<(JoinKeys, Expr)> {
        let mut sets = lock(&self.sets).clone();
        sets.retain(|(_, target)| target.scan == scan && target.is_indirect);
        let mut sets = Vec::from_iter(sets.into_iter().map(|(set, target)| (set, target.key)));
        for (_, key) in &mut sets {
            let emitted = |column| columns.iter().position(|&at| at == column);
            key.replace_columns(&mut |column, data_type| Some(Expr::Column(emitted(column)?, data_type.clone())));
        }
        sets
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
