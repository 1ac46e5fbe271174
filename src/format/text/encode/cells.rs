//! Spells a column's values end to end, and joins such columns into rows.
//!
//! Short texts are copied as a fixed number of bytes, which takes one or two instructions where an
//! exact copy takes a call. What lands past a text's end is overwritten by the next.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Int32Type, Int64Type};

use crate::expr::format::{Formatter, json};

/// The size of a fixed copy, and so the room that every buffer has past its text.
const STRIDE: usize = 32;
/// The most that an inline view or a BIGINT takes.
const SHORT_BYTES: usize = 20;

/// The texts of some rows of one column. That of a NULL is empty until it is escaped.
#[derive(Default)]
pub struct Cells {
    /// Whatever follows the last cell is room.
    pub text: Vec<u8>,
    /// Cell `n` is the text from `bounds[n]` to `bounds[n + 1]`.
    pub bounds: Vec<usize>,
}

impl Cells {
    /// All cells, end to end.
    pub fn all(&self) -> &[u8] {
        &self.text[..self.bounds[self.bounds.len() - 1]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.bounds.windows(2).map(|cell| &self.text[cell[0]..cell[1]])
    }

    /// The number of cells that are this long.
    pub fn count_of_length(&self, length: usize) -> usize {
        self.bounds.iter().zip(&self.bounds[1..]).filter(|&(start, end)| end - start == length).count()
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.bounds.clear();
        self.bounds.push(0);
    }

    /// Ends a cell that was appended to `text`.
    pub fn end_cell(&mut self) {
        self.bounds.push(self.text.len());
    }

    /// Replaces the cells with those that `write` puts at the given place, returning the length of each.
    /// It has room for [`SHORT_BYTES`] a value and `long_bytes` in all, and [`STRIDE`] to spare.
    fn fill<T>(
        &mut self,
        values: impl ExactSizeIterator<Item = T>,
        nulls: Option<&NullBuffer>,
        long_bytes: usize,
        write: impl Fn(T, &mut [u8]) -> usize,
    ) {
        make_room(&mut self.text, values.len() * SHORT_BYTES + long_bytes);
        self.bounds.resize(values.len() + 1, 0);
        let (text, mut end) = (&mut self.text[..], 0);
        for (row, (value, bound)) in values.zip(&mut self.bounds[1..]).enumerate() {
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                end += write(value, &mut text[end..]);
            }
            *bound = end;
        }
    }

    fn fill_texts(
        &mut self,
        texts: &StringViewArray,
        rows: impl ExactSizeIterator<Item = usize> + Clone,
        nulls: Option<&NullBuffer>,
    ) {
        let views = &texts.views()[..];
        let length = |row: usize| views[row] as u32 as usize;
        let long_bytes = if texts.data_buffers().is_empty() { 0 } else { rows.clone().map(length).sum() };
        self.fill(rows, nulls, long_bytes, |row, out| {
            let length = length(row);
            if length <= 12 {
                out[..16].copy_from_slice(&(views[row] >> 32).to_le_bytes());
            } else {
                let buffer = &texts.data_buffers()[(views[row] >> 64) as u32 as usize];
                copy(&buffer[(views[row] >> 96) as usize..], length, out);
            }
            length
        });
    }
}

/// A column, with the way to spell it chosen.
pub struct Source<'a> {
    nulls: Option<NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Text(&'a StringViewArray),
    Coded(&'a [i32], &'a StringViewArray),
    Integer(&'a [i32]),
    BigInt(&'a [i64]),
    Json(Formatter<'a>),
    Other(Formatter<'a>),
}

impl<'a> Source<'a> {
    pub fn new(column: &'a ArrayRef, as_json: bool) -> Self {
        let values = match column.data_type() {
            DataType::Utf8View => Values::Text(column.as_string_view()),
            DataType::Dictionary(..) => {
                let coded = column.as_dictionary::<Int32Type>();
                Values::Coded(coded.keys().values(), coded.values().as_string_view())
            }
            DataType::Int32 => Values::Integer(column.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Values::BigInt(column.as_primitive::<Int64Type>().values()),
            other if as_json && !json::is_string(other) => Values::Json(Formatter::new(column)),
            _ => Values::Other(Formatter::new(column)),
        };
        Self { nulls: column.logical_nulls(), values }
    }

    /// Replaces `cells` with these rows, and returns which are NULL, if any is.
    pub fn spell(&self, rows: Range<usize>, cells: &mut Cells) -> Option<NullBuffer> {
        let sliced = self.nulls.as_ref().map(|nulls| nulls.slice(rows.start, rows.len()));
        let sliced = sliced.filter(|nulls| nulls.null_count() > 0);
        let nulls = sliced.as_ref();
        match &self.values {
            Values::Text(texts) => cells.fill_texts(texts, rows, nulls),
            Values::Coded(codes, texts) => {
                cells.fill_texts(texts, codes[rows].iter().map(|&code| code as usize), nulls)
            }
            Values::Integer(numbers) => cells.fill(numbers[rows].iter().map(|&n| n.into()), nulls, 0, write_integer),
            Values::BigInt(numbers) => cells.fill(numbers[rows].iter().copied(), nulls, 0, write_integer),
            Values::Json(formatter) => append_each(rows, nulls, cells, |row, out| formatter.write_json(row, out)),
            Values::Other(formatter) => append_each(rows, nulls, cells, |row, out| formatter.write(row, out)),
        }
        sliced
    }
}

fn append_each(rows: Range<usize>, nulls: Option<&NullBuffer>, cells: &mut Cells, write: impl Fn(usize, &mut Vec<u8>)) {
    cells.clear();
    for (at, row) in rows.enumerate() {
        if nulls.is_none_or(|nulls| nulls.is_valid(at)) {
            write(row, &mut cells.text);
        }
        cells.end_cell();
    }
}

/// Writes eight digits at a time, with no branch on their number, which is seldom predictable.
#[inline(always)]
fn write_integer(number: i64, out: &mut [u8]) -> usize {
    const EIGHT_DIGITS: u64 = 100_000_000;
    const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
    let out = &mut out[..STRIDE];
    out[0] = b'-';
    let (mut end, size) = (usize::from(number < 0), number.unsigned_abs());
    let mut put = |group: u64, leading: bool| {
        let digits = eight_digits(group);
        let skipped = if leading { (digits | 1 << 56).trailing_zeros() / 8 } else { 0 };
        out[end..end + 8].copy_from_slice(&((digits | ZEROS) >> (8 * skipped)).to_le_bytes());
        end += 8 - skipped as usize;
    };
    if size < EIGHT_DIGITS {
        put(size, true);
    } else {
        let high = size / EIGHT_DIGITS;
        if high >= EIGHT_DIGITS {
            put(high / EIGHT_DIGITS, true);
        }
        put(high % EIGHT_DIGITS, high < EIGHT_DIGITS);
        put(size % EIGHT_DIGITS, false);
    }
    end
}

/// The digits of a number below 10^8, one in each byte, the first in the lowest.
#[inline(always)]
fn eight_digits(number: u64) -> u64 {
    // Each step divides every lane at once, by multiplying with a scaled inverse.
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((twos - 10 * tens) << 8)
}

/// The text that stands before, between or after the cells of a row.
pub struct Separator {
    padded: Vec<u8>,
    pub length: usize,
}

impl Separator {
    pub fn new(text: &[u8]) -> Self {
        Self { padded: [text, &[0; STRIDE]].concat(), length: text.len() }
    }
}

/// Writes rows into `block` from `filled` on, and returns their end. `separators` has what starts a
/// row, and then what follows each column.
pub fn join(columns: &mut [Cells], separators: &[Separator], rows: usize, block: &mut Vec<u8>, filled: usize) -> usize {
    let mut bytes = rows * separators.iter().map(|separator| separator.length).sum::<usize>();
    for cells in columns.iter_mut() {
        bytes += cells.bounds[rows];
        make_room(&mut cells.text, cells.bounds[rows]);
    }
    make_room(block, filled + bytes);
    let (block, mut end) = (&mut block[..], filled);
    if separators[0].length == 0 && separators[1..].iter().all(|separator| separator.length == 1) {
        for row in 0..rows {
            for (cells, after) in columns.iter().zip(&separators[1..]) {
                end += copy_cell(cells, row, &mut block[end..]);
                block[end] = after.padded[0];
                end += 1;
            }
        }
    } else {
        for row in 0..rows {
            end += copy(&separators[0].padded, separators[0].length, &mut block[end..]);
            for (cells, after) in columns.iter().zip(&separators[1..]) {
                end += copy_cell(cells, row, &mut block[end..]);
                end += copy(&after.padded, after.length, &mut block[end..]);
            }
        }
    }
    end
}

#[inline(always)]
fn copy_cell(cells: &Cells, row: usize, out: &mut [u8]) -> usize {
    let end = cells.bounds[row + 1];
    let start = cells.bounds[row];
    copy(&cells.text[start..], end - start, out)
}

/// Copies the first `length` bytes, and perhaps more, up to [`STRIDE`].
#[inline(always)]
fn copy(from: &[u8], length: usize, to: &mut [u8]) -> usize {
    match (from.first_chunk::<STRIDE>(), to.first_chunk_mut::<STRIDE>()) {
        (Some(from), Some(to)) if length <= STRIDE => *to = *from,
        _ => to[..length].copy_from_slice(&from[..length]),
    }
    length
}

fn make_room(buffer: &mut Vec<u8>, bytes: usize) {
    if buffer.len() < bytes + STRIDE {
        buffer.resize(bytes + STRIDE, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_spelled_as_the_standard_library_spells_them() {
        let powers = (0..19).map(|power| 10_i64.pow(power)).flat_map(|n| [n - 1, n, n + 1, n / 7, -n, 1 - n]);
        let lanes = (0..10_000).flat_map(|n| [n, n * 10_000 + 9_999 - n]);
        for number in powers.chain(lanes).chain([i64::MIN, i64::MAX]) {
            let mut out = [0; STRIDE];
            let length = write_integer(number, &mut out);
            assert_eq!(&out[..length], number.to_string().as_bytes());
        }
    }
}
