//! What the processor offers beyond the portable baseline, chosen at run time.

/// The widest vectors that this processor has, along with the bit instructions of their time.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Vectors {
    Sse2,
    Avx2,
    /// With VBMI and VBMI2.
    Avx512,
}

#[cfg(target_arch = "x86_64")]
pub static VECTORS: std::sync::LazyLock<Vectors> = std::sync::LazyLock::new(|| {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    let has_avx512 = has!("avx512bw", "avx512cd", "avx512dq", "avx512vl", "avx512vbmi", "avx512vbmi2");
    match (has!("avx2", "bmi1", "bmi2", "lzcnt", "popcnt"), has_avx512) {
        (true, true) => Vectors::Avx512,
        (true, false) => Vectors::Avx2,
        (false, _) => Vectors::Sse2,
    }
});

/// Runs `work` compiled for the widest vectors that this processor has. The closure, and whatever
/// it calls, must be `#[inline(always)]` to gain from that.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(enable = "avx512bw,avx512cd,avx512dq,avx512vl,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has the features.
        match *VECTORS {
            Vectors::Avx512 => return unsafe { with_avx512(work) },
            Vectors::Avx2 => return unsafe { with_avx2(work) },
            Vectors::Sse2 => {}
        }
    }
    work()
}

/// Bytes that are 0 or 1, as bits.
#[inline(always)]
pub fn pack_flags(flags: &[u8; 64]) -> u64 {
    let eight = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().enumerate().fold(0, |word, (at, bytes)| word | eight(bytes) << (8 * at))
}

/// How many rows ahead a loop asks for its line: enough to hide a trip to memory.
const PREFETCH_ROWS: usize = 48;
/// A table of up to this size stays in a core's own cache.
const CACHED_BYTES: usize = 256 << 10;

/// For a loop that reads `table` at each row's `place`: asks at `row` for the line that a later row will need.
/// Left to itself, a processor overlaps only a few such misses.
#[inline(always)]
pub fn prefetch_ahead<T, R: Copy>(table: &[T], rows: &[R], row: usize, place: impl FnOnce(R) -> usize) {
    if size_of_val(table) > CACHED_BYTES
        && let Some(&later) = rows.get(row + PREFETCH_ROWS)
    {
        prefetch(table, place(later));
    }
}

/// Appends what `read` makes of each row, where that reads `table` at the row's `place`.
#[inline(always)]
pub fn extend_prefetching<T, R: Copy, V>(
    out: &mut Vec<V>,
    table: &[T],
    rows: &[R],
    place: impl Fn(R) -> usize,
    read: impl Fn(R) -> V,
) {
    let early = if size_of_val(table) > CACHED_BYTES { rows.len().saturating_sub(PREFETCH_ROWS) } else { 0 };
    out.extend(rows.iter().zip(&rows[rows.len() - early..]).map(|(&row, &later)| {
        prefetch(table, place(later));
        read(row)
    }));
    out.extend(rows[early..].iter().map(|&row| read(row)));
}

/// Asks for the cache line of `items[at]`, which need not exist.
#[inline(always)]
pub fn prefetch<T>(items: &[T], at: usize) {
    let address = items.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch neither reads nor faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefetching_reads_each_row_once_and_in_order() {
        for size in [7, CACHED_BYTES] {
            let table = Vec::from_iter((0..size).rev());
            for count in 0..3 * PREFETCH_ROWS {
                let (rows, mut out) = (Vec::from_iter((0..count).map(|row| row * 7919 % size)), vec![0]);
                extend_prefetching(&mut out, &table, &rows, |row| row, |row| table[row]);
                assert!(out.into_iter().eq([0].into_iter().chain(rows.iter().map(|&row| table[row]))));
            }
        }
    }
}
