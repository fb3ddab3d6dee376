//! What a folder states of images and of sound.

use serde_json::Value;
use tensorproof_domains::Interval;
use tensorproof_ir::{DType, Scalar};

use super::configuration::{Configuration, MODEL, PREPROCESSOR, PROCESSOR, Setting, count};
use super::{Defaults, Reason};

const BRIGHTEST: f64 = 255.0;
/// What `(log10(power) + 4) / 4` gives for a power from its floor of 1e-10 up to the largest `float32`.
const LOG_MEL: (Scalar, Scalar) = (Scalar::Float(-1.501), Scalar::Float(10.7));
/// Among `n` samples of mean 0 and variance 1, none is beyond `√n`. This is for 2^40, which last two years.
const LOUDEST_NORMALISED: f64 = 1_048_576.0;

pub fn state(defaults: &mut Defaults, configuration: &Configuration) {
    let preprocessor = Preprocessor(configuration);
    if let Some(name) = image_input(defaults) {
        image(defaults, &preprocessor, &name);
    }
    sound(defaults, &preprocessor);
}

fn sound(defaults: &mut Defaults, preprocessor: &Preprocessor) {
    if let Some(kind) = preprocessor.get("feature_extractor_type") {
        match kind.value.as_str() {
            Some("WhisperFeatureExtractor") => {
                defaults.values(
                    "input_features",
                    LOG_MEL,
                    &kind.reason_that("any log-mel spectrogram, as it is scaled"),
                );
            }
            Some("Wav2Vec2FeatureExtractor") if preprocessor.flag("do_normalize") != Some(false) => {
                let ends = (Scalar::Float(-LOUDEST_NORMALISED), Scalar::Float(LOUDEST_NORMALISED));
                defaults.values("input_values", ends, &kind.reason_that("any sound, as it is normalised"));
            }
            _ => {}
        }
    }
    if let Some([_, bins, frames]) = defaults.shape("input_features")
        && let Some(([bin_count, frame_count], reasons)) = preprocessor.counts(["feature_size", "nb_max_frames"])
    {
        defaults.sizes(&bins, Interval::point(bin_count), &reasons[0]);
        defaults.sizes(&frames, Interval::point(frame_count), &reasons[1]);
    }
}

/// The input that is named so, or the model's only one if it is a batch of pictures.
fn image_input(defaults: &Defaults) -> Option<String> {
    let (named, all) = (defaults.inputs("pixel_values"), defaults.inputs("*"));
    let only = all.first().filter(|input| all.len() == 1 && input.input_shape().is_some_and(|shape| shape.len() == 4));
    let input = named.first().or(only).filter(|input| input.dtype().is_some_and(DType::is_float))?;
    Some(input.name.clone())
}

fn image(defaults: &mut Defaults, preprocessor: &Preprocessor, name: &str) {
    if let Some((ends, reason)) = preprocessor.pixels() {
        defaults.values(name, ends, &reason);
        defaults.values("pixel_mask", (Scalar::Int(0), Scalar::Int(1)), &"an image processor's mask".into());
    }
    let Some([_, channels, height, width]) = defaults.shape(name) else { return };
    let keys = [(MODEL, "num_channels"), (MODEL, "vision_config.num_channels")];
    let listed = preprocessor.mean().and_then(|mean| Some((mean.value.as_array()?.len() as i128, mean.reason())));
    if let Some((count, reason)) = preprocessor.0.count(&keys).or(listed).filter(|(count, _)| *count > 0) {
        defaults.sizes(&channels, Interval::point(count), &reason);
    }
    if let Some((sides, reason)) = preprocessor.sides() {
        [height, width].iter().zip(sides).for_each(|(dim, range)| defaults.sizes(dim, range, &reason));
    }
}

struct Preprocessor<'a>(&'a Configuration);

impl Preprocessor<'_> {
    fn get(&self, key: &str) -> Option<Setting<'_>> {
        let nested = ["image_processor", "feature_extractor"].map(|part| format!("{part}.{key}"));
        self.0.get(&[(PREPROCESSOR, key), (PROCESSOR, &nested[0]), (PROCESSOR, &nested[1])])
    }

    fn counts<const N: usize>(&self, keys: [&str; N]) -> Option<([i128; N], Vec<Reason>)> {
        let read = |key: &&str| self.get(key).and_then(|setting| Some((count(setting.value)?, setting.reason())));
        let (counts, reasons): (Vec<_>, _) = keys.iter().map(read).collect::<Option<(Vec<_>, Vec<_>)>>()?;
        Some((counts.try_into().ok()?, reasons))
    }

    fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.value.as_bool()
    }

    fn mean(&self) -> Option<Setting<'_>> {
        self.get("image_mean").or(self.0.get(&[(MODEL, "pretrained_cfg.mean")]))
    }

    /// What becomes of the darkest and the brightest pixel.
    fn pixels(&self) -> Option<((Scalar, Scalar), Reason)> {
        let factor = self.get("rescale_factor").and_then(|factor| factor.value.as_f64()).unwrap_or(1.0 / BRIGHTEST);
        let (mut ends, mut what) = ([0.0, BRIGHTEST], "pixels from 0 to 255".to_owned());
        if self.flag("do_rescale") != Some(false) {
            let offset = f64::from(self.flag("rescale_offset") == Some(true));
            (ends, what) = (ends.map(|end| end * factor - offset), what + ", rescaled");
        }
        let mut values = ends.to_vec();
        let reason = if self.flag("do_normalize") == Some(false) {
            self.get("do_normalize")?.reason_that(&format!("{what}, with do_normalize = false"))
        } else {
            let (mean, deviation) =
                (self.mean()?, self.get("image_std").or(self.0.get(&[(MODEL, "pretrained_cfg.std")]))?);
            let (means, deviations) = (numbers(mean.value)?, numbers(deviation.value)?);
            // EfficientNet's processor divides a second time.
            let power = 1 + i32::from(self.flag("include_top") == Some(true));
            let channels = means.iter().cycle().zip(deviations.iter().cycle()).take(means.len().max(deviations.len()));
            values =
                channels.flat_map(|(mean, deviation)| ends.map(|end| (end - mean) / deviation.powi(power))).collect();
            mean.reason_that(&format!("{what} and normalised by the mean and deviation"))
        };
        // A step of 0.001 outward leaves room for the processor's own rounding.
        let outward = |end: f64| ((end * 1e3 + 0.01).ceil()) / 1e3;
        let (low, high) = (values.iter().copied().reduce(f64::min)?, values.iter().copied().reduce(f64::max)?);
        let low = if low == 0.0 { low } else { -outward(-low) };
        (high - low).is_finite().then_some(((Scalar::Float(low), Scalar::Float(outward(high))), reason))
    }

    /// The heights and the widths that come out.
    fn sides(&self) -> Option<([Interval; 2], Reason)> {
        let cropped = self.get("crop_size").filter(|_| self.flag("do_center_crop") != Some(false));
        let is_square = cropped.is_some() || self.get("crop_pct").is_some();
        let resized = self.get("size").filter(|_| self.flag("do_resize") != Some(false));
        let setting = cropped.or(resized).or(self.0.get(&[(MODEL, "pretrained_cfg.input_size")]))?;
        let side = |key: &str| setting.value.get(key).and_then(count);
        let longest = side("longest_edge").or(self.counts(["max_size"]).map(|([longest], _)| longest));
        let sides = match (setting.value, side("height").zip(side("width")), side("shortest_edge"), longest) {
            (_, Some((height, width)), ..) => [height, width].map(Interval::point),
            (Value::Array(sizes), ..) => {
                [count(&sizes.last_chunk::<2>()?[0])?, count(sizes.last()?)?].map(Interval::point)
            }
            // A narrow picture is shrunk until its long side fits.
            (.., Some(longest)) => [Interval::new(1, longest); 2],
            (_, _, Some(shortest), _) if !is_square => [Interval::at_least(shortest); 2],
            (size, _, shortest, _) => [Interval::point(shortest.or(count(size))?); 2],
        };
        Some((sides, setting.reason()))
    }
}

/// One number, or one for each channel.
fn numbers(value: &Value) -> Option<Vec<f64>> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(Value::as_f64).collect()
}
