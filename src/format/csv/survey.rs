//! Tallies each column's values in the rows that are sampled.

use arrow::datatypes::DataType;

use super::Layout;
use super::index::Index;
use crate::data::types::TEXT;
use crate::format::text::blocks::{Block, Extent, Look, Spot, Surveyor, TextFile};
use crate::format::text::cells::{Formats, Guess, Tally};

pub struct Survey<'a> {
    layouts: &'a [Layout],
    formats: &'a Formats,
    index: Index,
    pub tallies: Vec<Tally>,
    /// For each column, where the value is that made it text.
    pub spots: Vec<Option<Spot>>,
    /// For each column, the bytes of the long texts among the first `rows` rows.
    pub text_bytes: Vec<usize>,
    pub rows: usize,
    pub has_empty_rows: bool,
    /// Whether a row showed that a backslash escapes a quote, which makes the tallies worthless.
    pub needs_escape: bool,
}

impl<'a> Survey<'a> {
    pub fn new(layouts: &'a [Layout], formats: &'a Formats, declared: &[Option<DataType>]) -> Self {
        // Where commas part the fields, `1,500` is as likely to have thousands.
        let either_mark = layouts.iter().all(|layout| layout.dialect.delimiter() == ";");
        let tally = |declared: &Option<DataType>| match declared {
            Some(DataType::Utf8View) => Tally::new(Guess::default()),
            _ => Tally::new(Guess::new(formats, either_mark)),
        };
        Self {
            layouts,
            formats,
            index: Index::default(),
            tallies: declared.iter().map(tally).collect(),
            spots: vec![None; declared.len()],
            text_bytes: vec![0; declared.len()],
            rows: 0,
            has_empty_rows: false,
            needs_escape: false,
        }
    }
}

impl Surveyor for Survey<'_> {
    fn take(&mut self, mut block: Block, file: &TextFile, offset: u64, look: Look) -> Extent {
        let layout = &self.layouts[file.layout];
        let Ok(indexed) = self.index.build(&mut block, layout, true) else { return Extent::default() };
        self.needs_escape |= indexed.needs_escape && look != Look::Window;
        // A window of bad rows only may well lie inside a quoted field.
        let in_order = look == Look::Window && layout.dialect.quote().is_some() && indexed.skipped > indexed.rows;
        let extent =
            Extent { rows: indexed.rows + indexed.skipped, bytes: indexed.bytes, in_order, ..Extent::default() };
        if indexed.rows == 0 || (look == Look::Window && indexed.skipped > 0) {
            return extent;
        }
        if layout.width > 1 && !self.has_empty_rows {
            let empty = format!("\n{}", layout.dialect.delimiter().repeat(layout.width - 1));
            let ends_row = |at| b"\r\n".contains(&block.bytes[at + empty.len()]);
            self.has_empty_rows = memchr::memmem::find_iter(&block.bytes[..indexed.bytes], &empty).any(ends_row);
        }
        let measured = if self.rows < 1000 { indexed.rows.min(200) } else { 0 };
        self.rows += measured;
        for (column, field) in layout.fields.iter().enumerate() {
            let (tally, Some(field)) = (&mut self.tallies[column], *field) else { continue };
            let wants = |tally: &Tally| if look == Look::Deeper { tally.is_undecided() } else { tally.is_open() };
            let rows = if wants(tally) { indexed.rows } else { measured };
            let cells = self.index.cells(block.bytes, layout, field, 0..rows);
            let lengths = (0..measured).map(|row| cells.span(row).1);
            self.text_bytes[column] += lengths.filter(|&length| length > 12).sum::<usize>();
            if wants(tally)
                && let Some(start) = tally.add_all(cells, self.formats)
            {
                self.spots[column] = Some(Spot(file.clone(), offset + start as u64));
            }
        }
        extent
    }

    fn guess_row_start(&self, window: &[u8], layout: usize) -> Option<usize> {
        let layout = &self.layouts[layout];
        layout.dialect.guess_row_start(window, layout.width)
    }

    fn is_undecided(&self) -> bool {
        self.tallies
            .iter()
            .any(|tally| tally.is_undecided() && tally.guess.data_type() == TEXT && !tally.guess.is_text())
    }
}
