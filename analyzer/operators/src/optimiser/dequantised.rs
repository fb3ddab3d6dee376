//! A tensor that the optimiser sees as codes with a scale and a zero point.

use tensorproof_domains::float::FloatRange;

use crate::prelude::*;

/// The inputs of a DequantizeLinear.
pub struct Dequantised {
    pub codes: Tensor,
    pub scale: Tensor,
    pub zero: Option<Tensor>,
}

impl Dequantised {
    pub fn of(cx: &Cx, tensor: &Tensor) -> Option<Self> {
        Self::from_inputs(&cx.made_by(tensor, "DequantizeLinear")?)
    }

    pub fn from_inputs(inputs: &[Tensor]) -> Option<Self> {
        let [codes, scale, rest @ ..] = inputs else { return None };
        codes.dtype.is_integer().then(|| Self {
            codes: codes.clone(),
            scale: scale.clone(),
            zero: rest.first().cloned(),
        })
    }

    pub fn step(&self, cx: &Cx) -> f64 {
        cx.range_of(&self.scale).magnitude()
    }

    pub fn zero_range(&self, cx: &Cx) -> FloatRange {
        self.zero.as_ref().map_or(FloatRange::point(0.0), |zero| cx.range_of(zero))
    }

    /// The scale and the zero point, if each is one constant.
    pub fn constants(&self, cx: &Cx) -> Option<(f64, f64)> {
        Some((cx.scalar(&self.scale)?, self.zero.as_ref().map_or(Some(0.0), |zero| cx.scalar(zero))?))
    }

    /// How far a bias moves when a kernel adds its codes to those of a product, without its own scale and zero point.
    pub fn error_in_steps_of(&self, cx: &mut Cx, [a, b]: [&Self; 2]) -> f64 {
        let (codes, of_bias) = (cx.range_of(&self.codes).magnitude(), self.step(cx));
        let offset = self.zero_range(cx).magnitude();
        let scales = [self, a, b].map(|part| cx.known(&part.scale).filter(|array| !array.is_empty()));
        let difference = match scales {
            [Some(of_bias), Some(a), Some(b)] => {
                let differences = (0..of_bias.len().max(a.len()).max(b.len())).map(|k| {
                    let [of_bias, a, b] = [&of_bias, &a, &b].map(|scale| scale.get(k.min(scale.len() - 1)).to_f64());
                    // A quantiser rounds the product that it gives the bias.
                    Some((of_bias - a * b).abs()).filter(|by| *by > of_bias.abs() * 2.0 * f64::from(f32::EPSILON))
                });
                differences.flatten().fold(0.0, f64::max)
            }
            _ => of_bias + a.step(cx) * b.step(cx),
        };
        codes * difference + offset * of_bias
    }

    pub fn is_of_bytes(&self) -> bool {
        self.codes.dtype.bits() == 8
    }
}
