//! Turns blocks of CSV into batches, converting only the columns that a scan asks for.

use std::ops::Range;

use arrow::array::new_null_array;
use arrow::datatypes::DataType;

use super::index::{Index, QUOTE_HINT};
use super::{Csv, Layout};
use crate::data::types::{self, TEXT};
use crate::data::{Batch, Emit};
use crate::error::{Error, Result, Revision};
use crate::format::text::blocks::{BadRows, Block, Fault, Misfits, Parser, Request, count_lines};
use crate::format::text::cells::{Formats, excerpt};
use crate::rejects::Reject;

pub struct CsvParser<'a> {
    csv: &'a Csv,
    request: &'a Request,
    formats: Formats,
    index: Index,
    /// For rejects: the block before any escapes were taken out.
    original: Vec<u8>,
}

impl<'a> CsvParser<'a> {
    pub fn new(csv: &'a Csv, request: &'a Request) -> Result<Self> {
        let mut index = Index::default();
        index.rejects = request.keeps_rejects.then(Vec::new);
        Ok(Self { csv, request, formats: Formats::new(&csv.spelling)?, index, original: Vec::new() })
    }

    fn batch(&mut self, block: &mut Block, layout: &Layout, rows: Range<usize>) -> Result<Batch, Fault> {
        let (mut columns, mut misfits, mut rejected) = (Vec::new(), Misfits::default(), Vec::new());
        for &column in &self.request.columns {
            let (name, reading) = &self.csv.columns[column];
            let Some(field) = layout.fields.get(column).copied().flatten() else {
                columns.push(new_null_array(&reading.data_type, rows.len()));
                continue;
            };
            let cells = self.index.cells(block.bytes, layout, field, rows.clone());
            let converted = reading.convert(cells, &self.formats)?;
            let mut widest = reading.clone();
            for row in converted.misfits {
                let cell = cells.get(row);
                let wider = reading.widened(cell, &self.formats).map(|wider| wider.data_type);
                // With `ignore_errors`, a stray word is a bad row, and no reason to give up a column's type.
                let is_bad = wider.as_ref().is_none_or(|wider| *wider == TEXT);
                if self.request.bad_rows == BadRows::Ignore || (self.request.bad_rows == BadRows::Skip && is_bad) {
                    if self.request.keeps_rejects {
                        rejected.push((
                            row,
                            (field + 1, name.clone()),
                            misfit(name, cell, &reading.data_type, wider.as_ref()),
                        ));
                    }
                    misfits.skip(row);
                    continue;
                }
                misfits.refuse(row, || misfit(name, cell, &reading.data_type, wider.as_ref()));
                if let Some(wider) = widest.widened(cell, &self.formats).filter(|wider| *wider != widest) {
                    misfits.teach(name, cell);
                    widest = wider;
                }
            }
            columns.push(match self.index.padded(field, rows.clone()) {
                Some(padded) => arrow::compute::nullif(&converted.column, &padded).map_err(Error::from)?,
                None => converted.column,
            });
        }
        for (row, column, error) in rejected {
            let within = self.index.row_start(layout, rows.start + row);
            let start = memchr::memrchr2(b'\n', b'\r', &self.original[..within]).map_or(0, |end| end + 1);
            let end = layout.dialect.row(&self.original, start, &mut Vec::new()).map_or(start, |row| row.end);
            let reject = Reject::new(start, &self.original[start..end], Some(column), "CAST", error.message());
            self.index.rejects.get_or_insert_default().push(reject);
        }
        let batch = Batch::new(columns, rows.len());
        misfits.settle(batch, self.request, &|row| self.index.row_start(layout, rows.start + row))
    }
}

impl Parser for CsvParser<'_> {
    fn parse(&mut self, mut block: Block, layout: usize, emit: &mut Emit) -> Result<usize, Fault> {
        let layout = &self.csv.layouts[layout];
        if self.request.keeps_rejects {
            block.text().clone_into(&mut self.original);
        }
        let indexed = self.index.build(&mut block, layout, self.request.bad_rows != BadRows::Refuse)?;
        if indexed.needs_escape {
            let error = Error::data("a backslash escapes a quote here, and in none of the rows that were sampled")
                .with_hint("say so with read_csv(…, escape = '\\')")
                .with_revision(Revision::Unescape { table: self.request.table.clone() });
            return Err(Fault::at(indexed.bytes, error));
        }
        self.request.skipped.add(indexed.skipped);
        if hides_rows(&block.text()[..indexed.bytes], indexed.rows + indexed.skipped, layout) {
            let remark = "a quoted field holds lines that look like rows; if they are, quote = '' reads quotes as text";
            self.request.remark.get_or_init(|| remark.into());
        }
        for rows in self.request.batches(indexed.rows, indexed.bytes) {
            emit(self.batch(&mut block, layout, rows)?)?;
        }
        Ok(indexed.bytes)
    }

    fn whole_rows(&mut self, block: &Block, layout: usize) -> usize {
        self.index.whole_rows(block, &self.csv.layouts[layout].dialect)
    }

    fn guess_row_start(&self, window: &[u8], layout: usize) -> Option<usize> {
        let layout = &self.csv.layouts[layout];
        layout.dialect.guess_row_start(window, layout.width)
    }

    fn take_rejects(&mut self) -> Vec<Reject> {
        self.index.rejects.as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn unfinished(&self) -> Error {
        Error::data("a quote opens a field and is never closed").with_hint(QUOTE_HINT)
    }
}

/// Whether each line has a row's delimiters, and yet there are fewer rows. Text that is split by tabs or bars is often
/// written without quoting, so that two stray quotes can swallow the rows between them.
fn hides_rows(text: &[u8], rows: usize, layout: &Layout) -> bool {
    let (&[delimiter @ (b'\t' | b'|')], Some(quote)) = (layout.dialect.delimiter().as_bytes(), layout.dialect.quote())
    else {
        return false;
    };
    if layout.width < 2 || memchr::memchr(quote, text).is_none() {
        return false;
    }
    let (delimiters, per_row) = (memchr::memchr_iter(delimiter, text).count(), layout.width - 1);
    let lines = delimiters / per_row;
    let is_full = |line: &[u8]| memchr::memchr_iter(delimiter, line).count() == per_row || line.trim_ascii().is_empty();
    lines > rows && lines <= count_lines(text) && text.split(|byte| b"\r\n".contains(byte)).all(is_full)
}

fn misfit(column: &str, cell: &[u8], data_type: &DataType, wider: Option<&DataType>) -> Error {
    let (column, type_name) = (excerpt(column.as_bytes()), types::name(data_type));
    let basis = if wider.is_some() { "the type guessed from other rows" } else { "its declared type" };
    let error =
        Error::data(format!("column \"{column}\" holds '{}', which does not fit {type_name}, {basis}", excerpt(cell)));
    error.with_hint(match wider {
        Some(wider) => {
            // A declared type never drops nanoseconds.
            let wider = if wider == data_type { &TEXT } else { wider };
            format!("say so with read_csv(…, types = {{'{}': '{}'}})", column.replace('\'', "''"), types::name(wider))
        }
        None if data_type.is_temporal() => {
            "set dateformat or timestampformat, or skip such rows with ignore_errors = true".into()
        }
        None => "declare a wider type, name the value in nullstr, or skip such rows with ignore_errors = true".into(),
    })
}
