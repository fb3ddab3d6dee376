"""Real models, end to end, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tomllib
from onnx.reference import ReferenceEvaluator
from oracle import product
from oracle.examine import examine


@pytest.mark.parametrize("name", ["lenet", "minilm"])
def test_proved_with_every_shape_and_no_false_claim(name, request):
    result = examine(*request.getfixturevalue(name), samples=3, largest=64)
    assert (result["verdict"], result["false_claims"], result["shapes_resolved"]) == ("proved", [], 1.0)
    assert result["buffers"] > 0


def test_the_witness_for_a_long_text_fails_in_onnx_runtime(minilm, tmp_path):
    model, contract = minilm
    report = product.check(model, "--contract", contract, "--dim", "sequence_length=1..513", "--witness-dir", tmp_path)
    [finding] = report["findings"]
    assert (finding["status"], finding["node"]) == ("violated", "/embeddings/Add_1")
    assert finding["safe_when"] == "sequence_length <= 512"
    with pytest.raises(Exception, match="/embeddings/Add_1"):
        onnxruntime.InferenceSession(model, disabled_optimizers=["EmbedLayerNormFusion"]).run(
            None, dict(np.load(finding["witness"]))
        )


def test_infer_finds_the_limits_and_check_proves_them(lenet, tmp_path):
    inferred = product.call("infer", lenet[0]).stdout
    assert tomllib.loads(inferred)["dims"] | {"batch": None} == {"batch": None, "height": [28, 31], "width": [28, 31]}
    (tmp_path / "inferred.toml").write_text(inferred)
    assert product.check(lenet[0], "--contract", tmp_path / "inferred.toml")["verdict"] == "proved"


def test_a_converted_model_is_proved_and_computes_the_same(lenet, tmp_path):
    model, contract = lenet
    narrow = tmp_path / "narrow.onnx"
    assert product.call("convert", model, "--precision", "f16", "--output", narrow).returncode == 0
    onnx.checker.check_model(narrow, full_check=True)
    assert examine(narrow, contract, samples=3)["false_claims"] == []
    assert product.check(narrow, "--contract", contract)["verdict"] == "proved"
    assert any(weight.data_type == onnx.TensorProto.FLOAT16 for weight in onnx.load(narrow).graph.initializer)
    image = {"image": np.random.default_rng(0).random((2, 1, 28, 28), np.float32)}
    wide, half = (ReferenceEvaluator(str(path)).run(None, image)[0] for path in (model, narrow))
    np.testing.assert_allclose(half, wide, atol=0.05)
