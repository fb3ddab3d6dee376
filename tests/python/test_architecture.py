"""The rules of docs/architecture.md that the compiler does not enforce."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CRATES = [
    ROOT / "domains",
    *(
        manifest.parent
        for top in ("analyzer", "frontends", "reports")
        for manifest in sorted(ROOT.glob(f"{top}/**/Cargo.toml"))
    ),
]


def modules(crate):
    """The source of each module but the tests, by its path."""
    found = {}
    for file in (crate / "src").rglob("*.rs"):
        path = file.relative_to(crate / "src").with_suffix("").parts
        if "tests" not in path and "fixtures" not in path:
            code = re.sub(r"(?m)^\s*//.*", "", file.read_text().split("#[cfg(test)]\nmod tests {")[0])
            found[path[:-1] if path[-1] in ("mod", "lib", "main") else path] = code
    return found


def imports(code):
    """Each path that a `use` names, with its groups multiplied out."""
    for tree in re.findall(r"(?m)^\s*(?:pub\S* )?use ([^;]+);", code):
        prefixes, path = [()], ()
        for token in re.findall(r"\w+|[{},*]", re.sub(r" as \w+", "", tree)) + [","]:
            if token == "{":
                prefixes.append(prefixes[-1] + path)
            elif token in ",}":
                yield from [prefixes[-1] + path] if path else []
                prefixes = prefixes[:-1] if token == "}" else prefixes
            path = () if token in "{}," else (*path, token)


def absolute(module, path):
    if path[0] == "crate":
        return path[1:]
    ups = path.count("super")
    return module[: len(module) - ups] + tuple(part for part in path[ups:] if part != "self")


def dependencies(crate):
    """Which files each one imports from. A module and those inside it count as one."""
    code = modules(crate)
    used = {module: [absolute(module, path) for path in imports(text)] for module, text in code.items()}

    def home(path):
        module = max((known for known in code if path[: len(known)] == known), key=len)
        name = path[len(module) :][:1]
        passed_on = [
            own
            for own in used[module]
            if own[-1:] == name and own[:-1] in code and own[: len(module)] == module != own[:-1]
        ]
        return home(passed_on[0]) if passed_on else module

    def are_nested(a, b):
        return a[: len(b)] == b or b[: len(a)] == a

    return {
        module: {other for other in map(home, paths) if not are_nested(module, other)} for module, paths in used.items()
    }


@pytest.mark.parametrize("crate", [ROOT, *CRATES], ids=lambda crate: str(crate.relative_to(ROOT)))
def test_no_files_import_each_other_in_a_circle(crate):
    order = list(graphlib.TopologicalSorter(dependencies(crate)).static_order())
    assert len(order) == len(modules(crate))


def test_each_crate_has_a_folder_and_a_name_of_its_own():
    assert len({crate.name for crate in CRATES}) == len(CRATES)
    assert [crate for crate in CRATES if set(crate.parents) & set(CRATES)] == []
    assert [
        crate for crate in CRATES if f'name = "tensorproof-{crate.name}"' not in (crate / "Cargo.toml").read_text()
    ] == []


def test_operators_are_named_only_where_they_are_defined():
    operators = ROOT / "analyzer/operators"
    names = set(re.findall(r'"(\w+)" \d+ =>', "".join(modules(operators).values())))
    assert len(names) > 200
    # Frontends and reports have words of their own, such as the heading `Equal`. A rewriter names a node that it adds.
    others = [crate for crate in CRATES if crate.parent.name == "analyzer" and crate != operators]
    named = {
        (crate.name, module): names & set(re.findall(r'(?<!op_type: )"(\w+)"', code))
        for crate in others
        for module, code in modules(crate).items()
    }
    assert {place: found for place, found in named.items() if found} == {}
