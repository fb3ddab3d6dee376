"""Random valid uses of quantised operators, and of those in com.microsoft and ai.onnx.ml."""

import math
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from .draw import MICROSOFT, ML, Draw, recipe
from .standard_recipes import window


def quantisation(d: Draw, dtype: Any = np.uint8, *shape: int) -> tuple[str, str]:
    """A scale and a zero point."""
    zero = d.numbers.integers(100, 140, shape) - (120 if dtype == np.int8 else 0)
    return d.weights(*shape, low=0.02, high=0.1), d.constant(zero, dtype)


def codes(d: Draw, *shape: int) -> str:
    return d.integers(shape, 70, 170, np.uint8)


def coded_weights(d: Draw, *shape: int) -> str:
    # Small enough that kernels which add pairs of products in 16 bits do not saturate.
    return d.constant(d.numbers.integers(-60, 60, shape), np.int8)


@recipe
def quantise(d: Draw) -> None:
    shape = d.shape(2)
    x, axis = d.floats(*shape, low=-9, high=9), d.axis(len(shape))
    block = d.pick(None, None, 2)
    blocks = [(dim + 1) // 2 if k == axis % len(shape) else dim for k, dim in enumerate(shape)]
    parameters = quantisation(d, d.pick(np.uint8, np.int8), *(blocks if block else d.pick([], [shape[axis]])))
    coded = d.node("QuantizeLinear", x, *parameters, axis=axis, block_size=block)
    d.node("DequantizeLinear", coded, *parameters, axis=axis, block_size=block)
    d.node("DynamicQuantizeLinear", x, outputs=3)


@recipe
def quantised_products(d: Draw) -> None:
    d.steps_off = 1
    m, k, n = d.several(3, 1, 5)
    a, b = codes(d, *d.shape(0, 1), m, k), coded_weights(d, k, n)
    (a_scale, a_zero), (b_scale, b_zero) = quantisation(d), quantisation(d, np.int8, *d.pick([], [n]))
    bias = d.maybe(lambda: d.weights(n))
    match d.between(0, 4):
        case 0:
            d.node("MatMulInteger", a, b, a_zero, b_zero)
        case 1:
            d.node("QLinearMatMul", a, a_scale, a_zero, b, b_scale, b_zero, *quantisation(d))
        case 2:
            d.node("MatMulIntegerToFloat", a, b, a_scale, b_scale, a_zero, b_zero, bias, domain=MICROSOFT)
        case 3:
            d.node("DynamicQuantizeMatMul", d.floats(m, k), b, b_scale, b_zero, bias, domain=MICROSOFT)
        case _:
            addend, result = d.constant(d.several(n, -99, 99), np.int32), d.pick(quantisation(d), ())
            d.node("QGemm", codes(d, m, k), a_scale, a_zero, b, b_scale, b_zero, addend, *result, domain=MICROSOFT)


@recipe
def quantised_convolution(d: Draw) -> None:
    d.steps_off = 1
    image, kernel, attributes = window(d)
    x, weights = codes(d, 1, 2, *image), coded_weights(d, 3, 2, *kernel)
    (x_scale, x_zero), scale = quantisation(d), d.weights(*d.pick([], [3]), low=0.001, high=0.01)
    bias, zero = d.maybe(lambda: d.constant(d.several(3, -99, 99), np.int32)), d.constant(0, np.int8)
    d.node("QLinearConv", x, x_scale, x_zero, weights, scale, zero, *quantisation(d), bias, **attributes)
    d.node("ConvInteger", x, d.constant(d.numbers.integers(0, 99, (3, 2, *kernel)), np.uint8), x_zero, **attributes)


@recipe
def quantised_maps(d: Draw) -> None:
    d.steps_off = 1
    shape = d.several(4, 2, 4)
    x, result = (codes(d, *shape), *quantisation(d)), quantisation(d)
    match d.between(0, 5):
        case 0:
            other = codes(d, *d.narrower(shape)), *quantisation(d)
            d.node(d.pick("QLinearAdd", "QLinearMul"), *x, *other, *result, domain=MICROSOFT)
        case 1:
            d.node(d.pick("QLinearSigmoid", "QLinearLeakyRelu"), *x, *result, domain=MICROSOFT)
        case 2:
            d.node("QLinearGlobalAveragePool", *x, *result, channels_last=d.flag(), domain=MICROSOFT)
        case 3:
            d.node("QLinearAveragePool", *x, *result, kernel_shape=[2, 2], channels_last=d.flag(), domain=MICROSOFT)
        case 4:
            d.node("QLinearConcat", *result, *x, codes(d, *shape), *quantisation(d), axis=d.axis(4), domain=MICROSOFT)
        case _:
            unit = d.constant(1 / 256, np.float32), d.constant(0, np.uint8)
            d.node("QLinearSoftmax", *x, *unit, axis=d.axis(4), opset=d.pick(11, 13), domain=MICROSOFT)


@recipe
def blockwise_product(d: Draw) -> None:
    k, n, bits = d.between(10, 50), d.between(1, 4), d.pick(4, 8)
    blocks = -(-k // 16)
    packed = d.constant(d.numbers.integers(0, 256, (n, blocks, 2 * bits)), np.uint8)
    zeros = d.maybe(lambda: d.constant(d.numbers.integers(0, 256, (n, -(-blocks * bits // 8))), np.uint8))
    inputs = d.floats(*d.shape(1, 2), k), packed, d.weights(n, blocks, low=0, high=0.1), zeros
    d.node("MatMulNBits", *inputs, K=k, N=n, bits=bits, block_size=16, domain=MICROSOFT)


@recipe
def quantised_table(d: Draw) -> None:
    code = d.pick(TensorProto.UINT8, TensorProto.UINT8, TensorProto.INT4, TensorProto.UINT4, TensorProto.FLOAT8E4M3FN)
    dtype, is_packed = helper.tensor_dtype_to_np_dtype(code), code == TensorProto.UINT8
    bits, shape = d.pick(2, 4, 8) if is_packed else 4, d.shape(2, 3)
    axis, along = (0, -1) if is_packed else (d.axis(len(shape)), d.axis(len(shape)))
    shape[along] = d.pick(3, 16, 20)
    in_byte, blocks = 8 // bits if is_packed else 1, list(shape)
    blocks[along] = math.ceil(shape[along] * in_byte / 16)
    zeros = list(blocks)
    zeros[along] = math.ceil(blocks[along] / in_byte)
    table, zero = (d.numbers.integers(0, 256 if is_packed else 8, own) for own in (shape, zeros))
    # Some of the indices lie outside the table.
    inputs = [d.constant(table, dtype), d.integers(d.shape(0, 2), -6, 6), d.weights(*blocks)]
    inputs.append(d.maybe(lambda: d.constant(zero, dtype)) if code != TensorProto.FLOAT8E4M3FN else "")
    d.node(
        "GatherBlockQuantized",
        *inputs,
        bits=bits,
        block_size=16,
        gather_axis=axis,
        quantize_axis=along,
        domain=MICROSOFT,
    )


@recipe
def fused(d: Draw) -> None:
    batch, length, width = d.several(3, 2, 5)
    x, vector = d.floats(batch, length, width), d.weights(width)
    match d.between(0, 6):
        case 0:
            d.node(d.pick("BiasGelu", "FastGelu"), x, vector, domain=MICROSOFT)
            d.node(d.pick("Gelu", "QuickGelu"), x, domain=MICROSOFT)
        case 1:
            skip = d.floats(*d.pick([batch], [1], []), length, width)
            op, extras = d.pick(("SkipLayerNormalization", 2), ("SkipSimplifiedLayerNormalization", 1))
            shifts = [d.maybe(lambda: d.weights(width)) for _ in range(extras)]
            d.node(op, x, skip, vector, *shifts, outputs=4, epsilon=1e-3, domain=MICROSOFT)
        case 2:
            words, segments, mask = (d.integers([batch, length], 0, most, np.int32) for most in (6, 1, 1))
            tables = [d.weights(rows, width) for rows in (7, 5, 2)]
            inputs = words, segments, *tables, vector, d.weights(width), d.pick(mask, "")
            d.node("EmbedLayerNormalization", *inputs, outputs=3, epsilon=1e-3, domain=MICROSOFT)
        case 3:
            name, values = d.pick(("Relu", None), ("Clip", [0.0, 1.0]), ("LeakyRelu", [0.3]), ("Tanh", None))
            d.node("FusedConv", x, d.weights(2, length, 2), activation=name, activation_params=values, domain=MICROSOFT)
        case 4:
            flags = {name: d.flag() for name in ("transA", "transB", "transBatchA", "transBatchB")}
            d.node("FusedMatMul", d.floats(3, 3, 3), d.floats(3, 3, 3), alpha=0.5, domain=MICROSOFT, **flags)
        case 5:
            d.node(
                "FusedGemm", d.floats(2, width), d.weights(width, width), vector, activation="Relu", domain=MICROSOFT
            )
        case _:
            d.node("SimplifiedLayerNormalization", x, vector, axis=-1)


def padding_mask(d: Draw, batch: int, length: int, total: int) -> str:
    shape, most = d.pick(([batch], total), ([batch, total], 1), ([batch, length, total], 1))
    # The first key is always a token: among masked keys alone, rounding decides.
    values = d.numbers.integers(len(shape) == 1, most + 1, shape)
    values[..., 0] = np.maximum(values[..., 0], 1)
    return d.maybe(lambda: d.given(values.astype(np.int32)))


@recipe
def fused_attention(d: Draw) -> None:
    (batch, length, heads), past = d.several(3, 1, 3), d.between(0, 2)
    width, total = 4 * heads, past + length
    mask, bias = (
        padding_mask(d, batch, length, total),
        d.maybe(lambda: d.floats(d.pick(1, batch), heads, length, total)),
    )
    attributes: dict[str, Any] = {"num_heads": heads, "unidirectional": d.flag(), "domain": MICROSOFT}
    if d.chance():
        cache = d.floats(2, batch, heads, past, 4) if past else ""
        inputs = d.floats(batch, length, 5), d.weights(5, 3 * width), d.weights(3 * width), mask, cache
        d.node("Attention", *inputs, "" if past else bias, outputs=2 if past else 1, **attributes)
    else:
        operands = [d.floats(batch, length, width) for _ in "qkv"]
        caches = [d.floats(batch, heads, past, 4) for _ in "kv" if past]
        shift = d.maybe(lambda: d.weights(3 * width))
        d.node("MultiHeadAttention", *operands, shift, mask, bias, *caches, outputs=3 if past else 1, **attributes)


@recipe
def grouped_attention(d: Draw) -> None:
    (shared, sharing, length), past, rotates = d.several(3, 1, 3), d.between(0, 3), d.flag()
    batch, widths = 1 if past and length > 1 else 2, [16 * shared * sharing, 16 * shared, 16 * shared]
    inputs = (
        [d.floats(batch, length, n) for n in widths] if d.chance() else [d.floats(batch, length, sum(widths)), "", ""]
    )
    inputs += [d.floats(batch, shared, past, 16) for _ in "kv"]
    inputs += [d.given(np.full(batch, past + length - 1, np.int32)), d.constant(past + length, np.int32)]
    inputs += [d.weights(8, 8) for _ in "cs" if rotates]
    attributes = {"do_rotary": rotates, "rotary_interleaved": d.flag(), "local_window_size": d.pick(-1, 2)}
    heads = {"num_heads": shared * sharing, "kv_num_heads": shared, "smooth_softmax": d.flag()}
    d.node("GroupQueryAttention", *inputs, outputs=3, domain=MICROSOFT, **heads, **attributes)


@recipe
def rotary_positions(d: Draw) -> None:
    batch, length, heads = d.several(3, 1, 3)
    x = d.floats(*d.pick([batch, length, heads * 4], [batch, heads, length, 4]))
    positions = d.integers(d.pick([1], [batch, length]), 0, 3)
    d.node("RotaryEmbedding", x, positions, d.weights(8, 2), d.weights(8, 2), interleaved=d.flag(), domain=MICROSOFT)


def reals(d: Draw, count: int, low: float = -1) -> list[float]:
    return [d.random.uniform(low, 1) for _ in range(count)]


@recipe
def features(d: Draw) -> None:
    x = d.node("Scaler", d.floats(d.between(1, 3), 4), offset=reals(d, 4), scale=reals(d, 4), domain=ML)
    d.node("Normalizer", x, norm=d.pick("MAX", "L1", "L2"), domain=ML)
    bits = d.node("Binarizer", x, threshold=0.2, domain=ML)
    d.node("Imputer", bits, imputed_value_floats=reals(d, d.pick(1, 4)), domain=ML)
    d.node("ArrayFeatureExtractor", x, d.integers([2], 0, 3), domain=ML)
    d.node("FeatureVectorizer", x, bits, inputdimensions=[4, d.between(3, 5)], domain=ML)
    labels = d.integers(d.shape(1, 2), 0, 4)
    d.node("OneHotEncoder", labels, cats_int64s=[3, 0, 1], domain=ML)
    d.node("LabelEncoder", labels, keys_int64s=[1, 2], values_floats=reals(d, 2), default_float=7.0, domain=ML)


@recipe
def linear_models(d: Draw) -> None:
    x, rows = d.floats(d.between(1, 3), 4), d.between(1, 3)
    transform = d.pick("NONE", "LOGISTIC", "SOFTMAX")
    line: dict[str, Any] = {"coefficients": reals(d, 4 * rows), "intercepts": reals(d, rows), "domain": ML}
    kernel: dict[str, Any] = {"kernel_type": d.pick("RBF", "POLY", "SIGMOID"), "kernel_params": [0.5, 1.0, 2.0]}
    match d.between(0, 3):
        case 0:
            d.node("LinearRegressor", x, targets=rows, **line)
        case 1:
            labels = list(range(5, 5 + max(rows, 2)))
            d.node("LinearClassifier", x, outputs=2, classlabels_ints=labels, post_transform=transform, **line)
        case 2:
            kernel.update(n_supports=3, support_vectors=reals(d, 12), coefficients=reals(d, 3), rho=reals(d, 1))
            d.node("SVMRegressor", x, domain=ML, **kernel)
        case _:
            classes = d.between(2, 3)
            kernel.update(support_vectors=reals(d, 8 * classes), coefficients=reals(d, 2 * classes * (classes - 1)))
            kernel.update(vectors_per_class=[2] * classes, rho=reals(d, classes * (classes - 1) // 2))
            d.node("SVMClassifier", x, outputs=2, classlabels_ints=list(range(classes)), domain=ML, **kernel)


@recipe
def trees(d: Draw) -> None:
    count, targets, is_classifier = d.between(1, 3), d.between(1, 3), d.chance()
    # With two classes, exporters give weights to one alone.
    targets += is_classifier and targets == 2
    # Each tree is a root, two branches and four leaves.
    nodes = [(tree, node) for tree in range(count) for node in range(7)]
    gifts = [(tree, node, target) for tree, node in nodes if node > 2 for target in range(targets)]
    prefix = "class" if is_classifier else "target"
    attributes: dict[str, Any] = {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [node for _, node in nodes],
        "nodes_featureids": [d.between(0, 3) if node < 3 else 0 for _, node in nodes],
        "nodes_values": reals(d, len(nodes)),
        "nodes_modes": [d.pick("BRANCH_LEQ", "BRANCH_GT") if node < 3 else "LEAF" for _, node in nodes],
        "nodes_truenodeids": [2 * node + 1 if node < 3 else 0 for _, node in nodes],
        "nodes_falsenodeids": [2 * node + 2 if node < 3 else 0 for _, node in nodes],
        f"{prefix}_treeids": [gift[0] for gift in gifts],
        f"{prefix}_nodeids": [gift[1] for gift in gifts],
        f"{prefix}_ids": [gift[2] for gift in gifts],
        f"{prefix}_weights": reals(d, len(gifts), d.pick(-1, 0)),
        "base_values": d.pick(None, reals(d, targets)),
        "post_transform": d.pick("NONE", "LOGISTIC", "SOFTMAX"),
    }
    x = d.floats(d.between(1, 4), 4)
    if is_classifier:
        labels = list(range(max(targets, 2)))
        d.node("TreeEnsembleClassifier", x, outputs=2, classlabels_int64s=labels, domain=ML, **attributes)
    else:
        aggregate = d.pick("SUM", "AVERAGE", "MIN", "MAX")
        d.node("TreeEnsembleRegressor", x, n_targets=targets, aggregate_function=aggregate, domain=ML, **attributes)
