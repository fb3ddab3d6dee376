"""The HTML report in a real browser."""

import shutil
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright
from reporting import MODEL, check, write_model

HOSTILE = "</script><img src=x onerror=alert(1)>"
TAIL = 60


@pytest.fixture(scope="module")
def address(tmp_path_factory: pytest.TempPathFactory) -> str:
    """A report with a hostile name, and with more layers than its lists show at first."""
    folder = tmp_path_factory.mktemp("report")
    tail = "".join(f'  ["/tail/{n}"] t{n + 1} = Neg(t{n})\n' for n in range(TAIL))
    model = MODEL.replace("/embed/Add", HOSTILE).replace(
        "y = Relu(sum)\n", f"t0 = Relu(sum)\n{tail}  y = Abs(t{TAIL})\n"
    )
    check(folder, write_model(folder, "m", model), "--rounding", "--output", "report.html", status=1)
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    assert chromium, "the tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser: Browser, address: str) -> Iterator[Page]:
    """Whatever a test does, the page must log nothing and fetch nothing."""
    page = browser.new_page()
    events: list[str] = []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error.message))
    page.on("dialog", lambda dialog: events.append(dialog.message))
    page.on("request", lambda request: events.append(request.url))
    page.goto(address)
    yield page
    assert events == [address]
    page.close()


def test_the_first_screen_gives_the_verdict_the_envelope_and_the_counts(page: Page) -> None:
    for selector, text in [("h1", "violated"), (".overview .limit", "length <= 4"), (".overview table", "shape")]:
        expect(page.locator(selector)).to_contain_text(text)
        expect(page.locator(selector)).to_be_in_viewport()


def test_a_hostile_name_stays_text(page: Page) -> None:
    expect(page.locator("#finding-0 summary")).to_contain_text(HOSTILE)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_search_finds_what_was_not_listed(page: Page) -> None:
    shown = page.locator("#tensors .entry:visible")
    listed = shown.count()
    page.get_by_label("Search tensors").fill(f"T{TAIL} float32")
    expect(shown).to_have_count(1)
    page.get_by_label("Search tensors").fill("")
    expect(shown).to_have_count(listed)
    page.locator("#tensors button").click()
    assert shown.count() > TAIL > listed


def test_links_lead_from_a_finding_to_its_layer_and_on_to_a_hidden_tensor(page: Page) -> None:
    page.locator("#finding-0 .tile.violated").click()
    layer = page.locator(".layer:target")
    expect(layer.locator("summary")).to_contain_text(HOSTILE)
    expect(layer.locator("dl")).to_be_in_viewport()
    page.get_by_label("Search layers").fill(f"/tail/{TAIL - 1}")
    last = page.locator(".layer:visible")
    last.locator("summary").click()
    expect(last.locator("pre")).to_contain_text("length")
    last.get_by_role("link", name=f"t{TAIL}").click()
    expect(page.locator("tr:target")).to_be_in_viewport()


def test_it_fits_a_phone_follows_the_dark_scheme_and_prints_light(page: Page) -> None:
    def background() -> str:
        return str(page.evaluate("getComputedStyle(document.body).backgroundColor"))

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.emulate_media(media="print")
    assert background() == light
