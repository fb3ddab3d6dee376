//! The bits of each element type.

use tensorproof_domains::float::Format;

use crate::{Class, DType, Scalar};

pub fn decode(dtype: DType, bits: u64) -> Scalar {
    let spare = 64 - dtype.bits().min(64);
    match (dtype, dtype.class()) {
        (DType::F32, _) => Scalar::Float(f32::from_bits(bits as u32).into()),
        (DType::F64, _) => Scalar::Float(f64::from_bits(bits)),
        (DType::F8E8M0, _) => Scalar::Float(if bits == 255 { f64::NAN } else { power_of_two(bits as i32 - 127) }),
        (_, Class::Float(format)) => Scalar::Float(decode_narrow(dtype, format, bits)),
        (_, Class::Bool) => Scalar::Int((bits != 0).into()),
        (_, Class::Signed) => Scalar::Int((((bits << spare) as i64) >> spare).into()),
        (_, Class::Unsigned) => Scalar::Int(bits.into()),
        (_, Class::Opaque) => Scalar::Int(0),
    }
}

/// Integers wrap, and floats round to nearest. Past its largest number a format without infinities
/// gives NaN, or saturates if it has no NaN either.
pub fn encode(dtype: DType, value: Scalar) -> u64 {
    match (dtype, dtype.class()) {
        (DType::F32, _) => (value.to_f64() as f32).to_bits().into(),
        (DType::F64, _) => value.to_f64().to_bits(),
        (DType::F8E8M0, _) => match Format::E8M0.round(value.to_f64().abs()) {
            power if power.is_finite() => (exponent_of(power) + 127).max(0) as u64,
            _ => 255,
        },
        (_, Class::Float(format)) => encode_narrow(dtype, format, value.to_f64()),
        (_, Class::Bool) => (value.to_f64() != 0.0).into(),
        (_, Class::Signed | Class::Unsigned) => value.to_i128() as u64 & (u64::MAX >> (64 - dtype.bits())),
        (_, Class::Opaque) => 0,
    }
}

/// These formats spend the bits of negative zero on their one NaN.
fn has_unsigned_zero(dtype: DType) -> bool {
    matches!(dtype, DType::F8E4M3FNUZ | DType::F8E5M2FNUZ)
}

fn decode_narrow(dtype: DType, format: Format, bits: u64) -> f64 {
    let (sign, one) = (1 << (dtype.bits() - 1), 1 << format.fraction_bits);
    let (exponent, fraction) = ((bits & !sign) >> format.fraction_bits, bits & (one - 1));
    let significand = if exponent == 0 { fraction } else { one + fraction };
    let scale = exponent.max(1) as i32 - 1 + format.least_exponent - format.fraction_bits;
    let magnitude = match significand as f64 * power_of_two(scale) {
        _ if bits == sign && has_unsigned_zero(dtype) => f64::NAN,
        magnitude if magnitude <= format.largest => magnitude,
        _ if format.has_infinity && fraction == 0 => f64::INFINITY,
        _ => f64::NAN,
    };
    if bits & sign == 0 { magnitude } else { -magnitude }
}

fn encode_narrow(dtype: DType, format: Format, value: f64) -> u64 {
    let sign = 1 << (dtype.bits() - 1);
    let finite = |magnitude: f64| {
        let binade = (exponent_of(magnitude) - format.least_exponent).max(0) as u64;
        (binade << format.fraction_bits) + (magnitude / format.spacing_at(magnitude)) as u64
    };
    let magnitude = match format.round(value.abs()) {
        rounded if rounded.is_finite() => finite(rounded),
        rounded if rounded.is_infinite() && format.has_infinity => finite(format.largest) + 1,
        _ if has_unsigned_zero(dtype) => return sign,
        _ if format.has_nan => sign - 1,
        rounded if rounded.is_nan() => return sign,
        _ => finite(format.largest),
    };
    if value.is_sign_negative() && !(magnitude == 0 && has_unsigned_zero(dtype)) { sign | magnitude } else { magnitude }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

fn exponent_of(magnitude: f64) -> i32 {
    (magnitude.to_bits() >> 52) as i32 - 1023
}

/// The bits of one element. Opaque elements read as 0.
pub fn read(data: &[u8], dtype: DType, index: usize) -> u64 {
    if dtype.class() == Class::Opaque {
        return 0;
    }
    let (first, width) = (index * dtype.bits(), dtype.bits());
    let word = data[first / 8..(first + width).div_ceil(8)].iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
    (word >> (first % 8)) & (u64::MAX >> (64 - width))
}

/// Sets the bits of an element that is still zero.
pub fn write(data: &mut [u8], dtype: DType, index: usize, bits: u64) {
    let first = index * dtype.bits();
    let bytes = (bits << (first % 8)).to_le_bytes();
    data[first / 8..(first + dtype.bits()).div_ceil(8)].iter_mut().zip(bytes).for_each(|(old, new)| *old |= new);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Array;

    #[test]
    fn every_narrow_value_survives_a_round_trip() {
        for &dtype in DType::ALL.iter().filter(|dtype| dtype.bits() <= 16 && **dtype != DType::Bool) {
            let values: Vec<_> = (0..1 << dtype.bits()).map(|bits| decode(dtype, bits)).collect();
            let array = Array::from_fn(dtype, vec![values.len()], |index| values[index]);
            for (bits, value) in values.iter().enumerate() {
                if value.to_f64().is_nan() {
                    assert!(array.get(bits).to_f64().is_nan(), "{dtype} {bits}");
                } else {
                    assert_eq!(read(array.bytes(), dtype, bits), bits as u64, "{dtype} {value}");
                }
            }
        }
    }

    #[test]
    fn known_bit_patterns() {
        assert_eq!(decode(DType::F16, 0x7bff), Scalar::Float(65504.0));
        assert_eq!(decode(DType::BF16, 0xff80), Scalar::Float(f64::NEG_INFINITY));
        assert_eq!(decode(DType::F8E4M3FN, 0x7e), Scalar::Float(448.0));
        assert_eq!(decode(DType::F8E5M2FNUZ, 0x7f), Scalar::Float(57344.0));
        assert_eq!(decode(DType::F4E2M1, 0xf), Scalar::Float(-6.0));
        assert_eq!(decode(DType::I4, 0x8), Scalar::Int(-8));
    }
}
