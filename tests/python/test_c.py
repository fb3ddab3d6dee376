"""C through the command line, with Z3 at hand."""

import re
from pathlib import Path

import pytest
from oracle import product

EXAMPLE = Path(__file__).parent.parent.parent / "examples" / "kernels.c"
KERNELS = sorted((Path(__file__).parent.parent / "kernels").glob("*.c"))

PHASES = """
void phases(void) {
  int x = 0, y = 50;
  while (x < 100) {
    if (x >= 50) y++;
    x++;
  }
  assert(y == LAST);
}
"""

PARITY = "void f(void) { int w = 1, x = 0; while (unknown()) if (w % 2 == 1) x++, w++; assert(x <= 1); }"


def test_the_example_has_one_fault() -> None:
    [finding] = product.check(EXAMPLE)["findings"]
    assert (finding["rule"], finding["status"], finding["line"]) == ("bounds", "violated", 23)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda path: path.stem)
def test_a_kernel_is_proved_and_its_faulty_twin_is_violated(kernel: Path, tmp_path: Path) -> None:
    assert product.check(kernel)["verdict"] == "proved"
    header, text = kernel.read_text().split("\n", 1)
    fault = re.fullmatch(r"// Fault: `(.+)` becomes `(.*)`", header)
    assert fault
    (tmp_path / "twin.c").write_text(text.replace(fault[1], fault[2]))
    assert product.check(tmp_path / "twin.c")["verdict"] == "violated"


def test_headers_and_macros_come_from_the_options(tmp_path: Path) -> None:
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "sizes.h").write_text("#define LENGTH 4\n")
    source = tmp_path / "first.c"
    source.write_text("#include <sizes.h>\nfloat first(const float x[LENGTH]) { return x[INDEX]; }\n")
    assert product.check(source, "-I", tmp_path / "include", "-DINDEX=3")["verdict"] == "proved"
    assert product.check(source, "-I", tmp_path / "include", "-DINDEX=4")["verdict"] == "violated"
    assert product.call("check", source).returncode == 2


def test_a_loop_with_two_phases(tmp_path: Path) -> None:
    source = tmp_path / "phases.c"
    source.write_text(PHASES)
    assert product.check(source, "--ideal", "-DLAST=100")["verdict"] == "proved"
    assert product.check(source, "--ideal", "-DLAST=99")["verdict"] == "violated"


def test_the_search_for_invariants_closes_what_templates_cannot(tmp_path: Path) -> None:
    source = tmp_path / "loop.c"
    source.write_text(PARITY)
    report = product.check(source, "--ideal")
    assert (report["verdict"], report["solver_calls"] > 0) == ("proved", True)


def test_z3_closes_a_goal_of_real_algebra(tmp_path: Path) -> None:
    source = tmp_path / "mean.c"
    source.write_text("/*@ ensures \\result >= 2 * a * b; */ float f(float a, float b) { return a * a + b * b; }")
    report = product.check(source)
    assert (report["verdict"], report["solver_calls"] > 0) == ("proved", True)
