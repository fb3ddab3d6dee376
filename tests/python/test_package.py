"""The Python API, on the binary under test."""

import onnx
import pytest
import tensorproof


def test_checks_a_path_with_the_contract_beside_it(lenet):
    report = tensorproof.check(lenet[0])
    assert report.proved
    assert report.findings == ()
    assert report.data["tensors"]["scores"]["shape"] == ["batch", 10, 1, 1]


def test_checks_a_model_in_memory_under_a_dict(lenet, tmp_path):
    contract = {"dims": {"height": [28, 32], "width": 28}, "inputs": {"image": {"range": [0.0, 1.0]}}}
    report = tensorproof.check(onnx.load(lenet[0]), contract, witness_dir=tmp_path)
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
