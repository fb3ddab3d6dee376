use tensorproof_contract::Override;

use crate::{overridden, read};

#[track_caller]
fn assert_all_refused(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let message = read(text).expect_err(text).to_string();
        assert!(message.contains(expected), "`{message}` lacks `{expected}`");
    }
}

#[test]
fn an_unknown_name_is_located_and_the_nearest_suggested() {
    assert_all_refused(&[
        ("[dims]\nbacth = 1", "c.toml:2:1: the model has no dynamic input dim `bacth`; did you mean `batch`?"),
        ("require = ['1 + seq < 9']", "1:17: the model has no dynamic input dim `seq`; did you mean `sequence`?"),
        ("[inputs.pixel]", "1:9: the model has no input `pixel`; did you mean `pixels`?"),
        ("[inputs.past.0.key]", "goes in quotes, as in \"past.0.key\""),
        ("[inputs.'future.*']", "no input `future.*`"),
        ("[outputs.hiden]", "did you mean `hidden`?"),
        ("[input.ids]", "did you mean `inputs`?"),
        ("inputs.ids.rnage = 1", "did you mean `range`?"),
        ("dims.total = 4", "labels a computed size"),
        ("dims.'pixels[1]' = 4", "fixes that dim at 3"),
        ("dims.'pixels[0]' = 4", "calls that dim `batch`"),
        ("[dims]\nrequire = ['batch < 2']", "above the first table"),
        ("require = ['pixels[2] < 9']", "goes in backticks"),
        ("outputs.'present.*'.feeds = 'past.*s'", "no input `past.0.keys`"),
        (
            "[[waive]]\nrule = 'nonfinite'\nreason = 'x'",
            "2:8: there is no rule `nonfinite`; did you mean `non-finite`?",
        ),
        ("[[waive]]\nrule = 'shape'\nnode = 'mask/Cast'\nreason = 'x'", "did you mean `/mask/Cast`?"),
    ]);
}

#[test]
fn a_malformed_value_is_explained() {
    assert_all_refused(&[
        ("[dims]\nbatch = 1..8", "write a range as `[low, high]`"),
        ("dims.batch = [1, 2, 3]", "expected `[low, high]`"),
        ("dims.batch = [-1, 2]", "1:15: a dim cannot be negative"),
        ("dims.batch = 1.5", "whole number"),
        ("dims.batch = inf", "whole number"),
        ("dims.batch = [1, 1e30]", "64 bits"),
        ("inputs.pixels.range = [0, nan]", "expected a number"),
        ("inputs.pixels.range = [0, 'batch']", "only an integer input"),
        ("inputs.pixels = [0, 1]", "must be a table"),
        ("inputs.ids.one_of = []", "needs a value"),
        ("inputs.ids.one_of = [1, 2.5]", "1:25: `ids` is int64, which cannot hold 2.5"),
        ("inputs.ids = { one_of = [1, 9], range = [2, 8] }", "no value of `one_of` lies in `range`"),
        ("inputs.ids.may_be_nan = true", "holds no floats"),
        ("inputs.ids.ascending = 'yes'", "must be true, false or"),
        ("inputs.mask.ascending = true", "no axis of numbers"),
        ("inputs.scales = { ascending = true, may_be_nan = true }", "cannot be sorted"),
        ("inputs.scales = { ascending = true, ranges = [[2, 3], [0, 1]] }", "descend"),
        ("dims.batch = 4\ninputs.lengths = { ascending = 'strictly', range = [0, 2] }", "no input satisfies"),
        ("inputs.scales.ranges = [[0, 1]]", "has 2 elements, but 1 ranges"),
        ("inputs.pixels.ranges = [[0, 1]]", "no fixed number of elements"),
        ("inputs.mask.nonzero_along = 2", "no axis 2"),
        ("outputs.hidden.max_error = -1", "cannot be negative"),
        ("target.memory = '5 parsecs'", "512 KiB"),
        ("target.index_bits = 0", "from 8 to 64"),
        ("[[waive]]\nrule = 'shape'", "needs the key `reason`"),
        ("require = ['batch / 2 == 1']", "division of sizes is `//`"),
        ("require = ['batch = 1']", "equality is `==`"),
        ("require = ['batch']", "expected a condition"),
        ("require = ['(batch < 2) + 1 < 2']", "expected a size"),
        ("require = ['batch % 0 == 1']", "divides by zero"),
        (&format!("require = ['{}']", "(".repeat(5000)), "nested more than"),
        (&format!("require = ['{0} * {0} * batch > 0']", i128::MAX / 2), "too large"),
        (&format!("a = {}", "[".repeat(100_000)), "not valid TOML"),
    ]);
}

#[test]
fn a_contract_that_nothing_satisfies_is_refused() {
    assert_all_refused(&[
        ("dims.batch = [8, 1]", "the range is empty"),
        ("inputs.ids.range = [0.2, 0.8]", "no finite value"),
        ("inputs.scales.range = [1e5, 1e6]", "no finite value"),
        ("require = ['batch < 1']", "no input satisfies"),
        ("require = ['2 * batch == 7']", "false for all sizes"),
        ("require = ['batch % 32 == 0']\ndims.batch = [1, 31]", "1:12: no input satisfies"),
        ("require = ['batch < past',\n'past < batch']", "2:1: no input satisfies"),
        ("dims.sequence = [1, 4]\ninputs.ids.range = [5, 'sequence']", "2:20: no input satisfies"),
        ("inputs.mask = { range = 0, nonzero_along = 1 }", "only 0 is allowed"),
        ("inputs.scales = { range = [0, 1], ranges = [1, 2] }", "outside `range`"),
    ]);
}

#[test]
fn an_error_in_an_option_names_the_option() {
    let message = overridden("", &["bath=1..2"], &[]).unwrap_err().to_string();
    assert_eq!(
        message,
        "m.onnxtxt: in `--dim bath=1..2`, the model has no dynamic input dim `bath`; did you mean `batch`?"
    );
    for malformed in ["batch", "=1", "batch=", "x=0...5"] {
        assert!(malformed.parse::<Override>().is_err(), "{malformed}");
    }
}

#[test]
fn an_input_with_an_initializer_takes_no_range() {
    let text = r#"<opset_import: ["" : 21]> pick (float[2] x, int64 at = {0}) => (float y) { y = Gather(x, at) }"#;
    let model = tensorproof_onnx::parse(&tensorproof_ir::Source::new("m.onnxtxt", text)).unwrap();
    let read = |text| tensorproof_contract::parse(&tensorproof_ir::Source::new("c.toml", text), &model);
    assert!(read("inputs.at.range = [0, 5]").unwrap_err().to_string().contains("`at` has an initializer"));
    assert_eq!(Vec::from_iter(read("inputs.'*'.range = [0, 5]").unwrap().inputs.into_keys()), ["x"]);
}

#[test]
fn a_key_below_a_broken_value_is_invalid_toml() {
    assert_all_refused(&[
        ("require == ['batch < 2']\nrequire.batch = [0, 100]", "c.toml:1:10: this is not valid TOML"),
        ("dims== 0']\n[dims.height]", "c.toml:1:6: this is not valid TOML"),
    ]);
}
