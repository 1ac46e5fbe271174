//! A stretch of text that starts at a row, and the buffer that holds it.

use std::io::{self, Read};
use std::ops::Range;

use memchr::{memchr_iter, memchr2, memmem, memrchr2};

use super::Fault;
use crate::error::Error;
use crate::format::text::cells::{PADDING, excerpt};

/// Text that starts at a row and may end anywhere.
pub struct Block<'a> {
    /// At least [`PADDING`] longer than `length`.
    pub bytes: &'a mut [u8],
    pub length: usize,
    /// Whether it comes from another encoding, whose decoder puts U+FFFD for what it cannot read.
    pub is_decoded: bool,
}

impl Block<'_> {
    pub fn text(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn is_text(&self, range: Range<usize>) -> bool {
        let bytes = &self.bytes[range];
        if self.is_decoded { first_undecoded(bytes).is_none() } else { simdutf8::basic::from_utf8(bytes).is_ok() }
    }

    pub fn check_text(&self, range: Range<usize>) -> Result<(), Fault> {
        check_text(&self.bytes[range.clone()], self.is_decoded)
            .map_err(|(at, error)| Fault::at(range.start + at, error))
    }
}

fn first_undecoded(bytes: &[u8]) -> Option<usize> {
    memmem::find(bytes, "\u{fffd}".as_bytes())
}

/// Fails with the place of the first bytes that are not text.
pub fn check_text(bytes: &[u8], is_decoded: bool) -> Result<(), (usize, Error)> {
    let (place, problem) = match is_decoded {
        true => (first_undecoded(bytes), "is not valid in its encoding"),
        false => (str::from_utf8(bytes).err().map(|error| error.valid_up_to()), "is not UTF-8"),
    };
    let Some(at) = place else { return Ok(()) };
    let start = memrchr2(b'\n', b'\r', &bytes[..at]).map_or(0, |end| end + 1).max(at.saturating_sub(30));
    let end = memchr2(b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |length| at + length);
    let error = Error::data(format!("the text {problem}: {}", excerpt(&bytes[start..end])));
    Err((at, error.with_hint("name the file's encoding with the option encoding, as in encoding = 'windows-1252'")))
}

/// The end of the line that `start` is in, and the start of the next. A last CR may yet be followed by LF.
#[inline]
pub fn next_line(bytes: &[u8], start: usize) -> Option<(usize, usize)> {
    let end = start + memchr2(b'\n', b'\r', bytes.get(start..)?)?;
    Some((end, end + 1 + usize::from(bytes[end] == b'\r' && *bytes.get(end + 1)? == b'\n')))
}

/// The bytes of the lines that are known to have ended.
pub fn whole_lines(bytes: &[u8]) -> usize {
    memrchr2(b'\n', b'\r', bytes.strip_suffix(b"\r").unwrap_or(bytes)).map_or(0, |end| end + 1)
}

/// The LFs, or if there are none, the CRs.
pub fn count_lines(bytes: &[u8]) -> usize {
    match memchr_iter(b'\n', bytes).count() {
        0 => memchr_iter(b'\r', bytes).count(),
        lines => lines,
    }
}

/// Text that has been read and not yet parsed.
#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    length: usize,
}

impl Buffer {
    pub fn text(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn len(&self) -> usize {
        self.length
    }

    /// At most `length` bytes from `start`.
    pub fn block(&mut self, start: usize, length: usize, is_decoded: bool) -> Block<'_> {
        Block { bytes: &mut self.bytes[start..], length: length.min(self.length - start), is_decoded }
    }

    /// Reads until it holds `length` bytes. True if the reader has ended; the text then ends with LF, or is empty.
    pub fn fill(&mut self, reader: &mut dyn Read, length: usize) -> io::Result<bool> {
        self.reserve(length);
        while self.length < length {
            match reader.read(&mut self.bytes[self.length..length]) {
                Ok(0) => {
                    if self.text().last().is_some_and(|&last| last != b'\n') {
                        self.bytes[self.length] = b'\n';
                        self.length += 1;
                    }
                    return Ok(true);
                }
                Ok(read) => self.length += read,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(false)
    }

    pub fn set(&mut self, text: &[u8]) {
        self.reserve(text.len());
        self.bytes[..text.len()].copy_from_slice(text);
        self.length = text.len();
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    /// Drops the first `bytes`.
    pub fn consume(&mut self, bytes: usize) {
        self.bytes.copy_within(bytes..self.length, 0);
        self.length -= bytes;
    }

    /// Empties it, and gives back the memory that a long row made it take beyond `usual_bytes`.
    pub fn clear(&mut self, usual_bytes: usize) {
        self.length = 0;
        if self.bytes.len() > 2 * (usual_bytes + PADDING) {
            self.bytes = Vec::new();
        }
    }

    fn reserve(&mut self, length: usize) {
        if self.bytes.len() < length + PADDING {
            let mut larger = vec![0; length + PADDING];
            larger[..self.length].copy_from_slice(self.text());
            self.bytes = larger;
        }
    }
}
