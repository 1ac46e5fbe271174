//! Gives each distinct key a group id.
//!
//! Text becomes a number through a table of its own, so any key is a row of integers.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;

use super::numbers::{Lane, NumberTable};
use super::texts::{TextTable, with_nulls_as};
use crate::data::key::{KeyColumn, KeyValues};
use crate::data::types::TEXT;
use crate::data::{ARRAY_BYTES, column_bytes, compact, concat};
use crate::error::Result;
use crate::memory::MIB;

/// Text leaves coded if its strings are used this often on average.
const LEAST_CODE_USES: usize = 4;

/// Ids count up from 0, but those of one batch are in no promised order. It holds a copy of each key.
pub struct KeyTable {
    columns: Vec<Column>,
    numbers: NumberTable,
    groups: usize,
    /// For each group that the last batch added, one of its rows.
    new_rows: Vec<u32>,
    kept_bytes: usize,
}

struct Column {
    data_type: DataType,
    texts: TextTable,
    /// What stands in for a NULL among numbers: a real value if one is known, so that the range stays narrow.
    filler: Option<i128>,
    /// Each group's value: for text among other keys its id, and for other types the value as it first came.
    text_ids: Vec<i32>,
    values: Vec<ArrayRef>,
}

impl KeyTable {
    pub fn new(types: &[DataType]) -> Self {
        Self::with_direct_bytes(types, MIB)
    }

    /// May spend up to `direct_bytes` on an array that is indexed by the key itself.
    pub fn with_direct_bytes(types: &[DataType], direct_bytes: usize) -> Self {
        let columns = types.iter().map(|data_type| Column {
            data_type: data_type.clone(),
            texts: TextTable::default(),
            filler: None,
            text_ids: Vec::new(),
            values: Vec::new(),
        });
        let numbers = NumberTable::new(direct_bytes);
        Self { columns: columns.collect(), numbers, groups: 0, new_rows: Vec::new(), kept_bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.groups
    }

    /// The bytes in use. Vectors that double may have reserved as much again.
    pub fn bytes(&self) -> usize {
        let texts = self.columns.iter().map(|column| column.texts.bytes() + 4 * column.text_ids.len());
        self.numbers.bytes() + self.kept_bytes + texts.sum::<usize>()
    }

    /// Replaces `ids` with the group of each of the `rows` rows of `keys`.
    pub fn assign(&mut self, keys: &[ArrayRef], rows: usize, ids: &mut Vec<u32>) -> Result<()> {
        self.new_rows.clear();
        if keys.is_empty() || rows == 0 {
            ids.clear();
            ids.resize(rows, 0);
            self.groups = self.groups.max(rows.min(1));
            return Ok(());
        }
        let (mut lanes, mut text_lanes) = (Vec::new(), Vec::new());
        for (column, key) in self.columns.iter_mut().zip(keys) {
            let key = KeyColumn::new(key);
            text_lanes.push(lanes.len());
            match &key.cells {
                KeyValues::Bytes(cells) if keys.len() == 1 => {
                    column.texts.assign(cells, key.nulls.as_ref(), ids, &mut self.new_rows);
                }
                KeyValues::Bytes(cells) => {
                    let mut ids = Vec::new();
                    column.texts.assign(cells, key.nulls.as_ref(), &mut ids, &mut Vec::new());
                    lanes.push(Lane::Narrow(bytemuck::cast_vec(ids).into()));
                }
                _ => column.add_lanes(key, &mut lanes),
            }
        }
        if !lanes.is_empty() {
            self.numbers.assign(&lanes, rows, ids, &mut self.new_rows);
        }
        self.groups += self.new_rows.len();
        if self.new_rows.is_empty() {
            return Ok(());
        }
        let new_rows = UInt32Array::from(self.new_rows.clone());
        for ((column, key), lane) in self.columns.iter_mut().zip(keys).zip(text_lanes) {
            if column.data_type != TEXT {
                let values = compact(&arrow::compute::take(key, &new_rows, None)?)?;
                self.kept_bytes += column_bytes(&values) + ARRAY_BYTES;
                column.values.push(values);
            } else if let Some(Lane::Narrow(ids)) = lanes.get(lane) {
                column.text_ids.extend(self.new_rows.iter().map(|&row| ids[row as usize]));
            }
        }
        Ok(())
    }

    /// Each group's key. The table is then as new.
    pub fn take_keys(&mut self) -> Result<Vec<ArrayRef>> {
        let keys = self.columns.iter_mut().map(Column::take).collect();
        self.clear();
        keys
    }

    pub fn clear(&mut self) {
        for column in &mut self.columns {
            column.texts.clear();
            column.text_ids.clear();
            column.values.clear();
            column.filler = None;
        }
        self.numbers.clear();
        (self.groups, self.kept_bytes) = (0, 0);
    }
}

impl Column {
    /// Adds the lanes of a column of numbers: its values, and which are NULL.
    fn add_lanes(&mut self, KeyColumn { cells, nulls }: KeyColumn, lanes: &mut Vec<Lane>) {
        macro_rules! filled {
            ($cells:expr) => {
                match &nulls {
                    None => $cells,
                    Some(nulls) => {
                        let real = || nulls.valid_indices().next().map_or(0, |row| $cells[row].into());
                        with_nulls_as($cells.to_vec(), nulls, *self.filler.get_or_insert_with(real) as _).into()
                    }
                }
            };
        }
        match cells {
            KeyValues::Narrow(cells) => lanes.push(Lane::Narrow(filled!(cells))),
            KeyValues::Wide(cells) => lanes.push(Lane::Wide(filled!(cells))),
            KeyValues::Huge(cells) => {
                let cells = filled!(cells);
                // The second lane is 0 for any number that fits the first.
                lanes.push(Lane::Wide(cells.iter().map(|&cell| cell as i64).collect()));
                lanes.push(Lane::Wide(cells.iter().map(|&cell| (cell >> 64) as i64 ^ (cell as i64 >> 63)).collect()));
            }
            KeyValues::Bytes(_) => {}
        }
        lanes.push(
            nulls.map_or(Lane::Zeros, |nulls| Lane::Narrow(with_nulls_as(vec![0; nulls.len()], &nulls, 1).into())),
        );
    }

    fn take(&mut self) -> Result<ArrayRef> {
        if self.data_type != TEXT {
            return if self.values.is_empty() { Ok(new_empty_array(&self.data_type)) } else { concat(&self.values) };
        }
        let (texts, null) = self.texts.take()?;
        if self.text_ids.is_empty() {
            let Some(null) = null else { return Ok(Arc::new(texts)) };
            return Ok(arrow::compute::nullif(&texts, &(0..texts.len() as u32).map(|id| Some(id == null)).collect())?);
        }
        let nulls = null.map(|null| self.text_ids.iter().map(|&id| id as u32 != null).collect::<NullBuffer>());
        let codes = Int32Array::new(std::mem::take(&mut self.text_ids).into(), nulls);
        if codes.len() < LEAST_CODE_USES * texts.len() {
            return Ok(arrow::compute::take(&texts, &codes, None)?);
        }
        Ok(Arc::new(DictionaryArray::try_new(codes, Arc::new(texts))?))
    }
}
