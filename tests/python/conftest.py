from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

EXAMPLES = Path(__file__).parent.parent.parent / "examples"


@pytest.fixture(scope="session")
def minilm():
    """A real sentence encoder, and its contract."""
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), EXAMPLES / "minilm.contract.toml"


@pytest.fixture(scope="session")
def lenet():
    return EXAMPLES / "lenet5.onnx", EXAMPLES / "lenet5.contract.toml"
