//! Cuts a block into rows and fields, and serves them a column at a time.

use std::ops::Range;

use arrow::array::BooleanArray;
use memchr::memchr;
use memchr::memmem::find;

use super::Layout;
use super::dialect::{Dialect, Field, Row};
use super::tokenize::{Text, Tokenizer, Tokens, tokenizers};
use crate::error::Error;
use crate::format::text::blocks::{Block, Fault, whole_lines};
use crate::format::text::cells::{Cells, bounds, excerpt};
use crate::memory::MIB;
use crate::rejects::Reject;

/// The tokenizer keeps four bytes for each field, so a block that has grown for one huge row goes without it.
const MOST_TOKENIZED_BYTES: usize = 2 * MIB;

pub const QUOTE_HINT: &str = "quote = '' reads quotes as text, and escape = '\\' reads \\\" as a quote";

/// The fields of the last block. It holds about eight bytes for each.
pub struct Index {
    tokenizer: Tokenizer,
    /// For a regular block, the tokenizer's ends, quotes and CRs included. Otherwise each cell's own two bounds.
    bounds: Vec<u32>,
    regular: Option<Tokens>,
    /// One column's bounds, where they differ from the tokenizer's.
    trimmed: Vec<u32>,
    /// Present if the rows that are skipped are to be noted.
    pub rejects: Option<Vec<Reject>>,
    fields: Vec<Field>,
    /// Each row that has been padded, and the fields that it had.
    short_rows: Vec<(usize, usize)>,
}

/// The whole rows at the start of a block.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Indexed {
    pub rows: usize,
    pub bytes: usize,
    pub skipped: usize,
    /// Whether they stop before a row that is whole only if a backslash escapes a quote.
    pub needs_escape: bool,
}

impl Default for Index {
    fn default() -> Self {
        Self::new(tokenizers()[0])
    }
}

impl Index {
    pub fn new(tokenizer: Tokenizer) -> Self {
        let (bounds, trimmed, fields, short_rows) = Default::default();
        Self { tokenizer, bounds, regular: None, trimmed, rejects: None, fields, short_rows }
    }

    /// A bad row is a fault, unless it may be skipped.
    pub fn build(&mut self, block: &mut Block, layout: &Layout, skips: bool) -> Result<Indexed, Fault> {
        self.short_rows.clear();
        match self.build_regular(block, layout) {
            Some(indexed) => Ok(indexed),
            None => self.build_by_rows(block, layout, skips),
        }
    }

    /// How many bytes the block's whole rows take.
    pub fn whole_rows(&mut self, block: &Block, dialect: &Dialect) -> usize {
        let text = block.text();
        if dialect.quote().is_none_or(|quote| memchr(quote, text).is_none()) {
            return whole_lines(text);
        }
        let mut at = 0;
        while at < text.len() {
            let rest = &block.bytes[at..];
            let length = (text.len() - at).min(MOST_TOKENIZED_BYTES / 8);
            let tokens = self.tokenize(rest, length, dialect);
            let ends = tokens.map_or(&[][..], |tokens| &self.bounds[1..=tokens.fields]);
            if let Some(&end) = ends.iter().rfind(|&&end| rest[end as usize] == b'\n') {
                at += end as usize + 1;
                continue;
            }
            let stop = at + length;
            while at < stop {
                let Some(row) = dialect.row(text, at, &mut self.fields) else { return at };
                at = row.next;
            }
        }
        at
    }

    fn tokenize(&mut self, bytes: &[u8], length: usize, dialect: &Dialect) -> Option<Tokens> {
        let &[delimiter] = dialect.delimiter().as_bytes() else { return None };
        let occurs = |byte: Option<u8>| byte.is_some_and(|byte| memchr(byte, &bytes[..length]).is_some());
        if length > MOST_TOKENIZED_BYTES || occurs(dialect.escape()) || occurs(dialect.comment()) {
            return None;
        }
        (self.tokenizer)(Text { bytes, length, delimiter, quote: dialect.quote() }, &mut self.bounds)
    }

    fn build_regular(&mut self, block: &Block, layout: &Layout) -> Option<Indexed> {
        let tokens = self.tokenize(block.bytes, block.length, &layout.dialect)?;
        let ends = self.bounds[..=tokens.fields].get(..=tokens.lines * layout.width)?;
        // There are as many LFs as rows, so if each row ends at one, no row has another.
        let row_ends = ends.iter().step_by(layout.width).skip(1);
        let is_even = row_ends.fold(true, |is_even, &end| is_even & (block.bytes[end as usize] == b'\n'));
        let bytes = ends.last()?.wrapping_add(1) as usize;
        let is_bare = |end: &u32| {
            let row = &block.bytes[..*end as usize];
            row.strip_suffix(b"\r").unwrap_or(row).ends_with(layout.dialect.delimiter().as_bytes())
        };
        let is_even = is_even && (!layout.has_spare_field || ends.iter().step_by(layout.width).skip(1).all(is_bare));
        self.regular = Some(tokens);
        (is_even && block.is_text(0..bytes)).then_some(Indexed { rows: tokens.lines, bytes, ..Indexed::default() })
    }

    fn build_by_rows(&mut self, block: &mut Block, layout: &Layout, skips: bool) -> Result<Indexed, Fault> {
        let mut done = Indexed::default();
        let is_text = block.is_text(0..whole_lines(block.text()));
        self.regular = None;
        self.bounds.clear();
        while let Some(row) = layout.dialect.row(block.text(), done.bytes, &mut self.fields) {
            let start = std::mem::replace(&mut done.bytes, row.next);
            if row.is_comment || (row.is_blank && layout.width > 1) {
                continue;
            }
            let width = layout.width - usize::from(layout.has_spare_field);
            let is_short = row.width < width && !layout.pads;
            let is_spare = row.width == layout.width && self.fields.last().is_some_and(|last| last.start == last.end);
            let is_malformed = is_short || (row.width > width && !is_spare) || row.has_runaway_quote;
            if (is_malformed || row.has_stray_quote) && layout.may_escape && needs_escape(block.text(), start, layout) {
                return Ok(Indexed { bytes: start, needs_escape: true, ..done });
            }
            if is_malformed || !(is_text || block.is_text(start..row.end)) {
                if skips {
                    if let Some(rejects) = &mut self.rejects {
                        let (text, kind) = (
                            &block.bytes[start..row.end],
                            match () {
                                () if !is_malformed => "INVALID ENCODING",
                                () if row.has_runaway_quote => "UNQUOTED VALUE",
                                () if is_short => "MISSING COLUMNS",
                                () => "TOO MANY COLUMNS",
                            },
                        );
                        let error = if is_malformed {
                            malformed(&row, text, width)
                        } else {
                            Error::data("the text is not UTF-8")
                        };
                        rejects.push(Reject::new(start, text, None, kind, error.message()));
                    }
                    done.skipped += 1;
                    continue;
                }
                block.check_text(start..row.end)?;
                return Err(Fault::at(start, malformed(&row, &block.bytes[start..row.end], width)));
            }
            for &Field { start, mut end, has_escapes } in &self.fields {
                if has_escapes {
                    end = start + layout.dialect.unescape(&mut block.bytes[start..end]);
                }
                self.bounds.extend(bounds(start, end));
            }
            self.bounds.extend((row.width..layout.width).flat_map(|_| bounds(row.end, row.end)));
            self.short_rows.extend((row.width < layout.width).then_some((done.rows, row.width)));
            done.rows += 1;
        }
        Ok(done)
    }

    /// One field of some rows. This takes escapes out in place, so no cell may be asked for twice.
    pub fn cells<'a>(
        &'a mut self,
        bytes: &'a mut [u8],
        layout: &Layout,
        field: usize,
        rows: Range<usize>,
    ) -> Cells<'a> {
        let (dialect, first) = (&layout.dialect, rows.start * layout.width + field);
        let cells = |bytes, bounds, stride| Cells { bytes, bounds, stride, rows: rows.len(), quote: dialect.quote() };
        let Some(tokens) = self.regular else { return cells(bytes, &self.bounds[2 * first..], 2 * layout.width) };
        let (trims_return, trims_space) =
            (tokens.has_returns && field + 1 == layout.width, dialect.is_spaced() && field > 0);
        if !(tokens.has_quotes || trims_return || trims_space) {
            return cells(bytes, &self.bounds[first..], layout.width);
        }
        self.trimmed.resize(2 * rows.len(), 0);
        for (row, trimmed) in self.trimmed.as_chunks_mut().0.iter_mut().enumerate() {
            let pair = &self.bounds[first + row * layout.width..][..2];
            let (mut start, mut end) = (pair[0].wrapping_add(1) as usize, pair[1] as usize);
            end -= usize::from(trims_return && end > start && bytes[end - 1] == b'\r');
            start += usize::from(trims_space && bytes[start] == b' ');
            let is_quoted = Some(bytes[start]) == dialect.quote();
            (start, end) = (start + usize::from(is_quoted), end - usize::from(is_quoted));
            if tokens.has_doubled_quotes && is_quoted && memchr(bytes[end], &bytes[start..end]).is_some() {
                end = start + dialect.unescape(&mut bytes[start..end]);
            }
            *trimmed = bounds(start, end);
        }
        cells(bytes, &self.trimmed, 2)
    }

    /// Which of these rows end before `field`, if any does. Their cells are empty, which is not always NULL.
    pub fn padded(&self, field: usize, rows: Range<usize>) -> Option<BooleanArray> {
        let [first, last] = [rows.start, rows.end].map(|edge| self.short_rows.partition_point(|short| short.0 < edge));
        let mut padded = self.short_rows[first..last].iter().filter(|short| short.1 <= field).peekable();
        padded.peek()?;
        Some(BooleanArray::from(Vec::from_iter(rows.map(|row| padded.next_if(|short| short.0 == row).is_some()))))
    }

    /// Where a row starts in the block, give or take its first quote.
    pub fn row_start(&self, layout: &Layout, row: usize) -> usize {
        self.bounds[row * layout.width * if self.regular.is_some() { 1 } else { 2 }].wrapping_add(1) as usize
    }
}

/// Whether the broken row at `start` is sound once `\"` is read as a quote.
#[cold]
fn needs_escape(text: &[u8], start: usize, layout: &Layout) -> bool {
    let Some(dialect) = layout.dialect.with(|marks| marks.escape = Some('\\')) else { return false };
    let mut fields = Vec::new();
    let has_escaped_quote = |field: &Field| field.has_escapes && find(&text[field.start..field.end], b"\\\"").is_some();
    dialect.row(text, start, &mut fields).is_some_and(|row| row.width == layout.width && !row.has_stray_quote)
        && fields.iter().any(has_escaped_quote)
}

fn malformed(row: &Row, text: &[u8], width: usize) -> Error {
    let (text, found) = (excerpt(text), row.width);
    if row.has_runaway_quote {
        return Error::data(format!("a quote opens a field and is not closed where a field ends: {text}"))
            .with_hint(QUOTE_HINT);
    }
    let remedy = match found < width {
        _ if text.starts_with('#') => "comment = '#' passes over such lines",
        true => "null_padding = true fills short rows with NULL",
        false => "quote values that hold the delimiter, or set delim; skip = N passes over N lines above the header",
    };
    let plural = if found == 1 { "" } else { "s" };
    Error::data(format!("the row has {found} field{plural}, and the table has {width}: {text}"))
        .with_hint(format!("{remedy}; ignore_errors = true skips such rows"))
}
