"""What `compare` and the rule `depends` say, on small models with known answers."""

import json
import subprocess

import jsonschema
import numpy as np
import onnx
import pytest
import tensorproof
import tomllib
from reporting import BINARY, ROOT
from spellings import session

HEAD = '<ir_version: 10, opset_import: ["": 21]> g '
UNIT = {"inputs": {"x": {"range": [-1, 1]}}}


def model(text):
    return onnx.parser.parse_model(HEAD + text)


def pair(signature, one, other):
    return model(f"{signature} {one}"), model(f"{signature} {other}")


ROW, ROWS = "(float[n] x) => (float[?] y)", "(float[n, 2] x) => (float[?, ?] y)"
TABLE = "(int64[n] x) => (float[n] y)"
COUNTED = "i = NonZero(r) f = Cast<to = 1>(i) s = ReduceSum<keepdims = 0>(f)"
EQUAL = {
    "two layers as one": (
        ROWS,
        "<float[2,2] a = {1, 2, 3, 4}, float[2,2] b = {0.5, 0, 0.25, 1}> { t = MatMul(x, a) y = MatMul(t, b) }",
        "<float[2,2] w = {1, 2, 2.5, 4}> { y = MatMul(x, w) }",
    ),
    "a part of a Concat": (
        ROWS,
        "{ e = Exp(x) c = Concat<axis = 1>(x, e) rest, y = Split<axis = 1, num_outputs = 2>(c) }",
        "{ y = Exp(x) }",
    ),
    "an index that both may find out of range": (
        TABLE,
        "<float[3] t = {1, 2, 4}> { y = Gather(t, x) }",
        "<float[3] t = {1, 2, 4}> { g = Gather(t, x) y = Identity(g) }",
    ),
    "a size that depends on data": (
        ROW,
        "{ r = Relu(x) " + COUNTED + " y = Add(x, s) }",
        "<float z = {0}> { r = Max(z, x) " + COUNTED + " y = Add(s, x) }",
    ),
}
UNEQUAL = {
    "one step of float32 in a threshold": (
        ROW,
        "<float c = {0.5}> { b = Less(x, c) y = Cast<to = 1>(b) }",
        "<float c = {0.50000006}> { b = Less(x, c) y = Cast<to = 1>(b) }",
    ),
    "a bias beside a far larger constant": (
        ROW,
        "<float o = {1}, float m = {-3e38}, float b = {1}> { d = Sub(o, x) p = Mul(d, m) y = Add(p, b) }",
        "<float o = {1}, float m = {-3e38}, float b = {6}> { d = Sub(o, x) p = Mul(d, m) y = Add(p, b) }",
    ),
    "a term that cancels but is not defined": (
        ROW,
        "{ y = Identity(x) }",
        "{ l = Log(x) z = Sub(l, l) y = Add(x, z) }",
    ),
    "a trip through the type of another input": (
        "(float[n] x, float16[1] h) => (float[n] y)",
        "{ y = Identity(x) }",
        "{ narrow = CastLike(x, h) y = Cast<to = 1>(narrow) }",
    ),
    "16-bit constants that cancel": (
        "(float16[2] x) => (float16[2] y)",
        "<float16[2] p = {25600, 25601}, float16[2] q = {58368, 58369}> { a = Add(x, p) y = Add(a, q) }",
        "<float16[2] p = {15360, 15361}> { y = Add(x, p) }",
    ),
    "a quotient that cancels": (ROW, "{ y = Identity(x) }", "{ s = Mul(x, x) y = Div(s, x) }"),
    "a trip through float16": (ROW, "{ y = Identity(x) }", "{ h = Cast<to = 10>(x) y = Cast<to = 1>(h) }"),
    "integer weights that are nearly doubled": (
        "(int8[3] x) => (int64[3] y)",
        "<int64[3] w = {50000000, 100000000, 7}, int64 zero = {0}, int64 two = {2}> {"
        " c = Cast<to = 7>(x) p = Mul(c, w) m = Max(p, zero) d = Mul(m, two) y = Mod(d, two) }",
        "<int64[3] w = {100000001, 200000000, 14}, int64 zero = {0}, int64 two = {2}> {"
        " c = Cast<to = 7>(x) p = Mul(c, w) m = Max(p, zero) y = Mod(m, two) }",
    ),
    "an integer that wraps": (
        TABLE,
        "{ y = Cast<to = 1>(x) }",
        "{ narrow = Cast<to = 6>(x) y = Cast<to = 1>(narrow) }",
    ),
    "a scatter that adds in a wider type": (
        "(int8[2] x) => (int32[2] y)",
        '<int64[2] i = {0, 1}> { s = ScatterElements<reduction = "add">(x, i, x) y = Cast<to = 6>(s) }',
        '<int64[2] i = {0, 1}> { w = Cast<to = 6>(x) y = ScatterElements<reduction = "add">(w, i, w) }',
    ),
    "a shorter table": (
        TABLE,
        "<float[3] t = {1, 1, 1}> { y = Gather(t, x) }",
        "<float[2] t = {1, 1}> { y = Gather(t, x) }",
    ),
    "a node that stops but feeds nothing": (
        ROW,
        "{ y = Relu(x) }",
        "<int64[1] one = {1}> { y = Relu(x) unused = Reshape(x, one) }",
    ),
    "random numbers": (ROW, "{ y = RandomUniformLike(x) }", "{ y = RandomUniformLike(x) }"),
}


@pytest.mark.parametrize("name", EQUAL)
def test_equal(name):
    tensorproof.compare(*pair(*EQUAL[name])).require()


@pytest.mark.parametrize("name", UNEQUAL)
def test_a_near_miss_is_not_proved(name):
    assert not tensorproof.compare(*pair(*UNEQUAL[name]))


def test_a_witness_finds_the_one_row_that_differs():
    def lookup(lost):
        table = np.arange(1, 5001, dtype=np.float32)
        table[lost] = 0
        proto = model(f"{TABLE} {{ y = Gather(t, x) }}")
        proto.graph.initializer.append(onnx.numpy_helper.from_array(table, "t"))
        return proto

    [finding] = tensorproof.compare(lookup([]), lookup([4321]), {"inputs": {"x": {"range": [0, 4999]}}}).findings
    assert finding.inputs["x"].tolist() == [4321] and "[4321]" in finding.details[-1]
    tensorproof.compare(lookup([]), lookup([4321]), {"inputs": {"x": {"range": [0, 4320]}}}).require()


def test_a_witness_drives_a_sum_past_a_new_clip():
    signs = ", ".join(np.random.default_rng(0).choice(["1", "-1"], 200))
    start = f"<float[200] w = {{{signs}}}, float most = {{190}}> {{ s = MatMul(x, w)"
    models = pair("(float[n, 200] x) => (float[n] y)", f"{start} y = Identity(s) }}", f"{start} y = Min(s, most) }}")
    [finding] = tensorproof.compare(*models, UNIT).findings
    assert finding.node == "y" and session(models[0]).run(None, finding.inputs)[0].max() > 190


def test_a_size_that_was_fixed_is_a_finding_unless_the_contract_fixes_it():
    models = model(f"{ROW} {{ y = Relu(x) }}"), model("(float[3] x) => (float[3] y) { y = Relu(x) }")
    [finding] = tensorproof.compare(*models).findings
    assert finding.status == "violated" and finding.inputs["x"].shape != (3,)
    tensorproof.compare(*models, {"dims": {"n": 3}}).require()


def test_models_that_do_not_correspond_are_an_error_that_lists_both():
    with pytest.raises(
        tensorproof.InputError, match=r"(?s)only .* has the input `x`.*`x`: float32\[n\].*`z`: int64\[2\]"
    ):
        tensorproof.compare(
            model(f"{ROW} {{ y = Relu(x) }}"), model("(int64[2] z) => (float[2] y) { y = Cast<to = 1>(z) }")
        )


@pytest.mark.parametrize("kind", ["text", "json", "sarif", "html"])
def test_every_format_names_both_models(kind, tmp_path):
    for name, proto in zip("ab", pair(ROW, "{ y = Relu(x) }", "{ y = Abs(x) }"), strict=True):
        onnx.save(proto, tmp_path / f"{name}.onnx")
    done = subprocess.run(
        [BINARY, "compare", "a.onnx", "b.onnx", "--format", kind], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1 and all(word in done.stdout for word in ["a.onnx", "b.onnx", "differs", "Relu", "Abs"])
    if kind == "json":
        schema = ROOT / "docs/schemas/report.schema.json"
        jsonschema.validate(json.loads(done.stdout), json.loads(schema.read_text()))


POOLED = """(float[b, n, 2] x, int64[b, n] mask) => (float[b, 2] y) <int64[1] one = {1}, int64[1] two = {2}> {
  real = Cast<to = 1>(mask) weights = Unsqueeze(real, two) kept = Mul(x, weights) y = ReduceSum<keepdims = 0>(kept, one)
}"""
MASKED = {"inputs": {"x": {"range": [-1, 1]}, "mask": {"range": [0, 1]}}}


def test_a_pool_ignores_padding_only_if_it_is_masked():
    contract = MASKED | {"outputs": {"y": {"ignores": "mask"}}}
    tensorproof.check(model(POOLED), contract).require()
    [finding] = tensorproof.check(model(POOLED.replace("(kept, one)", "(x, one)")), contract).findings
    assert (finding.rule, finding.status, finding.node) == ("depends", "violated", "y")


def test_a_stored_triangle_is_a_causal_mask():
    text = """(float[3, n] x) => (float[3, n] y)
    <bool[3, 3] shown = {%s}, float hidden = {-1e30}, int64[2] zero = {0, 0}, int64[2] axes = {0, 1}> {
      t = Transpose(x) scores = MatMul(t, x) size = Shape(scores) part = Slice(shown, zero, size, axes)
      masked = Where(part, scores, hidden) shares = Softmax(masked) mixed = MatMul(shares, t) y = Transpose(mixed)
    }"""
    contract = UNIT | {"dims": {"n": [1, 3]}, "outputs": {"y": {"causal_along": "n"}}}
    tensorproof.check(model(text % "1, 0, 0, 1, 1, 0, 1, 1, 1"), contract).require()
    assert tensorproof.check(model(text % "1, 1, 0, 1, 1, 1, 1, 1, 1"), contract).verdict == "violated"


def test_dynamic_quantisation_is_named():
    text = f"{ROWS} {{ q, scale, zero = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, zero) }}"
    [finding] = tensorproof.check(model(text), UNIT | {"outputs": {"y": {"independent_along": "n"}}}).findings
    assert finding.node == "q" and "dynamically quantised" in finding.repair


def test_infer_lists_the_promises_that_hold():
    contract = tensorproof.infer(model(POOLED), MASKED)
    listed = contract.toml[contract.toml.index("# [outputs.") :].replace("#", "")
    assert tomllib.loads(listed) == {"outputs": {"y": {"independent_along": "b", "ignores": "mask"}}}
    assert tensorproof.infer(model(POOLED), contract).toml == contract.toml


@pytest.mark.parametrize(
    ("promise", "cause"),
    [({"causal_along": "m"}, "no dynamic input dim"), ({"ignores": "x"}, "masks nothing"), ({"ignores": 1}, "ignores")],
)
def test_a_promise_that_means_nothing_is_an_error(promise, cause):
    with pytest.raises(tensorproof.InputError, match=cause):
        tensorproof.check(model(POOLED), {"outputs": {"y": promise}})
