//! Finds repeats with a hash table, and writes them as Snappy's elements.

use super::BLOCK_BYTES;
use crate::io::parquet::encoding::{varint, vectorized};

const TABLE_BITS: u32 = 13;
/// No repeat starts or goes on this near to the end of a block, so that whole words can be loaded.
const MARGIN: usize = 16;

/// How hard to look for repeats.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// For eight bytes or more, at every fourth place: enough for long repeats among random bytes.
    Light,
    /// For short ones too, at every place.
    Full,
}

/// What makes a valid stream of `length` bytes that follow as they are.
pub fn store_prefix(length: usize) -> Vec<u8> {
    let mut prefix = Vec::new();
    varint::write(length as u64, &mut prefix);
    if length > 0 {
        let (tag, size) = literal_tag(length);
        prefix.extend_from_slice(&tag.to_le_bytes()[..size]);
    }
    prefix
}

/// The bytes that announce a literal, and their count.
#[inline(always)]
fn literal_tag(length: usize) -> (u64, usize) {
    let stored = length as u64 - 1;
    if stored < 60 {
        return (stored << 2, 1);
    }
    let extra = stored.ilog2() as usize / 8 + 1;
    (stored << 8 | (59 + extra as u64) << 2, 1 + extra)
}

/// The buffers that compression needs.
#[derive(Default)]
pub struct Compressor {
    /// For each hash, the last place in the block that had it.
    table: Vec<u16>,
    out: Vec<u8>,
}

impl Compressor {
    /// The stream for `parts`, one after the other.
    pub fn compress(&mut self, parts: [&[u8]; 2], effort: Effort) -> &[u8] {
        let length = parts[0].len() + parts[1].len();
        let mut prefix = Vec::new();
        varint::write(length as u64, &mut prefix);
        self.out.resize(self.out.len().max(length + length / 6 + 128), 0);
        self.table.resize(1 << TABLE_BITS, 0);
        let table = self.table.first_chunk_mut().expect("the table has its size");
        let mut out = Output { bytes: &mut self.out, at: prefix.len() };
        out.bytes[..prefix.len()].copy_from_slice(&prefix);
        let mut done = 0;
        for mut part in parts {
            while let Some(block @ [_, ..]) = part.split_off(..part.len().min(BLOCK_BYTES - done % BLOCK_BYTES)) {
                table.fill(0);
                out.at = vectorized(
                    #[inline(always)]
                    || {
                        let out = Output { bytes: &mut *out.bytes, at: out.at };
                        match effort {
                            Effort::Light => compress_block::<8, 4>(block, table, out),
                            Effort::Full => compress_block::<5, 1>(block, table, out),
                        }
                    },
                );
                done += block.len();
            }
        }
        let end = out.at;
        &self.out[..end]
    }
}

#[inline(always)]
fn word(block: &[u8], at: usize) -> u64 {
    bytemuck::pod_read_unaligned::<u64>(&block[at..at + 8]).to_le()
}

/// Looks at every `STEP`th place for repeats of `LEAST` bytes or more. Returns the output's new end.
#[inline(always)]
fn compress_block<const LEAST: usize, const STEP: usize>(
    block: &[u8],
    table: &mut [u16; 1 << TABLE_BITS],
    mut out: Output,
) -> usize {
    let key = |word: u64| word << (64 - 8 * LEAST);
    let slot = |word: u64| (key(word).wrapping_mul(0x9e37_79b1_85eb_ca87) >> (64 - TABLE_BITS)) as usize;
    let limit = block.len().saturating_sub(MARGIN);
    // Where the bytes that are not yet written begin.
    let (mut written, mut at) = (0, 1);
    while at < limit {
        let here = word(block, at);
        let mut earlier = usize::from(std::mem::replace(&mut table[slot(here)], at as u16));
        let mut difference = word(block, earlier) ^ here;
        if key(difference) != 0 {
            // The longer nothing repeats, the fewer places are tried.
            at += STEP + ((at - written) >> 6);
            continue;
        }
        let (offset, mut end) = (at - earlier, at);
        while difference == 0 && end + 8 < limit {
            end += 8;
            difference = word(block, end - offset) ^ word(block, end);
        }
        end += difference.trailing_zeros() as usize / 8;
        while STEP > 1 && at > written && earlier > 0 && block[at - 1] == block[earlier - 1] {
            (at, earlier) = (at - 1, earlier - 1);
        }
        out.literal(&block[written..], at - written);
        out.copy(offset, end - at);
        (written, at) = (end, end);
    }
    out.literal(&block[written..], block.len() - written);
    out.at
}

/// Bytes with room for the worst case, and for whole words past it.
struct Output<'a> {
    bytes: &'a mut [u8],
    at: usize,
}

impl Output<'_> {
    /// Keeps the first `size` bytes of `word`.
    #[inline(always)]
    fn put(&mut self, word: u64, size: usize) {
        self.bytes[self.at..self.at + 8].copy_from_slice(&word.to_le_bytes());
        self.at += size;
    }

    /// Writes the first `length` bytes of `source`, which may be none.
    #[inline(always)]
    fn literal(&mut self, source: &[u8], length: usize) {
        match source.first_chunk::<64>() {
            Some(chunk) if length <= 60 => {
                let room = &mut self.bytes[self.at..self.at + 65];
                room[0] = (length.wrapping_sub(1) << 2) as u8;
                room[1..33].copy_from_slice(&chunk[..32]);
                if length > 32 {
                    room[33..].copy_from_slice(&chunk[32..]);
                }
                self.at += length + usize::from(length > 0);
            }
            _ if length == 0 => {}
            _ => {
                let (tag, size) = literal_tag(length);
                self.put(tag, size);
                self.bytes[self.at..self.at + length].copy_from_slice(&source[..length]);
                self.at += length;
            }
        }
    }

    #[inline(always)]
    fn copy(&mut self, offset: usize, mut length: usize) {
        let long = |length: usize| (offset << 8 | (length - 1) << 2 | 2) as u64;
        while length > 64 {
            self.put(long(60), 3);
            length -= 60;
        }
        let short = ((offset & 0xff) << 8 | offset >> 8 << 5 | (length - 4) << 2 | 1) as u64;
        let is_short = (length < 12) & (offset < 2048);
        self.put(std::hint::select_unpredictable(is_short, short, long(length)), 3 - usize::from(is_short));
    }
}
