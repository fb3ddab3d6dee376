"""The result of a check."""

from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, Literal

Status = Literal["proved", "violated", "unknown"]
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

    def __str__(self) -> str:
        place = f" at {self.node}" if self.node else ""
        condition = f"; safe when {self.safe_when}" if self.safe_when else ""
        return f"{self.status}[{self.rule}]{place}: {self.message}{condition}"


@dataclass(frozen=True)
class Report:
    """`data` is the whole JSON report."""

    data: dict[str, Any]

    @property
    def verdict(self) -> Status:
        verdict: Status = self.data["verdict"]
        return verdict

    @property
    def proved(self) -> bool:
        return self.verdict == "proved"

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(
            Finding(
                found["rule"],
                found["status"],
                found.get("node"),
                found["message"],
                found.get("safe_when"),
                Path(found["witness"]) if found.get("witness") else None,
            )
            for found in self.data["findings"]
        )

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
        def row(tag: str, cells: tuple[str | None, ...]) -> str:
            texts = (f'<{tag} style="text-align:left">{escape(cell or "")}</{tag}>' for cell in cells)
            return f"<tr>{''.join(texts)}</tr>"

        rows = "".join(row("td", (f.status, f.rule, f.node, f.message, f.safe_when)) for f in self.findings)
        table = f"<table>{row('th', ('status', 'rule', 'node', 'finding', 'safe when'))}{rows}</table>" if rows else ""
        return f'<p style="color:{COLOURS[self.verdict]}"><b>{escape(self._headline())}</b></p>{table}'
