//! Turns what a script writes into rows, in order. It holds one block of text, or one line that is longer.

use arrow::buffer::BooleanBuffer;

use crate::context::Context;
use crate::data::cpu::{pack_flags, vectorized};
use crate::data::{Batch, Column, Emit, types};
use crate::error::{Error, Result};
use crate::format::text::cells::{Cells, Formats, Guess, PADDING, Reading, Spelling, bounds, excerpt};
use crate::memory::KIB;
use crate::plan::{Command, Transform};

pub struct Lines<'a> {
    transform: &'a Transform,
    command: &'a Command,
    context: &'a Context,
    formats: Formats,
    readings: Vec<Reading>,
    /// The first `length` are text, and the last [`PADDING`] never are.
    bytes: Vec<u8>,
    length: usize,
    /// The lines that came before them.
    passed: usize,
    /// Where each field ends, and then the bounds of each row's cells.
    ends: Vec<u32>,
    cells: Vec<u32>,
}

impl<'a> Lines<'a> {
    pub fn new(transform: &'a Transform, command: &'a Command, context: &'a Context) -> Result<Self> {
        let formats = Formats::new(&Spelling { nulls: vec![command.nulls[1].clone()], ..Spelling::default() })?;
        let reading = |column: &Column| Reading::new(Guess::default(), Some(column.data_type.clone()), &formats);
        let readings = transform.outputs.iter().map(reading).collect();
        // A line of one byte takes eight for each of its cells.
        let bytes = vec![0; (context.budget.batch_bytes() / transform.outputs.len()).clamp(KIB, 128 * KIB) + PADDING];
        Ok(Self {
            transform,
            command,
            context,
            formats,
            readings,
            bytes,
            length: 0,
            passed: 0,
            ends: Vec::new(),
            cells: Vec::new(),
        })
    }

    pub fn clear(&mut self) {
        (self.length, self.passed) = (0, 0);
    }

    /// Lets `read` add to the text, and says how much it did.
    pub fn fill(&mut self, read: impl FnOnce(&mut [u8]) -> Result<usize>, emit: &mut Emit) -> Result<usize> {
        let end = self.bytes.len() - PADDING;
        let added = read(&mut self.bytes[self.length..end])?;
        self.length += added;
        if self.length == end {
            self.emit_whole(emit)?;
        }
        if self.length == end {
            self.context.budget.admit(|| format!("a line from {}", self.transform.name()), 4 * end)?;
            if end >= 1 << 30 {
                return Err(Error::data(format!("{} wrote a line of more than 1 GiB", self.transform.name())));
            }
            self.bytes.resize(2 * end + PADDING, 0);
        }
        Ok(added)
    }

    /// The last line needs no end.
    pub fn finish(&mut self, emit: &mut Emit) -> Result<()> {
        if self.bytes[..self.length].last().is_some_and(|&last| last != b'\n') {
            self.bytes[self.length] = b'\n';
            self.length += 1;
        }
        self.emit_whole(emit)
    }

    /// Emits the lines that have ended.
    pub fn emit_whole(&mut self, emit: &mut Emit) -> Result<()> {
        let Some(whole) = memchr::memrchr(b'\n', &self.bytes[..self.length]).map(|end| end + 1) else { return Ok(()) };
        if let Err(cause) = simdutf8::compat::from_utf8(&self.bytes[..whole]) {
            let row = memchr::memchr_iter(b'\n', &self.bytes[..cause.valid_up_to()]).count();
            return Err(self.on_line(row, Error::data("the text is not UTF-8")));
        }
        let (widths, stride) = (self.cut(whole), 2 * self.readings.len());
        let most_rows = widths.len().div_ceil(widths.len().div_ceil(self.context.budget.batch_rows()));
        for (first, widths) in (0..).step_by(most_rows).zip(widths.chunks(most_rows)) {
            let least_width = widths.iter().copied().min().unwrap_or(0) as usize;
            let column = |(at, (reading, column)): (usize, (&Reading, &Column))| {
                let cells = Cells {
                    bytes: &self.bytes,
                    bounds: &self.cells[first * stride + 2 * at..],
                    stride,
                    rows: widths.len(),
                    quote: None,
                };
                let converted = reading.convert(cells, &self.formats)?;
                if let Some(&row) = converted.misfits.iter().find(|&&row| widths[row] as usize > at) {
                    let (value, data_type) = (excerpt(cells.get(row)), types::name(&column.data_type));
                    let error = Error::data(format!(
                        "column \"{}\" holds '{value}', which does not fit {data_type}",
                        column.name
                    ));
                    return Err(self.on_line(
                        first + row,
                        error.with_hint("declare a wider type after AS, or write \\N for NULL"),
                    ));
                }
                if at < least_width {
                    return Ok(converted.column);
                }
                let is_missing = BooleanBuffer::collect_bool(widths.len(), |row| widths[row] as usize <= at);
                Ok(arrow::compute::nullif(&converted.column, &is_missing.into())?)
            };
            let columns = self.readings.iter().zip(&self.transform.outputs).enumerate().map(column);
            emit(Batch::new(columns.collect::<Result<_>>()?, widths.len()))?;
        }
        self.bytes.copy_within(whole..self.length, 0);
        (self.length, self.passed) = (self.length - whole, self.passed + widths.len());
        Ok(())
    }

    /// Finds the cells of the first `whole` bytes, and gives how many each line has.
    fn cut(&mut self, whole: usize) -> Vec<u32> {
        let (delimiter, width, bytes) = (self.command.delimiters[1], self.readings.len(), &self.bytes[..]);
        let (ends, cells) = (&mut self.ends, &mut self.cells);
        ends.clear();
        vectorized(
            #[inline(always)]
            || {
                for (first, chunk) in (0..whole as u32).step_by(64).zip(bytes.as_chunks::<64>().0) {
                    let mut found =
                        pack_flags(&chunk.map(|byte| u8::from(byte == delimiter) | u8::from(byte == b'\n')));
                    found &= u64::MAX >> (64 - (whole - first as usize).min(64));
                    ends.extend((0..found.count_ones()).map(|_| {
                        let end = first + found.trailing_zeros();
                        found &= found - 1;
                        end
                    }));
                }
            },
        );
        cells.clear();
        let (mut widths, mut start, mut fields, mut has_more) = (Vec::new(), 0, 0, false);
        for end in ends.iter().map(|&end| end as usize) {
            let ends_line = bytes[end] == b'\n';
            if !ends_line && fields + 1 == width && self.command.gives_rest_of_line {
                continue;
            }
            let text_end = end - usize::from(ends_line && end > start && bytes[end - 1] == b'\r');
            if fields < width {
                cells.extend_from_slice(&bounds(start, text_end));
                fields += 1;
            } else {
                has_more |= text_end > start;
            }
            start = end + 1;
            if ends_line {
                (fields..width).for_each(|_| cells.extend_from_slice(&bounds(end, end)));
                widths.push(std::mem::take(&mut fields) as u32);
            }
        }
        if has_more {
            self.context.notice(format!(
                "{} writes more fields than the {width} after AS; the others are dropped",
                self.transform.name()
            ));
        }
        widths
    }

    fn on_line(&self, row: usize, error: Error) -> Error {
        error.within(format_args!("the output of {}, line {}", self.transform.name(), self.passed + row + 1))
    }
}
