//! Arrow's IPC files and streams. A reader holds one record batch, however large its writer made it.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};

use crate::context::Context;
use crate::error::{Error, Result};
use crate::storage::{Input, OpenFile, read_error};

const FILE_MAGIC: &[u8] = b"ARROW1\0\0";
/// What each message of a stream starts with.
const CONTINUATION: &[u8] = &[0xff; 4];

/// Whether a file with these first eight bytes is either kind.
pub fn is_ipc(head: &[u8]) -> bool {
    head.starts_with(FILE_MAGIC) || head.starts_with(CONTINUATION)
}

type Bytes = BufReader<Box<dyn Read + Send>>;

pub struct Reader {
    name: String,
    pub schema: SchemaRef,
    kind: Kind,
}

enum Kind {
    File(Box<FileReader<Seekable>>),
    Stream(Box<StreamReader<Bytes>>),
}

impl Reader {
    pub fn open(input: &Input, context: &Context) -> Result<Self> {
        let (name, mut head) = (input.name().to_owned(), Vec::new());
        input.reader(context)?.take(8).read_to_end(&mut head).map_err(|cause| read_error(&name, &cause))?;
        if !is_ipc(&head) {
            return Err(Error::data(format!("'{name}' does not start as Arrow's IPC files and streams do")));
        }
        let (schema, kind) = if head == FILE_MAGIC {
            let file = Seekable { file: input.to_file(context)?.open()?, offset: 0 };
            let reader = guarded(&name, || FileReader::try_new(file, None))?;
            (reader.schema(), Kind::File(Box::new(reader)))
        } else {
            let bytes = BufReader::new(input.reader(context)?);
            let reader = guarded(&name, || StreamReader::try_new(bytes, None))?;
            (RecordBatchReader::schema(&reader), Kind::Stream(Box::new(reader)))
        };
        Ok(Self { name, schema, kind })
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = guarded(&self.name, || match &mut self.kind {
            Kind::File(reader) => reader.next().transpose(),
            Kind::Stream(reader) => loop {
                let batch = reader.next().transpose()?;
                if batch.is_some() || reader.get_mut().fill_buf()?.is_empty() {
                    break Ok(batch);
                }
                // Another stream follows, as after a script with several queries.
                let rest = std::mem::replace(reader.get_mut(), BufReader::new(Box::new(io::empty())));
                **reader = StreamReader::try_new(rest, None)?;
                if reader.schema().fields() != self.schema.fields() {
                    break Err(ArrowError::IpcError("it holds a second stream, with other columns".into()));
                }
            },
        });
        next.transpose()
    }
}

/// Calls the `arrow` crate, which panics on some damaged files.
fn guarded<T>(name: &str, call: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::data(format!("cannot read '{name}': {cause}")).with_hint("it may be cut short or damaged")
    };
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)) {
        Ok(Err(ArrowError::IoError(_, cause))) if cause.kind() != io::ErrorKind::UnexpectedEof => {
            Err(read_error(name, &cause))
        }
        Ok(outcome) => outcome.map_err(|cause| damaged(&cause)),
        Err(_) => Err(damaged(&"its structure makes no sense")),
    }
}

struct Seekable {
    file: OpenFile,
    offset: u64,
}

impl Read for Seekable {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let length = self.file.size.saturating_sub(self.offset).min(bytes.len() as u64) as usize;
        self.file.read_at(&mut bytes[..length], self.offset).map_err(io::Error::other)?;
        self.offset += length as u64;
        Ok(length)
    }
}

impl Seek for Seekable {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(distance) => self.file.size.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.offset.checked_add_signed(distance),
        };
        self.offset = offset.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.offset)
    }
}
