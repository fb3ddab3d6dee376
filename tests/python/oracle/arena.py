"""Checks a reported memory plan against the graph's own liveness."""

from collections.abc import Iterator
from typing import Any

import onnx

from .failures import within

RENAMING = ("Reshape", "Identity", "Squeeze", "Unsqueeze", "Flatten", "Cast", "Dropout")


def overlaps(model: onnx.ModelProto, buffers: dict[str, dict[str, Any]]) -> Iterator[str]:
    """Pairs of tensors that share bytes while both are live. A node may write over an input that dies there."""
    born: dict[str, int] = {}
    dies: dict[str, int] = {}
    origin: dict[str, str] = {}
    for step, node in enumerate(model.graph.node):
        born |= dict.fromkeys(node.output, step)
        dies |= {name: step for inner in within(node) for name in [*inner.input, *node.output]}
        if node.op_type in RENAMING:
            origin[node.output[0]] = origin.get(node.input[0], node.input[0])
    dies |= {output.name: len(model.graph.node) for output in model.graph.output}
    placed = sorted(
        (b["offset"], b["offset"] + b["bytes"], name) for name, b in buffers.items() if b["bytes"] and name in dies
    )
    for index, (_, end, first) in enumerate(placed):
        for start, _, second in placed[index + 1 :]:
            if start >= end:
                break
            live_together = born.get(first, -1) < dies[second] and born.get(second, -1) < dies[first]
            if live_together and origin.get(first, first) != origin.get(second, second):
                yield f"{first} and {second} overlap in the arena while both are live"
