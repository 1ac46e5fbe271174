//! Which rows of a batch are wanted.

use std::cell::OnceCell;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, FilterPredicate, take};

use crate::error::Result;

/// With fewer wanted rows than one in this many, it pays to decode only those.
const SPARSE: usize = 6;

pub struct Selection {
    pub mask: BooleanBuffer,
    /// The wanted rows, if they are few.
    pub sparse: Option<UInt32Array>,
    predicate: OnceCell<FilterPredicate>,
}

impl Selection {
    pub fn new(mask: BooleanBuffer, count: usize) -> Self {
        let sparse = (count * SPARSE <= mask.len()).then(|| {
            let mut rows = Vec::with_capacity(count);
            rows.extend(mask.set_indices_u32());
            rows.into()
        });
        Self { mask, sparse, predicate: OnceCell::new() }
    }

    pub fn filter(&self, column: &dyn Array) -> Result<ArrayRef> {
        let predicate = || FilterBuilder::new(&BooleanArray::from(self.mask.clone())).optimize().build();
        Ok(match &self.sparse {
            Some(rows) => take(column, rows, None)?,
            None => self.predicate.get_or_init(predicate).filter(column)?,
        })
    }
}
