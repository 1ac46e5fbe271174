//! Compresses pages.

use std::io::{self, Write};

use parquet::basic::Encoding;

use crate::error::{Error, Result};
use crate::format::parquet::snappy::{self, Effort};
use crate::format::writer::{Compression, ParquetOptions};
use crate::memory::{KIB, MIB};

const TRIAL_BYTES: usize = 16 * KIB;
/// A trial's outcome holds for this much of a column.
const HABIT_BYTES: usize = MIB;

/// One encoder's compressor, and the buffers that its columns use in turn.
pub struct Codec {
    pub page: Vec<u8>,
    pub codes: Vec<u32>,
    options: ParquetOptions,
    snappy: snappy::Compressor,
    zstd: Option<zstd::zstd_safe::CCtx<'static>>,
    joined: Vec<u8>,
    packed: Vec<u8>,
}

/// What Snappy was last found to gain on a column. Packed numbers and random text gain nothing.
#[derive(Default)]
pub struct Habit {
    encoding: Option<Encoding>,
    effort: Option<Effort>,
    bytes_left: usize,
}

impl Codec {
    pub fn new(options: &ParquetOptions) -> Self {
        let (page, codes, joined, packed, snappy) = Default::default();
        Self { page, codes, options: options.clone(), snappy, zstd: None, joined, packed }
    }

    /// The stored form of the page that `parts` make, itself in parts.
    pub fn compress<'a>(
        &'a mut self,
        parts: [&'a [u8]; 2],
        encoding: Encoding,
        habit: &mut Habit,
    ) -> Result<[&'a [u8]; 3]> {
        let size = parts[0].len() + parts[1].len();
        self.packed.clear();
        match self.options.compression {
            Compression::None => return Ok([&[], parts[0], parts[1]]),
            Compression::Snappy => {
                let Some(effort) = self.effort(parts, encoding, habit) else {
                    self.packed = snappy::store_prefix(size);
                    return Ok([&self.packed, parts[0], parts[1]]);
                };
                return Ok([self.snappy.compress(parts, effort), &[], &[]]);
            }
            Compression::Gzip => {
                let level = flate2::Compression::new(self.options.level.unwrap_or(6) as u32);
                let mut member = flate2::write::GzEncoder::new(&mut self.packed, level);
                parts.iter().try_for_each(|part| member.write_all(part)).and_then(|()| member.try_finish())
            }
            Compression::Brotli => {
                let (quality, lgwin) = (self.options.level.unwrap_or(4), 20);
                let settings = brotli::enc::BrotliEncoderParams { quality, lgwin, ..Default::default() };
                brotli::BrotliCompress(&mut io::Read::chain(parts[0], parts[1]), &mut self.packed, &settings).map(drop)
            }
            Compression::Zstd => {
                self.packed.reserve(zstd::zstd_safe::compress_bound(size));
                let (state, page) = (self.zstd.get_or_insert_default(), join(parts, &mut self.joined));
                let written = state.compress(&mut self.packed, page, self.options.level.unwrap_or(3));
                written.map(drop).map_err(|code| io::Error::other(zstd::zstd_safe::get_error_name(code)))
            }
            Compression::Lz4 => {
                self.packed = lz4_flex::compress(join(parts, &mut self.joined));
                Ok(())
            }
        }
        .map_err(|cause| Error::io("compress the output", &cause))?;
        Ok([&self.packed, &[], &[]])
    }

    /// The least effort that gives nearly the smallest page, or `None` if none is worth its time.
    fn effort(&mut self, parts: [&[u8]; 2], encoding: Encoding, habit: &mut Habit) -> Option<Effort> {
        let larger = parts[usize::from(parts[1].len() > parts[0].len())];
        if habit.encoding != Some(encoding) || habit.bytes_left == 0 {
            let Some(spare) = larger.len().checked_sub(TRIAL_BYTES) else { return Some(Effort::Full) };
            let sample = &larger[spare / 2..][..TRIAL_BYTES];
            let [light, full] =
                [Effort::Light, Effort::Full].map(|effort| self.snappy.compress([sample, &[]], effort).len());
            let enough = full.min(light) + full / 7;
            let effort = if light <= enough { Effort::Light } else { Effort::Full };
            *habit = Habit {
                encoding: Some(encoding),
                effort: (TRIAL_BYTES > enough).then_some(effort),
                bytes_left: HABIT_BYTES,
            };
        }
        habit.bytes_left = habit.bytes_left.saturating_sub(larger.len());
        habit.effort
    }
}

fn join<'a>(parts: [&'a [u8]; 2], joined: &'a mut Vec<u8>) -> &'a [u8] {
    if let [[], only] | [only, []] = parts {
        return only;
    }
    joined.clear();
    parts.iter().for_each(|part| joined.extend_from_slice(part));
    joined
}
