"""Random valid uses of the default domain's operators."""

import math
from typing import Any

import numpy as np
import onnx.parser

from .draw import Draw, recipe

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf
IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh
ThresholdedRelu"""
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


@recipe
def unary(d: Draw) -> None:
    reach = d.pick(0.9, 3, 30)
    d.node(d.pick(*UNARY.split()), d.floats(*d.shape(0), low=d.pick(-reach, 0.1), high=reach))


@recipe
def binary(d: Draw) -> None:
    shape = d.shape()
    op = d.pick("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "Mean", "Less", "GreaterOrEqual", "PRelu")
    d.node(op, d.floats(*(shape if op == "PRelu" else d.narrower(shape))), d.floats(*d.narrower(shape)))


@recipe
def integer(d: Draw) -> None:
    shape, op = d.shape(), d.pick("Add", "Sub", "Mul", "Div", "Mod", "BitwiseAnd", "BitwiseXor", "Equal", "Max")
    second = d.integers(d.narrower(shape), *d.pick((1, 9), (-9, -1)), np.int32)
    result = d.node(op, d.integers(shape, -99, 99, np.int32), second, fmod=d.flag() if op == "Mod" else None)
    d.node("Cast", result, to=d.pick(1, 2, 3, 7, 9, 10))


@recipe
def choose(d: Draw) -> None:
    shape = d.shape()
    x = d.node("Where", d.integers(d.narrower(shape), 0, 1, bool), d.floats(*d.narrower(shape)), d.floats(*shape))
    d.node("Clip", x, d.maybe(d.weights), d.maybe(d.weights))


@recipe
def reshape(d: Draw) -> None:
    shape = d.shape()
    cut = d.between(0, len(shape))
    target = [d.pick(dim, 0) for dim in shape[:cut]] + [d.pick(-1, math.prod(shape[cut:]))]
    x = d.node("Reshape", d.floats(*shape), d.constant(target))
    x = d.node("Flatten", x, axis=d.between(-len(target), len(target)))
    axes = d.axes(3)[:1]
    d.node("Squeeze", d.node("Unsqueeze", x, d.constant(axes)), d.maybe(lambda: d.constant(axes)))


@recipe
def slices(d: Draw) -> None:
    shape = d.shape()
    axes = d.axes(len(shape))
    starts, ends = ([d.pick(d.between(-7, 7), d.between(-7, 7), 2**63 - 1, -(2**63)) for _ in axes] for _ in "se")
    steps = [d.pick(1, 1, 2, 3, -1, -2) for _ in axes]
    d.node("Slice", d.floats(*shape), *map(d.constant, (starts, ends, axes, steps)))


@recipe
def join_and_split(d: Draw) -> None:
    shape = d.shape()
    axis, lengths = d.axis(len(shape)), d.several(d.between(1, 3), 0, 4)
    parts = [d.floats(*[n if k == axis % len(shape) else dim for k, dim in enumerate(shape)]) for n in lengths]
    whole = d.node("Concat", *parts, axis=axis)
    if sum(lengths) > 4 and d.chance():
        count = d.between(1, 3)
        d.node("Split", whole, outputs=count, axis=axis, num_outputs=count)
    else:
        d.node("Split", whole, d.constant(lengths[::-1]), outputs=len(lengths), axis=axis)


@recipe
def pad(d: Draw) -> None:
    shape, mode = d.several(d.between(1, 3), 4, 6), d.pick("constant", "reflect", "edge", "wrap")
    axes = d.axes(len(shape))
    pads = d.constant(d.several(2 * len(axes), -1, 2))
    d.node("Pad", d.floats(*shape), pads, d.maybe(d.weights), d.constant(axes), mode=mode)


@recipe
def rearrange(d: Draw) -> None:
    shape = d.shape(2)
    x, rank = d.floats(*shape), len(shape)
    d.node("Transpose", x, perm=d.random.sample(range(rank), rank))
    d.node("Tile", x, d.constant(d.several(rank, 0, 2)))
    d.node("Expand", d.floats(*d.narrower(shape)), d.constant(d.narrower(shape)))
    d.node("Trilu", x, d.maybe(lambda: d.constant(d.between(-3, 3))), upper=d.flag())
    d.node("CenterCropPad", x, d.constant(d.several(rank, 1, 6)))


@recipe
def blocks(d: Draw) -> None:
    block = d.between(1, 3)
    x = d.floats(2, block * block * d.between(1, 2), d.between(1, 3), d.between(1, 3))
    d.node("SpaceToDepth", d.node("DepthToSpace", x, blocksize=block, mode=d.pick("DCR", "CRD")), blocksize=block)


@recipe
def generate(d: Draw) -> None:
    x = d.floats(*d.shape(2, 2))
    d.node("ConstantOfShape", d.node("Shape", x, start=d.between(-3, 2), end=d.between(-3, 3)))
    steps = d.node("Range", d.constant(d.between(-4, 30)), d.node("Size", x), d.constant(d.pick(1, 2, -3)))
    d.node("OneHot", d.integers(d.shape(1, 2), -6, 6), d.constant(d.between(1, 5)), d.weights(2), axis=d.axis(2))
    d.node("EyeLike", x, k=d.between(-2, 2))
    d.node("Range", d.weights(), d.weights(low=2, high=5), d.weights(low=0.3))
    d.node("Neg", steps)


@recipe
def reduce(d: Draw) -> None:
    shape, op = d.shape(), "Reduce" + d.pick(*REDUCTIONS)
    x, axes = d.floats(*shape, low=0.1 if op == "ReduceLogSum" else -2), d.axes(len(shape))
    if d.chance():
        d.opset = 11
        d.node(op, x, axes=d.pick(axes, None), keepdims=d.flag())
    else:
        d.node(op, x, d.maybe(lambda: d.constant(axes)), keepdims=d.flag(), noop_with_empty_axes=d.flag())


@recipe
def along_axis(d: Draw) -> None:
    shape = d.shape()
    x, axis = d.floats(*shape), d.axis(len(shape))
    d.opset = d.pick(12, 21)
    d.node(d.pick("ArgMax", "ArgMin"), d.node("Round", x), axis=axis, keepdims=d.flag(), select_last_index=d.flag())
    d.node("CumSum", x, d.constant(axis), exclusive=d.flag(), reverse=d.flag())
    d.node(d.pick("Softmax", "LogSoftmax", "Hardmax", "LpNormalization"), x, axis=axis)


@recipe
def normalise(d: Draw) -> None:
    shape = [d.between(1, 3), 4, *d.several(d.between(1, 2), 2, 5)]
    x, axis = d.floats(*shape), d.axis(len(shape))
    scale, bias = d.weights(4), d.weights(4)
    match d.between(0, 5):
        case 0:
            shift = d.maybe(lambda: d.weights(*shape[axis:]))
            d.node("LayerNormalization", x, d.weights(*shape[axis:]), shift, axis=axis, outputs=d.pick(1, 3))
        case 1:
            d.opset = 23
            d.node("RMSNormalization", x, d.weights(*shape[axis:]), axis=axis)
        case 2:
            d.node("InstanceNormalization", x, scale, bias)
        case 3:
            d.node("GroupNormalization", x, scale, bias, num_groups=d.pick(1, 2, 4), epsilon=1e-2)
        case 4:
            d.node("BatchNormalization", x, scale, bias, d.weights(4), d.weights(4, low=0.1))
        case _:
            d.node("LRN", d.floats(2, 5, 2, 3), size=d.pick(1, 3, 5), alpha=0.5)


def window(d: Draw, dilates: bool = True) -> tuple[list[int], list[int], dict[str, Any]]:
    """An image in which a kernel fits, the kernel, and the attributes."""
    rank = d.pick(1, 2, 2, 3)
    kernel, attributes = d.several(rank, 1, 3), dict[str, Any](strides=d.several(rank, 1, 3))
    if d.chance(0.3):
        attributes["auto_pad"] = d.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        attributes["strides"] = [d.between(1, size) for size in kernel]
    else:
        attributes["pads"] = [d.between(0, size - 1) for size in kernel * 2]
        attributes["dilations"] = d.several(rank, 1, 2) if dilates else None
    return [2 * size - 1 + d.between(0, 4) for size in kernel], kernel, attributes


@recipe
def convolution(d: Draw) -> None:
    (image, kernel, attributes), (groups, members, filters) = window(d), d.several(3, 1, 3)
    x, weights = d.floats(d.between(1, 2), groups * members, *image), d.weights(groups * filters, members, *kernel)
    d.node("Conv", x, weights, d.maybe(lambda: d.weights(groups * filters)), group=groups, **attributes)


@recipe
def transposed_convolution(d: Draw) -> None:
    (image, kernel, attributes), (groups, members, filters) = window(d), d.several(3, 1, 2)
    x, weights = d.floats(1, groups * members, *image), d.weights(groups * members, filters, *kernel)
    extra = [d.between(0, stride - 1) for stride in attributes["strides"]]
    bias = d.maybe(lambda: d.weights(groups * filters))
    d.node("ConvTranspose", x, weights, bias, group=groups, output_padding=d.pick(extra, None), **attributes)


@recipe
def pool(d: Draw) -> None:
    (image, kernel, attributes), op = window(d), d.pick("MaxPool", "AveragePool", "LpPool")
    x = d.floats(d.between(1, 2), d.between(1, 3), *image)
    if "pads" in attributes:
        attributes["ceil_mode"] = d.flag()
    if op == "AveragePool":
        attributes["count_include_pad"] = d.flag()
    if op == "MaxPool":
        attributes.update(storage_order=d.flag(), outputs=d.between(1, 2))
    d.node(op, x, kernel_shape=kernel, **attributes)
    d.node(d.pick("GlobalMaxPool", "GlobalAveragePool"), x)


@recipe
def products(d: Draw) -> None:
    batch, (m, k, n) = d.shape(0, 2), d.several(3, 1, 5)
    a, b = d.pick([*d.narrower(batch), m, k], [k]), d.pick([*d.narrower(batch), k, n], [k, n], [k])
    d.node("MatMul", d.floats(*a), d.pick(d.floats, d.weights)(*b))
    flip_a, flip_b = d.flag(), d.flag()
    left, right = d.floats(*[m, k][:: 1 - 2 * flip_a]), d.weights(*[k, n][:: 1 - 2 * flip_b])
    addend = d.maybe(lambda: d.weights(*d.narrower([m, n])))
    d.node("Gemm", left, right, addend, transA=flip_a, transB=flip_b, alpha=d.pick(1.0, 0.5), beta=d.pick(1.0, -2.0))


@recipe
def einsum(d: Draw) -> None:
    sizes = dict(zip("ijk.", d.several(4, 1, 4), strict=True))
    equation = d.pick("ij,jk->ik", "ij,jk", "ii->i", ".ij,.kj->.ik", "ijk->kj", "i,j,k->ik", "i.,i.->.", "ji")
    operands = [d.floats(*(sizes[label] for label in term)) for term in equation.split("->")[0].split(",")]
    d.node("Einsum", *operands, equation=equation.replace(".", "..."))


@recipe
def gather(d: Draw) -> None:
    shape = d.shape()
    x, axis = d.floats(*shape), d.axis(len(shape))
    match d.between(0, 2):
        case 0:
            d.node("Gather", x, d.integers(d.shape(0, 2), -shape[axis], shape[axis] - 1), axis=axis)
        case 1:
            indices = d.integers([d.between(1, dim) for dim in shape], -shape[axis], shape[axis] - 1)
            d.node("GatherElements", x, indices, axis=axis)
        case _:
            batch = d.between(0, len(shape) - 1)
            tuples = [*shape[:batch], 2, d.between(1, len(shape) - batch)]
            d.node("GatherND", x, d.integers(tuples, -min(shape), min(shape) - 1), batch_dims=batch)


@recipe
def scatter(d: Draw) -> None:
    shape, reduction = d.shape(), d.pick("add", "mul", "max", "min")
    x, axis = d.floats(*shape), d.axis(len(shape))
    if d.chance():
        part = [d.between(1, dim) for dim in shape]
        indices = d.integers(part, -shape[axis], shape[axis] - 1)
        d.node("ScatterElements", x, indices, d.floats(*part), axis=axis, reduction=reduction)
    else:
        length = d.between(1, len(shape))
        indices = d.integers([3, length], -min(shape), min(shape) - 1)
        d.node("ScatterND", x, indices, d.floats(3, *shape[length:]), reduction=reduction)


@recipe
def search(d: Draw) -> None:
    shape = d.shape()
    x, axis = d.floats(*shape), d.axis(len(shape))
    whole = d.node("Round", x)
    match d.between(0, 5):
        case 0:
            d.node("TopK", whole, d.constant([d.between(0, shape[axis])]), outputs=2, axis=axis, largest=d.flag())
        case 1:
            d.node("NonZero", whole)
        case 2:
            d.node("Unique", d.integers(shape, 0, 2), outputs=4, axis=d.pick(axis, None), sorted=d.flag())
        case 3:
            d.node("Compress", x, d.integers([d.between(1, 6)], 0, 1, bool), axis=d.pick(axis, None))
        case 4:
            d.node("Det", d.floats(*shape, shape[-1]))
        case _:
            limits = d.constant([d.between(0, 4)]), d.weights(1, low=0), d.maybe(lambda: d.weights(1))
            d.node("NonMaxSuppression", d.floats(2, 6, 4, low=0), d.floats(2, 3, 6), *limits, center_point_box=d.flag())


@recipe
def resize(d: Draw) -> None:
    shape, mode = [1, 2, *d.several(2, 2, 7)], d.pick("nearest", "linear", "cubic")
    transform = d.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric")
    scales = [1, 1, *(d.pick(0.5, 0.7, 1, 1.5, 2, 3, 2.3) for _ in "hw")]
    target = d.pick((d.constant(scales, np.float32),), ("", d.constant([1, 2, *d.several(2, 1, 9)])))
    rounding = d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    attributes = {"nearest_mode": rounding} if mode == "nearest" else {"antialias": int(d.chance(0.2))}
    d.node("Resize", d.floats(*shape), "", *target, mode=mode, coordinate_transformation_mode=transform, **attributes)


@recipe
def sample(d: Draw) -> None:
    x = d.floats(2, 2, *d.several(2, 2, 6))
    match d.between(0, 2):
        case 0:
            grid = d.node("AffineGrid", d.floats(2, 2, 3), d.constant([2, 2, 3, 4]), align_corners=d.flag())
            mode, outside = d.pick("linear", "nearest", "cubic"), d.pick("zeros", "border", "reflection")
            d.node("GridSample", x, grid, mode=mode, padding_mode=outside, align_corners=d.flag())
        case 1:
            regions = d.given((d.numbers.uniform(0, 3, (3, 4)) + [0, 0, 3, 3]).astype(np.float32))
            bins: dict[str, Any] = {"output_height": 2, "output_width": 3, "sampling_ratio": d.between(0, 2)}
            d.node("RoiAlign", x, regions, d.integers([3], 0, 1), mode=d.pick("avg", "max"), **bins)
        case _:
            regions = d.constant([[1, 0, 1, 3.5, 4], [0, 2, 0.4, 9, 2]], np.float32)
            d.node("MaxRoiPool", x, regions, pooled_shape=d.several(2, 1, 3), spatial_scale=d.pick(1.0, 0.5))


@recipe
def signal(d: Draw) -> None:
    length, parts = d.between(4, 12), d.between(1, 2)
    x, onesided = d.floats(2, length, parts), int(parts == 1 and d.chance())
    if d.chance():
        points = d.maybe(lambda: d.constant(d.between(2, 12)))
        d.node("DFT", x, points, d.constant(1), onesided=onesided, inverse=0 if onesided else d.flag())
    else:
        frame = d.constant(d.between(2, length))
        taper = d.maybe(lambda: d.node(d.pick("HannWindow", "HammingWindow", "BlackmanWindow"), frame))
        d.node("STFT", x, d.constant(d.between(1, 3)), taper, frame, onesided=onesided)


@recipe
def recurrent(d: Draw) -> None:
    (op, gates), (steps, batch, features, hidden) = d.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4)), d.several(4, 1, 4)
    direction, ways = d.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    inputs = [d.floats(steps, batch, features), *(d.weights(ways, gates * hidden, n) for n in (features, hidden))]
    inputs.append(d.maybe(lambda: d.weights(ways, 2 * gates * hidden)))
    inputs.append(d.maybe(lambda: d.integers([batch], 1, steps, np.int32)))
    inputs += [d.maybe(lambda: d.floats(ways, batch, hidden)) for _ in range(1 + (op == "LSTM"))]
    attributes: dict[str, Any] = {"direction": direction, "hidden_size": hidden, "clip": d.pick(None, 0.8)}
    if op == "LSTM":
        inputs.append(d.maybe(lambda: d.weights(ways, 3 * hidden)))
        attributes["input_forget"] = d.flag()
    if op == "GRU":
        attributes["linear_before_reset"] = d.flag()
    d.node(op, *inputs, outputs=2 + (op == "LSTM"), **attributes)


@recipe
def attention(d: Draw) -> None:
    d.opset = 23
    (batch, shared, sharing, queries), keys, past = d.several(4, 1, 3), d.between(1, 4), d.between(0, 2)
    # ONNX Runtime drops the causal mask of a lone query that has a past, whatever new keys there are.
    keys = queries if past else keys
    query = d.floats(batch, shared * sharing, queries, 4)
    if d.chance():
        caches = d.weights(6, 2), d.weights(6, 2)
        query = d.node("RotaryEmbedding", query, *caches, d.integers([batch, queries], 0, 5), interleaved=d.flag())
    inputs = [query, d.floats(batch, shared, keys, 4), d.floats(batch, shared, keys, 3)]
    inputs.append(d.maybe(lambda: d.floats(queries, keys + past)))
    inputs += [d.floats(batch, shared, past, width) for width in (4, 3) if past]
    d.node("Attention", *inputs, outputs=3 if past else 1, is_causal=d.flag(), softcap=d.pick(None, 1.5))


@recipe
def sequences(d: Draw) -> None:
    shape = d.shape()
    x, axis = d.floats(*shape), d.axis(len(shape))
    parts = d.node("SplitToSequence", x, d.maybe(lambda: d.constant(d.between(1, 2))), axis=axis)
    more = d.node("SequenceInsert", parts, x, d.maybe(lambda: d.constant(d.between(-1, 1))))
    fewer = d.node("SequenceErase", more, d.maybe(lambda: d.constant(d.between(-2, 1))))
    d.outputs.clear()
    d.node("SequenceAt", more, d.integers([], -2, 1))
    d.node("SequenceLength", fewer)
    d.node("ConcatFromSequence", fewer, axis=axis)


@recipe
def control(d: Draw) -> None:
    x, step = d.floats(*d.several(2, 1, 4)), d.pick("Add", "Mul", "Max", "Sub")
    match d.between(0, 2):
        case 0:
            arms = [f"arm () => (float[] z) {{ z = {op}({x}) }}" for op in ("Transpose", d.pick("Exp", "Neg"))]
            then, otherwise = map(onnx.parser.parse_graph, arms)
            d.node("If", d.integers([], 0, 1, bool), then_branch=then, else_branch=otherwise)
        case 1:
            grown = d.pick(f"{step}(old, {x})", f"Concat<axis = 0>(old, {x})")
            body = f"""body (int64 trip, bool going, float[] old) => (bool more, float[] new, float peak) {{
                more = Identity(going)
                new = {grown}
                peak = ReduceMax<keepdims = 0>(new)
            }}"""
            d.node(
                "Loop", d.integers([], 0, 4), d.constant(True, bool), x, outputs=2, body=onnx.parser.parse_graph(body)
            )
        case _:
            body = f"""body (float[] old, float[] item) => (float[] new, float[] seen) {{
                new = {step}(old, item)
                seen = Tanh(new)
            }}"""
            first = d.node("ReduceMean", x, d.constant([0]), keepdims=0)
            ways: dict[str, Any] = {"scan_input_directions": [d.flag()], "scan_output_axes": [d.flag()]}
            d.node("Scan", first, x, outputs=2, body=onnx.parser.parse_graph(body), num_scan_inputs=1, **ways)


@recipe
def losses(d: Draw) -> None:
    shape, op = [d.between(2, 4), 4, *d.shape(0, 2)], d.pick("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
    labels, weights = d.integers([shape[0], *shape[2:]], 0, 3), d.maybe(lambda: d.weights(4, low=0.1))
    d.node(op, d.floats(*shape), labels, weights, reduction=d.pick("mean", "sum", "none"), ignore_index=d.pick(None, 9))


@recipe
def chain(d: Draw) -> None:
    """Several nodes, so that sizes and ranges are computed from computed ones."""
    channels = d.between(1, 3)
    x = d.floats(d.between(1, 2), channels, d.between(6, 12), d.between(6, 12))
    for _ in range(d.between(2, 5)):
        match d.between(0, 6):
            case 0:
                x = d.node("Conv", x, d.weights(channels, channels, 3, 3), pads=[1] * 4, strides=d.several(2, 1, 2))
            case 1:
                x = d.node(d.pick("MaxPool", "AveragePool"), x, kernel_shape=[2, 2], pads=[1, 1, 0, 0], strides=[2, 1])
            case 2:
                x = d.node(d.pick("Relu", "Tanh", "Gelu", "Softmax", "Softplus", "HardSwish", "Abs"), x)
            case 3:
                x = d.node(d.pick("Sub", "Mul", "Max"), x, d.node("ReduceMean", x, d.constant(d.axes(4))))
            case 4:
                x = d.node("Resize", x, "", d.constant([1, 1, 2, 1.5], np.float32), mode=d.pick("nearest", "linear"))
            case 5:
                x = d.node("Reshape", d.node("Flatten", x, axis=d.between(0, 4)), d.node("Shape", x))
            case _:
                x = d.node("Concat", x, d.node("Slice", x, *map(d.constant, ([-3], [99], [3], [2]))), axis=3)


@recipe
def caches(d: Draw) -> None:
    d.opset = 27
    batch, length, width = d.several(3, 1, 4)
    match d.between(0, 2):
        case 0:
            cache, starts = d.floats(batch, length + 2, width), d.maybe(lambda: d.integers([batch], 0, 2))
            d.node("TensorScatter", cache, d.floats(batch, length, width), starts, mode=d.pick("linear", "circular"))
        case 1:
            taps = d.between(1, 3)
            inputs = d.floats(batch, width, length), d.weights(width, 1, taps), d.maybe(lambda: d.weights(width))
            past = d.maybe(lambda: d.floats(batch, width, taps - 1))
            d.node("CausalConvWithState", *inputs, past, outputs=2, activation=d.pick("none", "silu"))
        case _:
            rule, heads = d.pick("linear", "gated", "delta", "gated_delta"), d.between(1, 2)
            operands = [d.floats(batch, length, heads * width, low=-1, high=1) for _ in "qkv"]
            past = d.maybe(lambda: d.floats(batch, heads, width, width))
            decay = d.floats(batch, length, heads, high=0) if "gated" in rule else ""
            rate = d.floats(batch, length, heads, low=0, high=1) if "delta" in rule else ""
            counts: dict[str, Any] = {"q_num_heads": heads, "kv_num_heads": heads, "update_rule": rule}
            d.node("LinearAttention", *operands, past, decay, rate, outputs=2, **counts)


@recipe
def unfolding(d: Draw) -> None:
    height, width = d.several(2, 2, 4)
    x = d.floats(2, 2, 2 * height, 2 * width)
    match d.between(0, 3):
        case 0:
            pooled = d.node("MaxPool", x, outputs=2, kernel_shape=[2, 2], strides=[2, 2])
            d.node("MaxUnpool", pooled, d.outputs[-1], kernel_shape=[2, 2], strides=[2, 2])
        case 1:
            columns = d.floats(2, 4, (height - 1) * (width - 1))
            d.node("Col2Im", columns, d.constant([height, width]), d.constant([2, 2]))
        case 2:
            offsets = d.floats(2, 8, 2 * height - 1, 2 * width - 1)
            d.node("DeformConv", x, d.weights(3, 2, 2, 2), offsets, d.maybe(lambda: d.weights(3)))
        case _:
            d.node("ReverseSequence", x, d.integers([2], 0, 2), batch_axis=0, time_axis=1)
