//! Seeded mutations of a model's files: each reader must answer or refuse, and never panic.
//!
//! `TENSORPROOF_FUZZ_ROUNDS` sets how many inputs each reader gets.

use std::path::Path;

use fastrand::Rng;
use tensorproof_contract::Editor;
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Restriction;
use tensorproof_ir::{Array, DType, Scalar, Source};

const MODEL: &str = include_str!("../../onnx/tests/onnx/everything.onnxtxt");
const CONTRACT: &str = r#"require = ["1 <= min(batch, 9) * 2 <= `x[2]` // 3 or not batch % 4 == -1"]
random.max_deviations = 6
[dims]
batch = [1, 8] # why
"x[*]" = [0, inf]
[inputs]
x = { axis = 1, ranges = [[0, 1], 2, [-3e38, 4]], nonzero_along = -1 }
"the/*".range = [0, "batch - 1"]
[outputs."sc*d"]
range = [0.0, 1.0]
max_error = 1e-4
feeds = "x"
[target]
memory = "1.5 KiB"
[[waive]]
rule = "shape"
node = "/block/*"
reason = "é"
"#;
const AWKWARD: [&str; 12] = [
    "0",
    "-1",
    "9223372036854775807",
    "170141183460469231731687303715884105727",
    "1e999",
    "nan",
    "é",
    "\"",
    "\\",
    "\r",
    "*",
    "`",
];

fn fuzz(sample: &[u8], read: impl Fn(&[u8]) -> bool) {
    assert!(read(sample), "the sample itself must be valid");
    let rounds = std::env::var("TENSORPROOF_FUZZ_ROUNDS").map_or(1000, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let (mut rng, mut bytes) = (Rng::with_seed(seed), sample.to_vec());
        (0..rng.u8(1..4)).for_each(|_| mutate(&mut bytes, &mut rng));
        let survived = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read(&bytes))).is_ok();
        assert!(survived, "seed {seed}: {}", bytes.escape_ascii());
    }
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let mut stretch = |longest: usize| {
        let start = rng.usize(..=bytes.len());
        start..bytes.len().min(start + rng.usize(..=longest))
    };
    let (short, long) = (stretch(2), stretch(24));
    let replacement = match rng.u8(..5) {
        0 => return drop(bytes.drain(long)),
        1 => bytes[long].to_vec(),
        2 => AWKWARD[rng.usize(..AWKWARD.len())].into(),
        3 => bytes[short.clone()].iter().map(|byte| byte ^ (1 << rng.u8(..8))).collect(),
        _ => short.clone().map(|_| rng.u8(..)).collect(),
    };
    bytes.splice(short, replacement);
}

fn model() -> Model {
    tensorproof_onnx::parse(&Source::new("m.onnxtxt", MODEL)).unwrap()
}

#[test]
fn text_models() {
    fuzz(MODEL.as_bytes(), |bytes| {
        let model = tensorproof_files::decode(Path::new("m.onnxtxt"), bytes)
            .and_then(|source| tensorproof_onnx::parse(&source));
        let reread = |model: Model| {
            let written = tensorproof_onnx::write_model(&model).unwrap();
            assert_eq!(
                tensorproof_onnx::decode(&model.path, written.into()).unwrap().graph.nodes.len(),
                model.graph.nodes.len()
            );
        };
        model.map(reread).is_ok()
    });
}

#[test]
fn binary_models() {
    let sample = tensorproof_onnx::write_model(&model()).unwrap();
    fuzz(&sample, |bytes| tensorproof_onnx::decode(Path::new("m.onnx"), bytes.to_vec().into()).is_ok());
}

#[test]
fn contracts() {
    let model = model();
    fuzz(CONTRACT.as_bytes(), |bytes| {
        let Ok(source) = tensorproof_files::decode(Path::new("c.toml"), bytes) else { return false };
        let Ok(contract) = tensorproof_contract::parse(&source, &model) else { return false };
        let mut editor = Editor::new(Some(&source), &contract, &model).unwrap();
        editor.restrict(&Restriction::Input { name: "flag".into(), low: Scalar::Int(0), high: Scalar::Int(1) }, "why");
        let edited = tensorproof_contract::parse(&Source::new("c.toml", editor.to_string()), &model).unwrap();
        edited.inputs.contains_key("flag")
    });
}

#[test]
fn tensor_files() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let saved = |bytes: &[u8]| std::fs::write(&file, bytes).map(|()| file.path()).unwrap();
    let array = Array::from_fn(DType::I4, vec![2, 3], |index| Scalar::Int(index as i128));
    fuzz(&tensorproof_onnx::write_tensor("x", &array), |bytes| tensorproof_onnx::read_tensor(saved(bytes)).is_ok());
    let sample = tensorproof_onnx::write_npz(&[("x".into(), array)]).unwrap();
    fuzz(&sample, |bytes| tensorproof_onnx::read_npz(saved(bytes), &|_| Some(DType::I4)).is_ok());
}
