"""A guarded model keeps what the original holds, and gives ONNX Runtime's results bit for bit."""

import numpy as np
import onnx
import onnxruntime
from oracle import product

DEPTH, WIDTH = 40, 32


def deep_network(rng):
    """Its values stay near 1, and every bound on them leaves float32."""
    layers = " ".join(f"a{k} = MatMul(h{k}, w{k}) s{k} = Sin(a{k}) h{k + 1} = Mul(a{k}, s{k})" for k in range(DEPTH))
    signature = f"g (float[n, {WIDTH}] h0) => (float[n, {WIDTH}] h{DEPTH})"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {signature} {{ {layers} }}')
    for k in range(DEPTH):
        signs = rng.choice([-1, 1], (WIDTH, WIDTH))
        model.graph.initializer.append(onnx.numpy_helper.from_array((signs * 0.3).astype(np.float32), f"w{k}"))
    onnx.helper.set_model_props(model, {"licence": "MIT"})
    model.graph.node[0].doc_string = "the first layer"
    return model


def test_results_metadata_and_external_data_are_kept(tmp_path):
    rng, original, guarded = np.random.default_rng(0), tmp_path / "model.onnx", tmp_path / "out" / "guarded.onnx"
    onnx.save(deep_network(rng), original, save_as_external_data=True, location="weights.bin")
    contract = ("--range", "h0=-1..1")
    assert product.check(original, *contract)["verdict"] == "unknown"
    assert product.call("guard", original, *contract, "--output", guarded).returncode == 0
    assert product.check(guarded, *contract)["verdict"] == "proved"

    onnx.checker.check_model(guarded, full_check=True)
    written = onnx.load(guarded, load_external_data=False)
    assert written.graph.initializer == onnx.load(original, load_external_data=False).graph.initializer
    assert (written.metadata_props[0].value, written.graph.node[0].doc_string) == ("MIT", "the first layer")
    inputs = {"h0": rng.uniform(-1, 1, (8, WIDTH)).astype(np.float32)}
    before, after = (onnxruntime.InferenceSession(path).run(None, inputs)[0] for path in (original, guarded))
    assert before.any() and np.array_equal(before, after)
