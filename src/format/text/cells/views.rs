//! Cells as a column of text.

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;

use super::{Cells, Formats};
use crate::data::views::ViewBuilder;
use crate::error::{Error, Result};

impl Cells<'_> {
    /// The column pins at most two and a half times its text. With no `formats`, no cell is NULL.
    pub fn texts(&self, formats: Option<&Formats>) -> Result<ArrayRef> {
        let (mut texts, mut shortest) = (ViewBuilder::new(true, self.rows), u32::MAX);
        let first = if self.rows > 0 { self.span(0).0 } else { 0 };
        let spans = (0..self.rows).map(|row| {
            let (start, length) = self.span(row);
            shortest = shortest.min(length as u32);
            (start.wrapping_sub(first) as u32, length as u32)
        });
        texts.copy(&self.bytes[first..], spans);
        let nulls = formats.filter(|formats| shortest == 0 || formats.has_named_nulls());
        let texts = texts.finish(nulls.and_then(|formats| self.nulls(formats)));
        texts.ok_or_else(|| Error::internal("a cell is not text"))
    }

    /// The cells that an option makes NULL, if there are any.
    pub(super) fn nulls(&self, formats: &Formats) -> Option<NullBuffer> {
        let is_valid = |row| {
            let cell = self.get(row);
            !formats.is_null(cell) || ((cell.is_empty() || !formats.spelling.quoted_nulls) && self.is_quoted(row))
        };
        Some(NullBuffer::new(arrow::buffer::BooleanBuffer::collect_bool(self.rows, is_valid)))
            .filter(|nulls| nulls.null_count() > 0)
    }
}
