"""Random sequence models, each of which can be written in many ways, and single changes that spoil one.

A model is drawn by one seed and spelt by another. Every tensor between blocks has the shape [batch, length, WIDTH].
"""

import random

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

WIDTH, HEADS, TOKENS, LONGEST = 8, 2, 12, 9
LEAST = float(np.finfo(np.float32).min)
CONTRACT = {
    "dims": {"batch": [1, 4], "length": [1, LONGEST]},
    "inputs": {"x": {"range": [-2, 2]}, "ids": {"range": [0, TOKENS - 1]}, "mask": {"range": [0, 1]}},
}


class Speller:
    """Writes nodes. `draw` decides what the model computes, and `pick` only how that is written."""

    def __init__(self, meaning, spelling):
        self.draw, self.pick = np.random.default_rng(meaning), random.Random(spelling).choice
        self.opset = self.pick([18, 20, 21])
        self.nodes, self.constants = [], []

    def node(self, operator, *inputs, outputs=1, **attributes):
        names = [f"t{len(self.nodes)}_{k}" for k in range(outputs)]
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, value):
        value = np.asarray(value)
        value = value.astype(np.float32) if value.dtype.kind == "f" else value
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.draw.uniform(-0.7, 0.7, shape).astype(np.float32)

    def choose(self, options):
        return options[self.draw.integers(len(options))]

    def either(self, *spellings):
        return self.pick(spellings)()

    def commuted(self, operator, a, b):
        return self.node(operator, *self.pick([(a, b), (b, a)]))

    def swapped(self, x):
        return self.node("Transpose", x, perm=[0, 2, 1])

    def unflattened(self, rows, like):
        shape = self.node("Concat", self.node("Shape", like, end=2), [-1], axis=0)
        return self.node("Reshape", rows, shape)


def product(s, x, w, b):
    return s.either(
        lambda: s.commuted("Add", s.node("MatMul", x, w), b),
        lambda: s.node("Sub", s.node("MatMul", x, s.node("Transpose", w.T)), -b),
        lambda: s.unflattened(s.node("Gemm", s.node("Reshape", x, [-1, len(w)]), w.T, b, transB=1), x),
        lambda: s.node("Add", s.node("Einsum", x, w, equation="bsk,kn->bsn"), b),
        lambda: s.swapped(s.node("Conv", s.swapped(x), w.T[:, :, None], b)),
    )


def linear(s, x):
    w, b, gain, shift = s.weights(WIDTH, WIDTH), s.weights(WIDTH), s.weights(WIDTH) + 1, s.weights(WIDTH)
    return s.either(
        lambda: s.node("Add", s.commuted("Mul", product(s, x, w, b), gain), shift),
        lambda: product(s, x, w * gain, b * gain + shift),
    )


def convolution(s, x):
    groups, pads = s.choose([1, 2, WIDTH]), s.choose([[2, 0], [2, 0], [1, 1]])
    w, b, scale, bias, mean = s.weights(WIDTH, WIDTH // groups, 3), *(s.weights(WIDTH) for _ in range(4))
    variance = s.weights(WIDTH) + 1
    gain = scale / np.sqrt(variance + np.float32(1e-5))

    def convolved(w, b):
        channels = s.swapped(x)
        return s.either(
            lambda: s.node("Conv", channels, w, b, group=groups, pads=pads),
            lambda: s.node("Conv", s.node("Pad", channels, [0, 0, pads[0], 0, 0, pads[1]]), w, b, group=groups),
            lambda: s.node("Add", s.node("Conv", channels, w, group=groups, pads=pads), b[:, None]),
        )

    return s.swapped(
        s.either(
            lambda: s.node("BatchNormalization", convolved(w, b), scale, bias, mean, variance),
            lambda: convolved(w * gain[:, None, None], (b - mean) * gain + bias),
        )
    )


def activation(s, x):
    def erf():
        return s.node(
            "Add", s.node("Erf", s.either(lambda: s.node("Div", x, 2**0.5), lambda: s.node("Mul", x, 0.5**0.5))), 1.0
        )

    gelu = [
        lambda: s.node("Gelu", x, domain="" if s.opset >= 20 else "com.microsoft"),
        lambda: s.node("Mul", s.commuted("Mul", x, erf()), 0.5),
        lambda: s.commuted("Mul", s.node("Mul", x, 0.5), erf()),
    ]
    relu = [
        lambda: s.node("Relu", x),
        lambda: s.commuted("Max", x, 0.0),
        lambda: s.swapped(s.node("Clip", s.swapped(x), 0.0)),
        lambda: s.unflattened(s.node("Relu", s.node("Reshape", x, [-1, WIDTH])), x),
    ]
    capped = [lambda: s.node("Clip", x, 0.0, 1.0), lambda: s.node("Min", s.node("Relu", x), 1.0)]
    swish = [
        lambda: s.commuted("Mul", x, s.node("Sigmoid", x)),
        lambda: s.node("QuickGelu", x, alpha=1.0, domain="com.microsoft"),
    ]
    hard = [
        lambda: s.node("HardSwish", x),
        lambda: s.node("Div", s.node("Mul", x, s.node("Clip", s.node("Add", x, 3.0), 0.0, 6.0)), 6.0),
    ]
    return s.either(*s.choose([gelu, relu, capped, swish, hard, [lambda: s.node("LeakyRelu", x, alpha=0.25)]]))


def normalisation(s, x):
    gain, bias = s.weights(WIDTH) + 1, s.weights(WIDTH)

    def written_out():
        centred = s.node("Sub", x, s.node("ReduceMean", x, [-1]))
        square = s.either(lambda: s.node("Pow", centred, 2.0), lambda: s.node("Mul", centred, centred))
        mean = s.either(
            lambda: s.node("ReduceMean", square, [2]),
            lambda: s.node("Div", s.node("ReduceSum", square, [2]), 1.0 * WIDTH),
        )
        root = s.node("Sqrt", s.node("Add", mean, 0.01))
        unit = s.either(
            lambda: s.node("Div", centred, root), lambda: s.node("Mul", centred, s.node("Reciprocal", root))
        )
        return s.node("Add", s.node("Mul", unit, gain), bias)

    return s.either(written_out, lambda: s.node("LayerNormalization", x, gain, bias, epsilon=0.01))


def attention(s, x):
    w, b, hides = s.weights(WIDTH, 3 * WIDTH), s.weights(3 * WIDTH), s.choose(["padding", "padding", "future", ""])

    def hidden(scores):
        if hides == "future":
            at = s.node("Range", 0, s.node("Gather", s.node("Shape", x), 1), 1)
            shown = s.node("LessOrEqual", at, s.node("Unsqueeze", at, [1]))
            return s.node("Add", scores, s.node("Where", shown, 0.0, LEAST))
        mask = s.node("Unsqueeze", "mask", [1, 2])
        bias = s.either(
            lambda: s.node("Mul", s.node("Sub", 1.0, s.node("Cast", mask, to=TensorProto.FLOAT)), LEAST),
            lambda: s.node("Where", s.node("Equal", mask, 0), LEAST, 0.0),
        )
        return s.node("Add", scores, bias)

    def written_out():
        parts = s.either(
            lambda: s.node("Split", product(s, x, w, b), axis=2, num_outputs=3, outputs=3),
            lambda: [product(s, x, *part) for part in zip(np.split(w, 3, 1), np.split(b, 3), strict=True)],
        )
        heads = [s.node("Reshape", part, [0, 0, HEADS, -1]) for part in parts]
        q, k, v = (s.node("Transpose", part, perm=order) for part, order in zip(heads, ORDERS, strict=True))
        root = (WIDTH / HEADS) ** 0.5
        scores = s.either(
            lambda: s.node("Div", s.node("MatMul", q, k), root),
            lambda: s.node("MatMul", s.node("Mul", q, 1 / root), k),
            lambda: s.node("MatMul", s.node("Mul", q, root**-0.5), s.node("Mul", k, root**-0.5)),
        )
        mixed = s.node("MatMul", s.node("Softmax", hidden(scores) if hides else scores, axis=-1), v)
        return s.node("Reshape", s.node("Transpose", mixed, perm=ORDERS[0]), [0, 0, WIDTH])

    def fused():
        mask = [s.node("Cast", "mask", to=TensorProto.INT32)] if hides else []
        return s.node("Attention", x, w, b, *mask, num_heads=HEADS, mask_filter_value=LEAST, domain="com.microsoft")

    return written_out() if hides == "future" else s.either(written_out, written_out, fused)


ORDERS = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]]


def embedding(s, x):
    words, places = s.weights(TOKENS, WIDTH), s.weights(LONGEST, WIDTH)
    length = s.node("Shape", x, start=1, end=2)
    placed = s.either(
        lambda: s.node("Slice", places, [0], length),
        lambda: s.node("Gather", places, s.node("Slice", np.arange(LONGEST), [0], length)),
    )
    looked_up = s.node("Gather", words, s.either(lambda: "ids", lambda: s.node("Cast", "ids", to=TensorProto.INT32)))
    return s.either(
        lambda: s.node("Sum", x, looked_up, placed), lambda: s.node("Add", s.node("Add", placed, looked_up), x)
    )


def mixing(s, x):
    """Blocks that break one promise on dependence or only seem to."""

    def kept():
        return s.node("Unsqueeze", s.node("Cast", "mask", to=TensorProto.FLOAT), [2])

    def shifted(by):
        return s.node("Pad", x, [0, by, 0, 0, -by, 0])

    def through_rows():
        rows = s.node("Reshape", x, [-1, WIDTH])
        return s.unflattened(s.node("CumSum", rows, 0), x)

    def requantised():
        zero, scale = s.pick([np.uint8(131), np.int8(3)]), 0.03

        def snapped(x):
            return s.node("DequantizeLinear", s.node("QuantizeLinear", x, scale, zero), scale, zero)

        return s.either(lambda: snapped(x), lambda: snapped(s.swapped(snapped(s.swapped(x)))))

    def scattered():
        axis = int(s.choose([0, 1, 2]))
        return s.node("ScatterElements", x, s.node("Expand", 0, s.node("Shape", x)), x, axis=axis, reduction="max")

    def quantised():
        return s.node("DequantizeLinear", *s.node("DynamicQuantizeLinear", x, outputs=3))

    return s.choose(
        [
            lambda: s.node("Sub", x, s.node("ReduceMean", x, [s.choose([0, 1, 2])])),
            lambda: s.node("Add", x, s.node("ReduceSum", s.node("Mul", x, kept()), [1])),
            lambda: s.node("Softmax", x, axis=int(s.choose([0, 1, 2]))),
            lambda: s.node("CumSum", x, s.choose([0, 1, 2]), reverse=int(s.choose([0, 0, 1]))),
            lambda: s.node("Add", x, shifted(s.choose([1, -1]))),
            lambda: s.node("Slice", x, [-1], [-(2**62)], [s.choose([0, 1, 2])], [-1]),
            lambda: s.node(
                "Reshape", s.node("Transpose", x, perm=s.choose([[1, 0, 2], [0, 2, 1]])), s.node("Shape", x)
            ),
            lambda: s.node("Mul", x, kept()),
            lambda: s.node("Add", x, s.node("Slice", x, [0], [1], [s.choose([0, 1])])),
            lambda: s.swapped(s.node("MaxPool", s.swapped(x), kernel_shape=[2], pads=s.choose([[1, 0], [0, 1]]))),
            through_rows,
            quantised,
            requantised,
            scattered,
        ]
    )()


def idle(s, x):
    return s.either(
        *[lambda: x] * 5,
        lambda: s.node("Identity", x),
        lambda: s.node("Dropout", x),
        lambda: s.node("Mul", x, np.ones(WIDTH)),
        lambda: s.swapped(s.swapped(x)),
        lambda: s.node("Expand", x, s.node("Shape", x)),
    )


BLOCKS = [linear, convolution, activation, activation, normalisation, attention, attention, embedding, mixing, mixing]


def model(meaning, spelling):
    s = Speller(meaning, spelling)
    tensors = ["x"]
    for _ in range(s.draw.integers(1, 6)):
        result = idle(s, s.choose(BLOCKS)(s, tensors[-1]))
        tensors.append(s.commuted("Add", result, s.choose(tensors)) if s.draw.random() < 0.3 else result)
    s.nodes.append(helper.make_node("Identity", [tensors[-1]], ["y"]))
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"]) for name in ("ids", "mask")]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", "length", WIDTH]) for name in "xy")
    opsets = [helper.make_opsetid("", s.opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(s.nodes, "random", [x, *inputs], [y], s.constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def spoilt(original, seed):
    """With one weight, attribute or edge changed. It may be no valid model, or compute the same."""
    changed, rng = onnx.ModelProto(), random.Random(seed)
    changed.CopyFrom(original)
    nodes, kind = changed.graph.node, rng.choice(["weight", "weight", "attribute", "edge"])
    attributes = [attribute for node in nodes for attribute in node.attribute]
    if kind == "weight" and changed.graph.initializer:
        tensor = rng.choice(changed.graph.initializer)
        values = numpy_helper.to_array(tensor).copy()
        step = rng.choice([-1, 1]) if values.dtype.kind == "i" else rng.choice([0.5, -0.01, 2e-4])
        values.flat[rng.randrange(values.size)] += step
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    elif kind == "attribute" and attributes:
        attribute = rng.choice(attributes)
        if attribute.ints:
            rng.shuffle(order := list(attribute.ints))
            attribute.ints[:] = order
        elif attribute.type == onnx.AttributeProto.FLOAT:
            attribute.f *= 0.9
        elif attribute.type == onnx.AttributeProto.INT:
            attribute.i += rng.choice([-1, 1])
    else:
        at = rng.randrange(len(nodes))
        earlier = ["x", *(name for node in nodes[max(at - 6, 0) : at] for name in node.output)]
        nodes[at].input[rng.randrange(len(nodes[at].input))] = rng.choice(earlier)
    return changed


def session(proto, level=onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, save=""):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = level, str(save)
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def inputs(rng, batch=3, length=LONGEST, masks=(0, 1)):
    mask = rng.choice(masks, (batch, length))
    x = rng.uniform(-2, 2, (batch, length, WIDTH)).astype(np.float32)
    return {"x": x, "ids": rng.integers(TOKENS, size=(batch, length)), "mask": mask}
