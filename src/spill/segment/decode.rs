//! Gathers segments into one batch. Long text is not copied: its views point into the segments.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use arrow::row::{RowConverter, SortField};

use super::{Codec, HEADER_BYTES, form};
use crate::data::Batch;
use crate::error::Result;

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

impl<'a> Reader<'a> {
    fn next_cells(&mut self, base_bytes: usize) -> EncodedColumn<'a> {
        let (head, rest) = self.segment.as_slice()[self.at..].split_at(3);
        let (form, has_nulls, width, rows) = (head[0], head[1] == 1, usize::from(head[2]), self.rows);
        let base = i128::from_le_bytes(load(rest, 0));
        let (valid, bytes) = rest[base_bytes..].split_at(if has_nulls { rows } else { 0 });
        self.at += 3 + base_bytes + valid.len() + rows * width;
        EncodedColumn { form, rows, width, base, valid: has_nulls.then_some(valid), bytes }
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
        let reader = |segment| Reader { segment, rows: super::rows(segment), at: HEADER_BYTES };
        let mut readers: Vec<_> = segments.iter().map(reader).collect();
        let rows = readers.iter().map(|reader| reader.rows).sum();
        let columns = (0..self.types.len()).map(|at| self.decode_column(at, &mut readers, rows));
        Ok(Batch::new(columns.collect::<Result<_>>()?, rows))
    }

    fn decode_column(&self, at: usize, readers: &mut [Reader], rows: usize) -> Result<ArrayRef> {
        let data_type = &self.types[at];
        let base_bytes = if data_type.primitive_width() == Some(16) { 16 } else { 8 };
        let parts: Vec<_> = readers.iter_mut().map(|reader| reader.next_cells(base_bytes)).collect();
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
        let mut buffers = dictionary.map_or(Vec::new(), |texts| texts.data_buffers().to_vec());
        let mut views = Vec::with_capacity(rows);
        for (part, reader) in parts.iter().zip(readers) {
            match (part.form, dictionary) {
                (form::CODE, Some(texts)) => views.extend(part.numbers().map(|code| texts.views()[code as usize])),
                (form::SHORT, _) => views.extend(part.sixteens().map(|cell| cell >> 8 << 32 | cell & 0xff)),
                _ => {
                    let (bytes, buffer, mut at) = (reader.segment.as_slice(), buffers.len(), reader.at);
                    views.extend(part.numbers().map(|length| {
                        at += length as usize;
                        view(bytes, buffer, at - length as usize, length as usize)
                    }));
                    reader.at = at;
                    buffers.push(reader.segment.clone());
                }
            }
        }
        let (views, buffers) = (ScalarBuffer::from(views), Arc::<[Buffer]>::from(buffers));
        if self.types[at] == DataType::Utf8View {
            // SAFETY: each view covers exactly the bytes of a view that was encoded from valid text,
            // and bytes that have left memory were checked against their checksum.
            return Ok(Arc::new(unsafe { StringViewArray::new_unchecked(views, buffers, nulls) }));
        }
        let blobs = BinaryViewArray::try_new(views, buffers, None)?;
        if self.types[at] == DataType::BinaryView {
            return Ok(Arc::new(BinaryViewArray::try_new(
                blobs.views().clone(),
                blobs.data_buffers().to_vec(),
                nulls,
            )?));
        }
        let converter = RowConverter::new(vec![SortField::new(self.types[at].clone())])?;
        let parser = converter.parser();
        Ok(converter.convert_rows((0..rows).map(|row| parser.parse(blobs.value(row))))?.remove(0))
    }
}

/// The view of `length` bytes at `at` in a segment, which has spare bytes at its end.
#[inline(always)]
fn view(segment: &[u8], buffer: usize, at: usize, length: usize) -> u128 {
    let head = u128::from_le_bytes(load(segment, at));
    let body = if length <= 12 {
        head & !(u128::MAX << (8 * length))
    } else {
        u128::from(head as u32) | (buffer as u128) << 32 | (at as u128) << 64
    };
    body << 32 | length as u128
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
