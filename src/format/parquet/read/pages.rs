//! The pages of a column chunk, header by header.

use std::io::BufRead;

use parquet::basic::{CompressionCodec, Encoding};
use parquet::file::metadata::ColumnChunkMetaData;

use super::body::{self, Body, Layout};
use super::damaged;
use super::extent::Extent;
use crate::error::Result;
use crate::format::parquet::encoding::varint;
use crate::format::parquet::thrift;
use crate::memory::{Budget, MIB};
use crate::storage::OpenFile;

/// Only statistics with huge values make a header long.
const MOST_HEADER_BYTES: usize = 16 * MIB;

/// What the columns of one scan read with.
#[derive(Clone)]
pub struct Access {
    pub file: OpenFile,
    pub budget: Budget,
    /// How much of the file a column reads at a time. It decompresses twice as much.
    pub step_bytes: usize,
}

impl Access {
    /// The bytes that a footer points to, unless they are missing, outside the file, or too many to be of use.
    pub fn load(&self, offset: Option<i64>, length: Option<i32>) -> Result<Option<Vec<u8>>> {
        let (Some(offset @ 1..), Some(length @ 1..)) = (offset, length) else { return Ok(None) };
        if offset as u64 + length as u64 > self.file.size || length as usize > self.budget.batch_bytes().max(MIB / 4) {
            return Ok(None);
        }
        let mut bytes = vec![0; length as usize];
        self.file.read_at(&mut bytes, offset as u64).map(|()| Some(bytes))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub kind: Kind,
    /// NULLs included.
    pub values: usize,
    pub encoding: Encoding,
    /// When decompressed.
    pub size_bytes: usize,
    stored: (u64, usize),
    checksum: Option<u32>,
}

impl Header {
    /// Whether its values are positions in the dictionary.
    pub fn is_coded(&self) -> bool {
        matches!(self.encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Dictionary,
    /// The levels are compressed with the values.
    Version1 {
        definitions: Encoding,
        repetitions: Encoding,
    },
    Version2 {
        nulls: usize,
        rows: usize,
        definition_bytes: usize,
        repetition_bytes: usize,
        is_compressed: bool,
    },
}

pub struct Pages {
    pub body: Body,
    codec: CompressionCodec,
    is_optional: bool,
    /// Where the next header is.
    next: u64,
    /// The values in the pages from there on. They end the chunk, since some writers misstate its size.
    values_left: usize,
}

/// Where the chunk starts in its file.
pub fn first_page(chunk: &ColumnChunkMetaData) -> u64 {
    // Writers with no dictionary page may give it the offset 0.
    let offsets = [chunk.dictionary_page_offset(), Some(chunk.data_page_offset())];
    offsets.into_iter().flatten().filter(|&offset| offset > 0).min().unwrap_or(0) as u64
}

impl Pages {
    pub fn new(chunk: &ColumnChunkMetaData, access: &Access) -> Self {
        let next = first_page(chunk);
        Self {
            body: Body::new(Extent::new(access.file.clone(), next..access.file.size, access.step_bytes), access.budget),
            codec: chunk.compression_codec(),
            is_optional: chunk.column_descr().max_def_level() > 0,
            next,
            values_left: chunk.num_values().max(0) as usize,
        }
    }

    /// Moves past the open page, and reads the next header.
    pub fn next_header(&mut self) -> Result<Option<Header>> {
        if self.values_left == 0 {
            return Ok(None);
        }
        let extent = &mut self.body.extent;
        extent.seek(self.next);
        let mut wanted = 64;
        let header = loop {
            extent.peek(wanted)?;
            match parse_header(extent.held(), self.next) {
                Some(header) => break header,
                None if wanted < extent.left().min(MOST_HEADER_BYTES) => wanted *= 16,
                None => return Err(damaged(format_args!("there is no page at byte {}", self.next))),
            }
        };
        let end = header.stored.0 + header.stored.1 as u64;
        let values = if header.kind == Kind::Dictionary { 0 } else { header.values };
        if end - self.next > extent.left() as u64 || values > self.values_left {
            return Err(damaged(format_args!("the page at byte {} is larger than its column", self.next)));
        }
        (self.next, self.values_left) = (end, self.values_left - values);
        Ok(Some(header))
    }

    /// Passes over the pages, of so many values, that come before the header at `position`.
    pub fn skip_to(&mut self, position: u64, values: usize) {
        (self.next, self.values_left) = (position, self.values_left.saturating_sub(values));
    }

    /// What [`Pages::body`] holds while this page is read a piece at a time.
    pub fn streaming_bytes(&self, header: &Header) -> usize {
        body::streaming_bytes(self.codec, header.stored.1, header.size_bytes, self.body.extent.step_bytes)
    }

    /// That of the next `length` bytes of the file. A large page is read twice rather than held.
    fn checksum(&mut self, length: usize) -> Result<u32> {
        if length <= 8 * self.body.extent.step_bytes {
            return Ok(crc32fast::hash(self.body.peek_stored(length)?));
        }
        let (mut stored, mut hasher) = (self.body.extent.fork(length), crc32fast::Hasher::new());
        while stored.left() > 0 {
            let bytes = stored.peek(stored.step_bytes)?;
            hasher.update(bytes);
            let length = bytes.len();
            stored.consume(length);
        }
        Ok(hasher.finalize())
    }

    /// Puts a page in [`Pages::body`].
    pub fn open(&mut self, header: &Header) -> Result<()> {
        let (start, stored_bytes) = header.stored;
        self.body.extent.seek(start);
        if let Some(checksum) = header.checksum
            && self.checksum(stored_bytes)? != checksum
        {
            return Err(damaged(format_args!("the page at byte {start} fails its checksum")));
        }
        let (codec, size_bytes) = (self.codec, header.size_bytes);
        let mut layout = Layout { codec, bare_bytes: 0, stored_bytes, size_bytes, values_at: 0 };
        match header.kind {
            // With no NULLs, the levels are their length and one run.
            Kind::Version1 { .. } if self.is_optional => {
                layout.values_at = 5 + varint::length(2 * header.values as u64)
            }
            Kind::Version2 { definition_bytes, repetition_bytes, is_compressed, .. } => {
                layout.bare_bytes = definition_bytes + repetition_bytes;
                if layout.bare_bytes > stored_bytes.min(size_bytes) {
                    return Err(damaged(format_args!("the page at byte {start} is smaller than its levels")));
                }
                layout.stored_bytes -= layout.bare_bytes;
                layout.size_bytes -= layout.bare_bytes;
                layout.codec = if is_compressed { codec } else { CompressionCodec::UNCOMPRESSED };
            }
            _ => {}
        }
        self.body.open(layout)
    }
}

/// Reads the `PageHeader` that begins `bytes`, which are at `position` in the file.
fn parse_header(bytes: &[u8], position: u64) -> Option<Header> {
    // By the field's id, and the id within it if it is a struct.
    let mut fields = [[None; 8]; 9];
    let length = thrift::read_numbers(bytes, &mut |path, number| match *path {
        [outer @ 0..9] => fields[outer as usize][0] = Some(number as i32),
        [outer @ 0..9, inner @ 1..8] => fields[outer as usize][inner as usize] = Some(number as i32),
        _ => {}
    })?;
    let size = |outer: usize, inner: usize| usize::try_from(fields[outer][inner]?).ok();
    let encoding = |outer: usize, inner: usize| {
        Encoding::VARIANTS.iter().copied().find(|&encoding| Some(encoding as i32) == fields[outer][inner])
    };
    let (kind, values, encoding) = match size(1, 0)? {
        0 => (
            Kind::Version1 { definitions: encoding(5, 3)?, repetitions: encoding(5, 4)? },
            size(5, 1)?,
            encoding(5, 2)?,
        ),
        2 => (Kind::Dictionary, size(7, 1)?, encoding(7, 2)?),
        3 => {
            let (nulls, rows, is_compressed) = (size(8, 2)?, size(8, 3)?, fields[8][7] != Some(0));
            let (definition_bytes, repetition_bytes) = (size(8, 5)?, size(8, 6)?);
            (
                Kind::Version2 { nulls, rows, definition_bytes, repetition_bytes, is_compressed },
                size(8, 1)?,
                encoding(8, 4)?,
            )
        }
        _ => return None,
    };
    let (stored, checksum) = ((position + length as u64, size(3, 0)?), fields[4][0].map(i32::cast_unsigned));
    Some(Header { kind, values, encoding, size_bytes: size(2, 0)?, stored, checksum })
}
