//! Runs inner loops with the widest vectors that the processor has.
//!
//! The compiler neither fuses nor reorders float operations, so every width gives the same bits.

/// The job is compiled once for each width. Mark it `#[inline(always)]`, and whatever it calls in its loops.
#[inline(always)]
pub fn vectorised<T>(job: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512bw,avx512dq,avx512vl")]
        fn widest<T>(job: impl FnOnce() -> T) -> T {
            job()
        }
        #[target_feature(enable = "avx2")]
        fn wide<T>(job: impl FnOnce() -> T) -> T {
            job()
        }
        if is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
        {
            // SAFETY: the processor has these parts of AVX-512, and so its foundation.
            return unsafe { widest(job) };
        } else if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2.
            return unsafe { wide(job) };
        }
    }
    job()
}
