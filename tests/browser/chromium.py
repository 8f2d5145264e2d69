"""Debian's Chromium, and pages that note whatever goes wrong in them."""

from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from support.needs import ROOT, lacking, program
from support.server import wait_until

DESKTOP = {"width": 1440, "height": 900}
TABLET = {"width": 820, "height": 1180}
_AXE = ROOT / "build/node_modules/axe-core/axe.min.js"
_SPARING = "--disable-gpu", "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,BackForwardCache"
_PATIENCE = 90_000  # milliseconds

expect.set_options(timeout=_PATIENCE)


@contextmanager
def chromium(*flags):
    """One window. A tab costs a fraction of what a window does, and has a session storage of its own."""
    options = {"executable_path": program("chromium", "chromium"), "args": [*_SPARING, *flags]}
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(**options) as browser,
        browser.new_context(viewport=DESKTOP, reduced_motion="reduce") as window,
    ):
        window.set_default_timeout(_PATIENCE)
        window.new_page()  # keeps it open
        yield window


@contextmanager
def watched(window, base):
    """A tab that fails on a console error, or on a request that is not under `base`.

    Chromium logs every failed request as an error. A test lists those that it means in `page.expected`.
    """
    window.clear_permissions()
    with window.new_page() as page:
        page.base, page.expected, errors, addresses = base, [], [], []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(f"uncaught: {error}"))
        page.on("websocket", lambda socket: addresses.append(socket.url.replace("ws", "http", 1)))
        page.on("request", lambda request: addresses.append(request.url))
        yield page
        page.evaluate("0")  # lets the last events through
    own = base, f"blob:http://{urlsplit(base).netloc}/", "chrome:", "chrome-extension:"  # its PDF viewer
    strays = [address for address in addresses if not address.startswith(own)]
    assert not strays, f"requests elsewhere: {strays}"
    faults = [error for error in errors if not any(part in error for part in page.expected)]
    assert not faults, f"console errors: {faults}"


def serious_faults(page):
    """What axe finds in the page as it stands."""
    if not _AXE.exists():
        lacking("axe, from `make build/node_modules/installed`")
    if not page.evaluate("'axe' in window"):
        page.evaluate(_AXE.read_text())
    found = page.evaluate(
        "async () => (await axe.run({ resultTypes: ['violations'], preload: false })).violations"
    )
    return [
        (fault["id"], [node["html"] for node in fault["nodes"]])
        for fault in found
        if fault["impact"] in ("serious", "critical")
    ]


def await_pictures(page, within="main"):
    expect(page.locator(f"{within} .picture:not(:has(img, canvas, .absent))")).to_have_count(0)
    # On a live page, a picture may still lack its source, or be replaced meanwhile.
    decoded = "Promise.all([...document.images].map((image) => image.decode())).then(() => true, () => false)"
    wait_until(lambda: page.evaluate(decoded), "the pictures")
