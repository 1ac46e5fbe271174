//! What the Python package borrows from the command: its entry point, its drawings and its hold on memory.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Instant;

use arrow::datatypes::DataType;
pub use mimalloc::MiMalloc as Allocator;

use super::grid::{Grid, Row};
use super::progress::{Phase, describe};
use super::screen::{Screen, harmless};
use super::{allocator, ranges, spell_rows};
use crate::data::{Batch, foreign, types};
use crate::error::Result;
use crate::session::{Answer, Canceller, Collected, Session};
use crate::sql::{self, Span};

const SCREEN: Screen = Screen { width: Some(100), colour: false };

/// Runs the command inside another program, and exits. A cluster's tasks are started as `program`.
pub fn main(args: Vec<OsString>, program: PathBuf) -> ! {
    crate::cluster::PROGRAM.get_or_init(|| program);
    super::main_with(args)
}

/// Until the result is dropped, freed memory goes back to the system when the process has grown by about the limit.
pub fn watch_memory(session: &Session) -> impl Send + use<> {
    let limit_bytes = session.settings().memory_limit_bytes;
    // The mark is at three quarters.
    allocator::watch(limit_bytes + allocator::resident_now() / 3 * 4)
}

/// Follows a session's statements from another thread.
pub struct Progress {
    canceller: Canceller,
    phase: (Phase, Instant),
}

impl Progress {
    pub fn new(canceller: Canceller) -> Self {
        Self { phase: (Phase::of(&canceller.0), Instant::now()), canceller }
    }

    /// The line that the command would show now, if a job is running.
    pub fn line(&mut self) -> Option<String> {
        let monitor = &self.canceller.0;
        if Phase::of(monitor) != self.phase.0 {
            self.phase = (Phase::of(monitor), Instant::now());
        }
        (monitor.stage.get() > 0).then(|| describe(monitor, self.phase.1.elapsed()))
    }
}

/// What the command shows under the rows of a statement that has run, or `None` for a query that has not.
pub fn remarks(answer: &Answer) -> Option<String> {
    let report = answer.report.as_ref()?;
    let verdict = report.verdict.as_ref().map(|verdict| ranges::paragraph(verdict, SCREEN));
    Some(ranges::draw(&report.key_ranges, SCREEN) + &verdict.unwrap_or_default())
}

/// Rows of the engine's own types as text that is safe to show, and as the command's table of them.
pub fn draw(rows: &Collected, most_rows: usize, session: &Session) -> Result<(Vec<Row>, String)> {
    let mut cells: Vec<Row> = Vec::new();
    for batch in &rows.batches {
        let batch = Batch::new(batch.columns().to_vec(), batch.num_rows());
        let batch = crate::expr::in_zone(batch, &session.settings().time_zone)?;
        let show = |cell: Option<String>| cell.map(|text| harmless(&text).into_owned());
        cells.extend(spell_rows(&batch.columns, batch.rows).map(|row| row.into_iter().map(show).collect()));
    }
    let shown: Vec<_> = cells.iter().take(most_rows).collect();
    let grid = Grid::new(&foreign::columns(&rows.schema)?, &shown, SCREEN);
    let mut text = grid.top(true) + &shown.iter().map(|row| grid.row(row)).collect::<String>();
    if cells.len() > most_rows {
        text += &grid.ellipsis();
    }
    Ok((cells, text + &grid.bottom()))
}

pub fn type_name(data_type: &DataType) -> String {
    types::name(data_type)
}

/// Whether some statement of the script may change a session's settings or names.
pub fn may_change_session(script: &str) -> bool {
    const READERS: [&str; 8] = ["select", "from", "with", "values", "copy", "explain", "describe", "show"];
    // These may come in a statement that starts as a query does.
    const WRITERS: [&str; 4] = ["insert", "setseed", "store_rejects", "rejects_table"];
    let is_among = |words: &[&str], text: &str| words.iter().any(|word| word.eq_ignore_ascii_case(first_word(text)));
    sql::split(script).any(|piece| {
        !is_among(&READERS, piece.text) || sql::spans(piece.text).any(|(at, _)| is_among(&WRITERS, &piece.text[at..]))
    })
}

fn first_word(text: &str) -> &str {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or("")
}

/// The script with `$1`, `$2`, … in place of each `?`, and how many there are.
pub fn number_placeholders(script: &str) -> (String, usize) {
    let (mut text, mut copied, mut count) = (String::new(), 0, 0);
    let gap =
        |neighbour: Option<char>| if neighbour.is_some_and(|it| it.is_alphanumeric() || it == '_') { " " } else { "" };
    for (at, _) in sql::spans(script).filter(|&(at, span)| span == Span::Content && script.as_bytes()[at] == b'?') {
        let (before, after) = (&script[copied..at], &script[at + 1..]);
        count += 1;
        text += &format!("{before}{}${count}{}", gap(before.chars().next_back()), gap(after.chars().next()));
        copied = at + 1;
    }
    (text + &script[copied..], count)
}
