//! Turns one column's cells of text into values, and guesses the type that holds them all.

mod convert;
mod guess;
mod lanes;
mod moment;
mod number;
mod spelling;
mod tally;
mod views;

pub use convert::{Converted, Reading};
pub use guess::Guess;
pub use number::Numeral;
pub use spelling::{Formats, Spelling};
pub use tally::{Tally, is_dressed_number};

/// How many bytes of any content follow the last cell, so that a load may pass a cell's end.
pub const PADDING: usize = 64;

/// One column of some rows, as places in a block of text.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    /// UTF-8 wherever there is a cell, and then [`PADDING`].
    pub bytes: &'a [u8],
    /// Row `r` lies strictly between `bounds[r * stride]` and the next entry. Both are at ASCII
    /// bytes or the edges of characters, and `u32::MAX` is the place before the first byte.
    pub bounds: &'a [u32],
    pub stride: usize,
    pub rows: usize,
    /// The byte that follows a cell that was quoted.
    pub quote: Option<u8>,
}

impl<'a> Cells<'a> {
    /// A cell's start and length.
    #[inline(always)]
    pub fn span(&self, row: usize) -> (usize, usize) {
        let pair = &self.bounds[row * self.stride..][..2];
        let start = pair[0].wrapping_add(1);
        (start as usize, pair[1].wrapping_sub(start) as usize)
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> &'a [u8] {
        let (start, length) = self.span(row);
        &self.bytes[start..start + length]
    }

    fn is_quoted(&self, row: usize) -> bool {
        let (start, length) = self.span(row);
        let before = self.bytes.get(start.wrapping_sub(1)).copied();
        self.quote.is_some() && before == self.quote && Some(self.bytes[start + length]) == self.quote
    }
}

/// The bounds of `start..end`, as [`Cells`] keeps them.
pub fn bounds(start: usize, end: usize) -> [u32; 2] {
    [(start as u32).wrapping_sub(1), end as u32]
}

/// Cells that were not cut from a block, such as the values in folders' names.
pub struct OwnedCells {
    bytes: Vec<u8>,
    bounds: Vec<u32>,
}

impl OwnedCells {
    pub fn new(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let (mut bytes, mut bounds) = (Vec::new(), vec![u32::MAX]);
        for text in texts {
            bytes.extend_from_slice(text.as_ref().as_bytes());
            bounds.push(bytes.len() as u32);
            bytes.push(b'\n');
        }
        bytes.resize(bytes.len() + PADDING, 0);
        Self { bytes, bounds }
    }

    pub fn cells(&self) -> Cells<'_> {
        Cells { bytes: &self.bytes, bounds: &self.bounds, stride: 1, rows: self.bounds.len() - 1, quote: None }
    }
}

/// A file's text as a message shows it: short, on one line, and with no control characters.
pub fn excerpt(text: &[u8]) -> String {
    const MOST_CHARACTERS: usize = 60;
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * MOST_CHARACTERS + 4)]);
    let mut shown = String::new();
    for character in text.chars().take(MOST_CHARACTERS) {
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    if text.chars().count() > MOST_CHARACTERS { shown + "…" } else { shown }
}

#[cfg(test)]
mod tests;
