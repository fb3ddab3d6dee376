use tensorproof_domains::Interval;
use tensorproof_ir::Rule;
use tensorproof_ir::Scalar::{Float, Int};
use tensorproof_ir::contract::{Int8, Runtime};

use crate::{overridden, read};

#[test]
fn every_part_is_read() {
    let contract = read(
        r#"require = ["past + sequence <= 2048"]
        dims = { batch = [1, 8.0], past = [0, inf], "pixels[2]" = 32 }
        random.max_deviations = 6
        target = { runtime = "standard", int8 = "exact", index_bits = 32, memory = "4.35 kB", accumulate = "native", flush_subnormals = true }
        [inputs]
        lengths.range = [1, "sequence"]
        mask = { range = [false, true], nonzero_along = -1 }
        pixels = { axis = 1, ranges = [[0, 1], 2, [3, 4]] }
        [outputs]
        hidden = { range = [0, inf], max_error = 1e-4 }
        [[waive]]
        rule = "non-finite"
        node = "/mask/*"
        reason = "meant""#,
    )
    .unwrap();
    assert_eq!(contract.require[0].value.to_string(), "past + sequence <= 2048");
    let dims = ["batch", "past", "pixels[2]", "sequence"].map(|dim| contract.dim_range(dim));
    assert_eq!(dims, [Interval::new(1, 8), Interval::at_least(0), Interval::point(32), Interval::at_least(1)]);
    let lengths = &contract.inputs["lengths"];
    assert_eq!(lengths.value.range, Some((Int(1), Int(u64::MAX.into()))));
    assert_eq!(lengths.value.at_most.as_ref().unwrap().to_string(), "sequence");
    assert_eq!(lengths.place.as_ref().unwrap().line, 6);
    assert_eq!(contract.inputs["mask"].value.nonzero_along, Some(1));
    assert_eq!(contract.inputs["pixels"].value.slices.as_ref().unwrap().ranges[1], (Float(2.0), Float(2.0)));
    assert_eq!(contract.outputs["hidden"].value.max_error, Some(1e-4));
    assert_eq!((contract.noise, contract.target.index_bits), (Some(6.0), 32));
    assert_eq!((contract.target.runtime, contract.target.int8), (Runtime::Standard, Int8::Exact));
    assert_eq!(contract.target.memory.unwrap().value, 4350);
    assert!(contract.target.native_accumulation && contract.target.flush_subnormals);
    let waiver = &contract.waivers[0].value;
    assert_eq!((waiver.rule, waiver.node.as_deref()), (Rule::NonFinite, Some("/mask/Cast")));
}

#[test]
fn ends_become_values_of_the_inputs_type() {
    let range =
        |name: &str, ends: &str| read(&format!("inputs.{name}.range = {ends}")).unwrap().inputs[name].value.range;
    assert_eq!(range("pixels", "[0, 0.1]"), Some((Float(0.0), Float(0.1f32.into()))));
    assert_eq!(range("scales", "[-inf, 1e9]"), Some((Float(-65504.0), Float(65504.0))));
    assert_eq!(range("ids", "[-0.5, 9.5]"), Some((Int(0), Int(9))));
    assert_eq!(range("ids", "[9007199254740993, inf]"), Some((Int(9007199254740993), Int(i64::MAX.into()))));
    assert_eq!(range("lengths", "[-5, '18446744073709551614']"), Some((Int(0), Int(18446744073709551614))));
}

#[test]
fn an_exact_name_has_the_last_word_over_a_wildcard() {
    let text = "inputs.'past.1.key'.range = 2\ninputs.'past.*'.range = 1\noutputs.'present.*.k*'.feeds = 'past.*.k*'";
    let contract = read(text).unwrap();
    let highs = Vec::from_iter(contract.inputs.values().map(|entry| entry.value.range.unwrap().1));
    assert_eq!(highs, [Float(1.0), Float(2.0)]);
    assert_eq!(contract.outputs["present.1.key"].value.feeds.as_deref(), Some("past.1.key"));
}

#[test]
fn the_command_line_has_the_last_word_over_the_file() {
    let text = "dims.batch = 4\ninputs.ids.range = [0, 'sequence']";
    let contract =
        overridden(text, &["batch=2..", "`pixels[2]`=..9", "past=0"], &["ids=-3..5", "past.*=-1.5..1e2"]).unwrap();
    let dims = ["batch", "pixels[2]", "past"].map(|dim| contract.dim_range(dim));
    assert_eq!(dims, [Interval::at_least(2), Interval::new(1, 9), Interval::point(0)]);
    let ids = &contract.inputs["ids"].value;
    assert_eq!((ids.range, &ids.at_most), (Some((Int(-3), Int(5))), &None));
    assert_eq!(contract.inputs["past.0.key"].value.range, Some((Float(-1.5), Float(100.0))));
}

#[test]
fn the_schema_and_the_reader_know_the_same_keys() {
    let schema: serde_json::Value =
        serde_json::from_str(include_str!("../../../../docs/schemas/contract.schema.json")).unwrap();
    for (table, pointer) in [
        ("", ""),
        ("[inputs.ids]", "/properties/inputs/additionalProperties"),
        ("[outputs.hidden]", "/properties/outputs/additionalProperties"),
        ("[target]", "/properties/target"),
        ("[[waive]]", "/properties/waive/items"),
    ] {
        let help = read(&format!("{table}\nzzz = 1")).unwrap_err().help.unwrap();
        let mut known = Vec::from_iter(help.split('`').skip(1).step_by(2));
        let mut listed = Vec::from_iter(schema.pointer(pointer).unwrap()["properties"].as_object().unwrap().keys());
        known.sort_unstable();
        listed.sort_unstable();
        assert_eq!(known, listed);
    }
}
