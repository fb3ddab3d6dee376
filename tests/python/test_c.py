"""C through the command line, with Z3 at hand."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from hunt import c_programs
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


def test_no_verdict_on_generated_c_is_belied_by_the_sanitizers() -> None:
    verdicts, faults = c_programs.hunt(range(20))
    assert faults == []
    assert verdicts["proved"] >= 2 and verdicts["violated"] >= 2


def write(folder: Path, files: dict[str, str]) -> list[Path]:
    for name, text in files.items():
        (folder / name).write_text(text)
    return [folder / name for name in files]


def verdicts(report: product.Report) -> dict[str, str]:
    return {function["name"]: function["verdict"] for function in report["functions"]}


PROJECT = {
    "main.c": '#include "row.h"\nstatic int one(void) { return 1; }\n'
    "int main(void) { struct row r = {{0}}; return at(&r, LAST * one()); }\n",
    "row.c": '#include "row.h"\nstatic int one(void) { return -1; }\n'
    "int at(struct row *r, int k) { return r->cells[k] * one(); }\n",
    "row.h": "struct row { int cells[4]; };\nint at(struct row *r, int k);\n",
}


def test_linked_files_are_one_program(tmp_path: Path) -> None:
    main, row, header = write(tmp_path, PROJECT)
    assert product.check(main, "-DLAST=3")["verdict"] == "unknown"
    report = product.check(main, row, "--link", "-DLAST=4")
    assert verdicts(report) == {"one": "proved", "main": "violated", "at": "violated"}
    assert {entry["file"] for entry in report["audit"]["files"]} == {str(main), str(row), str(header)}
    twice = product.call("check", main, row, *write(tmp_path, {"copy.c": row.read_text()}), "--link", "-DLAST=3")
    assert twice.returncode == 2 and "copy.c:3:5" in twice.stderr and "row.c:3" in twice.stderr


def test_linked_files_agree_on_the_type_of_a_variable(tmp_path: Path) -> None:
    use = "extern int table[LENGTH];\nint last(void) { return table[LENGTH - 1]; }\n"
    files = write(tmp_path, {"table.c": "int table[5];\n", "use.c": use})
    assert product.check(*files, "--link", "-DLENGTH=5")["verdict"] == "proved"
    longer = product.call("check", *files, "--link", "-DLENGTH=10")
    assert longer.returncode == 2 and "use.c:1:12" in longer.stderr and "table.c:1" in longer.stderr


def test_a_compilation_database_gives_each_file_its_flags(tmp_path: Path) -> None:
    write(tmp_path, PROJECT)
    entries = [
        {"directory": ".", "file": "main.c", "command": "cc -DLAST=9 -ULAST -D 'LAST=(1 + 2)' -c main.c"},
        {"directory": str(tmp_path), "file": "row.c", "arguments": ["cc", "-c", "row.c"]},
        {"directory": ".", "file": "other.cpp", "command": "c++ -c other.cpp"},
    ]
    [database] = write(tmp_path, {"compile_commands.json": json.dumps(entries)})
    assert product.check(database)["verdict"] == "proved"
    database.write_text("[{")
    assert product.call("check", database).returncode == 2


def test_the_abi_sets_the_sizes_of_types(tmp_path: Path) -> None:
    text = "void f(void) { assert(sizeof(long) + sizeof(void *) == SUM); }"
    source, contract = write(tmp_path, {"sizes.c": text, "small.toml": '[target]\nabi = "ilp32"'})
    for options, total in [([], 16), (["--abi", "llp64"], 12), (["--contract", contract], 8)]:
        assert product.check(source, *options, f"-DSUM={total}")["verdict"] == "proved"


def test_no_buffer_is_larger_than_the_target_allows(tmp_path: Path) -> None:
    code = "/*@ requires \\valid(x + (0 .. n - 1)); */\n"
    code += "void clear(int *x, unsigned n) { for (int *p = x; p < x + n; p++) *p = 0; }"
    assert product.check(*write(tmp_path, {"walk.c": code}), "--abi", "ilp32")["verdict"] == "proved"


@pytest.mark.parametrize(
    ("abi", "farthest", "verdict"), [("lp64", 2**30, "proved"), ("ilp32", 4096, "proved"), ("ilp32", 2**30, "unknown")]
)
def test_an_address_far_past_its_object_may_wrap(tmp_path: Path, abi: str, farthest: int, verdict: str) -> None:
    code = f"/*@ requires \\valid_read(x + (0 .. 3)) && 0 <= at <= {farthest}; */\n"
    code += "int peek(const char *x, int at) { return x + at < x + 4 ? x[at] : 0; }"
    assert product.check(*write(tmp_path, {"peek.c": code}), "--abi", abi)["verdict"] == verdict


@pytest.mark.parametrize(
    ("abi", "farthest", "verdict"), [("lp64", 4096, "proved"), ("ilp32", 64, "proved"), ("ilp32", 4096, "unknown")]
)
def test_an_address_far_before_its_object_may_wrap(tmp_path: Path, abi: str, farthest: int, verdict: str) -> None:
    code = f"/*@ requires \\valid_read(x + (0 .. 3)) && 0 <= back <= {farthest}; */\n"
    code += "int peek(const char *x, int back) { return x - back >= x ? x[-back] : 0; }"
    assert product.check(*write(tmp_path, {"peek.c": code}), "--abi", abi)["verdict"] == verdict


def test_a_contract_file_names_the_functions_to_check(tmp_path: Path) -> None:
    text = "#define ONE 1\nint wild(int *p) { return *p; }\nint f(char *c, int *k) { *k = 1, *c = 0; return 8 / *k; }"
    clauses = "[functions.f]\nrequires = ['\\valid(c)', '\\valid(k + ONE - 1)']\n"
    source, contract = write(tmp_path, {"code.c": text, "code.contract.toml": clauses})
    assert verdicts(product.check(source)) == {"f": "violated"}
    contract.write_text(clauses + "apart = true\nensures = ['\\result == 8']\nassigns = ['*c', '*k']")
    assert verdicts(product.check(source)) == {"f": "proved"}
    for wrong, place in [("[functions.g]", "1:12"), ("[functions.f]\nrequires = ['k > n']", "2:18")]:
        contract.write_text(wrong)
        done = product.call("check", source)
        assert done.returncode == 2 and f"code.contract.toml:{place}" in done.stderr


BARE = """
#include <stdlib.h>
struct rows { int count; const unsigned char *flags; };
void axpy(int n, float a, const float *x, int step, float *y) { for (int k = 0; k < n; k++) y[k] += a * x[k * step]; }
void twice(int n, float *x, float *y) { axpy(n, 2, x, 1, y); }
void mark(const struct rows *rows, char *out) { for (int k = 0; k < rows->count; k++) out[k] = !rows->flags[k]; }
void careless(void) { *(int *)malloc(4) = 0; }
"""


def test_check_proves_what_infer_prints(tmp_path: Path) -> None:
    [source] = write(tmp_path, {"bare.c": BARE})
    contract = tmp_path / "bare.contract.toml"
    assert product.call("infer", source, "--output", contract).returncode == 3
    text = contract.read_text()
    assert "'\\valid(y + (0 .. n - 1))'" in text and "apart = true" in text and "# `careless` has no entry" in text
    assert verdicts(product.check(source)) == dict.fromkeys(["axpy", "twice", "mark"], "proved")
    assert product.call("infer", source, "--output", source).returncode == 2
    contract.write_text(text + "# edited\n")
    assert product.call("infer", source, "--output", contract).returncode == 2


@pytest.mark.parametrize(
    "code",
    [
        "typedef struct { int n; short *x; } row;\n"
        "/*@ requires 0 < r.n < 9 && \\valid(r.x + (0 .. r.n - 1)); */ int f(row r) { return r.x[r.n]; }",
        "#include <stdlib.h>\nvoid f(void) { int *a = malloc(4), *b = malloc(4); if (a) *b = 1; }",
        "int limit; /*@ requires limit >= 7; */ int f(void) { return 1 / (limit - 7); }",
    ],
    ids=["input", "allocation", "global"],
)
def test_a_witness_is_a_program_that_the_sanitizers_stop(code: str, tmp_path: Path) -> None:
    [source] = write(tmp_path, {"faulty.c": code})
    [finding] = product.check(source, "--witness-dir", tmp_path)["findings"]
    replay, binary = Path(finding["witness"]).with_suffix(".c"), tmp_path / "replay"
    subprocess.run(
        ["gcc", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", replay, "-o", binary], check=True
    )
    done = subprocess.run([binary], capture_output=True, text=True, env={"ASAN_OPTIONS": "symbolize=0"})
    assert done.returncode != 0 and re.search("Sanitizer|runtime error", done.stderr)
