//! The rows of a row group that its page index leaves for a filter. An index that makes no sense is passed over.

use std::collections::BTreeSet;
use std::ops::Range;

use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};

use super::convert::Leaf;
use super::footer::Footer;
use super::pages::Access;
use super::{guarded, statistics};
use crate::data::Value;
use crate::error::Result;
use crate::expr::{Bounds, Expr};

/// A data page's first row in its group, and its header's place in the file.
#[derive(Debug, Clone, Copy)]
pub struct PageStart {
    pub row: usize,
    pub position: u64,
}

/// The stretches of `rows`, in order, outside which no row passes `filter`.
pub fn candidates(
    footer: &Footer,
    access: &Access,
    group: usize,
    rows: Range<usize>,
    filter: &Expr,
) -> Result<Vec<Range<usize>>> {
    let (mut columns, mut dropped) = (BTreeSet::new(), Vec::new());
    filter.for_each_column(&mut |column| columns.extend([column]));
    for column in columns {
        let Some(leaf) = footer.flat_leaf(column) else { continue };
        let (chunk, meaning) = (footer.metadata.row_group(group).column(leaf), &footer.leaves[leaf]);
        if !statistics::is_ordered(&footer.metadata, leaf, meaning) {
            continue;
        }
        let Some(bytes) = access.load(chunk.column_index_offset(), chunk.column_index_length())? else { continue };
        let pages = guarded(|| decode_column_index(&bytes, meaning.physical).map(|index| bounds(&index, meaning)));
        let may_match = |page: &Bounds| {
            filter.may_match(&|other| if other == column { Some(page.clone()) } else { footer.bounds(group, other) })
        };
        let kept: Vec<_> = pages.unwrap_or_default().iter().map(may_match).collect();
        let starts = if kept.contains(&false) { page_starts(chunk, access)? } else { continue };
        let end = |page: usize| starts.get(page + 1).map_or(usize::MAX, |next| next.row);
        if starts.len() == kept.len() {
            dropped.extend((0..kept.len()).filter(|&page| !kept[page]).map(|page| starts[page].row..end(page)));
        }
    }
    dropped.sort_unstable_by_key(|rows| rows.start);
    let (mut left, mut start) = (Vec::new(), rows.start);
    for gap in dropped.into_iter().chain(std::iter::once(rows.end..rows.end)) {
        left.extend(Some(start..gap.start.min(rows.end)).filter(|stretch| !stretch.is_empty()));
        start = start.max(gap.end);
    }
    Ok(left)
}

/// Those of a chunk that is not nested, or none if the file does not list them.
pub fn page_starts(chunk: &ColumnChunkMetaData, access: &Access) -> Result<Vec<PageStart>> {
    let bytes = access.load(chunk.offset_index_offset(), chunk.offset_index_length())?;
    let Some(index) = bytes.and_then(|bytes| guarded(|| decode_offset_index(&bytes)).ok()) else {
        return Ok(Vec::new());
    };
    let pages = index.page_locations().iter();
    let starts: Vec<_> =
        pages.map(|page| PageStart { row: page.first_row_index as usize, position: page.offset as u64 }).collect();
    let is_sound = starts.is_sorted_by(|one, next| one.row < next.row && one.position < next.position)
        && starts.first().is_some_and(|first| first.row == 0)
        && starts.last().is_some_and(|last| last.row < chunk.num_values() as usize && last.position < access.file.size);
    Ok(if is_sound { starts } else { Vec::new() })
}

fn bounds(index: &ColumnIndexMetaData, meaning: &Leaf) -> Vec<Bounds> {
    let of_page = |page: usize| {
        macro_rules! range {
            ($index:expr, $bytes:expr) => {{
                let [min, max] = [$index.min_value(page), $index.max_value(page)].map(|bound| bound.map($bytes));
                statistics::range(min.as_ref().map(|min| &min[..]), max.as_ref().map(|max| &max[..]), meaning)
            }};
        }
        let (min, max) = match index {
            ColumnIndexMetaData::BOOLEAN(index) => range!(index, |truth| [u8::from(*truth)]),
            ColumnIndexMetaData::INT32(index) => range!(index, |number| number.to_ne_bytes()),
            ColumnIndexMetaData::INT64(index) => range!(index, |number| number.to_ne_bytes()),
            ColumnIndexMetaData::FLOAT(index) => range!(index, |number| number.to_ne_bytes()),
            ColumnIndexMetaData::DOUBLE(index) => range!(index, |number| number.to_ne_bytes()),
            ColumnIndexMetaData::BYTE_ARRAY(index) | ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(index) => {
                range!(index, |bytes| bytes)
            }
            ColumnIndexMetaData::INT96(_) => (Value::Null, Value::Null),
        };
        // Some writers call a page NULL when they have no bounds for it, as for one of NaNs.
        let nulls = index.null_count(page);
        let is_null =
            index.is_null_page(page) && nulls > Some(0) && meaning.is_optional && !meaning.data_type.is_floating();
        Bounds { min, max, may_be_null: nulls != Some(0), may_be_valid: !is_null }
    };
    (0..index.num_pages() as usize).map(of_page).collect()
}
