"""What the generators of the operators' tables share."""

import os
from collections.abc import Sequence
from pathlib import Path

import onnx
import onnxruntime
from onnx import helper


def element_types(allowed: Sequence[str]) -> int:
    """A bit for each element type that a tensor may have."""
    names = {f"tensor({name.lower()})": code for name, code in onnx.TensorProto.DataType.items()}
    return sum(1 << code for name, code in names.items() if name in allowed or f"optional({name})" in allowed)


def load_error(
    node: onnx.NodeProto, inputs: Sequence[tuple[int, int]], opsets: dict[str, int], ir_version: int = 10
) -> str | None:
    """Why ONNX Runtime refuses a model of one node, whose inputs have these types and ranks."""
    declared = [
        helper.make_tensor_value_info(name, dtype, [1] * rank)
        for name, (dtype, rank) in zip(node.input, inputs, strict=True)
    ]
    graph = helper.make_graph([node], "one", declared, [helper.make_empty_tensor_value_info(y) for y in node.output])
    imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
    model = helper.make_model(graph, opset_imports=imports, ir_version=ir_version)
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:  # noqa: BLE001 - its errors share no narrower base
        return str(error)
    return None


def assert_current(table: Path, text: str) -> None:
    """With UPDATE set, the table is written again first."""
    if os.environ.get("UPDATE"):
        table.write_text(text)
    assert table.read_text() == text, f"{table.name} is out of date: run this test with UPDATE=1"
