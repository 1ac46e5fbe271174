//! One file's text: decompressed, decoded, and counted in lines for messages.

use std::io::{self, BufReader, Read};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::block::{check_text, count_lines};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::format::opening::Opening;
use crate::format::writer::Compression;
use crate::memory::KIB;
use crate::storage::{Input, StoredFile, read_error};

/// About how much larger text is than its compressed form.
const EXPANSION: u64 = 4;

/// Offsets count the bytes of the text, as UTF-8.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TextFile {
    pub input: Input,
    compression: Compression,
    /// Unless it is UTF-8.
    encoding: Option<String>,
    /// Where the first row starts.
    pub start: u64,
    pub layout: usize,
    /// Whether it is known to have no rows, and so has no layout.
    pub is_empty: bool,
}

/// Whether a file with these first bytes is Parquet, and not text that happens to begin alike.
pub fn is_parquet(head: &[u8]) -> bool {
    matches!(head, [b'P', b'A', b'R', b'1' | b'E', next, ..] if !b"\t\r\n".contains(next) && !(b' '..=b'~').contains(next))
}

impl TextFile {
    /// Its first bytes tell its compression, and a byte order mark its encoding.
    pub fn new(input: &Input, opening: &Opening) -> Result<Self> {
        let (name, context) = (input.name(), opening.context);
        let mut file = Self {
            input: input.clone(),
            compression: Compression::None,
            encoding: None,
            start: 0,
            layout: 0,
            is_empty: false,
        };
        let refuse = |what: &str, hint: &str| Err(Error::data(format!("'{name}' is {what}")).with_hint(hint));
        let unpack = "text may be compressed with gzip or zstd; unpack anything else into '/dev/stdin'";
        let mut head = file.head(16, context)?.0;
        file.compression = match head[..] {
            [0x1f, 0x8b, ..] => Compression::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
            [] if name.ends_with(".gz") || name.ends_with(".zst") => {
                return refuse("empty, which no compressed file is", "it may be cut short, or still being written");
            }
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', ..] => return refuse("compressed with bzip2", unpack),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => return refuse("compressed with xz", unpack),
            [0x04, 0x22, 0x4d, 0x18, ..] => return refuse("compressed with lz4", unpack),
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                return refuse("a zip archive or a workbook", "unpack it, or save the sheet as CSV");
            }
            _ => Compression::None,
        };
        if file.compression != Compression::None {
            head = file.head(16, context)?.0;
        }
        if is_parquet(&head) {
            return refuse("Parquet, and not text", "read it with read_parquet, and without compression around it");
        }
        match Encoding::for_bom(&head).or(opening.options.encoding.map(|encoding| (encoding, 0))) {
            Some((encoding, mark)) if encoding == UTF_8 => file.start = mark as u64,
            other => file.encoding = other.map(|(encoding, _)| encoding.name().into()),
        }
        Ok(file)
    }

    /// The file, if it holds the text itself, so that reading can start anywhere.
    pub fn plain(&self) -> Option<&StoredFile> {
        match &self.input {
            Input::File(file) if self.compression == Compression::None && self.encoding.is_none() => Some(file),
            _ => None,
        }
    }

    pub fn is_decoded(&self) -> bool {
        self.encoding.is_some()
    }

    /// About how many bytes its rows take as text. `None` for a pipe.
    pub fn text_bytes(&self) -> Option<u64> {
        let expansion = if self.compression == Compression::None { 1 } else { EXPANSION };
        Some((self.input.size()? * expansion).saturating_sub(self.start))
    }

    /// The text from `offset` on. Pass its errors to [`TextFile::read_error`].
    pub fn reader(&self, offset: u64, context: &Context) -> Result<Box<dyn Read + Send>> {
        if let Some(file) = self.plain() {
            return Ok(Box::new(file.open()?.reader(offset)));
        }
        let (stored, failed) = (self.input.reader(context)?, |cause| self.read_error(&cause));
        let buffered = |stored| BufReader::with_capacity(32 * KIB, stored);
        let mut reader: Box<dyn Read + Send> = match self.compression {
            Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(stored))),
            Compression::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(buffered(stored)).map_err(failed)?;
                // The file says how large a window it needs; `zstd --long` asks for up to 2 GiB.
                let fits = |power: &u32| context.budget.admit(String::new, 1 << power).is_ok();
                decoder.window_log_max((23..=31).rfind(fits).unwrap_or(23)).map_err(failed)?;
                Box::new(decoder)
            }
            _ => stored,
        };
        if let Some(label) = &self.encoding {
            let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
            reader = Box::new(decoder.encoding(Encoding::for_label(label.as_bytes())).strip_bom(true).build(reader));
        }
        io::copy(&mut reader.by_ref().take(offset), &mut io::sink()).map_err(failed)?;
        Ok(reader)
    }

    /// A range of the text that will all be read. It may end past the text's end.
    pub fn range_reader(&self, range: Range<u64>, context: &Context) -> Result<Box<dyn Read + Send>> {
        Ok(match self.plain() {
            Some(file) => Box::new(file.open()?.range_reader(range)),
            None => Box::new(self.reader(range.start, context)?.take(range.end - range.start)),
        })
    }

    pub fn read_error(&self, cause: &io::Error) -> Error {
        let error = read_error(self.input.name(), cause);
        match error.kind() == ErrorKind::Io && error.hint().is_none() && self.compression != Compression::None {
            true if error.message().contains("too much memory") => error.with_hint("raise --memory (memory_limit)"),
            true => error.with_hint("the compressed file may be cut short, damaged, or still being written"),
            false => error,
        }
    }

    /// The first `size` bytes of the text, and whether they are all of it. They then end with LF, or are none.
    pub fn head(&self, size: usize, context: &Context) -> Result<(Vec<u8>, bool)> {
        let mut head = Vec::with_capacity(size);
        self.reader(0, context)?.take(size as u64).read_to_end(&mut head).map_err(|cause| self.read_error(&cause))?;
        let is_whole = head.len() < size;
        if is_whole && head.len() as u64 > self.start && head.last() != Some(&b'\n') {
            head.push(b'\n');
        }
        Ok((head, is_whole))
    }

    /// Refuses a file whose first `length` bytes are not text, or whose `head` shows that it is none.
    pub fn check_head(&self, head: &[u8], length: usize) -> Result<()> {
        if memchr::memchr_iter(0, head).count() > head.len() / 4 {
            let error = Error::data("the text is not UTF-8: it is full of zero bytes");
            return Err(self.on_line(error.with_hint("if it is text at all, try encoding = 'utf-16'"), 0));
        }
        check_text(&head[..length], self.is_decoded())
            .map_err(|(at, error)| self.on_line(error, count_lines(&head[..at])))
    }

    /// Names the file, and the line after the first `lines`.
    pub fn on_line(&self, error: Error, lines: usize) -> Error {
        error.within(format_args!("'{}', line {}", self.input.name(), lines + 1))
    }

    /// The lines that end before `offset`. This reads the text up to there.
    pub fn lines_before(&self, offset: u64, context: &Context) -> Result<usize> {
        let (mut reader, mut bytes) = (self.reader(0, context)?.take(offset), vec![0; offset.min(1 << 18) as usize]);
        let (mut feeds, mut returns) = (0, 0);
        loop {
            context.check_cancelled()?;
            let length = reader.read(&mut bytes).map_err(|cause| self.read_error(&cause))?;
            if length == 0 {
                return Ok(if feeds > 0 { feeds } else { returns });
            }
            feeds += memchr::memchr_iter(b'\n', &bytes[..length]).count();
            returns += if feeds == 0 { count_lines(&bytes[..length]) } else { 0 };
        }
    }
}
