"""Compares the language server's answer to an edit of a contract with a cold `check`.

Each edit lowers the upper end of one range by one more, so no text is seen twice. Edits and cold checks alternate, so
that both meet the same load.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

BINARY = os.environ.get("TENSORPROOF", "target/release/tensorproof")


class Editor:
    def __init__(self, contract: Path) -> None:
        self.server = subprocess.Popen([BINARY, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.uri, self.version = contract.as_uri(), 0
        self.send("initialize", {"capabilities": {}}, id=1)
        self.receive()
        self.send("initialized", {})
        self.send("textDocument/didOpen", {"textDocument": self.document() | {"text": contract.read_text()}})
        self.receive()

    def document(self) -> dict[str, Any]:
        return {"uri": self.uri, "version": self.version}

    def send(self, method: str, params: Any, **fields: int) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields}).encode()
        assert self.server.stdin
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.server.stdin.flush()

    def receive(self) -> Any:
        assert self.server.stdout
        length = int(self.server.stdout.readline().split(b":")[1])
        self.server.stdout.readline()
        return json.loads(self.server.stdout.read(length))

    def edit(self, text: str) -> list[Any]:
        self.version += 1
        self.send("textDocument/didChange", {"textDocument": self.document(), "contentChanges": [{"text": text}]})
        return list(self.receive()["params"]["diagnostics"])

    def close(self) -> None:
        self.send("shutdown", None, id=2)
        self.receive()
        self.send("exit", None)
        self.server.wait()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("contract", type=Path)
    parser.add_argument("--key", default=r"\w+", help="the key whose first range is edited, as a pattern")
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--at-most", type=float, default=0.5, help="the largest ratio that passes")
    args = parser.parse_args()
    text = args.contract.read_text()
    end = re.search(rf"^{args.key} = \[\d+, (\d+)\]", text, re.MULTILINE)
    if end is None:
        parser.error("the contract has no such range of integers")

    cold, warm = [], []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.onnx").symlink_to(args.model.resolve())
        contract = Path(folder, "model.contract.toml")
        contract.write_text(text)
        editor = Editor(contract)
        for run in range(1, args.runs + 1):
            start = time.perf_counter()
            status = subprocess.run([BINARY, "check", args.model, "--contract", args.contract], capture_output=True)
            between = time.perf_counter()
            diagnostics = editor.edit(f"{text[: end.start(1)]}{int(end[1]) - run}{text[end.end(1) :]}")
            cold.append(between - start)
            warm.append(time.perf_counter() - between)
            if status.returncode != 0 or diagnostics:
                sys.exit("the contract and its edits must be proved, or the times would be those of an error")
        editor.close()

    ratio = statistics.median(warm) / statistics.median(cold)
    print(f"cold check {statistics.median(cold):.3f} s, edit {statistics.median(warm):.3f} s, ratio {ratio:.2f}")
    return int(ratio > args.at_most)


if __name__ == "__main__":
    sys.exit(main())
