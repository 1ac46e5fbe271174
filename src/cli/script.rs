//! Reads a script, and cuts it into statements and dot commands.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};
use crate::memory::{MIB, format_size};
use crate::session::Script;
use crate::sql::{self, Piece};

const MOST_SCRIPT_BYTES: u64 = 256 * MIB as u64;

/// A script's text, and the name of the file that held it.
pub struct Text {
    pub sql: String,
    pub file: Option<String>,
}

impl Text {
    pub fn typed(sql: String) -> Self {
        Self { sql, file: None }
    }

    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { format!("'{}'", path.display()) };
        let fail = |cause| Error::io(format!("read {name}"), &cause);
        let input: Box<dyn Read> =
            if is_stdin { Box::new(std::io::stdin()) } else { Box::new(File::open(path).map_err(fail)?) };
        let mut bytes = Vec::new();
        if input.take(MOST_SCRIPT_BYTES + 1).read_to_end(&mut bytes).map_err(fail)? as u64 > MOST_SCRIPT_BYTES {
            let limit = format_size(MOST_SCRIPT_BYTES);
            return Err(Error::invalid(format!("{name} is longer than {limit}, the limit for a script"))
                .with_hint("if it holds data, give the SQL with -c"));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, ..) if is_data(&text) => Err(Error::invalid(format!("{name} holds data, not SQL"))
                .with_hint(format!("query it with -c \"FROM '{}'\"", if is_stdin { "/dev/stdin" } else { "FILE" }))),
            (sql, _, false) => Ok(Self { sql: sql.into_owned(), file: Some(name) }),
            _ => Err(Error::invalid(format!("{name} is not UTF-8 text")).with_hint("save the script as UTF-8")),
        }
    }

    pub fn script(&self) -> Script<'_> {
        Script { text: &self.sql, file: self.file.as_deref() }
    }
}

/// Whether the text starts as CSV, JSON or Parquet does, and as no script can.
fn is_data(text: &str) -> bool {
    let after_word = text.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    text.starts_with(['"', '{', '[']) || text.starts_with("PAR1") || after_word.starts_with([',', '|'])
}

pub enum Step<'a> {
    Statement(Piece<'a>),
    /// From a `.` where a statement could start, to the end of its line.
    Command(Piece<'a>),
}

pub fn steps(script: &str) -> impl Iterator<Item = Step<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let piece = sql::split(&script[at..]).next()?;
        let offset = at + piece.offset;
        let is_command = piece.text.starts_with('.');
        let text = if is_command { script[offset..].lines().next()? } else { piece.text };
        at = offset + text.len();
        Some(if is_command { Step::Command } else { Step::Statement }(Piece { text, offset }))
    })
}

/// Whether the text ends with no statement open.
pub fn is_complete(script: &str) -> bool {
    match steps(script).last() {
        Some(Step::Statement(piece)) => sql::is_complete(&script[piece.offset..]),
        _ => true,
    }
}

/// What an open statement waits for.
pub fn what_is_missing(script: &str) -> &'static str {
    if is_complete(&format!("{script};")) {
        "(; ends the statement)"
    } else {
        "(a quote or comment is open; Ctrl-C clears)"
    }
}
