//! Shows a result to people, as a table or with one field on each line.
//!
//! With a limit on rows it holds only the head and the tail that it will show. With none, it
//! holds the first rows, settles the layout on them, and writes the rest as they come.

use std::collections::VecDeque;
use std::io::{BufWriter, Write};

use arrow::array::ArrayRef;
use unicode_width::UnicodeWidthStr;

use super::grid::{Grid, Row};
use super::output::write_error;
use super::screen::{Screen, Style, clip, counted, harmless, padding, thousands, wrap};
use crate::data::{Batch, Column};
use crate::error::Result;
use crate::expr::format::Formatter;
use crate::memory::{KIB, MIB};
use crate::session::Consumer;

/// The rows, or their bytes, on which an unlimited table settles its layout.
const MEASURED_ROWS: usize = 1000;
const MEASURED_BYTES: usize = 4 * MIB;
/// What is kept of a value while rows are limited.
const MOST_CELL_BYTES: usize = 4 * KIB;
/// The lines of a panel that are not rows.
const FRAME_LINES: usize = 5;
/// Panels may take this many lines for each row of `.maxrows`.
const PANEL_LINES_PER_ROW: usize = 3;
const MOST_FOOTER_LINES: usize = 5;

/// How a result is shown.
#[derive(Debug, Clone, Copy)]
pub struct Look {
    pub screen: Screen,
    pub field_per_line: bool,
    pub header: bool,
    pub max_rows: Option<usize>,
}

pub struct Table {
    out: BufWriter<Box<dyn Write + Send>>,
    columns: Vec<Column>,
    look: Look,
    time_zone: String,
    /// Set when writing starts.
    grid: Option<Grid>,
    head: Vec<Row>,
    head_bytes: usize,
    tail: VecDeque<Row>,
    rows: u64,
    written_rows: u64,
}

impl Table {
    pub fn new(out: Box<dyn Write + Send>, columns: &[Column], look: Look, time_zone: &str) -> Self {
        Self {
            out: BufWriter::new(out),
            columns: columns.to_vec(),
            look,
            time_zone: time_zone.into(),
            grid: None,
            head: Vec::new(),
            head_bytes: 0,
            tail: VecDeque::new(),
            rows: 0,
            written_rows: 0,
        }
    }

    fn spell(&self, batch: &Batch) -> Vec<Row> {
        let show = |text: String| {
            if self.look.max_rows.is_some() && text.len() > MOST_CELL_BYTES {
                format!("{}…", harmless(&text[..text.floor_char_boundary(MOST_CELL_BYTES)]))
            } else if text == "NULL" {
                "\"NULL\"".into()
            } else {
                harmless(&text).into_owned()
            }
        };
        spell_rows(&batch.columns, batch.rows).map(|row| row.into_iter().map(|cell| cell.map(show)).collect()).collect()
    }

    fn keep_ends(&mut self, batch: &Batch, max_rows: usize) {
        let (head_rows, tail_rows) = (max_rows.div_ceil(2), max_rows / 2);
        let first = batch.rows.min(head_rows - self.head.len());
        let last = (batch.rows - first).min(tail_rows);
        self.head.extend(self.spell(&batch.slice(0, first)));
        self.tail.extend(self.spell(&batch.slice(batch.rows - last, last)));
        self.tail.drain(..self.tail.len().saturating_sub(tail_rows));
    }

    /// Writes the head, after the header if nothing is written yet.
    fn write_head(&mut self) -> std::io::Result<()> {
        if self.grid.is_none() {
            let rows: Vec<_> = self.head.iter().chain(&self.tail).collect();
            let grid = Grid::new(&self.columns, &rows, self.look.screen);
            if !self.look.field_per_line {
                self.out.write_all(grid.top(self.look.header).as_bytes())?;
            }
            self.grid = Some(grid);
        }
        std::mem::take(&mut self.head).iter().try_for_each(|row| self.write_row(row))
    }

    /// The grid that rows are drawn in, if they are.
    fn frame(&self) -> Option<&Grid> {
        self.grid.as_ref().filter(|_| !self.look.field_per_line)
    }

    fn write_row(&mut self, row: &Row) -> std::io::Result<()> {
        let text = self.frame().map_or_else(|| self.fields(row), |grid| grid.row(row));
        self.written_rows += 1;
        self.out.write_all(text.as_bytes())
    }

    fn fields(&self, row: &Row) -> String {
        let screen = self.look.screen;
        let width = self.columns.iter().map(|column| harmless(&column.name).width()).max().unwrap_or(0);
        let lines = self.columns.iter().zip(row).map(|(column, cell)| {
            let name = harmless(&column.name);
            let value = cell.as_deref().map_or(screen.paint(Style::Faint, "NULL"), Into::into);
            format!("{}{} = {value}\n", padding(&name, width), screen.paint(Style::Strong, &name))
        });
        lines.collect::<String>() + "\n"
    }

    /// A whole result that is too wide for one grid, in panels, unless they would be too many lines to read.
    fn in_panels(&self) -> Option<String> {
        let max_rows = self.look.max_rows.filter(|&max_rows| self.rows <= max_rows as u64)?;
        let rows: Vec<_> = self.head.iter().chain(&self.tail).collect();
        if self.look.field_per_line || Grid::new(&self.columns, &rows, self.look.screen).hidden.is_empty() {
            return None;
        }
        let panels = Grid::panels(&self.columns, &rows, self.look.screen)?;
        let draw = |grid: &Grid| {
            grid.top(self.look.header) + &rows.iter().map(|row| grid.row(row)).collect::<String>() + &grid.bottom()
        };
        let footer = format!("{}, {} columns", counted(self.rows, "row"), self.columns.len());
        (panels.len() * (rows.len() + FRAME_LINES) <= max_rows * PANEL_LINES_PER_ROW).then(|| {
            panels.iter().map(draw).collect::<String>() + &self.look.screen.paint(Style::Faint, &footer) + "\n"
        })
    }

    fn write_end(&mut self) -> std::io::Result<()> {
        if let Some(text) = self.in_panels() {
            return self.out.write_all(text.as_bytes());
        }
        self.write_head()?;
        if self.written_rows + (self.tail.len() as u64) < self.rows {
            let ellipsis = self.frame().map_or("⋮\n\n".into(), Grid::ellipsis);
            self.out.write_all(ellipsis.as_bytes())?;
        }
        std::mem::take(&mut self.tail).iter().try_for_each(|row| self.write_row(row))?;
        let end = self.frame().map(Grid::bottom).unwrap_or_default() + &self.footer();
        self.out.write_all(end.as_bytes())
    }

    fn footer(&self) -> String {
        let mut lines = vec![counted(self.rows, "row")];
        if self.written_rows < self.rows {
            lines[0] += &format!(" ({} shown)", thousands(self.written_rows));
        }
        if let Some(Grid { hidden, .. }) = self.frame().filter(|grid| !grid.hidden.is_empty()) {
            let columns = self.columns.len();
            lines[0] += &format!(", {columns} columns ({} shown; .mode line shows all)", columns - hidden.len());
            lines.extend(wrap(&format!("Hidden: {}", hidden.join(", ")), self.look.screen.width.unwrap_or(usize::MAX)));
            if lines.len() > MOST_FOOTER_LINES {
                // Run together, the rest is cut to one line below.
                let rest = lines.split_off(MOST_FOOTER_LINES - 1).join(" ");
                lines.push(rest);
            }
        }
        let screen = self.look.screen;
        let fitted = lines.iter().map(|line| clip(line, screen.width.unwrap_or(usize::MAX)));
        fitted.map(|line| format!("{}\n", screen.paint(Style::Faint, &line))).collect()
    }
}

/// Each row's values, spelled as in CSV output but without quotes, with `None` for NULL.
pub fn spell_rows(columns: &[ArrayRef], rows: usize) -> impl Iterator<Item = Vec<Option<String>>> {
    let formatters: Vec<_> = columns.iter().map(|column| Formatter::new(column)).collect();
    let spell = |formatter: &Formatter, row| {
        let mut bytes = Vec::new();
        formatter.write(row, &mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    };
    (0..rows)
        .map(move |row| formatters.iter().map(|column| (!column.is_null(row)).then(|| spell(column, row))).collect())
}

impl Consumer for Table {
    fn take(&mut self, batch: Batch) -> Result<()> {
        let batch = crate::expr::in_zone(batch, &self.time_zone)?;
        self.rows += batch.rows as u64;
        if let Some(max_rows) = self.look.max_rows {
            self.keep_ends(&batch, max_rows);
            return Ok(());
        }
        self.head.extend(self.spell(&batch));
        self.head_bytes += batch.bytes();
        if self.rows >= MEASURED_ROWS as u64 || self.head_bytes >= MEASURED_BYTES {
            self.write_head().map_err(write_error)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.write_end().and_then(|()| self.out.flush()).map_err(write_error)
    }

    fn can_restart(&self) -> bool {
        self.grid.is_none()
    }
}
