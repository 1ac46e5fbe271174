//! The state that is a list of a group's values, in the order that they came.
//!
//! Values are held as they arrive, and put in group order at the end by one counting sort.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};

use super::state::{Rows, State, StateCells};
use crate::data::{column_bytes, compact, concat, plain, types};
use crate::error::{Error, ErrorKind, Result};

pub struct Collect {
    item: DataType,
    /// The most values that a group keeps: its first ones.
    limit: Option<usize>,
    counts: Vec<u32>,
    values: Vec<ArrayRef>,
    value_bytes: usize,
    /// Each value's group.
    ids: Vec<u32>,
}

impl Collect {
    pub fn new(item: DataType, limit: Option<usize>) -> Self {
        Self { item, limit, counts: Vec::new(), values: Vec::new(), value_bytes: 0, ids: Vec::new() }
    }

    /// Whether the group has room for a value, which it is then counted as holding.
    #[inline(always)]
    fn admit(&mut self, group: usize) -> bool {
        let has_room = self.limit.is_none_or(|limit| (self.counts[group] as usize) < limit);
        if has_room {
            self.counts[group] += 1;
            self.ids.push(group as u32);
        }
        has_room
    }

    fn hold(&mut self, values: &ArrayRef) -> Result<()> {
        if self.ids.len() > i32::MAX as usize {
            return Err(Error::new(ErrorKind::Memory, "an aggregate cannot hold more than 2^31 values at once"));
        }
        if !values.is_empty() {
            self.values.push(compact(&plain(values))?);
            self.value_bytes += column_bytes(values);
        }
        Ok(())
    }
}

impl State for Collect {
    fn types(&self) -> Vec<DataType> {
        vec![types::list(self.item.clone())]
    }

    fn update(&mut self, rows: Rows, args: &[ArrayRef]) -> Result<()> {
        self.counts.resize(rows.cells.groups, 0);
        if rows.valid.is_none() && self.limit.is_none() {
            rows.ids.iter().for_each(|&id| self.counts[id as usize] += 1);
            self.ids.extend(rows.ids);
            return self.hold(&args[0]);
        }
        let mut kept = Vec::new();
        rows.for_each(|row, group| kept.extend(self.admit(group).then_some(row as u32)));
        self.hold(&arrow::compute::take(&args[0], &UInt32Array::from(kept), None)?)
    }

    fn merge(&mut self, rows: Rows, states: &[ArrayRef]) -> Result<()> {
        self.counts.resize(rows.cells.groups, 0);
        let lists = states[0].as_list::<i32>();
        let (offsets, mut kept) = (lists.value_offsets(), Vec::new());
        rows.for_each(|row, group| kept.extend((offsets[row]..offsets[row + 1]).take_while(|_| self.admit(group))));
        self.hold(&arrow::compute::take(lists.values(), &Int32Array::from(kept), None)?)
    }

    fn take(&mut self, cells: StateCells) -> Result<Vec<ArrayRef>> {
        self.counts.resize(cells.groups, 0);
        let offsets = OffsetBuffer::<i32>::from_lengths(self.counts.iter().map(|&count| count as usize));
        let mut values = if self.values.is_empty() { new_empty_array(&self.item) } else { concat(&self.values)? };
        if !self.ids.is_sorted() {
            let (mut next, mut order) = (offsets.to_vec(), vec![0; self.ids.len()]);
            for (row, &id) in self.ids.iter().enumerate() {
                order[next[id as usize] as usize] = row as u32;
                next[id as usize] += 1;
            }
            values = arrow::compute::take(&values, &UInt32Array::from(order), None)?;
        }
        *self = Self::new(self.item.clone(), self.limit);
        let field = Arc::new(Field::new_list_field(self.item.clone(), true));
        Ok(vec![Arc::new(ListArray::try_new(field, offsets, values, None)?)])
    }

    fn bytes(&self) -> usize {
        4 * (self.counts.len() + self.ids.len()) + self.value_bytes
    }
}

/// The result of `string_agg`, from lists of text with no NULL item.
pub fn join_texts(lists: &ListArray, separator: &str) -> Result<ArrayRef> {
    let (texts, offsets) = (lists.values().as_string_view(), lists.value_offsets());
    let (mut results, mut joined) = (StringViewBuilder::with_capacity(lists.len()), String::new());
    for (group, ends) in offsets.windows(2).enumerate() {
        if lists.is_null(group) {
            results.append_null();
            continue;
        }
        joined.clear();
        for item in ends[0]..ends[1] {
            joined += if item == ends[0] { "" } else { separator };
            joined += texts.value(item as usize);
        }
        results.try_append_value(&joined)?;
    }
    Ok(Arc::new(results.finish()))
}
