//! One table of binary floating-point formats, and one rounding routine for all of them.

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Format {
    /// The stored bits of the significand, without the leading one.
    pub fraction_bits: i32,
    /// The exponent of the smallest normal number.
    pub least_exponent: i32,
    pub largest: f64,
    pub has_infinity: bool,
    pub has_nan: bool,
}

impl Format {
    pub const F64: Self = Self::new(52, -1022, f64::MAX, true, true);
    pub const F32: Self = Self::new(23, -126, 3.402_823_466_385_288_6e38, true, true);
    pub const F16: Self = Self::new(10, -14, 65504.0, true, true);
    pub const BF16: Self = Self::new(7, -126, 3.389_531_389_251_535_5e38, true, true);
    pub const E4M3FN: Self = Self::new(3, -6, 448.0, false, true);
    pub const E4M3FNUZ: Self = Self::new(3, -7, 240.0, false, true);
    pub const E5M2: Self = Self::new(2, -14, 57344.0, true, true);
    pub const E5M2FNUZ: Self = Self::new(2, -15, 57344.0, false, true);
    /// Powers of two only: it has no sign and no zero.
    pub const E8M0: Self = Self::new(0, -127, 1.701_411_834_604_692_3e38, false, true);
    pub const E2M3: Self = Self::new(3, 0, 7.5, false, false);
    pub const E3M2: Self = Self::new(2, -2, 28.0, false, false);
    pub const E2M1: Self = Self::new(1, 0, 6.0, false, false);

    const fn new(fraction_bits: i32, least_exponent: i32, largest: f64, has_infinity: bool, has_nan: bool) -> Self {
        Self { fraction_bits, least_exponent, largest, has_infinity, has_nan }
    }

    /// Rounds to nearest, ties to even. Overflow gives an infinity even where the format has none:
    /// what becomes of it is the cast's business.
    pub fn round(self, value: f64) -> f64 {
        if !value.is_finite() || self.fraction_bits == Self::F64.fraction_bits {
            return value;
        }
        let spacing = self.spacing_at(value);
        let rounded = (value / spacing).round_ties_even() * spacing;
        if rounded.abs() > self.largest { f64::INFINITY.copysign(value) } else { rounded }
    }

    /// The distance between neighbouring numbers of the format at a finite value's magnitude.
    pub fn spacing_at(self, value: f64) -> f64 {
        let exponent = if value == 0.0 { self.least_exponent } else { libm::ilogb(value).max(self.least_exponent) };
        libm::scalbn(1.0, exponent - self.fraction_bits)
    }

    /// The largest relative error of rounding a number of normal size.
    #[inline]
    pub fn unit_roundoff(self) -> f64 {
        f64::from_bits(((1022 - self.fraction_bits) as u64) << 52)
    }

    pub fn smallest_normal(self) -> f64 {
        libm::scalbn(1.0, self.least_exponent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_as_the_hardware_does() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..100_000 {
            let value = (rng.f64() - 0.5) * libm::scalbn(1.0, rng.i32(-155..135));
            assert_eq!(Format::F32.round(value), f64::from(value as f32), "{value}");
        }
    }

    #[test]
    fn float16_overflows_only_past_the_midpoint() {
        assert_eq!(Format::F16.round(65519.9), 65504.0);
        assert_eq!(Format::F16.round(-65520.0), f64::NEG_INFINITY);
        assert_eq!(Format::F16.round(2049.0), 2048.0);
        assert_eq!(Format::F16.round(1e-12), 0.0);
    }
}
