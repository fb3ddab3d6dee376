"""Every crate that the binary is built from can be used under a permissive licence."""

import re
import subprocess
from pathlib import Path

PERMISSIVE = {"0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "CC0-1.0", "ISC", "MIT", "MIT-0"}
PERMISSIVE |= {"Unicode-3.0", "Unlicense", "Zlib"}


def is_permissive(spdx):
    words = re.findall(r"[()/]|[^\s()/]+", re.sub(r" WITH \S+", "", spdx or "none"))
    operators = {"OR": "or", "/": "or", "AND": "and", "(": "(", ")": ")"}
    return eval(" ".join(operators.get(word, str(word in PERMISSIVE)) for word in words))


def test_a_copyleft_part_is_not_hidden_by_a_choice():
    assert is_permissive("MIT OR LGPL-2.1-or-later")
    assert not is_permissive("(MIT OR Apache-2.0) AND GPL-3.0-only")
    assert not is_permissive(None)


def test_dependencies():
    command = ["cargo", "tree", "--locked", "--edges=normal,build", "--prefix=none", "--format={p}|{l}|"]
    tree = subprocess.run(command, cwd=Path(__file__).parent, check=True, capture_output=True, text=True).stdout
    licences = dict(line.split("|")[:2] for line in tree.splitlines())
    assert len(licences) > 20
    assert {crate: licence for crate, licence in licences.items() if not is_permissive(licence)} == {}
