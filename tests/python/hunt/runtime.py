"""Searches ONNX Runtime, at each level of optimisation, for the extremes of a model's outputs."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnxruntime
from operators.judge import Array

T = TypeVar("T")
Inputs = dict[str, Array]
LEVELS = ("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")
GUESSES, CLIMBS = 24, 24
# A tiny graph can be slow, as a RoiAlign of huge boxes is, and must not use up the hunt.
SECONDS_FOR_A_SEARCH = 10


class Isolated:
    """A process of its own for the runtime, which some models crash."""

    def __init__(self) -> None:
        self.worker = self.start()

    @staticmethod
    def start() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))

    def call(self, function: Callable[..., T], *arguments: Any) -> T | None:
        """`None` if the process died."""
        try:
            return self.worker.submit(function, *arguments).result()
        except BrokenProcessPool:
            self.worker = self.start()
            return None


@dataclass
class Seen:
    """What all runs gave."""

    # For each output, the least and the greatest element that is not NaN.
    extremes: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    shapes: dict[str, set[tuple[int, ...]]] = field(default_factory=dict)
    with_nan: set[str] = field(default_factory=set)
    errors: list[str] = field(default_factory=list)

    def note(self, name: str, value: Any) -> bool:
        """Tells whether an extreme was reached."""
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiub":
            return False
        self.shapes.setdefault(name, set()).add(value.shape)
        if np.isnan(value).any():
            self.with_nan.add(name)
            value = value[~np.isnan(value)]
        if not value.size:
            return False
        low, high = value.min().item() + 0, value.max().item() + 0
        old = self.extremes.get(name)
        self.extremes[name] = (min(low, old[0]), max(high, old[1])) if old else (low, high)
        return self.extremes[name] != old


def session(model: bytes, level: str, saved: Path | None = None) -> Any:
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.optimized_model_filepath = str(saved or "")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def optimised(model: bytes) -> bytes | None:
    """The graph as the optimiser leaves it, in operators that do not depend on the machine."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            session(model, "ORT_ENABLE_EXTENDED", saved := Path(folder, "optimised.onnx"))
        except Exception:  # its errors share no narrower base
            return None
        return saved.read_bytes()


def search(model: bytes, drawn: Inputs, seed: int, tries: int = GUESSES + CLIMBS) -> Seen:
    """Runs the drawn input, then guesses inside its hull, then varies whichever reached an extreme."""
    seen, rng = Seen(), np.random.default_rng(seed)
    try:
        sessions = [session(model, level) for level in LEVELS]
    except Exception as error:
        return Seen(errors=[str(error)[-300:]])
    names, leaders = [output.name for output in sessions[0].get_outputs()], [drawn]
    end = time.process_time() + SECONDS_FOR_A_SEARCH
    for attempt in range(tries):
        if time.process_time() > end:
            break
        inputs = {name: guess(x, rng) for name, x in drawn.items()} if attempt else drawn
        if attempt >= GUESSES:
            leader = leaders[-rng.integers(1, min(len(leaders), 4) + 1)]
            inputs = {name: np.where(rng.random(x.shape) < 0.25, inputs[name], x) for name, x in leader.items()}
        for running in sessions:
            try:
                reached = [seen.note(*output) for output in zip(names, running.run(None, inputs), strict=True)]
            except Exception as error:
                seen.errors.append(str(error)[-300:])
                continue
            leaders += [inputs] * any(reached)
    return seen


def guess(drawn: Array, rng: np.random.Generator) -> Array:
    """Corners, ties, zeros, tiny numbers and rows that differ only in their last bits."""
    if not drawn.size or drawn.dtype.kind not in "fiub":
        return drawn
    low, high, shape = drawn.min(), drawn.max(), drawn.shape
    corners = np.where(rng.random(shape) < rng.choice([0, 0.1, 0.5, 0.9, 1]), low, high)
    if drawn.dtype.kind != "f":
        return corners if rng.random() < 0.6 else np.asarray(rng.integers(int(low), int(high) + 1, shape), drawn.dtype)
    inner = drawn.dtype.type(rng.uniform(float(low) / 2, float(high) / 2) * 2)
    with np.errstate(all="ignore"):
        match rng.integers(7):
            case 0 | 1:
                value = corners
            case 2:
                value = corners * (rng.random(shape) < 0.5)
            case 3:
                value = corners * 10 ** rng.uniform(-45, 0) * rng.random(shape)
            case 4:
                value = rng.uniform(float(low) / 2, float(high) / 2, shape) * 2
            case _:
                steps = np.round(rng.normal(size=shape) * rng.choice([0, 0.3, 1, 30]))
                if shape and rng.random() < 0.3:
                    steps = np.minimum(np.arange(shape[-1]), 1) * rng.choice([-1, 1]) + np.zeros(shape)
                # The spacing above the largest number is infinite, and zero steps of it would be NaN.
                value = inner + np.nan_to_num(np.spacing(inner)) * steps
        return np.asarray(np.clip(np.asarray(value).astype(drawn.dtype), low, high))
