//! The two lines of Python that run a witness in ONNX Runtime.

use std::path::Path;

use tensorproof_ir::report::{Finding, Report};
use tensorproof_ir::{Array, DType, Rule, Scalar};

/// Longer inputs are left to `--witness-dir`.
const LONGEST_INLINE_INPUTS: usize = 300;
const MOST_INLINE_ELEMENTS: usize = 16;

/// `None` where ONNX Runtime could not show the failure, or the inputs are neither saved nor short enough to spell out.
pub(crate) fn python(report: &Report, finding: &Finding) -> Option<[String; 2]> {
    let is_converted = report.model.as_ref()?.precision.is_some();
    if is_converted || !shows_in_a_runtime(finding.rule) {
        return None;
    }
    let witness = finding.witness.as_ref()?;
    let one = inputs(&witness.inputs, witness.path.as_deref())?;
    let original = report.comparison.as_ref().map(|compared| &compared.original);
    let parses =
        if original.into_iter().chain([&report.path]).any(|path| is_text(path)) { ", onnx.parser" } else { "" };
    let model = model(&report.path);
    let line = match original {
        Some(original) => {
            format!("for m in {}, {model}: print(ort.InferenceSession(m).run(None, {one}))", self::model(original))
        }
        None if witness.other_inputs.is_empty() => format!("print(ort.InferenceSession({model}).run(None, {one}))"),
        None => {
            let other = inputs(&witness.other_inputs, witness.other_path.as_deref())?;
            format!("for x in {one}, {other}: print(ort.InferenceSession({model}).run(None, x))")
        }
    };
    Some([format!("import numpy as np, onnxruntime as ort{parses}"), line])
}

fn is_text(model: &Path) -> bool {
    model.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnxtxt"))
}

fn model(file: &Path) -> String {
    let path = literal(&file.to_string_lossy());
    if is_text(file) { format!("onnx.parser.parse_model(open({path}).read()).SerializeToString()") } else { path }
}

/// A rounding error shows only beside the exact result.
fn shows_in_a_runtime(rule: Rule) -> bool {
    rule.stops_a_run() || rule.taints() || rule.is_promise() && rule != Rule::Rounding
}

fn inputs(arrays: &[(String, Array)], saved: Option<&Path>) -> Option<String> {
    if let Some(path) = saved {
        return Some(format!("dict(np.load({}))", literal(&path.to_string_lossy())));
    }
    let entry = |(name, array): &(String, Array)| Some(format!("{}: {}", literal(name), numpy(array)?));
    let entries = arrays.iter().map(entry).collect::<Option<Vec<_>>>()?.join(", ");
    (entries.len() <= LONGEST_INLINE_INPUTS).then(|| format!("{{{entries}}}"))
}

fn numpy(array: &Array) -> Option<String> {
    let (dtype, shape) = (array.dtype(), array.shape());
    let is_native = matches!(dtype, DType::Bool | DType::F16 | DType::F32 | DType::F64)
        || (dtype.is_integer() && dtype.bits() >= 8);
    if !is_native {
        return None;
    }
    let first = array.iter().next().unwrap_or(Scalar::Int(0));
    if array.iter().all(|element| element == first) {
        return Some(format!("np.full({shape:?}, {}, \"{dtype}\")", number(first, dtype)));
    }
    (array.len() <= MOST_INLINE_ELEMENTS).then(|| {
        let elements: Vec<_> = array.iter().map(|element| number(element, dtype)).collect();
        format!("np.array([{}], \"{dtype}\").reshape({shape:?})", elements.join(", "))
    })
}

fn number(value: Scalar, dtype: DType) -> String {
    match value {
        Scalar::Float(value) if value.is_nan() => "np.nan".to_owned(),
        Scalar::Float(value) if value.is_infinite() => if value < 0.0 { "-np.inf" } else { "np.inf" }.to_owned(),
        Scalar::Float(value) if dtype == DType::F32 => format!("{:?}", value as f32),
        _ => value.to_string(),
    }
}

/// JSON's strings are also Python's.
fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
