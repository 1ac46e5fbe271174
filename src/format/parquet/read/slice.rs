//! Cuts a large page of a nested column into small ones, since the `parquet` crate takes only whole pages.
//!
//! It holds the page's encoded levels and one slice. Slices are version 1 pages, whose rows may span them.

use arrow::buffer::Buffer;
use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::body::Body;
use super::convert::Leaf;
use super::pages::{Header, Kind};
use super::values::undecodable;
use crate::error::Result;
use crate::format::parquet::encoding::{bits, hybrid, varint};

const MOST_VALUES: usize = 1 << 14;

pub struct Slicer {
    /// The repetition levels and then the definition levels, as far as the column has them.
    levels: Vec<Levels>,
    values: Stored,
    encoding: Encoding,
    /// The values that are still to come, NULLs included, and how many make a slice.
    left: usize,
    step: usize,
    numbers: Vec<u32>,
}

struct Levels {
    decoder: hybrid::Decoder,
    bytes: Buffer,
    greatest: u32,
}

enum Stored {
    Fixed { width: usize },
    AfterLengths,
    Codes(Codes),
}

/// A place in dictionary codes, of which only those that are asked for are decompressed.
struct Codes {
    width: usize,
    /// Those that the open run still has, and its number unless it is packed.
    left: usize,
    repeated: Option<u32>,
    /// How far into a packed group of eight it stands.
    within: usize,
}

fn width_of(greatest: u32) -> usize {
    (u32::BITS - greatest.leading_zeros()) as usize
}

/// Whether a page is too large to be held whole, and in an encoding that can be cut.
pub fn is_sliced(header: &Header, column: &ColumnDescriptor, step_bytes: usize) -> bool {
    let has_runs = match header.kind {
        Kind::Dictionary => false,
        Kind::Version1 { definitions, repetitions } => {
            (definitions == Encoding::RLE || column.max_def_level() == 0)
                && (repetitions == Encoding::RLE || column.max_rep_level() == 0)
        }
        Kind::Version2 { .. } => true,
    };
    let is_plain = header.encoding == Encoding::PLAIN && column.physical_type() != Type::BOOLEAN;
    has_runs && (is_plain || header.is_coded()) && header.values > 0 && header.size_bytes > 32 * step_bytes
}

impl Slicer {
    /// Starts on a page that has just been opened in `body`.
    pub fn new(body: &mut Body, header: &Header, column: &ColumnDescriptor) -> Result<Self> {
        let mut levels = Vec::new();
        for (at, greatest) in [column.max_rep_level() as u32, column.max_def_level() as u32].into_iter().enumerate() {
            let length = match header.kind {
                Kind::Version2 { repetition_bytes, definition_bytes, .. } => [repetition_bytes, definition_bytes][at],
                _ if greatest == 0 => 0,
                _ => u32::from_le(bytemuck::pod_read_unaligned(&body.take(4)?)) as usize,
            };
            let (bytes, decoder) = (body.take(length)?, hybrid::Decoder::new(width_of(greatest)));
            levels.extend(decoder.filter(|_| greatest > 0).map(|decoder| Levels { decoder, bytes, greatest }));
        }
        let values = match column.physical_type() {
            _ if header.is_coded() => {
                let width = if body.left() > 0 { body.take(1)?[0].into() } else { 0 };
                if width > 32 {
                    return Err(undecodable());
                }
                Stored::Codes(Codes { width, left: 0, repeated: None, within: 0 })
            }
            Type::BYTE_ARRAY => Stored::AfterLengths,
            _ => Stored::Fixed { width: Leaf::new(column).width },
        };
        let step = (body.extent.step_bytes / (header.size_bytes / header.values + 1)).clamp(1, MOST_VALUES);
        Ok(Self { levels, values, encoding: header.encoding, left: header.values, step, numbers: Vec::new() })
    }

    /// How many values the next slice has. 0 at the page's end.
    pub fn next_values(&self) -> usize {
        self.step.min(self.left)
    }

    pub fn next_slice(&mut self, body: &mut Body) -> Result<Page> {
        let count = self.next_values();
        let (mut out, mut present) = (Vec::new(), count);
        self.left -= count;
        self.numbers.resize(count, 0);
        for Levels { decoder, bytes, greatest } in &mut self.levels {
            decoder.read(bytes, &mut self.numbers).ok_or_else(undecodable)?;
            if self.numbers.iter().any(|level| level > greatest) {
                return Err(undecodable());
            }
            let mut runs = Vec::new();
            hybrid::encode(&self.numbers, width_of(*greatest), &mut runs);
            out.extend((runs.len() as u32).to_le_bytes().into_iter().chain(runs));
            // The definition levels come last, and a column that repeats has them.
            present = self.numbers.iter().filter(|&level| level == greatest).count();
        }
        match &mut self.values {
            Stored::Fixed { width } => out.extend_from_slice(&body.take(present * *width)?),
            Stored::AfterLengths => {
                for _ in 0..present {
                    let length = 4 + u32::from_le(bytemuck::pod_read_unaligned(&body.peek(4)?[..4])) as usize;
                    body.admit(out.len() + length)?;
                    out.extend_from_slice(&body.peek(length)?[..length]);
                    body.consume(length);
                }
            }
            Stored::Codes(codes) => {
                codes.read(body, &mut self.numbers[..present])?;
                out.push(codes.width.max(1) as u8);
                hybrid::encode(&self.numbers[..present], codes.width.max(1), &mut out);
            }
        }
        Ok(Page::DataPage {
            buf: out.into(),
            num_values: count as u32,
            encoding: self.encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    }
}

impl Codes {
    fn read(&mut self, body: &mut Body, mut out: &mut [u32]) -> Result<()> {
        while !out.is_empty() {
            if self.left == 0 {
                self.open_run(body)?;
                continue;
            }
            let part = out.split_off_mut(..self.left.min(out.len())).unwrap_or_default();
            self.left -= part.len();
            if let Some(code) = self.repeated {
                part.fill(code);
                continue;
            }
            let end = self.within + part.len();
            bits::unpack(body.peek((end * self.width).div_ceil(8))?, self.width, self.within, part);
            body.consume(end / 8 * self.width);
            self.within = end % 8;
        }
        Ok(())
    }

    fn open_run(&mut self, body: &mut Body) -> Result<()> {
        let mut length = 0;
        let header = varint::read(body.peek(body.left().min(5))?, &mut length).ok_or_else(undecodable)?;
        body.consume(length);
        let count = u32::try_from(header >> 1).map_err(|_| undecodable())? as usize;
        (self.left, self.repeated) = match header & 1 {
            0 => (count, Some(bits::padded(&body.take(self.width.div_ceil(8))?) as u32)),
            _ => (8 * count, (self.width == 0).then_some(0)),
        };
        match self.repeated {
            Some(code) if width_of(code) > self.width => Err(undecodable()),
            _ => Ok(()),
        }
    }
}
