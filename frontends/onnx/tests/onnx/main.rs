mod bad_files;
mod bad_graphs;
mod second_decoder;
mod tensor_files;
mod text;

use tensorproof_ir::graph::{Constant, Model};
use tensorproof_ir::{Array, InputError, Source};

const HEADER: &str = "<opset_import: [\"\" : 21]>\n";

fn everything() -> Model {
    tensorproof_onnx::parse(&Source::new("everything.onnxtxt", include_str!("everything.onnxtxt"))).unwrap()
}

fn parse(body: &str) -> Result<Model, InputError> {
    tensorproof_onnx::parse(&Source::new("m.onnxtxt", format!("{HEADER}{body}")))
}

fn weight<'a>(model: &'a Model, name: &str) -> &'a Array {
    match model.graph.initializers.iter().find(|(key, _)| key == name) {
        Some((_, Constant::Dense(array))) => array,
        other => panic!("{name} is {other:?}"),
    }
}

fn numbers(array: &Array) -> Vec<f64> {
    array.iter().map(|element| element.to_f64()).collect()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, InputError>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "`{message}` lacks `{expected}`");
}
