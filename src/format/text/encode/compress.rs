//! Compresses blocks of text, each so that it stands alone.

use std::io::{self, Write};

use flate2::write::GzEncoder;

use super::TextOptions;
use crate::error::{Error, Result};
use crate::format::writer::Compression;

pub enum Compressor {
    Gzip(flate2::Compression),
    Zstd(zstd::zstd_safe::CCtx<'static>, i32),
}

impl Compressor {
    pub fn new(options: &TextOptions) -> Option<Self> {
        match options.compression {
            Compression::Gzip => Some(Self::Gzip(flate2::Compression::new(options.level.unwrap_or(6) as u32))),
            Compression::Zstd => Some(Self::Zstd(zstd::zstd_safe::CCtx::create(), options.level.unwrap_or(3))),
            _ => None,
        }
    }

    /// Replaces `packed` with one gzip member or zstd frame.
    pub fn compress(&mut self, text: &[u8], packed: &mut Vec<u8>) -> Result<()> {
        packed.clear();
        let outcome = match self {
            Self::Gzip(level) => {
                let mut member = GzEncoder::new(packed, *level);
                member.write_all(text).and_then(|()| member.try_finish())
            }
            Self::Zstd(state, level) => {
                packed.reserve(zstd::zstd_safe::compress_bound(text.len()));
                let written = state.compress(packed, text, *level);
                written.map(drop).map_err(|code| io::Error::other(zstd::zstd_safe::get_error_name(code)))
            }
        };
        outcome.map_err(|cause| Error::io("compress the output", &cause))
    }
}
