//! Reads a text file's lines as one column.

use memchr::{memchr, memchr_iter};

use crate::data::types::TEXT;
use crate::data::{Batch, Column, Emit};
use crate::error::Result;
use crate::format::opening::{Guesses, Opening, Schema};
use crate::format::text::blocks::{BadRows, Block, Extent, Fault, Look, Parser, Request, Surveyed, Surveyor, TextFile};
use crate::format::text::blocks::{count_lines, next_line, whole_lines};
use crate::format::text::cells::{Cells, bounds};
use crate::storage::Input;

pub fn open(inputs: &[Input], opening: &Opening) -> Result<Surveyed> {
    let files = opening.each_input(inputs, &mut |input| TextFile::new(input, opening))?;
    let extent = opening.survey(&files, &mut Survey, false)?;
    let column = Column::new("line", TEXT);
    let statistics = extent.statistics(&files, [(&column, extent.row_bytes())].into_iter());
    Ok(Surveyed { files, extent, schema: Schema { columns: vec![column], statistics, guesses: Guesses::default() } })
}

struct Survey;

impl Surveyor for Survey {
    fn take(&mut self, block: Block, _: &TextFile, _: u64, _: Look) -> Extent {
        let bytes = whole_lines(block.text());
        Extent { rows: count_lines(&block.text()[..bytes]), bytes, ..Extent::default() }
    }
}

/// A line ends at LF, CRLF or CR, as in Hadoop. A blank line is the empty string.
pub struct LineParser<'a> {
    request: &'a Request,
    bounds: Vec<u32>,
}

impl<'a> LineParser<'a> {
    pub fn new(request: &'a Request) -> Self {
        Self { request, bounds: Vec::new() }
    }
}

impl Parser for LineParser<'_> {
    fn parse(&mut self, block: Block, _: usize, emit: &mut Emit) -> Result<usize, Fault> {
        let (text, bytes) = (block.text(), whole_lines(block.text()));
        let is_text = block.is_text(0..bytes);
        self.bounds.clear();
        let (rows, stride) = if is_text && memchr(b'\r', text).is_none() {
            self.bounds.push(u32::MAX);
            self.bounds.extend(memchr_iter(b'\n', text).map(|end| end as u32));
            (self.bounds.len() - 1, 1)
        } else {
            let mut start = 0;
            while let Some((end, next)) = next_line(text, start) {
                match if is_text { Ok(()) } else { block.check_text(start..end) } {
                    Ok(()) => self.bounds.extend(bounds(start, end)),
                    Err(fault) if self.request.bad_rows == BadRows::Refuse => return Err(fault),
                    Err(_) => self.request.skipped.add(1),
                }
                start = next;
            }
            (self.bounds.len() / 2, 2)
        };
        for rows in self.request.batches(rows, bytes) {
            let bounds = &self.bounds[rows.start * stride..];
            let cells = Cells { bytes: block.bytes, bounds, stride, rows: rows.len(), quote: None };
            let columns = self.request.columns.iter().map(|_| cells.texts(None));
            emit(Batch::new(columns.collect::<Result<_>>()?, rows.len()))?;
        }
        Ok(bytes)
    }
}
