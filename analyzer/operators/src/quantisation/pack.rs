//! Small codes packed into words, and GGUF's blocks of quantised weights.

use crate::parts::build::pick;
use crate::prelude::*;

pub const OPERATORS: &[Operator] =
    table![STANDARD; "Pack" 29 => pack, "Unpack" 29 => unpack, "DequantizePacked" 29 => dequantize_packed];

/// A group of codes is one number in base `radix`, which takes `width` bits.
struct Packing {
    radix: i64,
    group: u32,
    width: u32,
    word: DType,
}

impl Packing {
    fn read(cx: &Cx, word: DType) -> Result<Self> {
        ensure(matches!(word, DType::U8 | DType::U32), || format!("words must be uint8 or uint32, not {word}"))?;
        let (radix, group) = match [cx.attribute::<i64>("bits")?, cx.attribute("radix")?, cx.attribute("group_size")?] {
            [Some(bits @ 1..=8), None, None] => (1 << bits, 1),
            [None, Some(radix @ 2..=256), Some(group @ 1..64)] => (radix, group as u32),
            _ => return invalid("give either `bits` from 1 to 8, or `radix` from 2 to 256 and a `group_size`"),
        };
        let Some(numbers) = i64::checked_pow(radix, group) else { return invalid("a group must fit in int64") };
        Ok(Self { radix, group, width: (numbers - 1).ilog2() + 1, word })
    }

    fn groups(&self, codes: &Size) -> Size {
        codes.div_ceil(i64::from(self.group))
    }

    fn words(&self, codes: &Size) -> Size {
        (self.groups(codes) * i64::from(self.width)).div_ceil(self.word.bits())
    }

    /// What a digit at that place counts.
    fn unit(&self, place: &Size) -> Expr {
        pick(place, &(0..self.group).map(|place| Expr::size(self.radix.pow(place))).collect::<Vec<_>>())
    }
}

/// Regroups a stream of bits, low bits first, from `from` in each element along the axis to `to`.
fn regroup(cx: &mut Cx, x: &Tensor, axis: usize, (from, to): (usize, usize), count: &Size) -> Result<Tensor> {
    if from == to {
        return cx.cast(x, DType::I64);
    }
    cx.map(&replaced(&x.shape, axis, count), |i| {
        let bit = |k: usize| {
            let position = &i[axis] * to + k;
            let element = position.div_floor(from);
            let shifted = x
                .at(&i.with(axis, &element))
                .cast(DType::I64)
                .binary(Binary::ShiftRight, Expr::size(position.rem_floor(from)));
            Expr::guard(element.below(&x.shape[axis]), shifted.and(1.0) * Expr::size(1i64 << k), 0.0)
        };
        (1..to).fold(bit(0), |sum, k| sum + bit(k))
    })
}

fn pack(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    ensure(x.dtype == DType::U8, || format!("codes must be uint8, not {}", x.dtype))?;
    let (axis, packing) = (cx.axis(-1, x.rank())?, Packing::read(cx, cx.attribute_or("output_type", DType::U8)?)?);
    let (codes, group) = (&x.shape[axis], Size::from(i64::from(packing.group)));
    let numbers = cx.map(&replaced(&x.shape, axis, &packing.groups(codes)), |i| {
        let digit = |place: u32| {
            let at = &i[axis] * &group + i64::from(place);
            let digit = i
                .lookup(x.at(&i.with(axis, &at)), &packing.radix.into(), LookupMode::Strict, |digit| Expr::size(digit));
            Expr::guard(at.below(codes), digit * Expr::size(packing.radix.pow(place)), 0.0)
        };
        (1..packing.group).fold(digit(0), |sum, place| sum + digit(place))
    })?;
    let words = regroup(cx, &numbers, axis, (packing.width as usize, packing.word.bits()), &packing.words(codes))?;
    cx.cast(&words, packing.word)
}

fn unpack(cx: &mut Cx) -> Result<Tensor> {
    let (x, codes) = (cx.input(0)?, cx.size_input(1, "the count")?);
    let (axis, packing) = (cx.axis(-1, x.rank())?, Packing::read(cx, x.dtype)?);
    let (found, needed, group) = (&x.shape[axis], packing.words(&codes), i64::from(packing.group));
    cx.require(codes.at_least(0) & found.equals(&needed), || {
        format!("{codes} codes take {needed} words, but there are {found}")
    })?;
    let mut numbers = regroup(cx, &x, axis, (x.dtype.bits(), packing.width as usize), &packing.groups(&codes))?;
    // In any other base, some patterns of bits are no group.
    if packing.radix.count_ones() > 1 {
        let valid = packing.radix.pow(packing.group).into();
        numbers =
            cx.map(&numbers.shape, |i| i.lookup(numbers.at(i), &valid, LookupMode::Strict, |valid| Expr::size(valid)))?;
    }
    cx.map(&replaced(&x.shape, axis, &codes), |i| {
        let number = numbers.at(&i.with(axis, &i[axis].div_floor(group)));
        (number / packing.unit(&i[axis].rem_floor(group)))
            .binary(Binary::Mod, Expr::size(packing.radix))
            .cast(DType::U8)
    })
}

/// One block's bytes, and the position of the weight to decode.
struct Block<'a> {
    bytes: &'a Tensor,
    i: &'a Index,
}

type Decoder = fn(&Block) -> Expr;

/// Each format's name, its weights and bytes in a block, and its decoder. The others need large codebooks.
const FORMATS: &[(&str, (i32, i32, Decoder))] = &[
    ("q4_0", (32, 18, |block| block.half(0) * (block.codes(2, 4, 16) - 8.0))),
    ("q4_1", (32, 20, |block| block.half(0) * block.codes(4, 4, 16) + block.half(2))),
    ("q5_0", (32, 22, |block| block.half(0) * (block.codes(6, 4, 16) + block.codes(2, 1, 1) * 16.0 - 16.0))),
    ("q5_1", (32, 24, |block| block.half(0) * (block.codes(8, 4, 16) + block.codes(4, 1, 1) * 16.0) + block.half(2))),
    ("q8_0", (32, 34, |block| block.half(0) * block.signed(&block.i[1] + 2))),
    ("q8_1", (32, 36, |block| block.half(0) * block.signed(&block.i[1] + 4))),
    (
        "q8_k",
        (256, 292, |block| {
            block.word(0, DType::U32).convert(DType::F32, CastMode::Bits) * block.signed(&block.i[1] + 4)
        }),
    ),
    (
        "q2_k",
        (256, 84, |block| {
            let nibble = |shift: i32| block.bits(block.i[1].div_floor(16), shift.into(), 4);
            block.half(80) * nibble(0) * block.codes(16, 2, 32) - block.half(82) * nibble(4)
        }),
    ),
    (
        "q3_k",
        (256, 110, |block| {
            let run = block.i[1].div_floor(16);
            let scale = block.code(96, 4, 8, &run) + block.code(104, 2, 4, &run) * 16.0 - 32.0;
            block.half(108) * scale * (block.codes(32, 2, 32) + block.codes(0, 1, 32) * 4.0 - 4.0)
        }),
    ),
    ("q4_k", (256, 144, |block| block.by_six_bits(block.codes(16, 4, 32)))),
    ("q5_k", (256, 176, |block| block.by_six_bits(block.codes(48, 4, 32) + block.codes(16, 1, 32) * 16.0))),
    (
        "q6_k",
        (256, 210, |block| {
            block.half(208)
                * block.signed(block.i[1].div_floor(16) + 192)
                * (block.codes(0, 4, 64) + block.codes(128, 2, 32) * 16.0 - 32.0)
        }),
    ),
    ("iq4_nl", (32, 18, |block| block.half(0) * block.level(block.codes(2, 4, 16), &NONLINEAR_LEVELS))),
    (
        "iq4_xs",
        (256, 136, |block| {
            let run = block.i[1].div_floor(32);
            let scale = block.code(4, 4, 1, &run) + block.code(2, 2, 1, &run) * 16.0 - 32.0;
            block.half(0) * scale * block.level(block.codes(8, 4, 16), &NONLINEAR_LEVELS)
        }),
    ),
    ("tq2_0", (256, 66, |block| block.half(64) * (block.codes(0, 2, 32) - 1.0))),
    (
        "mxfp4",
        (32, 17, |block| {
            let exponent = block.bits(Size::ZERO, Size::ZERO, 8) - 128.0;
            exponent.like(2.0).pow(exponent) * block.level(block.codes(1, 4, 16), &DOUBLED_FLOAT4)
        }),
    ),
    ("q1_0", (128, 18, |block| block.half(0) * (block.codes(2, 1, 1) * 2.0 - 1.0))),
    ("q2_0", (64, 18, |block| block.half(0) * (block.codes(2, 2, 1) - 1.0))),
];

const NONLINEAR_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const DOUBLED_FLOAT4: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

impl Block<'_> {
    fn byte(&self, at: Size) -> Expr {
        self.bytes.at(&sizes![&self.i[0], at])
    }

    fn word(&self, at: usize, dtype: DType) -> Expr {
        let byte = |k: usize| self.byte((at + k).into()).cast(dtype) * f64::from(1 << (8 * k));
        (1..dtype.bits() / 8).fold(byte(0), |word, k| word + byte(k))
    }

    fn half(&self, at: usize) -> Expr {
        self.word(at, DType::U16).convert(DType::F16, CastMode::Bits).widened()
    }

    fn signed(&self, at: Size) -> Expr {
        self.byte(at).convert(DType::I8, CastMode::Wrap).cast(DType::F32)
    }

    fn bits(&self, at: Size, shift: Size, width: i32) -> Expr {
        self.byte(at)
            .binary(Binary::ShiftRight, number(shift, DType::U8))
            .and(f64::from((1 << width) - 1))
            .cast(DType::F32)
    }

    /// Code `k` of those from `start` on. Each run of bytes holds its lowest bits' codes first, then the next bits'.
    fn code(&self, start: i32, width: i32, run: i32, k: &Size) -> Expr {
        let in_byte = 8 / width;
        self.bits(
            k.div_floor(run * in_byte) * run + k.rem_floor(run) + start,
            k.div_floor(run).rem_floor(in_byte) * width,
            width,
        )
    }

    fn codes(&self, start: i32, width: i32, run: i32) -> Expr {
        self.code(start, width, run, &self.i[1])
    }

    fn level(&self, code: Expr, levels: &[i8; 16]) -> Expr {
        let levels = levels.map(|level| code.like(level.into()));
        self.i.lookup(code.cast(DType::I64), &16.into(), LookupMode::Clamp, |code| pick(code, &levels))
    }

    /// Each 32 weights have a scale and a minimum of 6 bits. The last four pairs borrow the first four's top bits.
    fn by_six_bits(&self, code: Expr) -> Expr {
        let run = self.i[1].div_floor(32);
        let factor = |k: i32| {
            let late = self.bits(&run + 8, (4 * k).into(), 4) + self.bits(&run + 4 * k, 6.into(), 2) * 16.0;
            Expr::guard(run.below(4), self.bits(&run + 4 + 4 * k, Size::ZERO, 6), late)
        };
        self.half(0) * factor(0) * code - self.half(2) * factor(1)
    }
}

fn dequantize_packed(cx: &mut Cx) -> Result<Tensor> {
    let (x, format, shape) = (cx.input(0)?, cx.required::<&str>("format")?, cx.required_list("shape", i64::MAX, 0)?);
    let Some((_, (weights, bytes, decode))) =
        FORMATS.iter().find(|(name, _)| format.strip_prefix("gguf:") == Some(name))
    else {
        return unsupported(format!("the packed format \"{format}\""));
    };
    ensure(x.dtype == DType::U8, || format!("the input must be uint8, not {}", x.dtype))?;
    let Some((last, rows)) = shape.split_last() else { return invalid("`shape` must have an axis") };
    cx.require_extents(&shape)?;
    let blocks = Size::product(rows) * cx.divide(last, &(*weights).into(), "the last size")?;
    cx.require_shape(&x, &[&blocks * *bytes], "the input")?;
    let (bytes, dtype) = (cx.reshape(&x, &sizes![&blocks, *bytes])?, cx.attribute_or("output_dtype", DType::F32)?);
    let decoded = cx.map(&sizes![blocks, *weights], |i| decode(&Block { bytes: &bytes, i }).cast(dtype))?;
    cx.reshape(&decoded, &shape)
}
