//! A chunk's page index: where each data page is, and the bounds of its values.

use super::pages::Page;
use crate::format::parquet::encoding::varint;
use crate::format::parquet::thrift;

/// Appends Thrift's `OffsetIndex` for a chunk that starts at `position` in the file.
pub fn write_offsets(pages: &[Page], position: usize, out: &mut Vec<u8>) {
    thrift::write_struct(out, |index| {
        let (list, mut first_row) = (index.list(1, thrift::STRUCT, pages.len()), 0);
        for page in pages {
            thrift::write_struct(list, |location| {
                location.size(1, position + page.bytes.start);
                location.i32(2, page.bytes.len() as i32);
                location.size(3, first_row);
            });
            first_row += page.rows;
        }
    });
}

/// Appends Thrift's `ColumnIndex`, unless some page has values and no bounds, which it could not say.
pub fn write_bounds(pages: &[Page], out: &mut Vec<u8>) {
    const UNORDERED: i32 = 0;
    if pages.iter().any(|page| page.has_values && page.bounds.is_none()) {
        return;
    }
    thrift::write_struct(out, |index| {
        let is_null = pages.iter().map(|page| if page.has_values { thrift::FALSE } else { thrift::TRUE });
        index.list(1, thrift::TRUE, pages.len()).extend(is_null);
        for (id, end) in [(2, 0), (3, 1)] {
            let list = index.list(id, thrift::BINARY, pages.len());
            for page in pages {
                thrift::write_binary(page.bounds.as_ref().map_or(&[], |bounds| &bounds[end].bytes), list);
            }
        }
        index.i32(4, UNORDERED);
        let list = index.list(5, thrift::I64, pages.len());
        pages.iter().for_each(|page| varint::write_signed(page.nulls as i64, list));
    });
}
