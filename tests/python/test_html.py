"""The HTML report in a real browser."""

import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright
from reporting import BINARY, KERNEL, MODEL, check, write_model

HOSTILE = "</script><img src=x onerror=alert(1)>"
TAIL = 60
HEAD = '<ir_version: 10, opset_import: ["": 21]> g '
Open = Callable[[Path], Page]


@pytest.fixture(scope="module")
def report(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """With markup in the names of a node and a tensor, and with more tensors than their table shows at first."""
    folder = tmp_path_factory.mktemp("report")
    tail = "".join(f'  ["/tail/{n}"] t{n + 1} = Neg(t{n})\n' for n in range(TAIL))
    model = MODEL.replace("y = Relu(sum)\n", f"t0 = Relu(sum)\n{tail}  y = Abs(t{TAIL})\n")
    model = model.replace("/embed/Add", HOSTILE).replace("sum", f'"<b>{HOSTILE}"')
    check(folder, write_model(folder, "m", model), "--rounding", "--output", "report.html", status=1)
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    assert chromium, "the tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def tab(browser: Browser) -> Page:
    """One for all tests, because it costs more than they do."""
    return browser.new_page()


@pytest.fixture
def visit(tab: Page) -> Iterator[Open]:
    """Whatever a test does, the page must log nothing, fetch nothing, and make no element out of a name."""
    events, addresses = [], []
    listeners = {
        "console": lambda message: events.append(message.text),
        "pageerror": lambda error: events.append(error.message),
        "request": lambda request: events.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_file(file: Path) -> Page:
        addresses.append(file.as_uri())
        tab.set_viewport_size({"width": 1280, "height": 800})
        tab.emulate_media(media="screen", color_scheme="light")
        tab.goto(file.as_uri())
        expect(tab.locator("body.running")).to_be_attached()
        return tab

    yield open_file
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert events == addresses
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 1)


def selected(page: Page):
    return page.locator(".inspector > .name").first


def test_the_first_screen_gives_the_verdict_the_envelope_and_the_counts(visit: Open, report: Path) -> None:
    page = visit(report)
    for selector, text in [("h1", "violated"), (".overview .limit", "length <= 4"), (".overview table", "shape")]:
        expect(page.locator(selector)).to_contain_text(text)
        expect(page.locator(selector)).to_be_in_viewport()
    expect(page.locator("#finding-0 summary")).to_contain_text(HOSTILE)


def test_a_finding_leads_into_the_graph_and_the_keys_move_through_it(visit: Open, report: Path) -> None:
    page = visit(report)
    page.locator("#finding-0 .tile.violated").click()
    expect(page.locator(".vertex.selected.violated")).to_be_in_viewport()
    expect(page.locator(".inspector")).to_contain_text(f"<b>{HOSTILE}")
    for key, name in [("ArrowDown", "/embed/Relu"), ("ArrowDown", "/tail/0"), ("n", HOSTILE)]:
        page.keyboard.press(key)
        expect(selected(page)).to_have_text(name)
    page.locator(".vertex.proved", has_text="Gather").click()
    page.locator(".inspector summary").click()
    expect(page.locator(".inspector pre")).to_contain_text("length")


def test_search_finds_what_is_out_of_sight(visit: Open, report: Path) -> None:
    page = visit(report)
    page.get_by_role("link", name="Graph", exact=True).click()
    page.keyboard.press("/")
    page.keyboard.type(f"NEG /{TAIL - 1}\n")
    expect(page.locator(".vertex.selected")).to_contain_text(f"/tail/{TAIL - 1}")
    expect(page.locator(".vertex.selected")).to_be_in_viewport()
    assert page.locator(".vertex").count() < TAIL / 2

    rows = page.locator("#tensors tbody tr")
    listed = rows.count()
    page.locator("#tensors button").click()
    assert rows.count() > TAIL > listed
    page.get_by_label("Search tensors").fill("onerror float32")
    rows.get_by_role("link").click()
    expect(selected(page)).to_have_text(HOSTILE)


def test_a_plot_leads_to_the_node_under_the_pointer(visit: Open, report: Path) -> None:
    page = visit(report)
    plot = page.locator("#ranges .plot").first
    size = plot.bounding_box()
    plot.click(position={"x": size["width"] * (5 + 30.5) / (TAIL + 6), "y": size["height"] / 2})
    expect(selected(page)).to_have_text("/tail/30")


def test_it_fits_a_phone_follows_the_dark_scheme_and_prints_light(visit: Open, report: Path) -> None:
    page = visit(report)

    def background() -> str:
        return str(page.evaluate("getComputedStyle(document.body).backgroundColor"))

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.emulate_media(media="print")
    assert background() == light


def test_findings_of_c_stand_in_their_source_and_all_are_printed(visit: Open, tmp_path: Path) -> None:
    faults = "".join(f"int f{n}(int x) {{ return {n} / x; }}\n" for n in range(20))
    (tmp_path / "k.c").write_text(f"// {HOSTILE}\n" + "\n" * 400 + KERNEL + faults)
    check(tmp_path, "k.c", "--output", "k.html", status=1)
    page = visit(tmp_path / "k.html")
    expect(page.locator("#source mark.violated").first).to_have_text("x[k + 1]")
    expect(page.locator("#source .remark", has_text="invariant").first).to_be_visible()
    page.locator(".fold summary").click()
    expect(page.locator("#source-0-line-1")).to_have_text(f"// {HOSTILE}")
    expect(page.locator(".finding:visible")).to_have_count(15)
    page.locator("#source .remark a").last.click()
    expect(page.locator("#finding-20 mark")).to_be_in_viewport()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator(".finding[open]:visible")).to_have_count(21)


def test_the_pages_of_guard_and_compare(visit: Open, tmp_path: Path) -> None:
    def run(*words: str) -> int:
        return subprocess.run([BINARY, *words], cwd=tmp_path, capture_output=True, check=False).returncode

    model = f'{HEAD}(float[n] "{HOSTILE}") => (float[n] y) {{ y = Exp("{HOSTILE}") }}'
    write_model(tmp_path, "m", model, "")
    assert run("guard", "m.onnxtxt", "--output", "g.onnx", "--report", "g.txt") == 2
    assert run("guard", "m.onnxtxt", "--output", "g.onnx", "--report", "g.html") == 0
    page = visit(tmp_path / "g.html")
    expect(page.locator("header")).to_contain_text("m.onnxtxt with 1 guard")
    page.locator(".guard a").click()
    expect(selected(page)).to_have_text(HOSTILE)

    assert run("guard", write_model(tmp_path, "long"), "--output", "h.onnx", "--report", "h.html") == 1
    expect(visit(tmp_path / "h.html").locator("#guards")).to_contain_text("No model was written")

    write_model(tmp_path, "other", model.replace("Exp", "Abs"), "")
    assert run("compare", "m.onnxtxt", "other.onnxtxt", "--output", "c.html") == 1
    page = visit(tmp_path / "c.html")
    expect(page.locator("#comparison")).to_contain_text("differs")
    expect(page.locator(".vertex.violated")).to_contain_text("Abs")


def test_each_report_of_a_page_has_its_own_graph(visit: Open, tmp_path: Path) -> None:
    files = [write_model(tmp_path, "a"), write_model(tmp_path, "b", MODEL.replace("embed/", "b/")), "missing.onnx"]
    check(tmp_path, *files, "--output", "all.html", status=2)
    page = visit(tmp_path / "all.html")
    expect(page.locator(".contents tr")).to_have_count(3)
    page.locator("#file-1-finding-0").get_by_role("link", name="/b/Slice", exact=True).click()
    expect(page.locator("#file-1-graph .vertex.selected")).to_contain_text("/b/Slice")
