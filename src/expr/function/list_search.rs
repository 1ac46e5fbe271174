//! Finds items in lists.

use std::ops::Range;

use arrow::array::{ArrayRef, DynComparator};

use crate::error::Result;
use crate::expr::order::comparator;

/// A shorter list is always read from its start.
const LEAST_SORTED_ITEMS: usize = 16;

/// A list that is searched again and again is sorted, once the searches have cost as much as that does.
pub struct Searcher {
    /// Orders an item against a wanted value, and two items.
    to_wanted: DynComparator,
    to_item: DynComparator,
    list: Range<usize>,
    searches: u32,
    /// The positions of the list's items, by value and then by position.
    sorted: Vec<u32>,
}

impl Searcher {
    pub fn new(items: &ArrayRef, wanted: &ArrayRef) -> Result<Self> {
        let (to_wanted, to_item) = (comparator(items, wanted)?, comparator(items, items)?);
        Ok(Self { to_wanted, to_item, list: 0..0, searches: 0, sorted: Vec::new() })
    }

    /// Where the value at `wanted` first is among the items of `list`, from 0.
    pub fn find(&mut self, mut list: Range<usize>, wanted: usize) -> Option<usize> {
        if list != self.list {
            (self.list, self.searches) = (list.clone(), 0);
            self.sorted.clear();
        }
        self.searches += 1;
        if list.len() < LEAST_SORTED_ITEMS || self.searches <= list.len().ilog2() {
            return list.position(|at| (self.to_wanted)(at, wanted).is_eq());
        } else if self.sorted.is_empty() {
            self.sorted.extend(list.start as u32..list.end as u32);
            self.sorted.sort_by(|&a, &b| (self.to_item)(a as usize, b as usize));
        }
        let first = self.sorted.partition_point(|&at| (self.to_wanted)(at as usize, wanted).is_lt());
        let found = *self.sorted.get(first)? as usize;
        (self.to_wanted)(found, wanted).is_eq().then(|| found - list.start)
    }
}
