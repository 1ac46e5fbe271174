//! Compresses a chunk's pages, and puts a header before each.

use std::ops::Range;

use parquet::basic::{Encoding, PageType};

use super::bounds::Bound;
use super::codec::{Codec, Habit};
use crate::error::{Error, Result};
use crate::format::parquet::encoding::{bits, hybrid};
use crate::format::parquet::thrift::{self, Fields};
use crate::format::writer::ParquetOptions;

/// A page that has ended, and waits for its values to be encoded.
pub struct Cut {
    /// Encoded, and their count.
    pub levels: Vec<u8>,
    pub count: usize,
    pub rows: usize,
    /// Among those of the chunk.
    pub values: Range<usize>,
    pub bounds: Option<[Bound; 2]>,
}

/// A data page that has been written.
pub struct Page {
    /// With its header, from the start of the chunk.
    pub bytes: Range<usize>,
    pub rows: usize,
    pub nulls: usize,
    pub has_values: bool,
    pub bounds: Option<[Bound; 2]>,
}

/// A chunk as it lies in the file.
#[derive(Default)]
pub struct Pages {
    pub stored_bytes: usize,
    /// What it would take if not compressed.
    pub size_bytes: usize,
    /// What the dictionary page takes at its start.
    pub dictionary_bytes: usize,
    pub encodings: Vec<Encoding>,
    pub data: Vec<Page>,
}

#[derive(Default)]
pub struct PageWriter {
    is_version_1: bool,
    bytes: Vec<u8>,
    pages: Pages,
    waiting: Vec<Cut>,
    waiting_bytes: usize,
    /// The size of the chunk before, which this one will probably have too.
    expected_bytes: usize,
    /// For dictionary pages, and for data pages.
    habits: [Habit; 2],
}

impl PageWriter {
    pub fn new(options: &ParquetOptions) -> Self {
        Self { is_version_1: options.is_version_1, ..Self::default() }
    }

    pub fn wait(&mut self, cut: Cut) {
        self.waiting_bytes += cut.levels.len();
        self.waiting.push(cut);
    }

    /// Gives each waiting page that has values their bounds.
    pub fn bound_waiting(&mut self, mut bounds: impl FnMut(Range<usize>) -> Option<[Bound; 2]>) {
        for cut in self.waiting.iter_mut().filter(|cut| !cut.values.is_empty()) {
            cut.bounds = bounds(cut.values.clone());
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes.len() + self.waiting_bytes
    }

    /// Writes a dictionary of `count` plain values, then the waiting pages as `codes` into it.
    pub fn write_coded(&mut self, dictionary: &[u8], count: usize, codes: &[u32], codec: &mut Codec) -> Result<()> {
        // The same bytes, under an older name.
        let [entries, coded] = if self.is_version_1 {
            [Encoding::PLAIN_DICTIONARY; 2]
        } else {
            [Encoding::PLAIN, Encoding::RLE_DICTIONARY]
        };
        self.write(PageType::DICTIONARY_PAGE, entries, [&[], dictionary], codec, |header| {
            header.nested(7, |page| {
                page.i32(1, count as i32);
                page.i32(2, entries as i32);
            });
        })?;
        self.pages.dictionary_bytes = self.bytes.len();
        let width = bits::width(count as u64 - 1).max(1);
        self.write_waiting(coded, codec, |values, page| {
            page.push(width as u8);
            hybrid::encode(&codes[values], width, page);
            &[]
        })
    }

    /// For each waiting page, `encode` appends the start of its values and returns their rest.
    pub fn write_waiting<'a>(
        &mut self,
        encoding: Encoding,
        codec: &mut Codec,
        mut encode: impl FnMut(Range<usize>, &mut Vec<u8>) -> &'a [u8],
    ) -> Result<()> {
        let mut page = std::mem::take(&mut codec.page);
        for Cut { levels, count, rows, values, bounds } in std::mem::take(&mut self.waiting) {
            page.clear();
            page.extend_from_slice(&levels);
            // Not every reader takes a delta header with no values after it.
            let is_bare =
                values.is_empty() && !matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
            let (start, nulls) = (self.bytes.len(), count - values.len());
            let (encoding, rest) =
                if is_bare { (Encoding::PLAIN, &[][..]) } else { (encoding, encode(values, &mut page)) };
            self.write(PageType::DATA_PAGE, encoding, [&page, rest], codec, |header| {
                header.nested(5, |page| {
                    page.i32(1, count as i32);
                    page.i32(2, encoding as i32);
                    page.i32(3, Encoding::RLE as i32);
                    page.i32(4, Encoding::RLE as i32);
                });
            })?;
            self.pages.data.push(Page {
                bytes: start..self.bytes.len(),
                rows,
                nulls,
                has_values: nulls < count,
                bounds,
            });
        }
        (codec.page, self.waiting_bytes) = (page, 0);
        Ok(())
    }

    fn write(
        &mut self,
        kind: PageType,
        encoding: Encoding,
        parts: [&[u8]; 2],
        codec: &mut Codec,
        details: impl FnOnce(&mut Fields),
    ) -> Result<()> {
        let size = parts[0].len() + parts[1].len();
        // The sizes are 32-bit, and compression may add a little.
        if size > i32::MAX as usize / 8 * 7 {
            return Err(Error::data("a row is too large for a page").with_hint("write it as CSV or JSON"));
        }
        let stored = codec.compress(parts, encoding, &mut self.habits[usize::from(kind == PageType::DATA_PAGE)])?;
        let (bytes, Pages { size_bytes, encodings, .. }) = (&mut self.bytes, &mut self.pages);
        let start = bytes.len();
        if start == 0 {
            bytes.reserve_exact(self.expected_bytes + self.expected_bytes / 16);
            encodings.push(Encoding::RLE);
        }
        thrift::write_struct(bytes, |header| {
            header.i32(1, kind as i32);
            header.i32(2, size as i32);
            header.i32(3, stored.iter().map(|part| part.len() as i32).sum());
            details(header);
        });
        *size_bytes += bytes.len() - start + size;
        stored.iter().for_each(|part| bytes.extend_from_slice(part));
        if !encodings.contains(&encoding) {
            encodings.push(encoding);
        }
        Ok(())
    }

    pub fn take(&mut self) -> (Pages, Vec<u8>) {
        (self.expected_bytes, self.pages.stored_bytes) = (self.bytes.len(), self.bytes.len());
        (std::mem::take(&mut self.pages), std::mem::take(&mut self.bytes))
    }
}
