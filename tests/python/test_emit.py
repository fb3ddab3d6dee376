"""The emitted C compiles without warnings, runs clean under sanitizers and agrees with ONNX Runtime and `run`."""

import re
import shutil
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

# Each product overflows float16 but their sum does not. The table has the ties and the ends of both formats.
HALVES = """(float16[batch, 6] x) => (float16[batch, 3] y, float16[batch, 1] sum, float[12] half, float[12] brain)
    <float[6, 1] signs = {60000, -60000, 60000, -60000, 60000, -60000}, float16 two = {16384},
     double[12] table = {1.00048828125, 1.000488281250001, 1.00146484375, 1.003906250000001, 65519.9, -65504, 6.1e-5,
                         2.98023223876953125e-8, 2.9802323e-8, -1.7e-7, -0.0, 1e-40}> {
    weights = Cast <to = 10> (w_6x3)
    product = MatMul(x, weights)
    y = Softmax(product)
    twos = Max(x, two)
    large = Cast <to = 10> (signs)
    sum = MatMul(twos, large)
    rounded = Cast <to = 10> (table)
    half = Cast <to = 1> (rounded)
    shortened = Cast <to = 16> (table)
    brain = Cast <to = 1> (shortened)
}"""

INT8 = """(float[batch, 1, 6, 6] x) => (int8[batch, 2, 2, 2] y, int8[batch, 8] z)
    <float step = {0.0078125}, float coarse = {0.03125}, float[2] steps = {0.0078125, 0.00390625}, int8 zero = {-3},
     int8[2] zeros = {0, 0}, int32[2] bias = {900, -700},
     int8[2, 1, 3, 3] filters = {127, -128, 5, 60, -7, 99, 31, 0, -64, 12, 127, 127, -90, 45, 3, -1, 88, -128}> {
    codes = QuantizeLinear(x, step, zero)
    linear = QLinearConv(codes, step, zero, filters, steps, zeros, coarse, zero, bias)
    y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (linear)
    image = DequantizeLinear(codes, step, zero)
    weights = DequantizeLinear <axis = 0> (filters, steps, zeros)
    sums = Conv <strides = [2, 2]> (image, weights)
    active = Relu(sums)
    small = QuantizeLinear(active, coarse, zero)
    wide = DequantizeLinear(small, coarse, zero)
    rows = Flatten(wide)
    z = QuantizeLinear(rows, step, zero)
}"""

SELECTED = """(float[batch, 5] x, int64[1] k)
    => (int64[2, ?] where, float[?] kept, float[batch, ?] best, int64[batch, ?] worst)
    <int64[1] flat = {-1}, float zero = {0.0}> {
    mask = Greater(x, zero)
    where = NonZero(mask)
    condition = Reshape(mask, flat)
    kept = Compress(x, condition)
    best, positions = TopK(x, k)
    smooth = Sigmoid(x)
    tied = Round(smooth)
    least, worst = TopK <largest = 0> (tied, k)
}"""

RANGES = {"ids": "[-9, 8]", "k": "[1, 4]"}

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
        lines += [f'[inputs."{value.name}"]', f"range = {RANGES.get(value.name, '[-1.0, 1.0]')}"]
    (folder / "m.contract.toml").write_text("\n".join(lines))


def dims_of(model: onnx.ModelProto) -> list[str]:
    names = (dim.dim_param for value in model.graph.input for dim in value.type.tensor_type.shape.dim)
    return list(dict.fromkeys(name for name in names if name))


def inputs_for(model: onnx.ModelProto, sizes: dict[str, int]) -> dict[str, NDArray[Any]]:
    rng = np.random.default_rng(2)
    inputs: dict[str, NDArray[Any]] = {}
    for value in model.graph.input:
        shape = [dim.dim_value or sizes[dim.dim_param] for dim in value.type.tensor_type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        whole = {"ids": (-9, 9), "k": (2, 5)}.get(value.name)
        inputs[value.name] = (rng.integers(*whole, shape) if whole else rng.random(shape) - 0.3).astype(dtype)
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


def build(folder: Path, compiler: str = "cc") -> None:
    subprocess.run([compiler, *CFLAGS, *folder.glob("*.c"), "-lm", "-o", "driver"], cwd=folder, check=True)


def drive(folder: Path, sizes: dict[str, int], inputs: dict[str, NDArray[Any]], outputs: int):
    """Runs the driver, which leaves out0, out1 and so on."""
    for position, array in enumerate(inputs.values()):
        array.tofile(folder / f"in{position}")
    usage = subprocess.run([folder / "driver"], capture_output=True, text=True).stderr
    files = [*re.findall(r"weights_\w+\.bin", usage), *(f"in{n}" for n in range(len(inputs)))]
    words = [*map(str, sizes.values()), *files, *(f"out{n}" for n in range(outputs))]
    return subprocess.run([folder / "driver", *words], cwd=folder, capture_output=True, text=True)


def compare(source: Path, trials: list[list[int]], tmp_path: Path) -> None:
    model = onnx.load(source)
    emitted = product.call("emit", source, "--out", tmp_path)
    assert emitted.returncode == 0, emitted.stderr
    build(tmp_path)
    session = onnxruntime.InferenceSession(source)
    for values in trials:
        sizes = dict(zip(dims_of(model), values, strict=False))
        inputs = inputs_for(model, sizes)
        expected = session.run(None, inputs)
        driven = drive(tmp_path, sizes, inputs, len(expected))
        assert driven.returncode == 0, driven.stderr
        for position, array in enumerate(expected):
            got = np.fromfile(tmp_path / f"out{position}", array.dtype)
            np.testing.assert_allclose(got, array.ravel(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("graph", [HALVES, INT8, SELECTED], ids=["halves", "int8", "selected"])
def test_c_for_a_microcontroller_is_proved_and_agrees_with_run(graph: str, tmp_path: Path) -> None:
    save(graph, tmp_path)
    source, sizes = tmp_path / "m.onnx", {"batch": 5}
    emitted = product.call("emit", source, "--out", tmp_path, "--static", "--abi", "ilp32")
    assert emitted.returncode == 0, emitted.stderr
    assert product.check(tmp_path / "model.c", "--abi", "ilp32")["verdict"] == "proved"
    assert not any("alloc" in path.read_text() for path in tmp_path.glob("*.c"))
    if shutil.which("clang"):
        subprocess.run(["clang", *CFLAGS, "-fsyntax-only", *tmp_path.glob("*.c")], check=True)
    build(tmp_path)
    model = onnx.load(source)
    inputs = inputs_for(model, sizes)
    np.savez(tmp_path / "in.npz", **inputs)
    ran = product.call("run", source, "--runtime", "standard", "--inputs", tmp_path / "in.npz", "--outputs", tmp_path)
    driven = drive(tmp_path, sizes, inputs, len(model.graph.output))
    assert (ran.returncode, driven.returncode) == (0, 0), ran.stderr + driven.stderr
    for position, output in enumerate(model.graph.output):
        expected = onnx.numpy_helper.to_array(onnx.load_tensor(tmp_path / f"output_{position}.pb"))
        assert (tmp_path / f"out{position}").read_bytes() == expected.tobytes(), output.name
        shape = [int(dim) for dim in re.findall(rf"shape_{output.name}\[\d\] = (\d+)", driven.stdout)]
        assert shape == (list(expected.shape) if graph == SELECTED else [])


def test_a_long_model_runs_in_parts_that_are_proved(tmp_path: Path) -> None:
    steps = [f"t{n + 1} = {'Compress(t13, mask)' if n == 13 else f'Neg(t{n})'}" for n in range(28)]
    save(f"(float[n] t0) => (float[?] t28) {{ mask = Less(t0, w_1) {' '.join(steps)} }}", tmp_path)
    compare(tmp_path / "m.onnx", [[9]], tmp_path)
    assert "model_part_1" in (tmp_path / "model.c").read_text()
    assert product.check(tmp_path / "model.c", "--abi", "ilp32")["verdict"] == "proved"


def test_an_int8_model_keeps_no_wide_tensor(tmp_path: Path) -> None:
    save(INT8, tmp_path)
    assert product.call("emit", tmp_path / "m.onnx", "--out", tmp_path).returncode == 0
    assert re.findall(r"#define MODEL_ARENA_(\w+)", (tmp_path / "model.h").read_text()) == ["INT8"]


def test_a_size_beyond_its_bound_ends_the_run(tmp_path: Path) -> None:
    save(SELECTED, tmp_path)
    assert product.call("emit", tmp_path / "m.onnx", "--out", tmp_path, "--max-data-size", "7").returncode == 0
    assert "#define MODEL_OUT_KEPT 7\n" in (tmp_path / "model.h").read_text()
    build(tmp_path)
    for positive, k, is_refused in [(0, 1, False), (7, 4, False), (8, 4, True), (7, 5, True), (7, -(2**63), True)]:
        inputs = {"x": (np.arange(20) < positive).astype(np.float32), "k": np.array([k], np.int64)}
        driven = drive(tmp_path, {"batch": 4}, inputs, 4)
        assert (driven.returncode, "out of bounds" in driven.stderr) == (2 * is_refused, is_refused), driven.stderr


@pytest.mark.parametrize(
    ("options", "target", "status", "cause"),
    [
        (["--abi", "ilp32", "--dim", "batch=1..40000"], "", 2, "does not fit in the 2 GiB of a 32-bit target"),
        (["--static", "--dim", "batch=1..400000"], "", 2, "does not fit in the 2 GiB of static memory"),
        ([], "memory = 1000", 2, "but `[target] memory` is 1000"),
        (["--timeout", "0"], "", 3, "the time ran out"),
    ],
)
def test_nothing_is_written_past_a_limit(options, target: str, status: int, cause: str, tmp_path: Path) -> None:
    save(CNN, tmp_path)
    contract = tmp_path / "m.contract.toml"
    contract.write_text(f"{contract.read_text()}\n[target]\n{target}")
    emitted = product.call("emit", tmp_path / "m.onnx", "--dim", "width=4..200", *options, "--out", tmp_path / "c")
    assert (emitted.returncode, cause in emitted.stderr, (tmp_path / "c").exists()) == (status, True, False)


def test_no_file_is_replaced_unless_all_are(tmp_path: Path) -> None:
    save(CNN, tmp_path)
    out = tmp_path / "c"
    (out / "weights_float32.bin").mkdir(parents=True)
    (out / "model.c").write_text("old")
    assert product.call("emit", tmp_path / "m.onnx", "--out", out).returncode == 2
    assert sorted(path.name for path in out.iterdir()) == ["model.c", "weights_float32.bin"]
    assert (out / "model.c").read_text() == "old"


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("(float[n] x) => (float[?] y) { [find] y = Unique(x) }", "find"),
        ("(float[n] x) => (float[n] y) { [draw] y = RandomUniformLike(x) }", "random"),
        ("(float[n] x) => (float8e4m3fn[n] y) { y = Cast <to = 17> (x) }", "no type for float8"),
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
