//! Compresses a chunk's pages, and puts a header before each.

use std::ops::Range;

use parquet::basic::{Encoding, PageType};

use super::codec::{Codec, Habit};
use crate::error::{Error, Result};
use crate::format::parquet::encoding::{bits, hybrid};
use crate::format::parquet::thrift::{self, Fields};

/// A page that has ended, and waits for its values to be encoded.
pub struct Cut {
    /// Encoded, and their count.
    pub levels: Vec<u8>,
    pub count: usize,
    /// Among those of the chunk.
    pub values: Range<usize>,
}

/// A chunk as it lies in the file.
#[derive(Default)]
pub struct Pages {
    pub bytes: Vec<u8>,
    /// What `bytes` would take if not compressed.
    pub size_bytes: usize,
    /// What the dictionary page takes at their start.
    pub dictionary_bytes: usize,
    pub encodings: Vec<Encoding>,
}

#[derive(Default)]
pub struct PageWriter {
    pages: Pages,
    waiting: Vec<Cut>,
    waiting_bytes: usize,
    /// The size of the chunk before, which this one will probably have too.
    expected_bytes: usize,
    /// For dictionary pages, and for data pages.
    habits: [Habit; 2],
}

impl PageWriter {
    pub fn wait(&mut self, cut: Cut) {
        self.waiting_bytes += cut.levels.len();
        self.waiting.push(cut);
    }

    pub fn held_bytes(&self) -> usize {
        self.pages.bytes.len() + self.waiting_bytes
    }

    /// Writes a dictionary of `count` plain values, then the waiting pages as `codes` into it.
    pub fn write_coded(&mut self, dictionary: &[u8], count: usize, codes: &[u32], codec: &mut Codec) -> Result<()> {
        self.write(PageType::DICTIONARY_PAGE, Encoding::PLAIN, [&[], dictionary], codec, |header| {
            header.nested(7, |page| {
                page.i32(1, count as i32);
                page.i32(2, Encoding::PLAIN as i32);
            });
        })?;
        self.pages.dictionary_bytes = self.pages.bytes.len();
        let width = bits::width(count as u64 - 1).max(1);
        self.write_waiting(Encoding::RLE_DICTIONARY, codec, |values, page| {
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
        for Cut { levels, count, values } in std::mem::take(&mut self.waiting) {
            page.clear();
            page.extend_from_slice(&levels);
            // Not every reader takes a delta header with no values after it.
            let is_bare = values.is_empty() && encoding != Encoding::RLE_DICTIONARY;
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
        let Pages { bytes, size_bytes, encodings, .. } = &mut self.pages;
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

    pub fn take(&mut self) -> Pages {
        self.expected_bytes = self.pages.bytes.len();
        std::mem::take(&mut self.pages)
    }
}
