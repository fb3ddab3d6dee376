"""Graphs that ONNX Runtime's optimiser rewrites, and operators whose kernels are not the standard's formula."""

from typing import Any

import numpy as np
from onnx import helper
from operators.draw import MICROSOFT, Draw, Recipe

PATTERNS: dict[str, Recipe] = {}


def pattern(make: Recipe) -> Recipe:
    PATTERNS[make.__name__] = make
    return make


def scale(d: Draw, dtype: Any = np.float32) -> float:
    """Ordinary, or as far from 1 as the type goes."""
    reach = d.pick(0.5, 4) if dtype == np.float16 else d.pick(0.5, 0.5, 4, 20, 36)
    return d.pick(1, 1, -1) * 10 ** d.random.uniform(-reach, reach)


def real(d: Draw) -> Any:
    return d.pick(np.float32, np.float32, np.float32, np.float16, np.float64)


def numbers(d: Draw, shape: list[int], dtype: Any, size: float | None = None) -> Any:
    """Around zero, on one side of it, or close together."""
    low, high = d.pick((-1, 1), (0, 1), (0.5, 1), (0.999, 1))
    values = d.numbers.uniform(low, high, shape)
    if values.size > 1:
        values.flat[:2] = low, high
    return np.asarray(values * (scale(d, dtype) if size is None else size), dtype)


def given(d: Draw, shape: list[int], dtype: Any) -> str:
    return d.given(numbers(d, shape, dtype))


def fixed(d: Draw, shape: list[int], dtype: Any, size: float | None = None) -> str:
    return d.constant(numbers(d, shape, dtype, size), dtype)


def scaled(d: Draw, x: str, dtype: Any) -> str:
    for _ in range(d.pick(0, 0, 1, 1, 2)):
        x = d.node(d.pick("Mul", "Div"), x, fixed(d, [], dtype))
    return x


def batch_normalised(d: Draw, x: str, channels: int, dtype: Any) -> str:
    variance = d.constant(np.abs(numbers(d, [channels], dtype)), dtype)
    return d.node("BatchNormalization", x, *(fixed(d, [channels], dtype) for _ in "sbm"), variance)


@pattern
def scaled_product(d: Draw) -> None:
    dtype, n = real(d), d.pick(1, 2, 5)
    a, b = scaled(d, given(d, [n, n], dtype), dtype), scaled(d, d.pick(given, fixed)(d, [n, n], dtype), dtype)
    scaled(d, d.node("MatMul", d.node("Transpose", a) if d.chance(0.3) else a, b), dtype)


@pattern
def tamed_product(d: Draw) -> None:
    """Factors whose product is near an end of the type, and a scale that brings it back."""
    size = 10 ** (d.pick(1, -1) * d.random.uniform(17, 25))
    a, b = (d.given(numbers(d, [2, 2], np.float32, size)) for _ in "ab")
    d.node("MatMul", d.node("Mul", a, d.constant(1 / size, np.float32)), b)


@pattern
def integer_product(d: Draw) -> None:
    """Pairs saturate only on x86 without VNNI, or under Valgrind."""
    n, (first, second) = d.pick(2, 3, 8), (d.pick(np.uint8, np.int8) for _ in "ab")
    if d.chance():
        d.node("MatMulInteger", d.given(codes(d, [2, n], first)), d.constant(codes(d, [n, 2], second), second))
    else:
        image, filters = d.given(codes(d, [1, n, 2, 2], first)), d.constant(codes(d, [2, n, 1, 2], second), second)
        d.node("ConvInteger", image, filters)


@pattern
def folded_constants(d: Draw) -> None:
    dtype, channels, filters, is_image = real(d), d.pick(1, 2, 16, 300), d.pick(1, 2, 16), d.chance(0.7)
    if is_image:
        x, weights = given(d, [1, channels, 2, 2], dtype), fixed(d, [filters, channels, 1, d.pick(1, 2)], dtype)
        y, shape = d.node("Conv", x, weights, d.maybe(lambda: fixed(d, [filters], dtype))), [filters, 1, 1]
    else:
        y, shape = d.node("MatMul", given(d, [2, channels], dtype), fixed(d, [channels, filters], dtype)), [filters]
    for _ in range(d.between(1, 3)):
        match d.between(0, 4):
            case 0 | 1:
                y = batch_normalised(d, y, filters, dtype)
            case 2:
                y = d.node("Add", y, given(d, shape, dtype))
            case _:
                y = d.node(d.pick("Add", "Mul"), y, fixed(d, d.pick(shape, []), dtype))
    if d.chance(0.3):
        d.node(d.pick("Relu", "HardSigmoid", "LeakyRelu", "Tanh"), y)


@pattern
def running_statistics(d: Draw) -> None:
    dtype = real(d)
    batch_normalised(d, given(d, [1, 2, 3], dtype), 2, dtype)


@pattern
def normalised(d: Draw) -> None:
    dtype, n, epsilon = real(d), d.pick(2, 3, 7, 16, 100), d.pick(1e-12, 1e-5, 1e-5, 1.0)
    x = d.given(numbers(d, [1, 2, n], dtype, 10 ** d.random.uniform(-2, 4)))
    if d.chance(0.3):
        x = d.node("MatMul", x, d.constant(np.eye(n), dtype))
    gain, shift = d.constant(np.ones(n), dtype), d.constant(np.zeros(n), dtype)
    channels = fixed(d, [2], dtype, 1), fixed(d, [2], dtype, d.pick(0, 1, 1000))
    match d.between(0, 7):
        case 0:
            y = d.node("LayerNormalization", d.pick(x, d.node("Add", x, x)), gain, shift, epsilon=epsilon)
        case 1:
            y = d.node("SkipLayerNormalization", x, x, gain, epsilon=epsilon, domain=MICROSOFT)
        case 2:
            y = d.node("InstanceNormalization", x, *channels, epsilon=epsilon)
        case 3:
            y = d.node("GroupNormalization", x, *channels, num_groups=d.pick(1, 2), epsilon=epsilon)
        case 4:
            y = d.node("MeanVarianceNormalization", x, axes=[2])
        case 5:
            running = [d.constant([0.5, d.pick(1, 2, 3)], dtype) for _ in "mv"]
            y = d.node("BatchNormalization", x, *channels, *running, outputs=3, epsilon=epsilon, training_mode=1)
        case _:
            y = spelled_out(d, x, gain, shift, d.constant(epsilon, dtype), dtype)
    if d.chance(0.4):
        d.node("MatMul", y, d.constant(np.sign(numbers(d, [n, 2], dtype)), dtype))


def spelled_out(d: Draw, x: str, gain: str, shift: str, epsilon: str, dtype: Any) -> str:
    """LayerNorm or RMSNorm as exporters write them, or nearly so."""
    d.opset, centres = 17, d.chance(0.8)
    mean = {"axes": [-1], "keepdims": d.pick(1, 1, 1, 1, 0)}
    centred = d.node("Sub", x, d.node("ReduceMean", x, **mean)) if centres else x
    powers = d.node("Pow", centred, d.constant(d.pick(2, 2, 2, 4), dtype))
    deviation = d.node("Sqrt", d.node("Add", d.node("ReduceMean", powers, **mean), epsilon))
    y = d.node("Mul", d.node("Div", centred, deviation), gain)
    return d.node("Add", y, shift) if centres else y


@pattern
def reciprocal(d: Draw) -> None:
    dtype = d.pick(np.int64, np.int32, np.float32, np.float16)
    x, z = (d.given(np.array([d.between(1, 4), d.between(4, 99)], dtype) * d.pick(1, -1)) for _ in "xz")
    factors = [d.node("Div", d.constant(1, dtype), x), z]
    d.node("Mul", *factors[:: d.pick(1, -1)])


@pattern
def nearly_no_operation(d: Draw) -> None:
    dtype, op = d.pick(np.float64, np.float32), d.pick("Add", "Sub", "Mul", "Div")
    neutral = d.pick(0, 1e-60, 1e-40) if op in ("Add", "Sub") else d.pick(1, 1 + 1e-8, 1 - 1e-8)
    d.node("Neg", d.node(op, d.node("Abs", given(d, [2], dtype)), d.constant(neutral, dtype)))


@pattern
def gelu(d: Draw) -> None:
    dtype = real(d)

    def about(value: float) -> str:
        return d.constant(value * (1 + d.pick(0, 0, 9e-6, -9e-6)), dtype)

    x = given(d, [1, 2], dtype)
    if d.chance():
        x = d.node("Add", x, fixed(d, [2], dtype))
    match d.between(0, 2):
        case 0:
            gate = d.node("Erf", d.node("Div", x, about(2**0.5)))
        case 1:
            cubic = d.node("Add", x, d.node("Mul", d.node("Pow", x, d.constant(3, dtype)), about(0.044715)))
            gate = d.node("Tanh", d.node("Mul", cubic, about((2 / np.pi) ** 0.5)))
        case _:
            d.node("Mul", x, d.node("Sigmoid", d.pick(x, d.node("Mul", x, fixed(d, [], dtype)))))
            return
    gate = d.node("Add", gate, about(1))
    if d.chance():
        d.node("Mul", d.node("Mul", x, gate), about(0.5))
    else:
        d.node("Mul", d.node("Mul", x, about(0.5)), gate)


def code(d: Draw, dtype: Any) -> tuple[str, str]:
    """A scale and a zero point."""
    low = int(np.iinfo(dtype).min)
    size = 10 ** d.pick(d.random.uniform(-3, 1), d.random.uniform(-3, 1), d.random.uniform(-12, 6))
    return d.constant(size * d.pick(*[1] * 9, -1), np.float32), d.constant(
        low + d.pick(0, 128, d.between(0, 255)), dtype
    )


def codes(d: Draw, shape: list[int], dtype: Any) -> Any:
    low, high = sorted(d.pick(0, 255, d.between(0, 255)) + int(np.iinfo(dtype).min) for _ in "lh")
    return d.numbers.integers(low, high + 1, shape).astype(dtype)


@pattern
def quantisers(d: Draw) -> None:
    dtype, x = d.pick(np.uint8, np.int8), d.given(numbers(d, [4], np.float32, 10 ** d.random.uniform(-2, 2)))
    for _ in range(d.between(1, 3)):
        match d.between(0, 5):
            case 0:
                x = d.node("Relu", x)
            case 1:
                x = d.node("Clip", x, fixed(d, [], np.float32, -1), fixed(d, [], np.float32, 6))
            case 2:
                x = d.node("Reshape", x, d.constant([-1]))
        own = code(d, dtype)
        x = d.node("DequantizeLinear", d.node("QuantizeLinear", x, *own), *own)


@pattern
def between_quantisers(d: Draw) -> None:
    dtype, n = d.pick(np.uint8, np.int8), d.pick(2, 4, 32)

    def operand(*shape: int) -> str:
        return d.node("DequantizeLinear", d.given(codes(d, list(shape), dtype)), *code(d, dtype))

    def weights(*shape: int) -> str:
        if d.chance(0.4):
            return d.constant(d.numbers.normal(size=shape) ** 3, np.float32)
        own = d.pick(np.int8, np.int8, np.uint8)
        return d.node("DequantizeLinear", d.constant(codes(d, list(shape), own), own), *code(d, own))

    match d.between(0, 6):
        case 0:
            y = d.node(d.pick("Add", "Mul"), operand(4), operand(4))
        case 1:
            y = d.node(d.pick("Sigmoid", "LeakyRelu", "Softmax", "Transpose", "GlobalAveragePool"), operand(1, 2, n))
        case 2:
            y = d.node(d.pick("AveragePool", "MaxPool"), operand(1, 2, n), kernel_shape=[2])
        case 3:
            y = d.node("Concat", operand(2), operand(2), axis=0)
        case 4:
            y = d.node("Conv", operand(1, n, 2, 2), weights(2, n, 1, 1), d.maybe(lambda: fixed(d, [2], np.float32)))
        case 5:
            y = d.node("Gemm", operand(2, n), weights(n, 2), d.maybe(lambda: fixed(d, [2], np.float32)))
        case _:
            y = d.node("MatMul", operand(2, n), d.pick(weights, operand)(n, 2))
    if d.chance(0.8):
        d.node("QuantizeLinear", d.node("Relu", y) if d.chance(0.2) else y, *code(d, dtype))


@pattern
def quantised_weights(d: Draw) -> None:
    dtype, n = d.pick(np.uint8, np.int8), d.pick(2, 32, 64)
    weights = d.node("DequantizeLinear", d.constant(codes(d, [n, 2], dtype), dtype), *code(d, dtype))
    x = d.node("Mul", given(d, [1, n], np.float32), d.constant(d.numbers.normal(size=n) ** 3, np.float32))
    d.node(d.pick("MatMul", "Gemm"), x, weights)


@pattern
def gathered_range(d: Draw) -> None:
    start, limit = (d.given(np.array(d.between(-3, 4))) for _ in "sl")
    positions = d.node("Range", start, limit, d.constant(d.pick(1, 1, 2, -1)))
    d.node("ReduceSum", d.node("Gather", d.floats(5, low=1), positions))


@pattern
def casts(d: Draw) -> None:
    dtype = d.pick(np.float32, np.float16, np.float64, np.int32, np.int64)
    x = d.node("Abs", d.given((numbers(d, [3], np.float32, d.pick(3, 300, 5000))).astype(dtype)))
    for _ in range(d.between(1, 3)):
        to = d.pick(np.float32, np.float16, np.float64, np.int32, np.int8, np.uint8, np.bool_, dtype)
        x = d.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)))
    d.node("Sqrt", d.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(d.pick(np.float16, np.float32)))))


@pattern
def read_twice(d: Draw) -> None:
    """A `float16` tensor that one node may read rounded, and another not."""
    x = d.node(d.pick("Exp", "Mul", "Sigmoid"), given(d, [1, 3], np.float16))
    if d.nodes[-1].op_type == "Mul":
        d.nodes[-1].input.append(fixed(d, [3], np.float16))
    copy = x
    for _ in range(d.between(0, 3)):
        copy = d.node(d.pick("Transpose", "Flatten"), copy)
    copy = d.node("Reshape", copy, d.constant([1, 3]))
    x, other = d.pick((x, copy), (copy, x))
    zero, one = d.constant(0, np.float16), d.constant(1, np.float16)
    match d.between(0, 2):
        case 0:
            d.node("Sub", x, d.node("ReduceMax", other))
        case 1:
            d.node("Log", d.node("Where", d.node("Greater", other, zero), x, one))
        case _:
            d.node("Div", x, d.node("Max", d.node("ReduceL1", other), fixed(d, [], np.float16)))


@pattern
def padded(d: Draw) -> None:
    x = d.node("Pad", given(d, [1, 1, 4], np.float32), d.constant([0, 0, d.between(0, 2), 0, 0, d.between(0, 2)]))
    window = {"kernel_shape": [3], "strides": [d.between(1, 2)], "pads": d.several(2, 0, 1)}
    match d.between(0, 2):
        case 0:
            d.node("MaxPool", x, ceil_mode=d.flag(), **window)
        case 1:
            d.node("AveragePool", x, count_include_pad=d.flag(), ceil_mode=d.flag(), **window)
        case _:
            d.node("Conv", x, d.weights(1, 1, 3), **window)


@pattern
def spoilt_constant(d: Draw) -> None:
    values = numbers(d, [3], np.float32, 1)
    values[d.between(0, 2)] = d.pick(np.nan, np.inf, -np.inf, -np.inf)
    x, constant = d.floats(3), d.constant(values, np.float32)
    if d.chance(0.3):
        y = d.node("Where", d.node("Less", x, d.constant(0, np.float32)), constant, x)
    else:
        y = d.node(d.pick("Add", "Mul", "Div", "Min", "Max", "MatMul"), x, constant)
    if d.chance(0.7):
        d.node(d.pick("Softmax", "LogSoftmax", "Exp", "Sigmoid", "Relu", "ReduceMax", "Tanh"), y)
