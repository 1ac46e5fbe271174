//! Parquet's encodings of integers, in both directions. A decoder gives `None` for bytes that are
//! damaged or end too soon.

pub mod bits;
pub mod delta;
pub mod hybrid;
pub mod varint;

/// Runs `work` compiled for the widest vectors that this processor has. The closure, and whatever
/// it calls, must be `#[inline(always)]` to gain from that.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && has_bit_instructions() {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has these features.
        return unsafe { with_avx2(work) };
    }
    work()
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn has_bit_instructions() -> bool {
    is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
}
