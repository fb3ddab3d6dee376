"""The result of a check or a comparison."""

import io
import json
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, Literal, TypeVar

Status = Literal["proved", "violated", "unknown"]
Arrays = dict[str, Any]
"""NumPy arrays by name, as `onnxruntime.InferenceSession.run` takes them."""

AnyReport = TypeVar("AnyReport", bound="Report")

WITNESS_KEYS = ("witness", "other_witness")
COLOURS = {"proved": "#1a7f37", "violated": "#cf222e", "unknown": "#9a6700"}


@dataclass(frozen=True)
class Finding:
    """An obligation that is not proved."""

    rule: str
    status: Status
    node: str | None
    message: str
    safe_when: str | None
    witness: Path | None
    """Where the witness was saved, if `witness_dir` was given."""
    other_witness: Path | None = None
    details: tuple[str, ...] = ()
    repair: str | None = None
    fails_with: str | None = None
    _contents: tuple[bytes | None, bytes | None] = field(default=(None, None), repr=False)
    file: Path | None = None
    """With `line`, where it is in a text."""
    line: int | None = None

    @property
    def inputs(self) -> Arrays | None:
        """The inputs of a model's witness. It needs NumPy."""
        return _arrays(self._contents[0])

    @property
    def other_inputs(self) -> Arrays | None:
        """Those of the second run, under the rule `depends`."""
        return _arrays(self._contents[1])

    @property
    def _site(self) -> str | None:
        return self.node or (f"{self.file}:{self.line}" if self.line else None)

    def __str__(self) -> str:
        place = f" at {self._site}" if self._site else ""
        condition = f"; safe when {self.safe_when}" if self.safe_when else ""
        return f"{self.status}[{self.rule}]{place}: {self.message}{condition}"


def _arrays(npz: bytes | None) -> Arrays | None:
    if npz is None:
        return None
    import numpy

    return dict(numpy.load(io.BytesIO(npz)))


@dataclass(frozen=True)
class Tensor:
    """What is proved of a tensor. A size is a number, an expression over the dims, or `None` where it is not known."""

    role: Literal["input", "weight", "intermediate", "output"]
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    range: tuple[float, float] | None
    may_be_nan: bool


@dataclass(frozen=True)
class Function:
    """A function of C that was checked."""

    name: str
    file: Path
    line: int
    verdict: Status


@dataclass(frozen=True)
class Invariant:
    """In ACSL for the loop at `line`, or in SMT-LIB for `predicate`."""

    formula: str
    line: int | None
    predicate: str | None


@dataclass(frozen=True)
class ComparedOutput:
    """Of one that is not proved equal: the largest difference in the runs that were tried, and in any run at all."""

    status: Status
    largest_seen: float | None
    bound: float | None


@dataclass(frozen=True)
class AddedError:
    """What a node adds to the distance from the original on one ordinary input, as a share of the tensor's length."""

    node: str
    operator: str
    tensor: str
    added: float
    total: float


@dataclass(frozen=True)
class Report:
    """`data` is the whole JSON report."""

    data: dict[str, Any]
    _witnesses: dict[tuple[int, str], bytes] = field(default_factory=dict)

    @classmethod
    def _read(cls: type[AnyReport], line: str, *, keeps_files: bool) -> AnyReport:
        """From a line of JSON, with the witnesses that it names taken into memory."""
        data, witnesses = json.loads(line), {}
        for number, found in enumerate(data["findings"]):
            for key in (key for key in WITNESS_KEYS if found.get(key)):
                if found[key].endswith(".npz"):
                    witnesses[number, key] = Path(found[key]).read_bytes()
                found[key] = found[key] if keeps_files else None
        return cls(data, witnesses)

    @property
    def file(self) -> Path:
        return Path(self.data["file"])

    @property
    def verdict(self) -> Status:
        verdict: Status = self.data["verdict"]
        return verdict

    @property
    def proved(self) -> bool:
        return self.verdict == "proved"

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(self._finding(number, found) for number, found in enumerate(self.data["findings"]))

    def _finding(self, number: int, found: dict[str, Any]) -> Finding:
        paths = [Path(found[key]) if found.get(key) else None for key in WITNESS_KEYS]
        contents = [self._witnesses.get((number, key)) for key in WITNESS_KEYS]
        return Finding(
            found["rule"],
            found["status"],
            found.get("node"),
            found["message"],
            found.get("safe_when"),
            paths[0],
            paths[1],
            tuple(found.get("details", ())),
            found.get("repair"),
            found.get("fails_with"),
            (contents[0], contents[1]),
            Path(found.get("file", self.file)) if "line" in found else None,
            found.get("line"),
        )

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        """Of a model, by name."""

        def tensor(facts: dict[str, Any]) -> Tensor:
            shape = None if facts["shape"] is None else tuple(facts["shape"])
            low, high = (float(end) if isinstance(end, str) else end for end in facts["range"] or (0, 0))
            return Tensor(facts["role"], facts["dtype"], shape, facts["range"] and (low, high), facts["may_be_nan"])

        return {name: tensor(facts) for name, facts in self.data.get("tensors", {}).items()}

    @property
    def functions(self) -> tuple[Function, ...]:
        functions = self.data.get("functions", ())
        return tuple(Function(own["name"], Path(own["file"]), own["line"], own["verdict"]) for own in functions)

    @property
    def invariants(self) -> tuple[Invariant, ...]:
        """Those that the proofs of C or Horn clauses used."""
        invariants = self.data.get("invariants", ())
        return tuple(Invariant(own["formula"], own.get("line"), own.get("predicate")) for own in invariants)

    def require(self) -> None:
        """Raises `AssertionError` with every finding, unless the verdict is `proved`. For tests."""
        __tracebackhide__ = True
        if not self.proved:
            raise AssertionError(self._account())

    def _account(self) -> str:
        lines = [self._headline()]
        for finding in self.findings:
            remarks = {"fails with": finding.fails_with, "help": finding.repair}
            lines += [str(finding), *(f"  note: {detail}" for detail in finding.details)]
            lines += [f"  {label}: {text}" for label, text in remarks.items() if text]
        return "\n".join(lines)

    def __bool__(self) -> bool:
        """True only when proved, so that `assert check(model)` is a real gate."""
        return self.proved

    def __repr__(self) -> str:
        return "\n".join([self._headline(), *map(str, self.findings)])

    def _headline(self) -> str:
        counts = self.data["summary"].values()
        total = sum(sum(count.values()) for count in counts)
        return f"{self.verdict}: {sum(count['proved'] for count in counts):,} of {total:,} obligations are proved"

    def _repr_html_(self) -> str:
        rows = [(f.status, f.rule, f._site, f.message, f.fails_with, f.safe_when, f.repair) for f in self.findings]
        table = _table(("status", "rule", "at", "finding", "fails with", "safe when", "help"), rows)
        return f'<p style="color:{COLOURS[self.verdict]}"><b>{escape(self._headline())}</b></p>{table}'


class Reports(list[Report]):
    """One for each file. Unlike a plain list it is true only when all are proved, so that `assert` is a real gate."""

    def require(self) -> None:
        """As `Report.require`, with the findings of every file."""
        __tracebackhide__ = True
        failures = [f"{report.file}: {report._account()}" for report in self if not report]
        if failures:
            raise AssertionError("\n".join(failures))

    def __bool__(self) -> bool:
        return len(self) > 0 and all(self)

    def _repr_html_(self) -> str:
        return "".join(f"<p><code>{escape(str(report.file))}</code></p>{report._repr_html_()}" for report in self)


class Comparison(Report):
    """The report of `compare`. Its tensors and nodes are those of the other model."""

    @property
    def outputs(self) -> dict[str, ComparedOutput]:
        outputs = self.data["comparison"]["outputs"]
        return {own["name"]: ComparedOutput(own["status"], own["largest_seen"], own["bound"]) for own in outputs}

    @property
    def constant_rounding(self) -> float:
        """The largest relative difference between two constants that the proof took to be the same."""
        return float(self.data["comparison"]["constant_rounding"])

    @property
    def added_errors(self) -> tuple[AddedError, ...]:
        """The largest first."""
        errors = self.data["comparison"]["added_errors"]
        return tuple(AddedError(e["node"], e["operator"], e["tensor"], e["added"], e["total"]) for e in errors)

    def _repr_html_(self) -> str:
        rows = [(e.node, e.operator, f"{e.added:.3%}", f"{e.total:.3%}") for e in self.added_errors[:10]]
        return super()._repr_html_() + _table(("node", "operator", "adds", "so far"), rows)


def _table(head: tuple[str, ...], rows: list[Any]) -> str:
    def row(tag: str, cells: tuple[str | None, ...]) -> str:
        texts = (f'<{tag} style="text-align:left">{escape(cell or "")}</{tag}>' for cell in cells)
        return f"<tr>{''.join(texts)}</tr>"

    return f"<table>{row('th', head)}{''.join(row('td', cells) for cells in rows)}</table>" if rows else ""
