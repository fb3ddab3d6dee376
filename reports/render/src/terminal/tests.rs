use tensorproof_ir::Rule;
use tensorproof_ir::report::Finding;

use super::*;
use crate::fixtures;

fn plain(report: &Report) -> String {
    render(report, Options::default())
}

#[test]
fn a_finding_leads_from_the_node_to_the_repair() {
    let expected = r#"violated: m.onnx: of 3 obligations, 1 is violated

violated[shape]: 513 and 512 do not broadcast
 --> node /embed/Add (Add)
  | rows: float32[length, 4]
 ::: m.contract.toml:2:10
2 | length = [1, 600]
  |          ^^^^^^^^ allowed here
  = cause: /embed/Slice: stops at the table's 512 rows
  = fails with: length = 513
  = replay: import numpy as np, onnxruntime as ort
            print(ort.InferenceSession("m.onnx").run(None, {"ids": np.full([513], 0, "int64")}))
  = safe when: length <= 512
  = help: truncate the input

Safe when
  length <= 512  fails beyond this at /embed/Add

Save these limits as the model's contract:
  tensorproof infer m.onnx --output m.contract.toml
"#;
    assert_eq!(plain(&fixtures::model()), expected);
}

#[test]
fn source_lines_are_underlined_past_tabs() {
    let text = plain(&fixtures::program());
    assert!(text.contains(" --> fill.c:2:2\n2 |     y[i] = 0;\n  |     ^^^^\n"), "{text}");
    assert!(text.contains("Inferred invariants\n  line 1: 0 <= i <= n + 1\n"), "{text}");
}

#[test]
fn hundreds_of_findings_stay_short_and_the_violated_one_comes_first() {
    let mut report = fixtures::model();
    for number in 0..500 {
        report.add(Finding::new(
            Rule::NonFinite,
            Status::Unknown,
            fixtures::node(&format!("n{number}")),
            "may overflow",
        ));
    }
    report.findings.rotate_left(1);
    let text = plain(&report);
    assert!(text.lines().count() < 40, "{text}");
    assert!(text.find("violated[shape]") < text.find("unknown[non-finite]"));
    assert!(text.contains("unknown[non-finite]: 497 more, at n3, n4 and 495 more"), "{text}");
    assert!(render(&report, Options { color: false, verbose: true }).contains("n499"));
}

#[test]
fn only_colour_brings_escape_codes() {
    let mut report = fixtures::model();
    report.findings[0].site = fixtures::node("\x1b[2J\nproved");
    assert!(plain(&report).contains(r"\u{1b}[2J\nproved") && !plain(&report).contains('\x1b'));
    assert!(render(&report, Options { color: true, verbose: false }).starts_with('\x1b'));
}

#[test]
fn an_error_in_a_long_line_shows_only_its_surroundings() {
    let line = format!("{}oops{}", "é".repeat(5000), "x".repeat(5000));
    let text =
        error(&InputError::at(fixtures::place("a.smt2", &line, "oops"), "no such name").with_help("define it"), false);
    let lines: Vec<_> = text.lines().collect();
    assert_eq!([lines[0], lines[1], lines[4]], ["error: no such name", " --> a.smt2:1:5001", "  = help: define it"]);
    assert_eq!(lines[2].chars().position(|c| c == 'o'), lines[3].find('^'));
    assert!(text.len() < 500);
}

#[test]
fn the_listing_gives_each_result_its_shape_and_range() {
    let text = listing(&fixtures::model(), false);
    assert!(text.contains("  Add(rows)  # /embed/Add\n    -> sum: float32[length, ?, 4] in [-6.5, inf]\n"), "{text}");
}
