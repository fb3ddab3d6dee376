"""`run`."""

import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._call import Model, Runtime, calling
from ._report import Arrays


@dataclass(frozen=True)
class Run:
    """`error` is what stopped the run, which then has no outputs. NaN, infinity and integer overflow are warnings."""

    outputs: Arrays
    warnings: tuple[str, ...]
    error: str | None

    def __bool__(self) -> bool:
        return self.error is None


def run(
    model: Model, inputs: Mapping[str, Any], *, runtime: Runtime | None = None, timeout: float | None = None
) -> Run:
    """Executes a model with every safety check on. It needs NumPy and the onnx package."""
    import numpy

    with calling("run") as call:
        # `numpy.savez` would take an input named `file` for its own argument.
        with zipfile.ZipFile(call.folder / "inputs.npz", "w") as archive:
            for name, value in inputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    numpy.save(member, value, allow_pickle=False)
        done = call([model], inputs=call.folder / "inputs.npz", outputs=call.folder, runtime=runtime, timeout=timeout)
        lines = done.stderr.splitlines()
        warnings = tuple(line for line in lines if line.startswith("warning"))
        if done.returncode != 0:
            return Run({}, warnings, "\n".join(line for line in lines if line not in warnings))
        return Run(_outputs(model, call.folder), warnings, None)


def _outputs(model: Any, folder: Path) -> Arrays:
    import onnx

    if isinstance(model, str | os.PathLike):
        model = onnx.load(os.fspath(model), load_external_data=False)
    outputs: Arrays = {}
    for position, output in enumerate(model.graph.output):
        declared = output.type.optional_type.elem_type if output.type.HasField("optional_type") else output.type
        data = (folder / f"output_{position}.pb").read_bytes()
        if declared.HasField("sequence_type"):
            outputs[output.name] = onnx.numpy_helper.to_list(onnx.SequenceProto.FromString(data))
        else:
            tensor = onnx.TensorProto.FromString(data) if data else onnx.TensorProto()
            outputs[output.name] = onnx.numpy_helper.to_array(tensor) if tensor.data_type else None
    return outputs
