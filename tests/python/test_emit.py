"""The emitted C compiles without warnings, runs clean under sanitizers and agrees with ONNX Runtime."""

import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.typing import NDArray
from oracle import product

CFLAGS = [
    "-std=c99",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-pedantic",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
]

CNN = """(float[batch, 2, height, width] x) => (float[batch, 5] y) {
    a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, w_4x2x3x3, w_4)
    b = Relu(a)
    c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
    d = Conv <auto_pad = "SAME_UPPER", group = 2, strides = [2, 2]> (c, w_4x2x3x3)
    e = GlobalAveragePool(d)
    f = Flatten(e)
    y = Gemm <transB = 1> (f, w_5x4, w_5)
}"""

ATTENTION = """(int64[batch, length] ids) => (float[batch, length, 4] y, int64[batch, length] best) {
    x = Gather(w_9x4, ids)
    keys = Transpose <perm = [0, 2, 1]> (x)
    scores = MatMul(x, keys)
    weights = Softmax(scores)
    mixed = MatMul(weights, x)
    bent = Erf(mixed)
    y = LayerNormalization(bent, w_4)
    best = ArgMax <axis = 2, keepdims = 0> (y)
}"""

VIEWS = """(float[batch, 1, height, width] x)
    => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] same, int64[4] shape, int32[?, ?, ?, ?] rest)
    <int64[8] pads = {0, 0, 2, 1, 0, 0, 1, 2}, int64[1] start = {-1}, int64[1] end = {-99}, int64[1] axis = {3},
     int64[1] step = {-2}, float ten = {10.0}, int32 three = {3}> {
    padded = Pad <mode = "reflect"> (x, pads)
    flipped = Slice(padded, start, end, axis, step)
    both = Concat <axis = 3> (flipped, padded)
    grown = ConvTranspose <strides = [2, 3]> (both, w_1x2x3x3)
    y = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (grown)
    same = Identity(x)
    shape = Shape(y)
    scaled = Mul(x, ten)
    whole = Cast <to = 6> (scaled)
    rest = Mod(whole, three)
}"""

SCATTER = """(float[9, 3] x, int64[length, 3] ids) => (float[9, 3] y) {
    updates = Cast <to = 1> (ids)
    y = ScatterElements <reduction = "add"> (x, ids, updates)
}"""

HOSTILE = """(float["int */ n", 2] "for") => (float[?, 2] "*/ #error ??/") {
    ["*/ #error \\\\"] "*/ #error ??/" = Sigmoid("for")
}"""

CASES = {"cnn": CNN, "attention": ATTENTION, "views": VIEWS, "scatter": SCATTER, "hostile": HOSTILE}


def save(graph: str, folder: Path) -> None:
    """Writes the model and a contract. A name such as w_4x2 is a random weight of that shape."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {graph}')
    rng = np.random.default_rng(1)
    for shape in sorted(set(re.findall(r"\bw_([\dx]+)", graph))):
        weight = rng.uniform(-1, 1, [int(dim) for dim in shape.split("x")]).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"w_{shape}"))
    onnx.save(model, folder / "m.onnx")
    lines = ["[dims]", *(f'"{name}" = [4, 40]' for name in dims_of(model))]
    for value in model.graph.input:
        lines += [f'[inputs."{value.name}"]', "range = [-9, 8]" if value.name == "ids" else "range = [-1.0, 1.0]"]
    (folder / "m.contract.toml").write_text("\n".join(lines))


def dims_of(model: onnx.ModelProto) -> list[str]:
    names = (dim.dim_param for value in model.graph.input for dim in value.type.tensor_type.shape.dim)
    return list(dict.fromkeys(name for name in names if name))


def inputs_for(model: onnx.ModelProto, sizes: dict[str, int]) -> dict[str, NDArray[Any]]:
    rng = np.random.default_rng(2)
    inputs: dict[str, NDArray[Any]] = {}
    for value in model.graph.input:
        shape = [dim.dim_value or sizes[dim.dim_param] for dim in value.type.tensor_type.shape.dim]
        inputs[value.name] = rng.integers(-9, 9, shape) if value.name == "ids" else rng.random(shape, np.float32) - 0.3
    return inputs


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_onnx_runtime(case: str, tmp_path: Path) -> None:
    save(CASES[case], tmp_path)
    compare(tmp_path / "m.onnx", [[4, 4, 4], [5, 13, 10], [40, 6, 7]], tmp_path)


def test_lenet_agrees_with_onnx_runtime(lenet: tuple[Path, Path], tmp_path: Path) -> None:
    compare(lenet[0], [[1, 28, 28], [3, 31, 29]], tmp_path)


def test_check_proves_what_the_emitted_kernels_compute(tmp_path: Path) -> None:
    save(CNN, tmp_path)
    assert product.call("emit", tmp_path / "m.onnx", "--out", tmp_path).returncode == 0
    source = tmp_path / "model.c"
    assert "ensures computes" in source.read_text()
    assert product.check(source)["verdict"] == "proved"


def compare(source: Path, trials: list[list[int]], tmp_path: Path) -> None:
    model = onnx.load(source)
    emitted = product.call("emit", source, "--out", tmp_path)
    assert emitted.returncode == 0, emitted.stderr
    subprocess.run(["cc", *CFLAGS, "model.c", "driver.c", "-lm", "-o", "driver"], cwd=tmp_path, check=True)
    session = onnxruntime.InferenceSession(source)
    for values in trials:
        sizes = dict(zip(dims_of(model), values, strict=False))
        inputs = inputs_for(model, sizes)
        for position, array in enumerate(inputs.values()):
            array.tofile(tmp_path / f"in{position}")
        expected = session.run(None, inputs)
        files = [*sorted(tmp_path.glob("weights_*.bin")), *(tmp_path / f"in{n}" for n in range(len(inputs)))]
        outputs = [tmp_path / f"out{position}" for position in range(len(expected))]
        subprocess.run([tmp_path / "driver", *map(str, sizes.values()), *files, *outputs], check=True)
        for path, array in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(np.fromfile(path, array.dtype), array.ravel(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("(float[n] x) => (int64[1, ?] y) { [find] y = NonZero(x) }", "find"),
        ("(float[n] x) => (float[n] y) { [draw] y = RandomUniformLike(x) }", "random"),
        ("(float16[n] x) => (float16[n] y) { y = Relu(x) }", "no type for float16"),
        ("(float[n] x) => (float[n] y) { [sum] y = Add(x, w_7) }", "`shape` is violated at sum"),
    ],
)
def test_what_cannot_be_written_is_an_error(graph: str, cause: str, tmp_path: Path) -> None:
    save(graph, tmp_path)
    emitted = product.call("emit", tmp_path / "m.onnx", "--out", tmp_path / "c")
    assert (cause in emitted.stderr, (tmp_path / "c").exists()) == (True, False), emitted.stderr
    assert emitted.returncode == (1 if "violated" in cause else 2)


def test_an_open_dim_is_an_error(tmp_path: Path) -> None:
    save(CNN, tmp_path)
    emitted = product.call("emit", tmp_path / "m.onnx", "--dim", "batch=1..", "--out", tmp_path / "c")
    assert (emitted.returncode, "--dim batch=" in emitted.stderr) == (2, True), emitted.stderr
