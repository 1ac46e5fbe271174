//! CSV's grammar, a row at a time. This defines what a file means; the tokenizer is a quicker way
//! to the same fields where a block is regular.
//!
//! A line ends at LF, CRLF or CR. A quote opens a quoted field only at the field's start, spaces
//! aside. If more text follows the closing quote, the whole field is text, quotes included.

use memchr::{memchr, memchr2};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::format::text::blocks::next_line;

/// A row's further fields are counted, and not kept.
pub const MOST_COLUMNS: usize = 100_000;

/// The characters that are asked to mean something, by an option, a manifest or a guess.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Marks {
    pub delimiter: String,
    /// Whether one space after a delimiter belongs to it.
    pub spaced: bool,
    pub quote: Option<char>,
    /// What escapes a quote, besides another quote.
    pub escape: Option<char>,
    pub comment: Option<char>,
}

/// [`Marks`] that cannot be taken for one another, or for a part of a character.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Marks", into = "Marks")]
pub struct Dialect {
    delimiter: String,
    spaced: bool,
    quote: Option<u8>,
    escape: Option<u8>,
    comment: Option<u8>,
}

impl Marks {
    /// With double quotes.
    pub fn new(delimiter: &str) -> Self {
        Self { delimiter: delimiter.into(), spaced: false, quote: Some('"'), escape: None, comment: None }
    }
}

impl TryFrom<Marks> for Dialect {
    type Error = Error;

    fn try_from(Marks { delimiter, spaced, quote, escape, comment }: Marks) -> Result<Self> {
        let byte = |name: &str, mark: Option<char>| match mark {
            Some(mark) if !mark.is_ascii() || matches!(mark, '\r' | '\n') => {
                Err(Error::invalid(format!("{name} must be an ASCII character that ends no line, and is {mark:?}")))
            }
            _ => Ok(mark.map(|mark| mark as u8)),
        };
        let is_taken = |mark: char| matches!(mark, '\r' | '\n') || [quote, comment].contains(&Some(mark));
        if delimiter.is_empty() || delimiter.contains(is_taken) {
            return Err(Error::invalid("delim must not be empty, or hold a line break, the quote or the comment mark"));
        }
        if quote.is_some() && quote == comment {
            return Err(Error::invalid("quote and comment must differ"));
        }
        let spaced = spaced && quote != Some(' ') && delimiter != " ";
        let escape = byte("escape", escape.filter(|_| escape != quote))?;
        Ok(Self { delimiter, spaced, quote: byte("quote", quote)?, escape, comment: byte("comment", comment)? })
    }
}

impl From<Dialect> for Marks {
    fn from(Dialect { delimiter, spaced, quote, escape, comment }: Dialect) -> Self {
        let [quote, escape, comment] = [quote, escape, comment].map(|mark| mark.map(char::from));
        Self { delimiter, spaced, quote, escape, comment }
    }
}

/// A field's text, inside any quotes.
#[derive(Debug, Clone, Copy)]
pub struct Field {
    pub start: usize,
    pub end: usize,
    pub has_escapes: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Row {
    /// Where its line end starts, and where the next row does.
    pub end: usize,
    pub next: usize,
    pub width: usize,
    /// Nothing but spaces.
    pub is_blank: bool,
    pub is_comment: bool,
    /// Text follows a closing quote.
    pub has_stray_quote: bool,
    /// The same, after a line break: the opening quote has most likely swallowed other rows.
    pub has_runaway_quote: bool,
}

impl Dialect {
    /// The same with other marks, unless they clash.
    pub fn with(&self, change: impl FnOnce(&mut Marks)) -> Option<Self> {
        let mut marks = self.clone().into();
        change(&mut marks);
        marks.try_into().ok()
    }

    pub fn delimiter(&self) -> &str {
        &self.delimiter
    }

    pub fn is_spaced(&self) -> bool {
        self.spaced
    }

    pub fn quote(&self) -> Option<u8> {
        self.quote
    }

    pub fn escape(&self) -> Option<u8> {
        self.escape
    }

    pub fn comment(&self) -> Option<u8> {
        self.comment
    }

    /// The row that starts at `start`, or `None` if `bytes` ends first.
    pub fn row(&self, bytes: &[u8], start: usize, fields: &mut Vec<Field>) -> Option<Row> {
        let (delimiter, mut row, mut at) = (self.delimiter.as_bytes(), Row::default(), start);
        let skips_spaces = delimiter[0] != b' ' && self.quote != Some(b' ');
        let spaces = |at: usize| bytes[at..].iter().take_while(|&&byte| byte == b' ' && skips_spaces).count();
        fields.clear();
        loop {
            at += usize::from(self.spaced && row.width > 0 && bytes.get(at) == Some(&b' '));
            let open = at + spaces(at);
            let (close, has_escapes) = match Some(*bytes.get(open)?) == self.quote {
                true => self.closing_quote(bytes, open + 1).map(|(close, escapes)| (Some(close), escapes))?,
                false => (None, false),
            };
            let end = self.field_end(bytes, close.map_or(at, |close| close + 1))?;
            let mut field = Field { start: at, end, has_escapes: false };
            match close {
                Some(close) if close + 1 + spaces(close + 1) >= end => {
                    field = Field { start: open + 1, end: close, has_escapes };
                }
                Some(close) => {
                    row.has_stray_quote = true;
                    row.has_runaway_quote |= memchr2(b'\n', b'\r', &bytes[open..close]).is_some();
                }
                None => {}
            }
            row.width += 1;
            if row.width <= MOST_COLUMNS {
                fields.push(field);
            }
            if bytes[end] != delimiter[0] {
                (row.end, row.next) = next_line(bytes, end)?;
                row.is_blank = row.width == 1 && open == end;
                row.is_comment = row.is_blank && row.end > end;
                return Some(row);
            }
            at = end + delimiter.len();
        }
    }

    fn field_end(&self, bytes: &[u8], mut at: usize) -> Option<usize> {
        let (delimiter, comment) = (self.delimiter.as_bytes(), self.comment.unwrap_or(b'\n'));
        let first = delimiter[0];
        loop {
            at += bytes[at..].iter().position(|&byte| [first, comment, b'\n', b'\r'].contains(&byte))?;
            if bytes[at] != first || delimiter.len() == 1 || bytes[at..].starts_with(delimiter) {
                return Some(at);
            }
            at += 1;
        }
    }

    /// From inside a quoted field: the quote that closes it, and whether anything was escaped.
    fn closing_quote(&self, bytes: &[u8], mut at: usize) -> Option<(usize, bool)> {
        let (quote, mut has_escapes) = (self.quote?, false);
        loop {
            at += memchr2(quote, self.escape.unwrap_or(quote), &bytes[at..])?;
            if self.is_escape(bytes[at], *bytes.get(at + 1)?) {
                (at, has_escapes) = (at + 2, true);
            } else if bytes[at] == quote {
                return Some((at, has_escapes));
            } else {
                at += 1;
            }
        }
    }

    fn is_escape(&self, byte: u8, next: u8) -> bool {
        let (byte, next) = (Some(byte), Some(next));
        if byte == self.escape { next == self.quote || next == self.escape } else { byte == self.quote && next == byte }
    }

    /// Takes the escapes out of a quoted field's text, and returns its new length. Spaces fill the
    /// rest, so that the block keeps its line breaks and stays UTF-8.
    pub fn unescape(&self, text: &mut [u8]) -> usize {
        let (mut from, mut to) = (0, 0);
        while from < text.len() {
            from += usize::from(text.get(from + 1).is_some_and(|&next| self.is_escape(text[from], next)));
            text[to] = text[from];
            (from, to) = (from + 1, to + 1);
        }
        text[to..].fill(b' ');
        if let (Some(after), Some(quote)) = (text.get_mut(to), self.quote) {
            *after = quote;
        }
        to
    }

    /// Where a row seems to start, in bytes from the middle of a file. They may begin inside quotes or
    /// outside: the reading with fewer bad rows wins.
    pub fn guess_row_start(&self, window: &[u8], width: usize) -> Option<usize> {
        let outside = next_line(window, 0)?.1;
        let Some(quote) = self.quote.filter(|&quote| memchr(quote, window).is_some()) else {
            return Some(outside);
        };
        let mut fields = Vec::new();
        let mut faults = |mut at: usize| {
            let mut faults = 0;
            while let Some(row) = self.row(window, at, &mut fields) {
                let has_bare_quote =
                    |field: &Field| window[field.end] != quote && window[field.start..field.end].contains(&quote);
                faults += 2 * usize::from(row.has_stray_quote || (row.width != width && !row.is_blank));
                faults += usize::from(fields.iter().any(has_bare_quote));
                at = row.next;
            }
            // A long unfinished row means that the last quote was taken to open a field.
            faults + 2 * usize::from(at < window.len() / 2)
        };
        let if_outside = faults(outside);
        if if_outside == 0 {
            return Some(outside);
        }
        // The window may begin between the two bytes of an escape, so the search starts after a line break.
        let inside = self.closing_quote(window, outside).and_then(|(close, _)| {
            let ends_field = self.field_end(window, close + 1)? == close + 1;
            ends_field.then(|| Some(self.row(window, close + 1, &mut Vec::new())?.next))?
        });
        Some(inside.filter(|&inside| faults(inside) < if_outside).unwrap_or(outside))
    }
}
