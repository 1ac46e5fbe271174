//! Columns of equal length.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::FilterBuilder;
use arrow::datatypes::{DataType, Int32Type};

use crate::error::Result;

/// What an array costs beside its values.
pub const ARRAY_BYTES: usize = 256;

/// Some rows, by column. The plan knows their names and types, so a batch does not carry them.
///
/// A text column may be *coded*: a `Dictionary(Int32, Utf8View)` with its NULLs in the keys and
/// none in the values, which may repeat or go unused. Even a NULL row's key is in range, and the
/// values are never empty. This can change from batch to batch, and never occurs inside a
/// nested column. Code that gains nothing from it calls [`plain`].
#[derive(Debug, Clone)]
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
}

impl Batch {
    pub fn new(columns: Vec<ArrayRef>, rows: usize) -> Self {
        debug_assert!(columns.iter().all(|column| column.len() == rows));
        Self { columns, rows }
    }

    pub fn empty(types: &[DataType]) -> Self {
        Self::new(types.iter().map(new_empty_array).collect(), 0)
    }

    pub fn slice(&self, offset: usize, rows: usize) -> Self {
        Self::new(self.columns.iter().map(|column| column.slice(offset, rows)).collect(), rows)
    }

    /// Slices of at most `rows` rows each.
    pub fn chunks(&self, rows: usize) -> impl Iterator<Item = Self> {
        (0..self.rows).step_by(rows).map(move |offset| self.slice(offset, rows.min(self.rows - offset)))
    }

    pub fn select(&self, columns: &[usize]) -> Self {
        Self::new(columns.iter().map(|&column| self.columns[column].clone()).collect(), self.rows)
    }

    /// The rows at these positions. A NULL position gives a row of NULLs.
    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        let columns = self.columns.iter().map(|column| arrow::compute::take(column, rows, None));
        Ok(Self::new(columns.collect::<Result<_, _>>()?, rows.len()))
    }

    /// The rows where `keep` is true.
    pub fn filter(&self, keep: &BooleanArray) -> Result<Self> {
        let builder = FilterBuilder::new(keep);
        let keep = if self.columns.len() > 1 { builder.optimize() } else { builder }.build();
        let columns = self.columns.iter().map(|column| keep.filter(column));
        Ok(Self::new(columns.collect::<Result<_, _>>()?, keep.count()))
    }

    /// The same rows with no coded column.
    pub fn plain(&self) -> Self {
        Self::new(self.columns.iter().map(plain).collect(), self.rows)
    }

    /// The same rows, holding on to little more than [`Batch::bytes`].
    pub fn compact(&self) -> Result<Self> {
        Ok(Self::new(self.columns.iter().map(compact).collect::<Result<_>>()?, self.rows))
    }

    /// The bytes of the rows themselves, not of the buffers that they may share with others.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column_bytes(column)).sum()
    }

    /// The batches' rows in order, as one. There must be at least one batch.
    pub fn concat(batches: &[Self]) -> Result<Self> {
        let columns = (0..batches[0].columns.len())
            .map(|at| concat(&batches.iter().map(|batch| batch.columns[at].clone()).collect::<Vec<_>>()));
        Ok(Self::new(columns.collect::<Result<_>>()?, batches.iter().map(|batch| batch.rows).sum()))
    }
}

/// A coded column as views; any other as it is.
pub fn plain(column: &ArrayRef) -> ArrayRef {
    match column.as_dictionary_opt::<Int32Type>() {
        Some(coded) => arrow::compute::take(coded.values(), coded.keys(), None).expect("codes are in range"),
        None => column.clone(),
    }
}

/// The columns' rows in order, as one. It stays coded only if all share one dictionary.
pub fn concat(columns: &[ArrayRef]) -> Result<ArrayRef> {
    if let [only] = columns {
        return Ok(only.clone());
    }
    let coded: Option<Vec<_>> = columns.iter().map(|column| column.as_dictionary_opt::<Int32Type>()).collect();
    if let Some(coded) = coded
        && coded.iter().all(|column| Arc::ptr_eq(column.values(), coded[0].values()))
    {
        let keys = arrow::compute::concat(&coded.iter().map(|column| column.keys() as _).collect::<Vec<_>>())?;
        let keys = keys.as_primitive::<Int32Type>().clone();
        return Ok(Arc::new(DictionaryArray::try_new(keys, coded[0].values().clone())?));
    }
    let columns: Vec<_> = columns.iter().map(plain).collect();
    Ok(arrow::compute::concat(&columns.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// A copy that pins no more than its own rows, if the column pins much more. A view holds its
/// whole buffer, and a slice its whole parent.
pub fn compact(column: &ArrayRef) -> Result<ArrayRef> {
    let bytes = column_bytes(column);
    if column.get_buffer_memory_size() <= bytes + bytes / 2 + 256 {
        return Ok(column.clone());
    }
    let column = arrow::compute::take(&plain(column), &UInt32Array::from_iter_values(0..column.len() as u32), None)?;
    Ok(match column.data_type() {
        DataType::Utf8View => Arc::new(column.as_string_view().gc()),
        DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
        DataType::List(_) | DataType::Struct(_) | DataType::Map(..) => {
            let data = column.to_data();
            let children = data.child_data().iter().map(|child| Ok(compact(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => column,
    })
}

/// The bytes that a column's rows take when stored alone and plain. For a coded column this is
/// an estimate, from a few rows.
pub fn column_bytes(column: &dyn Array) -> usize {
    let rows = column.len();
    let between = |offsets: &[i32], items: &dyn Array| {
        4 * rows + column_bytes(&items.slice(offsets[0] as usize, (offsets[rows] - offsets[0]) as usize))
    };
    match column.data_type() {
        DataType::Utf8View => 16 * rows + column.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => 16 * rows + column.as_binary_view().total_buffer_bytes_used(),
        DataType::Dictionary(..) => {
            let coded = column.as_dictionary::<Int32Type>();
            let (views, step) = (coded.values().as_string_view().views(), rows / 64 + 1);
            let lengths = coded.keys().values().iter().step_by(step).map(|&code| views[code as usize] as u32 as usize);
            16 * rows + step * lengths.filter(|&length| length > 12).sum::<usize>()
        }
        DataType::List(_) => between(column.as_list::<i32>().value_offsets(), column.as_list::<i32>().values()),
        DataType::Map(..) => between(column.as_map().value_offsets(), column.as_map().entries()),
        DataType::Struct(_) => column.as_struct().columns().iter().map(|field| column_bytes(field)).sum(),
        other => other.primitive_width().map_or(rows.div_ceil(8), |width| width * rows),
    }
}
