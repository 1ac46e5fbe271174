//! Scans text that can only be read from its start: pipes, compressed files, long quoted fields.
//!
//! Tasks take turns to read some whole rows, and then parse them side by side. A worker holds up
//! to a quarter of its reader's budget, or one row that is longer.

use std::io::Read;
use std::sync::{Condvar, Mutex, PoisonError};

use super::scan::TextScan;
use crate::context::lock;
use crate::data::{Emit, Tasks, Worker};
use crate::error::Result;
use crate::format::text::blocks::{Buffer, Fault, Parser, count_lines};
use crate::memory::MIB;

pub struct Stream {
    scan: TextScan,
    task_bytes: usize,
    head: Mutex<Head>,
    turn: Condvar,
}

/// How far the stream has been read.
#[derive(Default)]
struct Head {
    next_task: usize,
    /// A position among the chosen files. Past them all once the stream has ended or failed.
    file: usize,
    reader: Option<Box<dyn Read + Send>>,
    /// The start of a row that has not ended, and the file's lines before it.
    rest: Vec<u8>,
    lines: usize,
}

/// Passes the turn on, however a task's reading ends.
struct Turn<'a>(&'a Condvar);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.notify_all();
    }
}

impl Stream {
    pub fn new(scan: TextScan, task_bytes: usize) -> Self {
        let task_bytes = task_bytes.min(scan.context.budget.reader_bytes() / 4).min(8 * MIB).max(scan.block_bytes);
        Self { scan, task_bytes, head: Mutex::default(), turn: Condvar::new() }
    }

    /// Reads a task's text into `buffer`. Gives its file and the lines before it, or `None` at the end.
    fn take(
        &self,
        task: usize,
        parser: Result<&mut dyn Parser>,
        buffer: &mut Buffer,
    ) -> Result<Option<(usize, usize)>> {
        let waited = self.turn.wait_while(lock(&self.head), |head| head.next_task < task);
        let (mut head, _turn) = (waited.unwrap_or_else(PoisonError::into_inner), Turn(&self.turn));
        head.next_task = task + 1;
        let position = std::mem::replace(&mut head.file, usize::MAX);
        let Some(&number) = self.scan.choice.files.get(position) else { return Ok(None) };
        let (file, context, parser) = (&self.scan.table.files[number], &self.scan.context, parser?);
        let mut reader = match head.reader.take() {
            Some(reader) => reader,
            None => {
                head.lines = file.lines_before(file.start, context)?;
                file.reader(file.start, context)?
            }
        };
        // The first tasks are small, so that a LIMIT is met at once.
        let (usual, lines) = (self.task_bytes.min(self.scan.block_bytes << task.min(16)), head.lines);
        buffer.clear(self.task_bytes);
        buffer.set(&std::mem::take(&mut head.rest));
        loop {
            context.check_cancelled()?;
            let length = self.scan.next_length(buffer.len(), usual).map_err(|error| file.on_line(error, lines))?;
            if buffer.fill(&mut reader, length).map_err(|cause| file.read_error(&cause))? {
                head.file = position + 1;
                return Ok(Some((number, lines)));
            }
            let whole = parser.whole_rows(&buffer.block(0, usize::MAX, file.is_decoded()), file.layout);
            if whole > 0 {
                let (rows, rest) = buffer.text().split_at(whole);
                let (rest, ends_with_return) = (rest.to_vec(), rows.ends_with(b"\r"));
                *head = Head { file: position, reader: Some(reader), rest, lines: lines + count_lines(rows), ..*head };
                buffer.truncate(whole);
                if ends_with_return {
                    buffer.fill(&mut std::io::empty(), whole + 1).map_err(|cause| file.read_error(&cause))?;
                }
                return Ok(Some((number, lines)));
            }
        }
    }

    /// Parses all of the buffer, which follows so many `lines` of its file, a block at a time.
    fn parse(
        &self,
        parser: &mut dyn Parser,
        buffer: &mut Buffer,
        file: usize,
        mut lines: usize,
        emit: &mut Emit,
    ) -> Result<(), Fault> {
        let (mut start, mut length) = (0, self.scan.block_bytes);
        while start < buffer.len() {
            let is_last = start + length >= buffer.len();
            let block = buffer.block(start, length, self.scan.table.files[file].is_decoded());
            let taken = self.scan.parse(parser, block, file, emit);
            if let (Ok(taken), true) = (&taken, self.scan.request.keeps_rejects) {
                let text = &buffer.text()[start..start + taken];
                self.scan.keep(parser.take_rejects(), file, text, lines);
                lines += count_lines(text);
            }
            match taken.map_err(|fault| Fault { offset: fault.offset.map(|offset| start + offset), ..fault })? {
                0 if is_last => return Err(Fault::at(start, parser.unfinished())),
                0 => length *= 2,
                taken => (start, length) = (start + taken, self.scan.block_bytes.max(length / 2)),
            }
        }
        Ok(())
    }
}

impl Tasks for Stream {
    fn count(&self) -> Option<usize> {
        None
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(StreamWorker {
            stream: self,
            parser: self.scan.table.parser(&self.scan.request),
            buffer: Buffer::default(),
        })
    }
}

struct StreamWorker<'a> {
    stream: &'a Stream,
    parser: Result<Box<dyn Parser + 'a>>,
    buffer: Buffer,
}

impl Worker for StreamWorker<'_> {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        let Self { stream, parser, buffer } = self;
        let lent = parser.as_mut().map(|parser| &mut **parser as _).map_err(|error| error.clone());
        let (Some((file, lines)), Ok(parser)) = (stream.take(task, lent, buffer)?, parser) else { return Ok(false) };
        let Err(Fault { offset, mut error }) = stream.parse(&mut **parser, buffer, file, lines, emit) else {
            return Ok(true);
        };
        if let Some(offset) = offset {
            error = stream.scan.table.files[file].on_line(error, lines + count_lines(&buffer.text()[..offset]));
        }
        Err(stream.scan.failed(error))
    }
}
