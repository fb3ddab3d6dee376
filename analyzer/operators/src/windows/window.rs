//! The geometry of sliding windows, which convolutions and pools share.

use crate::prelude::*;

/// A window's path along one spatial axis.
#[derive(Clone)]
pub struct Slide {
    pub input: Size,
    pub output: Size,
    pub kernel: Size,
    pub stride: Size,
    pub dilation: Size,
    pub before: Size,
    pub after: Size,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AutoPad {
    Given,
    Valid,
    /// As many outputs as strides fit, with the odd pad at the end or at the start.
    Same {
        odd_at_end: bool,
    },
}

/// What ONNX Runtime makes of a window that is wider than its padded input.
#[derive(Clone, Copy, PartialEq)]
pub enum Overhang {
    Refused,
    /// Its pools round the number of windows toward zero, and refuse only a negative one.
    Tolerated,
}

impl Slide {
    /// The distance from the first tap to past the last.
    pub fn reach(&self) -> Size {
        (&self.kernel - 1) * &self.dilation + 1
    }

    pub fn source(&self, position: &Size, tap: &Size) -> Size {
        position * &self.stride + tap * &self.dilation - &self.before
    }

    pub fn share_padding(&mut self, total: &Size, odd_at_end: bool) {
        self.before = if odd_at_end { total.div_floor(2) } else { total.div_ceil(2) };
        self.after = total - &self.before;
    }

    /// Whether a window can reach past the end of the input.
    fn overhangs(&self) -> bool {
        let slack = &self.input + &self.before - self.reach();
        self.output != slack.div_floor(&self.stride) + 1
    }
}

impl AutoPad {
    pub fn read(cx: &Cx) -> Result<Self> {
        let (upper, lower) = (Self::Same { odd_at_end: true }, Self::Same { odd_at_end: false });
        let modes = [("NOTSET", Self::Given), ("VALID", Self::Valid), ("SAME_UPPER", upper), ("SAME_LOWER", lower)];
        if cx.attribute("auto_pad")? == Some("") { Ok(Self::Given) } else { cx.choice("auto_pad", &modes) }
    }

    pub fn is_same(self) -> bool {
        matches!(self, Self::Same { .. })
    }
}

/// Reads the attributes, and leaves `output` at 0.
pub fn read(cx: &mut Cx, input: &[Size], kernel: &[Size]) -> Result<(Vec<Slide>, AutoPad)> {
    let rank = input.len();
    ensure(kernel.len() == rank, || {
        format!("the kernel has {} axes, but the input has {rank} spatial ones", kernel.len())
    })?;
    cx.require(Cond::all(kernel.iter().map(|size| size.at_least(1))), || format!("the kernel {kernel:?} is empty"))?;
    let mode = AutoPad::read(cx)?;
    let (strides, dilations) = (setting(cx, "strides", rank, 1)?, setting(cx, "dilations", rank, 1)?);
    let pads = if mode == AutoPad::Given { setting(cx, "pads", 2 * rank, 0)? } else { vec![Size::ZERO; 2 * rank] };
    let slide = |axis: usize| Slide {
        input: input[axis].clone(),
        output: Size::ZERO,
        kernel: kernel[axis].clone(),
        stride: strides[axis].clone(),
        dilation: dilations[axis].clone(),
        before: pads[axis].clone(),
        after: pads[axis + rank].clone(),
    };
    Ok(((0..rank).map(slide).collect(), mode))
}

/// A list attribute whose default is also its least value.
pub fn setting(cx: &mut Cx, name: &str, length: usize, least: i64) -> Result<Vec<Size>> {
    let given = cx.attribute::<&[i64]>(name)?;
    let Some(values) = given.filter(|values| !values.is_empty()) else {
        cx.kernel_agrees_if(given.is_none().into(), || {
            format!("ONNX Runtime may refuse an empty `{name}`: leave it out")
        })?;
        return Ok(vec![least.into(); length]);
    };
    let fits = values.len() == length && values.iter().all(|value| *value >= least);
    ensure(fits, || format!("`{name}` must be {length} numbers of at least {least}, but is {values:?}"))?;
    Ok(values.iter().map(|value| Size::from(*value)).collect())
}

/// Reads the attributes, and requires that a window fits.
pub fn slides(cx: &mut Cx, input: &[Size], kernel: &[Size], overhang: Overhang) -> Result<Vec<Slide>> {
    let (mut slides, mode) = read(cx, input, kernel)?;
    let rounds_up = cx.flag("ceil_mode", false)?;
    for (axis, slide) in slides.iter_mut().enumerate() {
        let reach = slide.reach();
        if let AutoPad::Same { odd_at_end } = mode {
            let covered = (slide.input.div_ceil(&slide.stride) - 1) * &slide.stride + &reach;
            // ONNX Runtime shares out a negative padding too, which moves the windows once a half of it is whole.
            cx.kernel_agrees_if(covered.at_least(&slide.input - if odd_at_end { 1 } else { 2 }), || {
                format!(
                    "the `SAME` windows leave the end of axis {} unread, and then ONNX Runtime moves them",
                    axis + 2
                )
            })?;
            slide.share_padding(&cx.greatest(&(covered - &slide.input), 0), odd_at_end);
        }
        let padded = &slide.input + &slide.before + &slide.after;
        // The last start, counted from the padded input's. Rounding up never starts a window in the end's padding.
        let last = match mode {
            AutoPad::Same { .. } => &slide.input - 1,
            _ if rounds_up => (&padded - &reach + &slide.stride - 1).minimum(&slide.input + &slide.before - 1),
            _ => &padded - &reach,
        };
        let tolerated = if overhang == Overhang::Tolerated { last.above(&slide.stride * -2) } else { Cond::FALSE };
        cx.standard_needs(Rule::Shape, last.at_least(0), tolerated, || {
            format!("the window spans {reach} along axis {}, but the padded input has only {padded}", axis + 2)
        })?;
        slide.output = cx.simplify(&(last.div_floor(&slide.stride) + 1));
    }
    Ok(slides)
}

/// Where a tap of the window at a position reads, and whether that is inside the input.
pub fn tap(slides: &[Slide], position: &[Size], taps: &[Size]) -> (Cond, Vec<Size>) {
    let at: Vec<_> = slides.iter().zip(position).zip(taps).map(|((slide, i), tap)| slide.source(i, tap)).collect();
    let inside = slides.iter().zip(&at).map(|(slide, at)| {
        (Cond::from(slide.before == Size::ZERO) | at.at_least(0))
            & (Cond::from(!slide.overhangs()) | at.below(&slide.input))
    });
    (Cond::all(inside), at)
}

pub fn each(slides: &[Slide], size: impl Fn(&Slide) -> &Size) -> Vec<Size> {
    slides.iter().map(size).cloned().collect()
}
