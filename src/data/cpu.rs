//! What the processor offers beyond the portable baseline, chosen at run time.

/// The widest vectors that this processor has, along with the bit instructions of their time.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy, PartialEq)]
pub enum Vectors {
    Sse2,
    Avx2,
    /// With VBMI.
    Avx512,
}

#[cfg(target_arch = "x86_64")]
pub static VECTORS: std::sync::LazyLock<Vectors> = std::sync::LazyLock::new(|| {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    match (has!("avx2", "bmi1", "bmi2", "lzcnt", "popcnt"), has!("avx512vbmi", "avx512bw", "avx512vl")) {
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
        #[target_feature(enable = "avx512bw,avx512vl,bmi1,bmi2,lzcnt,popcnt")]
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
