//! `check` and `infer` on folders as exporters write them.

use serde_json::{Value, json};

use super::Folder;

const ENCODER: &str = r#"<ir_version: 10, opset_import: ["" : 21]>
encoder (int64[batch, length] input_ids) => (float[batch, length] last_hidden_state)
    <float[4] words = {1, 2, 3, 4}, float[3] places = {1, 2, 3}, int64 zero = {0}, int64 one = {1}> {
    shape = Shape (input_ids)
    count = Gather (shape, one)
    positions = Range (zero, count, one)
    a = Gather (words, input_ids)
    b = Gather (places, positions)
    last_hidden_state = Add (a, b)
}"#;

const DECODER: &str = r#"<ir_version: 10, opset_import: ["" : 21]>
decoder (int64[batch, new] input_ids, int64[batch, total] attention_mask, float[batch, 1] encoder_hidden_states,
         float[batch, 1, past, 1] "past_key_values.0.key") => (float[batch, 1, ?, 1] "present.0.key", float[batch, 1, ?, 1] y)
    <float[4] words = {1, 2, 3, 4}, int64[2] axes = {1, 3}> {
    a = Gather (words, input_ids)
    b = Mul (a, encoder_hidden_states)
    keys = Unsqueeze (b, axes)
    "present.0.key" = Concat <axis = 2> ("past_key_values.0.key", keys)
    mask = Cast <to = 1> (attention_mask)
    spread = Unsqueeze (mask, axes)
    squares = Mul ("present.0.key", "present.0.key")
    y = Mul (squares, spread)
}"#;

const VISION: &str = r#"<ir_version: 10, opset_import: ["" : 21]>
vision (float[batch, channels, height, width] pixel_values) => (float[batch, channels, height, width] y) { y = Exp (pixel_values) }"#;

fn text_folder() -> Folder {
    let folder = Folder::new();
    folder.write("repo/onnx/encoder.onnxtxt", ENCODER);
    folder.write("repo/.cache/stale.onnx", "");
    folder.write("repo/config.json", "\u{feff}{\r\n  \"limit\": [0.0, Infinity],\r\n  \"vocab_size\": 4\r\n}");
    folder.write("repo/tokenizer_config.json", r#"{"model_max_length": 3}"#);
    folder
}

fn stated(report: &str) -> Vec<Value> {
    let report: Value = serde_json::from_str(report).unwrap();
    report["audit"]["stated"].as_array().unwrap().iter().map(|entry| entry["restriction"].clone()).collect()
}

#[test]
fn the_files_make_the_contract_and_the_report_says_so() {
    let folder = text_folder();
    let report = folder.expect("check repo", 0).stdout;
    assert!(report.contains("vocab_size = 4 in config.json"), "{report}");
    assert!(report.contains("model_max_length = 3 in tokenizer_config.json"), "{report}");
    folder.expect("check repo/onnx/encoder.onnxtxt", 1);
    folder.expect("check repo/onnx/encoder.onnxtxt --folder repo", 0);
    folder.expect("infer repo --output c.toml", 0);
    assert!(folder.read("c.toml").contains("# From the folder: vocab_size = 4 in config.json."));
    folder.expect("check repo/onnx/encoder.onnxtxt --contract c.toml", 0);
}

#[test]
fn a_given_contract_wins_entry_by_entry() {
    let report = text_folder().expect("check repo --dim length=1..4 --format json", 1).stdout;
    assert_eq!(stated(&report), [json!({"input": "input_ids", "range": [0, 3]})]);
}

#[test]
fn a_token_that_the_model_lacks_is_found_and_located() {
    let folder = text_folder();
    folder.write("repo/tokenizer_config.json", r#"{"model_max_length": 3, "added_tokens_decoder": {"4": {}}}"#);
    let report = folder.expect("check repo", 1).stdout;
    assert!(
        report.contains("but the table `words` has 4 rows") && report.contains("tokenizer_config.json:1:25"),
        "{report}"
    );
}

#[test]
fn models_feed_one_another_and_share_a_report_and_a_contract() {
    let folder = text_folder();
    folder.write("repo/onnx/decoder.onnxtxt", DECODER);
    let report = folder.expect("check repo --dim past=0..1", 0).stdout;
    assert!(report.contains("Proved 2 of 2 files") && report.contains("it takes present.*"), "{report}");
    folder.expect("check repo --dim future=1", 2);
    folder.expect("infer repo --output c.toml", 2);
    folder.expect("infer repo --output repo", 0);
    assert!(folder.read("repo/onnx/decoder.contract.toml").contains("feeds = \"past_key_values.0.key\""));
    folder.expect("check repo/onnx/decoder.onnxtxt repo/onnx/encoder.onnxtxt", 0);
}

#[test]
fn an_image_processor_gives_the_pixels_and_the_sizes() {
    let folder = Folder::new();
    folder.write("repo/model.onnxtxt", VISION);
    let sides = |settings: &str| {
        let normalised = r#""image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]"#;
        folder.write("repo/preprocessor_config.json", format!("{{{normalised}, {settings}}}"));
        let entries = stated(&folder.expect("check repo --format json", 0).stdout);
        assert_eq!(
            entries[..2],
            [json!({"input": "pixel_values", "range": [-2.118, 2.641]}), json!({"dim": "channels", "range": [3, 3]})]
        );
        entries[2]["range"].clone()
    };
    assert_eq!(
        sides(r#""size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 200}"#),
        json!([224, 224])
    );
    assert_eq!(sides(r#""size": {"shortest_edge": 256}"#), json!([256, null]));
    assert_eq!(sides(r#""size": {"shortest_edge": 800, "longest_edge": 1333}"#), json!([1, 1333]));
    assert_eq!(sides(r#""size": 384"#), json!([384, 384]));
}

#[test]
fn a_folder_that_cannot_be_used_is_refused() {
    let folder = text_folder();
    folder.write("weights/model.safetensors", "");
    assert!(folder.expect("check weights", 2).stderr.contains("optimum-cli"));
    folder.write("repo/config.json", "{\n  \"vocab_size\": 4,\n}");
    for command in ["check repo", "infer repo"] {
        let ended = folder.expect(command, 2);
        assert!(ended.stdout.is_empty() && ended.stderr.contains("config.json:3:1"), "{}", ended.stderr);
    }
}

#[test]
fn a_feature_extractor_gives_the_values_of_sound() {
    let folder = Folder::new();
    for (input, kind, range) in [
        ("input_features", "Whisper", json!([-1.501, 10.7])),
        ("input_values", "Wav2Vec2", json!([-1048576.0, 1048576.0])),
    ] {
        let graph = format!(
            "sound (float[batch, length] {input}) => (float[batch, length] y) {{ y = Mul ({input}, {input}) }}"
        );
        folder.write("repo/model.onnxtxt", format!("<ir_version: 10, opset_import: [\"\" : 21]> {graph}"));
        folder.write(
            "repo/preprocessor_config.json",
            format!(r#"{{"feature_extractor_type": "{kind}FeatureExtractor"}}"#),
        );
        assert_eq!(
            stated(&folder.expect("check repo --format json", 0).stdout),
            [json!({"input": input, "range": range})]
        );
    }
    let raw = r#"{"feature_extractor_type": "Wav2Vec2FeatureExtractor", "do_normalize": false}"#;
    folder.write("repo/preprocessor_config.json", raw);
    folder.expect("check repo", 1);
}

#[test]
fn an_encoders_positions_limit_what_a_decoder_takes_from_it() {
    let folder = Folder::new();
    let inputs = r#"float[1, frames, 2] encoder_hidden_states, float[1, 1, cached, 2] "past_key_values.0.encoder.key""#;
    let graph = format!("decoder ({inputs}) => (float[1, frames, 2] y) {{ y = Tanh (encoder_hidden_states) }}");
    folder.write("repo/model.onnxtxt", format!("<ir_version: 10, opset_import: [\"\" : 21]> {graph}"));
    folder.write("repo/config.json", r#"{"vocab_size": 4, "max_source_positions": 50}"#);
    let entries = stated(&folder.expect("check repo --format json", 0).stdout);
    assert_eq!(entries, ["frames", "cached"].map(|dim| json!({"dim": dim, "range": [1, 50]})));
}
