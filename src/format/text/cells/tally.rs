//! A guess in the making, which also notices a column that looks typed and yet must be text.

use super::number::Numeral;
use super::spelling::is_marker;
use super::{Cells, Formats, Guess, Reading, excerpt};
use crate::data::types::TEXT;

/// How many values of a text column are looked at, to tell whether it was meant as text.
const TEXT_VALUES: usize = 30;
const STRETCH_ROWS: usize = 64;

#[derive(Debug, Clone)]
pub struct Tally {
    pub guess: Guess,
    /// The guess before any value.
    blank: Guess,
    /// The values that look like a number, a date or a boolean, and the others.
    typed: usize,
    untyped: usize,
    /// The values seen since the column became text, and the first of them.
    as_text: usize,
    culprit: Vec<u8>,
    /// Whether it has had a text such as `n/a`.
    pub has_markers: bool,
}

impl Tally {
    pub fn new(guess: Guess) -> Self {
        Self { guess, blank: guess, typed: 0, untyped: 0, as_text: 0, culprit: Vec::new(), has_markers: false }
    }

    /// Whether more values can change anything.
    pub fn is_open(&self) -> bool {
        self.as_text < TEXT_VALUES
    }

    /// Whether the column is text only for want of values that tell more.
    pub fn is_undecided(&self) -> bool {
        !self.guess.has_values() || self.guess.has_ambiguous_dates() || self.guess.has_ambiguous_mark()
    }

    /// Once a column has a type, only the cells that do not convert to it need a look. Returns where the
    /// cell that made it text starts, if that is one of these.
    pub fn add_all(&mut self, cells: Cells, formats: &Formats) -> Option<usize> {
        let (mut row, mut culprit) = (0, None);
        let mut add = |tally: &mut Self, row: usize| {
            let was_typed = tally.as_text == 0;
            tally.add(cells.get(row), formats);
            culprit = if was_typed && tally.as_text > 0 { Some(cells.span(row).0) } else { culprit };
        };
        while row < cells.rows && self.is_open() {
            if self.typed >= TEXT_VALUES && row % STRETCH_ROWS == 0 && self.guess.data_type() != TEXT {
                let rows = (cells.rows - row).min(STRETCH_ROWS * 16);
                let stretch = Cells { bounds: &cells.bounds[row * cells.stride..], rows, ..cells };
                if let Ok(converted) = Reading::new(self.guess, None, formats).convert(stretch, formats) {
                    self.typed += rows - converted.column.null_count();
                    let is_marked = |row| is_marker(stretch.get(row).trim_ascii());
                    self.has_markers |= converted.column.null_count() > 0 && (0..rows).any(is_marked);
                    converted.misfits.into_iter().for_each(|misfit| add(self, row + misfit));
                    row += rows;
                    continue;
                }
            }
            add(self, row);
            row += 1;
        }
        culprit
    }

    pub fn add(&mut self, cell: &[u8], formats: &Formats) {
        self.has_markers |= is_marker(cell.trim_ascii());
        let Some(text) = formats.value(cell) else { return };
        self.guess.add(text, formats);
        if !self.guess.is_text() {
            self.typed += 1;
            return;
        }
        if self.as_text == 0 {
            self.culprit = text[..text.len().min(256)].to_vec();
        }
        self.as_text += 1;
        let mut alone = self.blank;
        alone.add(text, formats);
        let looks_typed = !alone.is_text() || is_dressed_number(text) || is_short_date(text);
        *(if looks_typed { &mut self.typed } else { &mut self.untyped }) += 1;
    }

    /// The value that made the column text, and whether others look typed.
    pub fn cause(&self) -> Option<(String, bool)> {
        (self.as_text > 0).then(|| (format!("'{}'", excerpt(&self.culprit)), self.typed > 0))
    }

    /// What a user may not expect of the column. It follows the column's name.
    pub fn doubt(&self) -> Option<String> {
        if let Some(doubt) = self.guess.doubt() {
            return Some(doubt.into());
        }
        let is_code = Numeral::scan(&self.culprit, b'.').is_some();
        (self.guess.is_text() && !is_code && self.typed >= 2 * self.untyped).then(|| {
            let remedy = match is_dressed_number(&self.culprit) {
                true => "see the options thousands and decimal_separator, or clean it with replace()",
                false if is_short_date(&self.culprit) => "say how its dates are written with dateformat",
                false => "TRY_CAST or the option nullstr makes that NULL",
            };
            format!("is read as text: it holds '{}'; {remedy}", excerpt(&self.culprit))
        })
    }
}

/// A number with a currency, a percent sign, an accountant's minus or separators between its thousands.
pub fn is_dressed_number(text: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(text) else { return false };
    let bare = text.trim_matches(['$', '€', '£', '¥', '%', '(', ')', '-', '−', ' ', '\u{a0}']);
    let is_digits = |text: &str| !text.is_empty() && text.chars().all(char::is_numeric);
    ['.', ','].into_iter().any(|mark| {
        let (whole, fraction) = bare.split_once(mark).unwrap_or((bare, "0"));
        let mut groups = whole.split(['.', ',', ' ', '\'', '\u{a0}', '\u{202f}']);
        let first = groups.next().unwrap_or_default();
        let is_grouped = first.len() <= 3 && groups.all(|group| group.len() == 3 && is_digits(group));
        is_digits(fraction) && is_digits(first) && (first == whole || is_grouped)
    })
}

/// A date such as `1/2/24` or `01-FEB-24`, which shows neither its century nor which part is the year.
fn is_short_date(text: &[u8]) -> bool {
    let is_number = |part: &[u8]| matches!(part, [b'0'..=b'9'] | [b'0'..=b'9', b'0'..=b'9']);
    let is_month = |part: &[u8]| is_number(part) || (part.len() == 3 && part.iter().all(u8::is_ascii_alphabetic));
    let date = text.split(|&byte| byte == b' ').next().unwrap_or_default();
    let mut parts = date.split(|byte| b"/-".contains(byte));
    matches!([(); 4].map(|()| parts.next()), [Some(a), Some(b), Some(c @ [_, _]), None] if is_number(a) && is_month(b) && is_number(c))
}
