"""The packaged extension in code-server, an open build of VS Code. `tests/run` leaves this out.

It needs `code-server`, `npm` and `chromium` on PATH.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Page, expect, sync_playwright
from reporting import BINARY, CLAUSES, KERNEL, ROOT, write_model

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def home(tmp_path_factory: pytest.TempPathFactory) -> Path:
    home = tmp_path_factory.mktemp("home")
    (home / "project").mkdir()
    write_model(home / "project", "m")
    (home / "project/k.c").write_text(KERNEL)
    (home / "project/h.smt2").write_text(CLAUSES)
    (home / "data/Machine").mkdir(parents=True)
    (home / "data/Machine/settings.json").write_text(json.dumps({"tensorproof.path": str(BINARY)}))
    (home / "data/User").mkdir()
    quiet = {"workbench.startupEditor": "none", "chat.disableAIFeatures": True, "extensions.autoCheckUpdates": False}
    (home / "data/User/settings.json").write_text(json.dumps(quiet | {"tensorproof.cFiles": "**/*.c"}))
    return home


@pytest.fixture(scope="module")
def address(home: Path) -> Iterator[str]:
    source = shutil.copytree(ROOT / "editors/vscode", home / "source", ignore=shutil.ignore_patterns("node_modules"))
    subprocess.run("npm ci --no-audit && npm run package", shell=True, cwd=source, check=True)
    editor = ["code-server", "--config", home / "config.yaml", "--user-data-dir", home / "data"]
    env = os.environ | {"HOME": str(home), "EXTENSIONS_GALLERY": "{}"}
    subprocess.run([*editor, "--install-extension", source / "tensorproof.vsix"], env=env, check=True)
    options = "--bind-addr 127.0.0.1:0 --auth none --disable-telemetry --disable-update-check --disable-workspace-trust"
    command = [*editor, *options.split(), home / "project"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True) as server:
        try:
            yield next(found[0] for line in server.stdout if (found := re.search(r"http://127[\d.:]+", line)))
        finally:
            os.killpg(server.pid, signal.SIGTERM)


@pytest.fixture(scope="module")
def page(address: str) -> Iterator[Page]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.set_default_timeout(60_000)
        page.goto(address)
        yield page


def show(page: Page, name: str):
    page.get_by_role("treeitem", name=re.compile(f"^{re.escape(name)}")).dblclick()
    editor = page.locator(f'.monaco-editor[data-uri$="/{name}"]')
    expect(editor).to_be_visible()
    return editor


def fix(page: Page, editor, line: str, title: str) -> None:
    menu = page.locator(".action-widget .focused")
    editor.locator(".view-line", has_text=line).click(position={"x": 2, "y": 8})
    # Shortly after the cursor moves, the editor asks for fixes itself, and that cancels a request that is under way.
    for _ in range(20):
        page.keyboard.press("Control+.")
        with contextlib.suppress(AssertionError):
            expect(menu).to_be_visible(timeout=2000)
            break
    expect(menu).to_contain_text(title)
    page.keyboard.press("Enter")


def test_a_contract_is_narrowed(page: Page) -> None:
    editor = show(page, "m.contract.toml")
    expect(editor.locator(".squiggly-error")).to_have_count(1)
    expect(editor).to_contain_text("int64[length] in [0, 2]")
    fix(page, editor, "tokens", "length <= 4")
    expect(editor).to_contain_text("length = [1, 4]")
    expect(editor.locator(".squiggly-error")).to_have_count(0)


def test_a_model_in_text_has_shapes_and_ranges(page: Page) -> None:
    expect(show(page, "m.onnxtxt")).to_contain_text("float32[length] in [0.5, 2.5]")


def test_c_gets_its_precondition_and_its_invariants(page: Page) -> None:
    editor = show(page, "k.c")
    expect(editor.locator(".squiggly-error")).to_have_count(1)
    fix(page, editor, "count +=", "Give rises the precondition")
    expect(editor.locator(".view-line", has_text="int rises")).to_contain_text("proved")
    fix(page, editor, "for (", "Write the inferred invariants")
    expect(editor).to_contain_text("/*@ loop invariant")
    expect(editor.locator(".squiggly-error")).to_have_count(0)


def test_horn_clauses_get_their_whole_invariant(page: Page) -> None:
    line = show(page, "h.smt2").locator(".view-line", has_text="(define-fun count")
    expect(line).to_contain_text(re.compile(r"9.*\)$"))
