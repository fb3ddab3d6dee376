//! A chain of dense affine layers, each with or without a ReLU.

use crate::form::{Form, Rounding};

/// Its last layer has no ReLU.
pub struct Network {
    pub(crate) layers: Vec<Layer>,
}

pub(crate) struct Layer {
    pub inputs: usize,
    /// One row for each neuron.
    rows: Vec<f64>,
    /// The same weights, one column for each input.
    columns: Vec<f64>,
    pub bias: Vec<f64>,
    pub rounding: Vec<Rounding>,
    /// No partial result exceeds this times the largest input, or times 1 if that is more.
    pub gain: f64,
    pub rectified: bool,
}

impl Layer {
    pub fn new(inputs: usize, forms: &[Form], rectified: bool) -> Self {
        let (mut rows, mut columns) = (vec![0.0; inputs * forms.len()], vec![0.0; inputs * forms.len()]);
        for (neuron, form) in forms.iter().enumerate() {
            for &(input, weight) in &form.terms {
                rows[neuron * inputs + input] = weight;
                columns[input * forms.len() + neuron] = weight;
            }
        }
        let (bias, rounding) = forms.iter().map(|form| (form.bias, form.rounding)).unzip();
        let gain = forms.iter().map(|form| form.peak).fold(1.0, f64::max);
        Self { inputs, rows, columns, bias, rounding, gain, rectified }
    }

    pub fn width(&self) -> usize {
        self.bias.len()
    }

    #[inline(always)]
    pub fn row(&self, neuron: usize) -> &[f64] {
        &self.rows[neuron * self.inputs..][..self.inputs]
    }

    #[inline(always)]
    pub fn column(&self, input: usize) -> &[f64] {
        &self.columns[input * self.width()..][..self.width()]
    }
}

impl Network {
    pub(crate) fn outputs(&self) -> usize {
        self.layers.last().map_or(0, Layer::width)
    }

    pub(crate) fn neurons(&self) -> usize {
        self.layers.iter().map(Layer::width).sum()
    }

    pub(crate) fn weights(&self) -> usize {
        self.layers.iter().map(|layer| layer.rows.len()).sum()
    }

    /// What each layer gives, without the model's rounding.
    #[inline(always)]
    pub(crate) fn run(&self, point: &[f64]) -> Vec<Vec<f64>> {
        let mut values = Vec::<Vec<f64>>::with_capacity(self.layers.len());
        for layer in &self.layers {
            let mut sums = layer.bias.clone();
            for (input, value) in values.last().map_or(point, Vec::as_slice).iter().enumerate() {
                add_scaled(&mut sums, *value, layer.column(input));
            }
            if layer.rectified {
                sums.iter_mut().for_each(|sum| *sum = sum.max(0.0));
            }
            values.push(sums);
        }
        values
    }

    /// The gradient of a weighted sum of the outputs, in the run that gave these values.
    #[inline(always)]
    pub(crate) fn gradient(&self, values: &[Vec<f64>], terms: &[(usize, f64)]) -> Vec<f64> {
        let mut slopes = vec![0.0; self.outputs()];
        terms.iter().for_each(|&(output, weight)| slopes[output] += weight);
        for (layer, values) in self.layers.iter().zip(values).rev() {
            let mut earlier = vec![0.0; layer.inputs];
            for (neuron, slope) in slopes.iter().enumerate() {
                if !layer.rectified || values[neuron] > 0.0 {
                    add_scaled(&mut earlier, *slope, layer.row(neuron));
                }
            }
            slopes = earlier;
        }
        slopes
    }
}

#[inline(always)]
fn add_scaled(sums: &mut [f64], factor: f64, terms: &[f64]) {
    if factor != 0.0 {
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
    }
}

/// Compiles the work, and all that is inlined into it, for wide vectors too. The results are the same bits.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has AVX2, as was just checked.
        return unsafe { wide(work) };
    }
    work()
}
