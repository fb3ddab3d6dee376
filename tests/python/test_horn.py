"""Horn clauses with Z3 at hand. Z3's own parser checks each certificate again."""

import itertools
import json
import os
import random
import re
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import pytest
import z3
from oracle.product import BINARY, Report, call, check

PROGRAMS = Path(__file__).parent.parent / "horn"
SORT = Path(__file__).parent.parent.parent / "examples" / "selection_sort.smt2"
OVERTAKE = PROGRAMS / "proved" / "overtake.smt2"


def assert_certified(path: Path, report: Report) -> None:
    assert report["verdict"] == "proved"
    text = re.sub(r"(?m)^\((declare-rel|declare-fun|set-logic) .*$", "", path.read_text())
    # The invariants go after the data types that they speak of.
    types = "".join(re.findall(r"(?m)^\(declare-datatypes .*$", text))
    text = re.sub(r"(?m)^\(declare-datatypes .*$", "", text)
    text = text.replace("(declare-var", "(declare-const").replace("(rule", "(assert")
    text = "(define-fun holds-never ((goal Bool)) Bool (not goal))" + text
    text = re.sub(r"(?s)\(query (.*)\)", r"(assert (holds-never \1))", text)
    for clause in z3.parse_smt2_string(types + "".join(entry["formula"] for entry in report["invariants"]) + text):
        solver = z3.Solver()
        solver.set(timeout=200 if types else 3000)
        solver.add(z3.Not(clause))
        assert solver.check() != z3.sat, clause


@pytest.mark.parametrize("path", [SORT, *sorted((PROGRAMS / "proved").iterdir())], ids=lambda path: path.stem)
def test_safe_programs_are_proved_without_spacer(path: Path) -> None:
    assert_certified(path, check(path, "--no-spacer"))


@pytest.mark.parametrize("path", sorted((PROGRAMS / "violated").iterdir()), ids=lambda path: path.stem)
def test_unsafe_programs_are_violated(path: Path) -> None:
    assert check(path, "--no-spacer")["verdict"] == "violated"


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("list_length", "(<= n m)", "(<= m (+ n 1))"),
        ("every_element", "(> k 0)", "(or (> k 0) (distinct a leaf))"),
        ("peano", "(pair zero y) (some y)", "(pair zero y) (some (next zero))"),
        ("even_nibble", "(bvadd x #x6)", "(bvadd x (ite (bvslt x #x0) #x3 #x6))"),
        ("wide_balance", "(- most (select m k))", "most"),
        ("sawtooth", "(< t 3000)", "(<= t 3000)"),
    ],
)
def test_the_faulty_twin_of_a_safe_program_is_violated(tmp_path: Path, name: str, right: str, wrong: str) -> None:
    path = tmp_path / "twin.smt2"
    path.write_text((PROGRAMS / "proved" / f"{name}.smt2").read_text().replace(right, wrong))
    assert check(path, "--no-spacer")["verdict"] == "violated"


def random_system(rng: random.Random) -> tuple[str, bool]:
    """Clauses over the integers modulo 5, and whether running them to the end reaches the query."""
    names, rules = "abc", []

    def operand() -> str:
        return rng.choice([*names, *names, *"012"])

    for head in [0, 0, 1, 1, 2, 2, 3, 3, rng.randrange(4), None]:
        count = rng.choice([1, 1, 2]) if rules else 0
        body = [
            (rng.randrange(head + 1 if head is not None and rng.random() < 0.8 else 4), *rng.sample(names, 2))
            for _ in range(count)
        ]
        guard = (rng.choice(["<", "<=", "=="]), operand(), operand()) if rules else ("==", "a", "1")
        rules.append((body, guard, head, [(operand(), rng.randrange(5)), ("a", 0)]))
    facts, size = set(), -1
    while size < len(facts):
        size = len(facts)
        for (body, guard, head, results), values in itertools.product(rules, itertools.product(range(5), repeat=3)):
            at = {**dict(zip(names, values, strict=True)), "0": 0, "1": 1, "2": 2}
            left, right = at[guard[1]], at[guard[2]]
            holds = {"<": left < right, "<=": left <= right, "==": left == right}[guard[0]]
            if holds and all((p, at[x], at[y]) in facts for p, x, y in body):
                facts.add((head, *((at[x] + step) % 5 for x, step in results)))
    text = "".join(f"(declare-fun p{number} (Int Int) Bool)\n" for number in range(4))
    for body, (relation, left, right), head, results in rules:
        premises = [*(f"(p{p} {x} {y})" for p, x, y in body), *(f"(<= 0 {x} 4)" for x in names)]
        arguments = " ".join(f"(mod (+ {x} {step}) 5)" for x, step in results)
        clause = f"(=> (and {' '.join(premises)} ({relation.replace('==', '=')} {left} {right}))"
        conclusion = "false" if head is None else f"(p{head} {arguments})"
        text += f"(assert (forall ((a Int) (b Int) (c Int)) {clause} {conclusion})))\n"
    return text, any(fact[0] is None for fact in facts)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HORN_SYSTEMS", "12"))))
def test_verdicts_on_random_systems_agree_with_running_them(tmp_path: Path, seed: int) -> None:
    text, fails = random_system(random.Random(seed))
    path = tmp_path / "random.smt2"
    path.write_text(text)
    report = check(path, "--no-spacer")
    if fails:
        assert report["verdict"] == "violated"
    else:
        assert_certified(path, report)


def test_lists_with_equal_folds_are_not_taken_to_be_equal(tmp_path: Path) -> None:
    path = tmp_path / "order.smt2"
    path.write_text("""(declare-datatype L ((nil) (cons (head Int) (tail L)))) (declare-fun p (L) Bool)
        (assert (p (cons 1 (cons 2 (cons 3 nil))))) (assert (p (cons 1 (cons 3 (cons 2 nil)))))
        (assert (forall ((a L)) (=> (p a) (p a))))
        (assert (forall ((a L) (b L)) (=> (and (p a) (p b)) (= a b))))""")
    assert check(path, "--no-spacer")["verdict"] == "violated"


def test_bit_vector_operators_compute_what_z3_does(tmp_path: Path) -> None:
    """Each query is an equation that Z3 computed, so each must be reached by a replay."""
    binary = "and or xor nand nor xnor comp add sub mul udiv urem sdiv srem smod shl lshr ashr"
    tests = "ult ule ugt uge slt sle sgt sge"
    unary = "bvnot,bvneg,bv2nat,(_ rotate_left 5),(_ rotate_right 2),(_ extract 2 1)"
    rng, queries = random.Random(1), []
    for width in [3, 3, 3, 3, 8, 64, 128, 128]:
        values = [f"(_ bv{value % 2**width} {width})" for value in [0, 1, -1, 2 ** (width - 1), rng.getrandbits(width)]]
        terms = [f"(bv{name} {rng.choice(values)} {rng.choice(values)})" for name in f"{binary} {tests}".split()]
        for term in terms + [f"({name} {rng.choice(values)})" for name in unary.split(",")]:
            value = z3.simplify(z3.parse_smt2_string(f"(assert (= {term} {term}))")[0].arg(0))
            queries.append(f"(query (= {term} {value.sexpr()}))")
    path = tmp_path / "bits.smt2"
    path.write_text("\n".join(queries))
    assert check(path, "--no-spacer")["summary"]["assert"] == {"proved": 0, "violated": len(queries), "unknown": 0}


def test_the_competitions_format_gives_the_answer_and_on_request_its_reason(tmp_path: Path) -> None:
    assert call("check", OVERTAKE, "--format", "chc").stdout == "sat\n"
    assert call("check", OVERTAKE, "--format", "chc", "-v").stdout.startswith("sat\n(\n  (define-fun loop (")
    refuted = call("check", PROGRAMS / "violated" / "needle.smt2", "--format", "chc", "-v")
    assert (refuted.returncode, refuted.stdout.split()[0]) == (1, "unsat")
    assert "the query holds" in refuted.stdout
    path = tmp_path / "text.smt2"
    path.write_text("(declare-rel p (String))")
    assert call("check", path, "--format", "chc").stdout == "unknown\n; the theory of strings is not supported\n"
    assert call("check", tmp_path / "model.onnx", "--format", "chc").returncode == 2


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("(< (select a j) (select a least))", "(< (select a j) (select a i))"),
        ("(inner a n i (+ i 1) i)", "(inner a n i (+ i 2) i)"),
        ("(>= j n)", "(>= (+ j 1) n)"),
    ],
)
def test_a_broken_sort_is_violated_with_a_trace(tmp_path: Path, right: str, wrong: str) -> None:
    path = tmp_path / "broken.smt2"
    path.write_text(SORT.read_text().replace(right, wrong))
    [finding] = check(path, "--witness-dir", tmp_path)["findings"]
    assert (finding["rule"], finding["status"], finding["line"]) == ("assert", "violated", 23)
    assert "the query holds" in Path(finding["witness"]).read_text()


@pytest.mark.parametrize("count", [1, 3, 5])
def test_irrelevant_variables_are_sliced_away(tmp_path: Path, count: int) -> None:
    names = [f"noise{number}" for number in range(count)]
    same, squared = " ".join(names), " ".join(f"(* {name} (+ {name} x))" for name in names)
    text = OVERTAKE.read_text().replace("(Int Int))", f"(Int Int{' Int' * count}))\n")
    text = text.replace("(declare-var x", "".join(f"(declare-var {name} Int)" for name in names) + "(declare-var x")
    path = tmp_path / "noisy.smt2"
    path.write_text(text.replace("(+ y 1))", f"(+ y 1) {squared})"))
    path.write_text(re.sub(r"\(loop (x|\(- 50\)) y\)", rf"(loop \1 y {same})", path.read_text()))
    report = check(path)
    assert_certified(path, report)
    assert "noise" not in report["invariants"][0]["formula"].split(" Bool ")[1]


def test_each_query_has_its_own_verdict(tmp_path: Path) -> None:
    path = tmp_path / "two.smt2"
    path.write_text(OVERTAKE.read_text() + "(query (and (loop x y) (>= x 0)))")
    assert check(path)["summary"]["assert"] == {"proved": 1, "violated": 1, "unknown": 0}


def test_without_z3_the_report_says_how_to_get_it(tmp_path: Path) -> None:
    done = subprocess.run([Path(BINARY).resolve(), "check", OVERTAKE], env={"PATH": str(tmp_path)}, capture_output=True)
    assert done.returncode == 3
    assert b"--solver" in done.stdout


def stand_in(folder: Path, reaction: str) -> Path:
    """A solver that greets as Z3 does, notes its process id, and meets each question with `reaction`."""
    path = folder / "solver"
    path.write_text(f"""#!/bin/sh
while read -r line; do
    case "$line" in
        *:name*) echo '(:name "Z3")' ;;
        *check-sat*) echo $$ >> '{folder}/asked'; {reaction} ;;
        *echo*) echo end-of-reply ;;
    esac
done
""")
    path.chmod(0o755)
    return path


def eventually(condition: Callable[[], bool]) -> bool:
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


def none_left_running(folder: Path) -> bool:
    for process in (folder / "asked").read_text().split():
        try:
            if Path(f"/proc/{process}/stat").read_text().split()[2] != "Z":
                return False
        except (FileNotFoundError, ProcessLookupError):
            continue
    return True


@pytest.mark.parametrize("reaction", ["exec sleep 60", "exit 1", "echo '(error \"no\")'; echo unsat", "echo sat"])
def test_a_failing_solver_proves_nothing_and_is_ended(tmp_path: Path, reaction: str) -> None:
    report = check(OVERTAKE, "--solver", stand_in(tmp_path, reaction), "--timeout", "2")
    assert report["verdict"] == "unknown"
    assert none_left_running(tmp_path)


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="reads /proc")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_solver_ends_with_the_check(tmp_path: Path, how: signal.Signals) -> None:
    with subprocess.Popen([BINARY, "check", OVERTAKE, "--solver", stand_in(tmp_path, "exec sleep 60")]) as process:
        assert eventually((tmp_path / "asked").exists)
        process.send_signal(how)
    assert eventually(lambda: none_left_running(tmp_path))


def test_a_named_solver_that_is_missing_is_an_error(tmp_path: Path) -> None:
    done = call("check", OVERTAKE, "--solver", tmp_path / "absent")
    assert done.returncode == 2
    assert "cannot be the solver" in done.stderr


def test_unknown_theories_are_unsupported_and_mistakes_are_errors(tmp_path: Path) -> None:
    path = tmp_path / "bits.smt2"
    path.write_text("(declare-rel p ((_ FloatingPoint 8 24)))")
    [finding] = json.loads(call("check", path, "--format", "json").stdout)["findings"]
    assert (finding["rule"], finding["status"], finding["column"]) == ("unsupported", "unknown", 17)
    path.write_text("(declare-rel p (Int))\n(rule (p y))")
    done = call("check", path)
    assert done.returncode == 2
    assert "bits.smt2:2:10" in done.stderr


def test_the_report_names_the_search_that_found_the_proof() -> None:
    assert "found by the learner" in json.dumps(check(OVERTAKE, "--no-spacer")["notes"])


def test_spacers_refutation_is_replayed_and_credited(tmp_path: Path) -> None:
    """The first process, which serves our own searches, gives up on every question."""
    solver = tmp_path / "second_is_z3"
    useless = stand_in(tmp_path, "echo unknown")
    solver.write_text(f"#!/bin/sh\nmkdir '{tmp_path}/first' && exec '{useless}'\nexec z3 \"$@\"\n")
    solver.chmod(0o755)
    report = check(PROGRAMS / "violated" / "needle.smt2", "--solver", solver)
    assert report["verdict"] == "violated"
    assert "found by Z3's Spacer" in json.dumps(report["notes"])
