//! A statement's place in its script: where it failed, and whether the two fit in memory.

use unicode_width::UnicodeWidthStr;

use crate::error::{Error, ErrorKind, Result};
use crate::memory::{MIB, PROCESS_LIMIT_BYTES, format_size};
use crate::sql::{self, Piece};

/// The characters that an excerpt shows before and after the place.
const REACH: (usize, usize) = (44, 30);
/// The peak memory of parsing and binding, as measured on long lists of values and on long strings.
const BYTES_PER_TOKEN: usize = 350;
const BYTES_PER_BYTE: usize = 5;

/// Statements, and where they came from.
#[derive(Debug, Clone, Copy)]
pub struct Script<'a> {
    pub text: &'a str,
    /// As a message should name it.
    pub file: Option<&'a str>,
}

impl<'a> Script<'a> {
    pub fn unnamed(text: &'a str) -> Self {
        Self { text, file: None }
    }

    /// Refuses a statement whose text alone would break the memory limit.
    pub fn admit(self, piece: Piece, limit_bytes: usize) -> Result<()> {
        let parsed_bytes = sql::spans(piece.text).count() * BYTES_PER_TOKEN + piece.text.len() * BYTES_PER_BYTE;
        // A third is left for the program and the job.
        let needed_bytes = (self.text.len() + parsed_bytes) / 2 * 3;
        if limit_bytes < PROCESS_LIMIT_BYTES || needed_bytes <= limit_bytes {
            return Ok(());
        }
        let [size, limit] = [self.text.len(), limit_bytes].map(|bytes| format_size(bytes as u64));
        let message = format!("the SQL text, of {size}, is too long for the memory limit of {limit}");
        let hint =
            format!("put long lists of values in a file, or raise --memory to {}MiB", needed_bytes.div_ceil(MIB));
        Err(self.name_line(piece, Error::new(ErrorKind::Memory, message).with_hint(hint)))
    }

    /// Adds the place in this script to an error of one of its statements.
    pub fn locate(self, piece: Piece, error: Error) -> Error {
        let Some(position) = error.position() else { return self.name_line(piece, error) };
        let line: usize = piece.text.split_inclusive('\n').take(position.line.max(1) - 1).map(str::len).sum();
        let characters = piece.text[line..].chars().take_while(|&c| c != '\n').take(position.column.max(1) - 1);
        let offset = piece.offset + line + characters.map(char::len_utf8).sum::<usize>();
        let (before, after) = self.text.split_at(offset);
        let (before, after) = (before.rsplit('\n').next().unwrap_or(""), after.lines().next().unwrap_or(""));
        let place = format!("line {}, column {}{}", self.line_of(offset), before.chars().count() + 1, self.of_file());
        error.with_excerpt(format!("at {place}:\n{}", point_between(before, after)))
    }

    /// Says which statement failed, if there could be any doubt.
    pub fn name_line(self, piece: Piece, error: Error) -> Error {
        let is_alone = self.file.is_none() && self.line_of(piece.offset) == 1 && sql::split(self.text).nth(1).is_none();
        if is_alone || matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Closed) {
            return error;
        }
        error.with_excerpt(format!("in {}", self.name_statement(piece)))
    }

    pub fn name_statement(self, piece: Piece) -> String {
        format!("the statement at line {}{}", self.line_of(piece.offset), self.of_file())
    }

    fn line_of(self, offset: usize) -> usize {
        self.text[..offset].matches('\n').count() + 1
    }

    fn of_file(self) -> String {
        self.file.map_or(String::new(), |file| format!(" of {file}"))
    }
}

/// The line, cut to fit a terminal, with a caret under the start of `after`.
fn point_between(before: &str, after: &str) -> String {
    let before = match before.char_indices().nth_back(REACH.0 - 1) {
        Some((start @ 1.., _)) => format!("…{}", &before[start..]),
        _ => before.into(),
    };
    let after = match after.char_indices().nth(REACH.0 + REACH.1 - before.chars().count()) {
        Some((end, _)) => format!("{}…", &after[..end]),
        None => after.into(),
    };
    let [before, after] = [before, after].map(|text| text.replace(char::is_control, " "));
    format!("  {before}{after}\n  {}^", " ".repeat(before.width()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Position;

    fn locate_in_last(text: &str, line: usize, column: usize) -> String {
        let piece = sql::split(text).last().unwrap();
        Script::unnamed(text).locate(piece, Error::invalid("no").at(Position { line, column })).to_string()
    }

    #[test]
    fn the_place_counts_from_the_start_of_the_script() {
        assert_eq!(locate_in_last("a;\n\tb; '東' c", 1, 5), "no\nat line 2, column 9:\n   b; '東' c\n           ^");
        assert_eq!(locate_in_last("a;\r\nb\r\n c\r\n", 2, 2), "no\nat line 3, column 2:\n   c\n   ^");
    }

    #[test]
    fn a_long_line_is_cut_around_the_place() {
        let shown = locate_in_last(&format!("{}!{}", "é".repeat(5000), "é".repeat(5000)), 1, 5001);
        let lines: Vec<_> = shown.lines().collect();
        assert!(lines[2].width() <= 80);
        assert_eq!(lines[2].chars().position(|c| c == '!'), lines[3].find('^'));
    }

    #[test]
    fn a_place_past_the_end_is_the_end() {
        assert_eq!(locate_in_last("ab", 9, 9), "no\nat line 1, column 3:\n  ab\n    ^");
    }
}
