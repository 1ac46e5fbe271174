//! Gathers segments into one batch. Long text is not copied: its views point into the segments.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use arrow::row::{RowConverter, SortField};

use super::{Codec, HEADER_BYTES, MOST_ROWS, SPARE_BYTES, form};
use crate::data::Batch;
use crate::data::views::{INLINE_BYTES, ViewBuilder};
use crate::error::{Error, Result, catch_panic};

/// One segment, read a column at a time.
struct Reader<'a> {
    segment: &'a Buffer,
    rows: usize,
    at: usize,
}

/// One column's cells in one segment.
struct EncodedColumn<'a> {
    form: u8,
    rows: usize,
    width: usize,
    base: i128,
    valid: Option<&'a [u8]>,
    /// From the first cell to the segment's end.
    bytes: &'a [u8],
}

fn damaged() -> Error {
    Error::io("read back some rows", &std::io::Error::other("their encoding is damaged"))
}

impl<'a> Reader<'a> {
    fn new(segment: &'a Buffer) -> Option<Self> {
        let rows = super::rows(segment.get(..HEADER_BYTES)?);
        (rows <= MOST_ROWS).then_some(Self { segment, rows, at: HEADER_BYTES })
    }

    /// `None` unless the cells lie within the segment, before its spare bytes.
    fn next_column(&mut self, base_bytes: usize) -> Option<EncodedColumn<'a>> {
        let (&[form, has_nulls, width], rest) = self.segment.as_slice().get(self.at..)?.split_first_chunk()?;
        let (has_nulls, width, rows) = (has_nulls == 1, usize::from(width), self.rows);
        let base = i128::from_le_bytes(*rest.first_chunk()?);
        let (valid, bytes) = rest[base_bytes..].split_at_checked(if has_nulls { rows } else { 0 })?;
        self.at += 3 + base_bytes + valid.len() + rows * width;
        let column = EncodedColumn { form, rows, width, base, valid: has_nulls.then_some(valid), bytes };
        (rows * width + SPARE_BYTES <= bytes.len()).then_some(column)
    }
}

#[inline(always)]
fn load<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..at + N].try_into().expect("the slice has that length")
}

impl EncodedColumn<'_> {
    #[inline(always)]
    fn numbers(&self) -> impl Iterator<Item = i64> {
        let (bytes, width, base) = (self.bytes, self.width, self.base as i64);
        let mask = !(-1i64).unbounded_shl(8 * width as u32);
        (0..self.rows).map(move |row| (i64::from_le_bytes(load(bytes, row * width)) & mask).wrapping_add(base))
    }

    #[inline(always)]
    fn sixteens(&self) -> impl Iterator<Item = u128> {
        let (bytes, width) = (self.bytes, self.width);
        let mask = !u128::MAX.unbounded_shl(8 * width as u32);
        (0..self.rows).map(move |row| u128::from_le_bytes(load(bytes, row * width)) & mask)
    }
}

impl Codec {
    /// The rows of `segments`, one segment after another.
    pub fn decode(&self, segments: &[Buffer]) -> Result<Batch> {
        let mut readers = segments.iter().map(Reader::new).collect::<Option<Vec<_>>>().ok_or_else(damaged)?;
        let rows = readers.iter().map(|reader| reader.rows).sum();
        let columns = (0..self.types.len()).map(|at| self.decode_column(at, &mut readers, rows));
        Ok(Batch::new(columns.collect::<Result<_>>()?, rows))
    }

    fn decode_column(&self, at: usize, readers: &mut [Reader], rows: usize) -> Result<ArrayRef> {
        let data_type = &self.types[at];
        let base_bytes = if data_type.primitive_width() == Some(16) { 16 } else { 8 };
        let parts = readers.iter_mut().map(|reader| reader.next_column(base_bytes));
        let parts = parts.collect::<Option<Vec<_>>>().ok_or_else(damaged)?;
        let nulls = nulls(&parts, rows);
        let values = match (data_type, data_type.primitive_width()) {
            (DataType::Null, _) => return Ok(Arc::new(NullArray::new(rows))),
            (DataType::Boolean, _) => {
                let truths = gather(&parts, rows, |number| number != 0);
                return Ok(Arc::new(BooleanArray::new(truths.into(), nulls)));
            }
            (DataType::Interval(_), _) => {
                let span =
                    |cell: i128| IntervalMonthDayNano::new((cell >> 96) as i32, (cell >> 64) as i32, cell as i64);
                Buffer::from_vec(Vec::from_iter(gather_huge(&parts, rows).into_iter().map(span)))
            }
            (_, Some(1)) => Buffer::from_vec(gather(&parts, rows, |number| number as i8)),
            (_, Some(2)) => Buffer::from_vec(gather(&parts, rows, |number| number as i16)),
            (_, Some(4)) => Buffer::from_vec(gather(&parts, rows, |number| number as i32)),
            (_, Some(8)) => Buffer::from_vec(gather(&parts, rows, |number| number)),
            (_, Some(_)) => Buffer::from_vec(gather_huge(&parts, rows)),
            _ => return self.decode_text(at, &parts, readers, nulls),
        };
        Ok(make_array(ArrayData::builder(data_type.clone()).len(rows).add_buffer(values).nulls(nulls).build()?))
    }

    fn decode_text(
        &self,
        at: usize,
        parts: &[EncodedColumn],
        readers: &mut [Reader],
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let rows = parts.iter().map(|part| part.rows).sum();
        let coded = parts.iter().filter(|part| part.form == form::CODE).count();
        let dictionary = self.dictionaries.as_ref().filter(|_| coded > 0).map(|all| all[at].column());
        if let Some(dictionary) = dictionary.as_ref().filter(|_| coded == parts.len()) {
            let codes = Int32Array::new(gather(parts, rows, |code| code as i32).into(), nulls);
            return Ok(Arc::new(DictionaryArray::try_new(codes, dictionary.clone())?));
        }
        let dictionary = dictionary.as_ref().map(|texts| texts.as_string_view());
        let mut views = ViewBuilder::new(self.types[at] == DataType::Utf8View, rows);
        for (part, reader) in parts.iter().zip(readers) {
            match (part.form, dictionary) {
                (form::CODE, Some(texts)) => views.take(texts, part.numbers().map(|code| code as usize)),
                (form::SHORT, _) => {
                    let span = |at: usize| (at as u32 + 1, u32::from(part.bytes[at]).min(INLINE_BYTES as u32));
                    views.copy(part.bytes, (0..part.rows).map(|row| span(row * part.width)));
                }
                (form::LONG, _) => {
                    let mut end = 0_u32;
                    let span = |length: i64| {
                        let start = end;
                        end = end.saturating_add(length as u32);
                        (start, length as u32)
                    };
                    views.share(&reader.segment.slice(reader.at), part.numbers().map(span));
                    reader.at += end as usize;
                }
                _ => return Err(damaged()),
            }
        }
        if !self.types[at].is_nested() {
            return views.finish(nulls).ok_or_else(damaged);
        }
        let blobs = views.finish(None).ok_or_else(damaged)?;
        let converter = RowConverter::new(vec![SortField::new(self.types[at].clone())])?;
        let parser = converter.parser();
        // Arrow checks the text in rows that it has parsed, and panics on any other fault.
        let rows = blobs.as_binary_view().iter().flatten().map(|row| parser.parse(row));
        catch_panic(|| Ok(converter.convert_rows(rows)?.remove(0))).map_err(|_| damaged())
    }
}

fn gather<T>(parts: &[EncodedColumn], rows: usize, narrow: impl Fn(i64) -> T) -> Vec<T> {
    let mut values = Vec::with_capacity(rows);
    parts.iter().for_each(|part| values.extend(part.numbers().map(&narrow)));
    values
}

fn gather_huge(parts: &[EncodedColumn], rows: usize) -> Vec<i128> {
    let mut values = Vec::with_capacity(rows);
    parts.iter().for_each(|part| values.extend(part.sixteens().map(|cell| (cell as i128).wrapping_add(part.base))));
    values
}

fn nulls(parts: &[EncodedColumn], rows: usize) -> Option<NullBuffer> {
    parts.iter().find(|part| part.valid.is_some())?;
    let mut valid = Vec::with_capacity(rows);
    for part in parts {
        match part.valid {
            Some(bytes) => valid.extend_from_slice(bytes),
            None => valid.resize(valid.len() + part.rows, 1),
        }
    }
    Some(NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| valid[row] != 0)))
        .filter(|nulls| nulls.null_count() > 0)
}
