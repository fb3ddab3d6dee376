"""Strings of other bytes than UTF-8, which the text syntax of tests/cases cannot hold."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from . import judge
from .draw import Draw


@pytest.mark.parametrize(
    ("word", "is_joined", "verdict"),
    [(b"a", False, "proved"), (b"a", True, "proved"), (b"\xff", False, "violated"), (b"\xff", True, "unknown")],
)
def test_a_normaliser_needs_utf8(word: bytes, is_joined: bool, verdict: str, tmp_path: Path) -> None:
    d = Draw("text")
    words = d.node("Constant", value=helper.make_tensor("word", onnx.TensorProto.STRING, [1], [word]))
    if is_joined:
        words = d.node("StringConcat", words, d.given(np.array(["b"], object)))
    d.node("StringNormalizer", words)
    assert judge.check(d.model(), "", tmp_path)["verdict"] == verdict
