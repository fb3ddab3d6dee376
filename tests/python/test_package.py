"""The Python API, on the binary under test."""

import onnx
import pytest
import tensorproof
from reporting import CLAUSES, KERNEL, MODEL

TOO_TALL = {"dims": {"height": [28, 32], "width": 28}, "inputs": {"image": {"range": [0.0, 1.0]}}}


def test_checks_a_path_with_the_contract_beside_it(lenet):
    report = tensorproof.check(lenet[0])
    assert report.proved
    assert report.findings == ()
    assert report.data["tensors"]["scores"]["shape"] == ["batch", 10, 1, 1]


def test_checks_a_model_in_memory_under_a_dict(lenet, tmp_path):
    report = tensorproof.check(onnx.load(lenet[0]), TOO_TALL, witness_dir=tmp_path)
    [finding] = report.findings
    assert (report.verdict, finding.rule, finding.safe_when) == ("violated", "shape", "height <= 31")
    assert finding.witness.is_file()


def test_an_inferred_contract_is_proved(lenet):
    contract = tensorproof.infer(lenet[0])
    assert contract.proves
    assert tensorproof.check(lenet[0], contract).proved


def test_a_notebook_shows_names_as_text():
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18]> g (float[n] x) => (float[n] y) { y = Exp(x) }'
    )
    model.graph.node[0].name = "<img src=x>"
    page = tensorproof.check(model)._repr_html_()
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page


def test_bad_input_raises_with_the_cause(lenet):
    with pytest.raises(tensorproof.InputError, match="height"):
        tensorproof.check(lenet[0], {"dims": {"heigth": 28}})


def test_a_crash_is_not_blamed_on_the_input(tmp_path, monkeypatch):
    binary = tmp_path / "crashing"
    binary.write_text("#!/bin/sh\nexit 70\n")
    binary.chmod(0o755)
    monkeypatch.setenv("TENSORPROOF", str(binary))
    with pytest.raises(RuntimeError, match="status 70"):
        tensorproof.check("model.onnx")


def test_a_witness_comes_as_arrays_that_run(lenet):
    [finding] = tensorproof.check(lenet[0], TOO_TALL).findings
    assert finding.witness is None and finding.inputs["image"].shape[2:] == (32, 28)
    assert "error[shape]" in tensorproof.run(lenet[0], finding.inputs).error
    done = tensorproof.run(lenet[0], {"image": finding.inputs["image"][:, :, :28] * 0})
    assert done and done.outputs["scores"].shape == (1, 10, 1, 1)


def test_require_fails_a_test_with_the_witness(lenet):
    tensorproof.check(lenet[0]).require()
    with pytest.raises(AssertionError, match="fails with: height = 32"):
        tensorproof.check(lenet[0], TOO_TALL).require()


def test_a_converted_model_is_written_and_compared(lenet, tmp_path):
    written = tensorproof.convert(lenet[0], tmp_path / "half.onnx")
    assert written and "against the original" in written.text
    report = tensorproof.compare(lenet[0], written.path)
    scores = report.outputs["scores"]
    assert not report and 0 < scores.largest_seen < scores.bound
    assert [error.added for error in report.added_errors] == sorted(
        (e.added for e in report.added_errors), reverse=True
    )
    assert report.added_errors[0].node in report._repr_html_()


def test_nothing_is_written_without_a_proof(lenet, tmp_path):
    refused = tensorproof.emit(lenet[0], tmp_path / "c", {"dims": {"batch": 1, "height": 32, "width": 32}}, static=True)
    assert not refused and not (tmp_path / "c").exists()


def test_facts_and_texts(lenet):
    assert tensorproof.check(lenet[0]).tensors["image"].range == (0.0, 1.0)
    assert "scores" in tensorproof.show(lenet[0])
    assert tensorproof.explain("differs").startswith("differs: ")


def test_checks_c_with_a_macro(tmp_path):
    (tmp_path / "a.c").write_text("int last(void) { int a[4] = {0}; return a[AT]; }\n")
    verdicts = [tensorproof.check_programs([tmp_path / "a.c"], define=[f"AT={at}"])[0].verdict for at in (3, 4)]
    assert verdicts == ["proved", "violated"]


def test_a_guard_says_what_it_changed(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18]> g (float[n] x) => (float[n] y) { y = Exp(x) }'
    )
    written = tensorproof.guard(model, tmp_path / "guarded.onnx", report=tmp_path / "guards.html")
    assert "with 1 guard" in (tmp_path / "guards.html").read_text("utf-8")
    assert tensorproof.check(written.path) and "not in the runs tried" in written.text


def test_a_folder_states_the_limits_of_each_of_its_models(tmp_path):
    for name, places in [("a", "float[4] positions = {"), ("b", "float[5] positions = {0.0, ")]:
        model = (
            MODEL.replace("ids", "input_ids").replace("[length]", "[1, length]").replace("Shape(", "Shape<start = 1>(")
        )
        (tmp_path / f"{name}.onnxtxt").write_text(model.replace("float[4] positions = {", places))
    (tmp_path / "config.json").write_text('{"vocab_size": 3}')
    (tmp_path / "tokenizer_config.json").write_text('{"model_max_length": 5}')
    reports = tensorproof.check_folder(tmp_path)
    assert {report.file.stem: report.verdict for report in reports} == {"a": "violated", "b": "proved"}
    with pytest.raises(AssertionError, match=r"a\.onnxtxt: violated"):
        reports.require()
    assert not reports and tensorproof.check_folder(tmp_path, {"dims": {"length": [1, 4]}})
    assert tensorproof.check(tmp_path / "b.onnxtxt", folder=tmp_path) and not tensorproof.check(tmp_path / "b.onnxtxt")
    with pytest.raises(tensorproof.InputError, match="check_folder"):
        tensorproof.check(tmp_path)


def test_an_inferred_precondition_proves_c(tmp_path):
    (tmp_path / "a.c").write_text("void fill(T *y, int n) { for (int k = 0; k < n; k++) y[k] = 0; }\n")
    contract = tensorproof.infer(tmp_path / "a.c", define=["T=long"], abi="ilp32")
    assert contract.proves and not tensorproof.check_programs(tmp_path / "a.c", define=["T=long"])
    assert tensorproof.check_programs(tmp_path / "a.c", contract, define=["T=long"])


def test_programs_have_lines_functions_and_invariants(tmp_path):
    (tmp_path / "k.c").write_text(KERNEL)
    (tmp_path / "h.smt2").write_text(CLAUSES)
    kernel, clauses = tensorproof.check_programs([tmp_path / "k.c", tmp_path / "h.smt2"])
    assert kernel.functions == (tensorproof.Function("rises", tmp_path / "k.c", 2, "violated"),)
    assert "k.c:5: " in str(kernel.findings[0]) and kernel.invariants[0].line == 4
    assert [invariant.predicate for invariant in clauses.invariants] == ["count"]
