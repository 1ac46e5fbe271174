//! The hash of a row's key.
//!
//! It has a fixed seed and depends on the values alone, so that two processes agree. The
//! shuffle partitions on its top bits, so a table inside a reducer must index by the low ones.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;

use super::key::{ByteKeys, KeyColumn, KeyValues};

/// Folders record it. It must rise with any change to where [`hash_rows`] and [`share`] send a key.
pub const VERSION: u32 = 1;

// Odd numbers with no pattern: the leading digits of pi and of the golden ratio.
const SEED: u64 = 0x243f_6a88_85a3_08d3;
const LOW: u64 = 0x1319_8a2e_0370_7345;
const HIGH: u64 = 0xa409_3822_299f_31d1;
const NULL: u64 = 0x082e_fa98_ec4e_6c89;
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// Replaces `hashes` with one for each of the `rows` rows of `keys`. Equal keys hash alike: NULLs,
/// NaNs, `-0.0` and `0.0`, text whether coded or not.
pub fn hash_rows(keys: &[ArrayRef], rows: usize, hashes: &mut Vec<u64>) {
    hashes.clear();
    hashes.resize(rows, SEED);
    for key in keys {
        let KeyColumn { cells, nulls } = KeyColumn::new(key);
        let nulls = nulls.as_ref();
        match &cells {
            KeyValues::Narrow(cells) => mix(hashes, nulls, cells.iter().map(|&cell| i64::from(cell) as u64)),
            KeyValues::Wide(cells) => mix(hashes, nulls, cells.iter().map(|&cell| cell as u64)),
            KeyValues::Huge(cells) => mix(hashes, nulls, cells.iter().map(|&cell| huge_word(cell))),
            KeyValues::Bytes(ByteKeys { values, codes }) => {
                let word = |at: usize| match values.views()[at] {
                    view if view as u32 <= 12 => fold(view as u64 ^ LOW, (view >> 64) as u64 ^ HIGH),
                    _ => long_word(values.value(at)),
                };
                match codes {
                    None => mix(hashes, nulls, (0..rows).map(word)),
                    Some(codes) if values.len() > rows => {
                        mix(hashes, nulls, codes.iter().map(|&code| word(code as usize)))
                    }
                    Some(codes) => {
                        let words: Vec<u64> = (0..values.len()).map(word).collect();
                        mix(hashes, nulls, codes.iter().map(|&code| words[code as usize]));
                    }
                }
            }
        }
    }
}

/// Which of `count` equal shares of the hash's range holds it.
#[inline(always)]
pub fn share(hash: u64, count: usize) -> usize {
    (((hash >> 32) * count as u64) >> 32) as usize
}

#[inline(always)]
fn mix(hashes: &mut [u64], nulls: Option<&NullBuffer>, words: impl Iterator<Item = u64>) {
    let rows = hashes.iter_mut().zip(words);
    match nulls {
        None => rows.for_each(|(hash, word)| *hash = fold(*hash ^ word, SPREAD)),
        Some(nulls) => {
            rows.zip(nulls)
                .for_each(|((hash, word), valid)| *hash = fold(*hash ^ if valid { word } else { NULL }, SPREAD));
        }
    }
}

#[inline(always)]
fn fold(left: u64, right: u64) -> u64 {
    let product = u128::from(left) * u128::from(right);
    product as u64 ^ (product >> 64) as u64
}

/// The number itself if it fits 64 bits, so that an integer's width makes no difference.
#[inline(always)]
fn huge_word(cell: i128) -> u64 {
    let excess = (cell >> 64) as i64 ^ (cell as i64 >> 63);
    cell as u64 ^ (excess as u64).wrapping_mul(HIGH)
}

/// Hashes more than twelve bytes, sixteen at a time.
#[inline]
fn long_word(bytes: &[u8]) -> u64 {
    let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().expect("eight bytes"));
    let mut hash = HIGH ^ bytes.len() as u64;
    let mut at = 0;
    while at + 16 < bytes.len() {
        hash = fold(word(at) ^ LOW, word(at + 8) ^ hash).wrapping_add(hash);
        at += 16;
    }
    fold(word(bytes.len().saturating_sub(16)) ^ LOW, word(bytes.len() - 8) ^ hash)
}
