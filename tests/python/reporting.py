"""A model and a kernel that fail, Horn clauses that hold, and a way to check them, for tests of reports and editors."""

import subprocess
from pathlib import Path

from oracle import product

ROOT = Path(__file__).parents[2]
BINARY = Path(product.BINARY).resolve()

MODEL = """<ir_version: 10, opset_import: ["": 21]>
embed (int64[length] ids) => (float[length] y)
<float[3] table = {0.5, 1.5, 2.5}, float[4] positions = {0.0, 0.1, 0.2, 0.3}, int64[1] zero = {0}> {
  ["/embed/Gather"] words = Gather(table, ids)
  ["/embed/Shape"] size = Shape(ids)
  ["/embed/Slice"] places = Slice(positions, zero, size)
  ["/embed/Add"] sum = Add(words, places)
  ["/embed/Relu"] y = Relu(sum)
}
"""
CONTRACT = """[dims]
length = [1, 6]  # tokens

[inputs.ids]
range = [0, 2]
"""
KERNEL = r"""/*@ requires 0 < n <= 64 && \valid_read(x + (0 .. n - 1)); */
int rises(const int *x, int n) {
  int count = 0;
  for (int k = 0; k < n; k++)
    count += x[k] < x[k + 1];
  return count;
}
"""
CLAUSES = """(set-logic HORN) ; (declare-fun count
(declare-fun count (Int) Bool)
(assert (count 0))
(assert (forall ((n Int)) (=> (and (count n) (< n 9)) (count (+ n 1)))))
(assert (forall ((n Int)) (=> (and (count n) (> n 9)) false)))
(check-sat)
"""


def write_model(folder: Path, name: str, model: str = MODEL, contract: str = CONTRACT) -> str:
    (folder / f"{name}.onnxtxt").write_text(model, encoding="utf-8")
    (folder / f"{name}.contract.toml").write_text(contract, encoding="utf-8")
    return f"{name}.onnxtxt"


def check(folder: Path, *arguments: str, status: int) -> str:
    done = subprocess.run([BINARY, "check", *arguments], cwd=folder, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout
