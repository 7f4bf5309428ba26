import shutil

import matplotlib
import pytest
from matplotlib.figure import Figure

matplotlib.use("agg")

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a file. No page may cause another request, an error or a line in the console."""
    page, events, opened = browser.new_page(offline=True), [], set()
    page.set_default_timeout(10_000)
    page.on("request", lambda request: events.append(request.url))
    page.on("pageerror", events.append)
    page.on("console", events.append)

    def visit(uri, width=1280):
        opened.add(uri)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(uri)
        return page

    yield visit
    page.close()
    assert set(events) == opened


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()
