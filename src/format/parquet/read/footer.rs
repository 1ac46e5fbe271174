//! A file's schema and row groups, and what they tell of its size.

use std::ops::Range;

use arrow::datatypes::{DataType, TimeUnit};
use parquet::basic::Type;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};

use super::conversions::{self, Conversions};
use super::convert::{Leaf, StoredAs};
use super::{damaged, guarded, nested, statistics};
use crate::context::Context;
use crate::data::types::TEXT;
use crate::data::{Column, Order};
use crate::error::{Error, ErrorKind, Result};
use crate::expr::{Bounds, Expr};
use crate::format::parquet::{MAGIC, thrift};
use crate::format::statistics::ColumnStatistics;
use crate::memory::Budget;
use crate::storage::OpenFile;

/// About how many times larger a footer is in memory than in its file.
const FOOTER_GROWTH: usize = 6;

/// A file's schema and row groups. It holds no descriptor.
#[derive(Debug)]
pub struct Footer {
    pub columns: Vec<Column>,
    pub(super) metadata: ParquetMetaData,
    pub(super) leaves: Vec<Leaf>,
    /// The first leaf of each column, then the number of leaves.
    first_leaves: Vec<usize>,
    group_rows: Vec<usize>,
}

impl Footer {
    pub fn read(file: &OpenFile, context: &Context) -> Result<Self> {
        read_metadata(file, &context.budget).and_then(Self::new).map_err(|error| match error.kind() {
            ErrorKind::Io => error,
            _ => error.within(format_args!("cannot read '{}'", file.name)),
        })
    }

    fn new(metadata: ParquetMetaData) -> Result<Self> {
        let schema = metadata.file_metadata().schema_descr();
        let leaves: Vec<_> = schema.columns().iter().map(|column| Leaf::new(column)).collect();
        let root = |leaf| schema.get_column_root_idx(leaf);
        let starts_column = |&leaf: &usize| leaf == 0 || leaf == leaves.len() || root(leaf - 1) != root(leaf);
        let first_leaves: Vec<_> = (0..=leaves.len()).filter(starts_column).collect();
        // The file's own count of rows is wrong in some files, so only the groups' counts are used.
        let group_rows =
            metadata.row_groups().iter().map(|group| u32::try_from(group.num_rows()).map(|rows| rows as usize));
        let group_rows =
            group_rows.collect::<Result<_, _>>().map_err(|_| damaged("a row group has an impossible size"))?;
        let mut footer = Self { columns: Vec::new(), metadata, leaves, first_leaves, group_rows };
        footer.columns = footer.find_columns()?;
        if footer.columns.is_empty() {
            return Err(Error::data("the file has no columns"));
        }
        Ok(footer)
    }

    pub fn converted(mut self, conversions: &Conversions) -> Result<Self> {
        if conversions.apply(&self.metadata, &mut self.leaves) {
            self.columns = self.find_columns()?;
        }
        Ok(self)
    }

    /// The name and the unit of each count of time.
    pub fn durations(&self) -> Vec<(String, TimeUnit)> {
        let has_counts = self.leaves.iter().any(|leaf| leaf.data_type == DataType::Int64);
        let found = if has_counts { conversions::durations(&self.metadata) } else { Vec::new() };
        found.into_iter().map(|(_, name, unit)| (name, unit)).collect()
    }

    /// Whether a column has numbers that are read as text, for their many digits.
    pub fn has_numbers_as_text(&self, column: usize) -> bool {
        let is_such = |leaf: &Leaf| matches!(leaf.stored_as, StoredAs::LongDecimal(_)) && leaf.data_type == TEXT;
        self.leaves[self.leaves_of(column)].iter().any(is_such)
    }

    fn find_columns(&self) -> Result<Vec<Column>> {
        (1..self.first_leaves.len()).map(|next| self.column(next - 1)).collect()
    }

    fn column(&self, column: usize) -> Result<Column> {
        let leaves = self.leaves_of(column);
        let field = self.metadata.file_metadata().schema_descr().get_column_root_ptr(leaves.start);
        let Some(leaf) = self.flat_leaf(column) else {
            return Ok(Column::new(field.name(), nested::data_type(&field, &self.leaves[leaves])?));
        };
        if self.metadata.row_groups().iter().any(|group| group.column(leaf).num_values() != group.num_rows()) {
            return Err(damaged(format_args!("column '{}' and its row group differ in length", field.name())));
        }
        Ok(Column::new(field.name(), self.leaves[leaf].data_type.clone()))
    }

    pub(super) fn leaves_of(&self, column: usize) -> Range<usize> {
        self.first_leaves[column]..self.first_leaves[column + 1]
    }

    /// The only leaf of a column that is not nested.
    pub(super) fn flat_leaf(&self, column: usize) -> Option<usize> {
        let leaf = &self.metadata.file_metadata().schema_descr().columns()[self.first_leaves[column]];
        (leaf.path().parts().len() == 1 && leaf.max_rep_level() == 0).then_some(self.first_leaves[column])
    }

    /// The rows of each row group.
    pub fn group_rows(&self) -> &[usize] {
        &self.group_rows
    }

    /// About how many bytes these columns of a row group take when decoded.
    pub fn group_bytes(&self, group: usize, columns: &[usize]) -> usize {
        let leaves = columns.iter().flat_map(|&column| self.leaves_of(column));
        let chunks = self.metadata.row_group(group).columns();
        leaves.map(|leaf| decoded_bytes(&chunks[leaf], &self.leaves[leaf].data_type)).sum::<f64>() as usize
    }

    /// How many rows of these columns make a batch.
    pub(super) fn batch_rows(&self, group: usize, columns: &[usize], budget: &Budget) -> usize {
        let row_bytes = self.group_bytes(group, columns) / self.group_rows[group].max(1);
        let rows = (budget.batch_bytes() / row_bytes.max(1)).clamp(1, budget.batch_rows());
        // Whole words of bits, and whole groups of packed numbers, are quicker.
        if rows > 64 { rows / 64 * 64 } else { rows }
    }

    /// What is known of a column in the whole file.
    pub fn statistics(&self, column: usize) -> ColumnStatistics {
        let rows = self.group_rows.iter().sum::<usize>() as u64;
        let bytes: f64 = (0..self.group_rows.len()).map(|group| self.group_bytes(group, &[column]) as f64).sum();
        let of_leaf = |leaf| statistics::of_column(&self.metadata, leaf, &self.leaves[leaf]);
        let known = self.flat_leaf(column).map(of_leaf).unwrap_or_default();
        let distinct = known.distinct.estimate().map(|distinct| distinct.min(rows)).into();
        ColumnStatistics { row_bytes: bytes / rows.max(1) as f64, distinct, ..known }
    }

    /// Whether statistics show that a column has no values.
    pub fn is_all_null(&self, column: usize) -> bool {
        let leaf = self.flat_leaf(column).filter(|&leaf| self.leaves[leaf].is_optional);
        self.metadata.row_groups().iter().all(|group| {
            let nulls = leaf.and_then(|leaf| group.column(leaf).statistics()?.null_count_opt());
            nulls.unwrap_or(0) == group.num_rows() as u64
        })
    }

    /// False if statistics show that no row of the group passes `filter`.
    pub fn may_match(&self, group: usize, filter: &Expr) -> bool {
        filter.may_match(&|column| self.bounds(group, column))
    }

    pub fn is_by_mrsql(&self) -> bool {
        self.metadata.file_metadata().created_by().is_some_and(|writer| writer.starts_with("mrsql "))
    }

    /// The columns that every row group says that it is sorted by.
    pub fn sorted_by(&self) -> Vec<(usize, Order)> {
        let mut claims =
            self.metadata.row_groups().iter().map(|group| group.sorting_columns().map_or(&[][..], Vec::as_slice));
        let first = claims.next().unwrap_or_default();
        let shared = claims.map(|other| first.iter().zip(other).take_while(|(one, other)| one == other).count()).min();
        let keys = first[..shared.unwrap_or(first.len())].iter().map_while(|key| {
            let leaf = usize::try_from(key.column_idx).ok()?;
            let column = self.first_leaves[..self.columns.len()].binary_search(&leaf).ok()?;
            self.flat_leaf(column).map(|_| (column, Order { descending: key.descending, nulls_first: key.nulls_first }))
        });
        keys.collect()
    }

    pub fn bounds(&self, group: usize, column: usize) -> Option<Bounds> {
        let leaf = self.flat_leaf(column)?;
        statistics::bounds(&self.metadata, group, leaf, &self.leaves[leaf])
    }

    /// The memory that the footer holds.
    pub fn bytes(&self) -> usize {
        self.metadata.memory_size()
    }
}

fn read_metadata(file: &OpenFile, budget: &Budget) -> Result<ParquetMetaData> {
    let mut tail = [[0; 4]; 2];
    if file.size >= 12 {
        file.read_at(tail.as_flattened_mut(), file.size - 8)?;
    }
    let length = u32::from_le_bytes(tail[0]) as usize;
    match &tail[1] {
        MAGIC if length as u64 <= file.size - 12 => {}
        MAGIC => return Err(damaged("its footer is longer than the file")),
        b"PARE" => return Err(Error::unsupported("encrypted Parquet")),
        _ => {
            return Err(Error::data("it does not end as a Parquet file does")
                .with_hint("it may be cut short, still being written, or in another format"));
        }
    }
    budget.admit(|| "its footer".into(), FOOTER_GROWTH * length)?;
    let mut bytes = vec![0; length];
    file.read_at(&mut bytes, file.size - 8 - length as u64)?;
    let decode = |bytes: &[u8]| guarded(|| ParquetMetaDataReader::decode_metadata(bytes));
    decode(&bytes).or_else(|_| {
        // Dremio keeps a list of its own under an id of `ColumnMetaData` that the format has since given to a number.
        thrift::hide_lists(&mut bytes, &[4, 0, 1, 0, 3, 15]);
        decode(&bytes)
    })
}

fn decoded_bytes(chunk: &ColumnChunkMetaData, data_type: &DataType) -> f64 {
    let values = chunk.num_values().max(1) as f64;
    let length = match (data_type.primitive_width(), chunk.unencoded_byte_array_data_bytes()) {
        (Some(width), _) => return values * width as f64,
        _ if chunk.column_type() == Type::BOOLEAN => return values / 8.0,
        (_, Some(bytes)) => bytes as f64 / values,
        _ => {
            // A dictionary hides how long the values are, so the least and the greatest stand in for them.
            let bounds = chunk.statistics().and_then(|known| known.min_bytes_opt().zip(known.max_bytes_opt()));
            let typical = bounds.map_or(0, |(least, greatest)| (least.len() + greatest.len()) / 2);
            (chunk.uncompressed_size() as f64 / values - 4.5).max(typical as f64)
        }
    };
    // Damaged sizes must not overflow the sums that callers make.
    (values * if length > 12.0 { 16.0 + length } else { 16.0 }).min(2f64.powi(40))
}
