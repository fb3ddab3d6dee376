mod editing;
mod expressions;
mod mistakes;
mod reading;

use tensorproof_contract::Overrides;
use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::Model;
use tensorproof_ir::{InputError, Source};

const MODEL: &str = r#"<opset_import: ["" : 21]>
decoder (int64[batch, sequence] ids, bool[batch, sequence] mask, uint64[batch] lengths, float[batch, 3, ?, 8] pixels,
         float16[2] scales, float[batch, past] "past.0.key", float[batch, past] "past.1.key")
    => (float[batch, total] "present.0.key", float[batch, total] "present.1.key") {
    ["/mask/Cast"] hidden = Cast <to = 1> (mask)
    "present.0.key" = Concat <axis = 1> ("past.0.key", hidden)
    "present.1.key" = Concat <axis = 1> ("past.1.key", hidden)
}"#;

fn model() -> Model {
    tensorproof_onnx::parse(&Source::new("m.onnxtxt", MODEL)).unwrap()
}

fn read(text: &str) -> Result<Contract, InputError> {
    tensorproof_contract::parse(&Source::new("c.toml", text), &model())
}

fn overridden(text: &str, dims: &[&str], ranges: &[&str]) -> Result<Contract, InputError> {
    let parse = |entries: &[&str]| entries.iter().map(|entry| entry.parse().unwrap()).collect();
    let overrides = Overrides { dims: parse(dims), ranges: parse(ranges) };
    tensorproof_contract::resolve(Some(&Source::new("c.toml", text)), &overrides, &model())
}
