//! Runs a function without branches over the first 16 bytes of every cell, many cells at once.
//!
//! The cells' bytes are first copied side by side. The compiler can then turn a plain loop over
//! them into vector instructions, which it does for each kind of processor.

use super::Cells;
use crate::data::cpu::vectorized;

const LANES: usize = 64;

/// A cell's first 16 bytes, as little-endian words. Past its length they may be anything.
#[derive(Debug, Clone, Copy)]
pub struct Head {
    pub low: u64,
    pub high: u64,
    pub length: u64,
}

impl Cells<'_> {
    /// One value for each cell. `kernel` must be `#[inline(always)]`.
    #[inline(always)]
    pub(super) fn map_heads<T: Copy + Default>(&self, mut kernel: impl FnMut(Head) -> T) -> Vec<T> {
        let Self { bytes, bounds, stride, rows, .. } = *self;
        let last_start = bytes.len() - 16;
        assert!(bytes.len() >= 16 && (rows == 0 || (rows - 1).saturating_mul(stride) < bounds.len().saturating_sub(1)));
        let mut values = Vec::with_capacity(rows.next_multiple_of(LANES));
        let (mut words, mut places) = ([[0u64; 2]; LANES], [[0u32; 2]; LANES]);
        vectorized(
            #[inline(always)]
            || {
                for first in (0..rows).step_by(LANES) {
                    let count = LANES.min(rows - first);
                    for lane in 0..count {
                        // SAFETY: the assertion covers the last row's bounds, and 16 bytes follow `last_start`.
                        unsafe {
                            places[lane] = *bounds.as_ptr().add((first + lane) * stride).cast();
                            let start = (places[lane][0].wrapping_add(1) as usize).min(last_start);
                            words[lane] = bytes.as_ptr().add(start).cast::<[u64; 2]>().read_unaligned();
                        }
                    }
                    let mut made = [T::default(); LANES];
                    for lane in 0..LANES {
                        let ([low, high], [before, end]) = (words[lane].map(u64::from_le), places[lane]);
                        made[lane] =
                            kernel(Head { low, high, length: end.wrapping_sub(before.wrapping_add(1)).into() });
                    }
                    values.extend_from_slice(&made);
                }
            },
        );
        values.truncate(rows);
        values
    }
}
