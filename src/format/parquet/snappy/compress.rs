//! Finds repeats with a hash table, and writes them as Snappy's elements.

use std::hint::select_unpredictable;
use std::io::Read;

use super::BLOCK_BYTES;
use crate::data::cpu::vectorized;
use crate::format::parquet::encoding::{bits, varint};

const TABLE_BITS: u32 = 13;
/// No repeat starts or goes on this near to the end of a block, so that none passes it.
const MARGIN: usize = 32;

/// How hard to look for repeats.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// For eight bytes or more, at every eighth place: enough for long repeats among random bytes.
    Light,
    /// For short ones too, at every second place.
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
    workspace: Option<Box<Workspace>>,
    out: Vec<u8>,
}

/// The arrays are long enough for any place that is used on them, which saves the checks.
struct Workspace {
    /// For each hash, the last place in the block that had it.
    table: [u16; 1 << TABLE_BITS],
    block: Block,
    out: [u8; 2 * BLOCK_BYTES + 128],
}

/// [`LEAD`] bytes, the block, and room to look past its end.
type Block = [u8; LEAD + BLOCK_BYTES + 1024];
const LEAD: usize = 8;

impl Compressor {
    /// The stream for `parts`, one after the other.
    pub fn compress(&mut self, parts: [&[u8]; 2], effort: Effort) -> &[u8] {
        let space =
            self.workspace.get_or_insert_with(|| Box::new(Workspace { table: [0; _], block: [0; _], out: [0; _] }));
        self.out.clear();
        varint::write((parts[0].len() + parts[1].len()) as u64, &mut self.out);
        let mut rest = Read::chain(parts[0], parts[1]);
        loop {
            let mut length = 0;
            while let Ok(more @ 1..) = rest.read(&mut space.block[LEAD + length..LEAD + BLOCK_BYTES]) {
                length += more;
            }
            if length == 0 {
                return &self.out;
            }
            let end = match effort {
                Effort::Light => vectorized(
                    #[inline(always)]
                    || space.compress::<8, 8>(length),
                ),
                Effort::Full => vectorized(
                    #[inline(always)]
                    || space.compress::<5, 2>(length),
                ),
            };
            self.out.extend_from_slice(&space.out[..end]);
        }
    }
}

/// The bytes at a place in a block, or `BACK` before it.
#[inline(always)]
fn bytes_at<const N: usize, const BACK: usize>(block: &Block, at: usize) -> &[u8; N] {
    block[LEAD - BACK + at % BLOCK_BYTES..].first_chunk().expect("the block has room past its end")
}

impl Workspace {
    /// Looks at every `STEP`th place for repeats of `LEAST` bytes or more. Returns the output's length.
    ///
    /// Whether a place repeats cannot be predicted. So 64 places are all looked up first, with no
    /// branch, and then the repeats among them are written.
    #[inline(always)]
    fn compress<const LEAST: usize, const STEP: usize>(&mut self, length: usize) -> usize {
        let (Self { table, block, out }, limit) = (self, length.saturating_sub(MARGIN));
        let word = |at: usize| u64::from_le_bytes(*bytes_at::<8, 0>(block, at));
        let word_before = |at: usize| u64::from_le_bytes(*bytes_at::<8, 8>(block, at));
        let same_bytes =
            |earlier, at| bits::same_bytes(bytes_at::<32, 0>(block, earlier), bytes_at::<32, 0>(block, at));
        let key = |word: u64| word << (64 - 8 * LEAST);
        let slot = |word: u64| (key(word).wrapping_mul(0x9e37_79b1_85eb_ca87) >> (64 - TABLE_BITS)) as usize;
        let mut out = Output { bytes: out, at: 0 };
        // Where the bytes that are not yet written begin.
        let (mut written, mut start) = (0, STEP);
        let mut candidates = [0u16; 64];
        table.fill(0);
        while start < limit {
            let (stretch, mut repeats) = (bytes_at::<{ 64 * 8 + 8 }, 0>(block, start), 0u64);
            for (eighth, eight) in candidates.as_chunks_mut::<8>().0.iter_mut().enumerate() {
                for (index, candidate) in (8 * eighth..).zip(eight) {
                    let here =
                        u64::from_le_bytes(*stretch[index * STEP..].first_chunk().expect("the stretch has room"));
                    *candidate = std::mem::replace(&mut table[slot(here)], (start + index * STEP) as u16);
                    repeats = 2 * repeats + u64::from(key(word(usize::from(*candidate)) ^ here) == 0);
                }
            }
            repeats &= !u64::MAX.unbounded_shr((limit - start).div_ceil(STEP) as u32);
            while repeats != 0 {
                let index = repeats.leading_zeros() as usize;
                let (at, earlier) = (start + index * STEP, usize::from(candidates[index]));
                let (mut length, mut tried) = (same_bytes(earlier, at), 32);
                while length == tried && at + length < limit {
                    (length, tried) = (length + same_bytes(earlier + length, at + length), tried + 32);
                }
                let before = ((word_before(at) ^ word_before(earlier)).leading_zeros() as usize / 8)
                    .min(at - written)
                    .min(earlier);
                out.literal(block, written, at - before - written);
                out.copy(at - earlier, before + length);
                written = at + length;
                if STEP > 2 {
                    // In a run of one byte, only its first place can give all of the next such run.
                    table[slot(word(at))] = (at - before * usize::from(word(at - before) == word(at))) as u16;
                }
                repeats &= u64::MAX.unbounded_shr((index + length.div_ceil(STEP)) as u32);
            }
            start = (start + 64 * STEP).max(written);
        }
        out.literal(block, written, length - written);
        out.at
    }
}

/// Bytes with room for the worst case, and for whole words past it.
struct Output<'a> {
    bytes: &'a mut [u8; 2 * BLOCK_BYTES + 128],
    at: usize,
}

impl Output<'_> {
    #[inline(always)]
    fn room(&mut self) -> &mut [u8] {
        &mut self.bytes[self.at % (2 * BLOCK_BYTES)..]
    }

    /// Keeps the first `size` bytes of `word`.
    #[inline(always)]
    fn put(&mut self, word: u64, size: usize) {
        self.room()[..8].copy_from_slice(&word.to_le_bytes());
        self.at += size;
    }

    /// Writes `length` bytes of the block, which may be none.
    #[inline(always)]
    fn literal(&mut self, block: &Block, start: usize, length: usize) {
        if length <= 60 {
            self.room()[0] = (length.wrapping_sub(1) << 2) as u8;
            self.room()[1..65].copy_from_slice(bytes_at::<64, 0>(block, start));
            self.at += length + usize::from(length > 0);
        } else {
            let (tag, size) = literal_tag(length);
            self.put(tag, size);
            self.room()[..length].copy_from_slice(&block[LEAD + start..][..length]);
            self.at += length;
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
        self.put(select_unpredictable(is_short, short, long(length)), 3 - usize::from(is_short));
    }
}
