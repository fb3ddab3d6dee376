"""C through the command line, with Z3 at hand."""

from pathlib import Path

from oracle import product

EXAMPLE = Path(__file__).parent.parent.parent / "examples" / "kernels.c"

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


def test_the_example_has_one_fault() -> None:
    [finding] = product.check(EXAMPLE)["findings"]
    assert (finding["rule"], finding["status"], finding["line"]) == ("bounds", "violated", 23)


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
