"""What a reader does in the viewer."""

import base64
import io
import json
import unicodedata
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect
from pypdf import PdfReader

from support.server import wait_until

STORED = """async () => [
    ...Object.keys(localStorage),
    ...Object.keys(sessionStorage),
    ...(await indexedDB.databases()),
    ...(await caches.keys()),
    ...(await Array.fromAsync((await navigator.storage.getDirectory()).keys())),
    ...(await navigator.serviceWorker.getRegistrations()),
    document.cookie,
    history.state,
].filter(Boolean)"""


def file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def button(page, name):
    return page.get_by_role("button", name=name)


def link(page, name):
    return page.get_by_role("navigation", name="Pages").get_by_role("link", name=name)


def answer(page):
    return page.get_by_role("region", name="Answer", exact=True)


def choose(page, *files):
    with page.expect_file_chooser() as chooser:
        button(page, "Choose files").click()
    chooser.value.set_files(files)


def examine(page, *files):
    choose(page, *files)
    expect(answer(page)).to_be_visible()


@contextmanager
def held(page, address):
    """Hold back the next request to `address`, which the block makes. The list then has its route."""
    routes = []
    page.route(address, lambda route: routes.append(route), times=1)
    yield routes
    wait_until(lambda: page.evaluate("0") or routes, f"a request to {address}")


def roi_in(address):
    return parse_qs(urlsplit(address).query)["roi"][0]


def save(page, name):
    page.locator("#save summary").click()
    button(page, name).click()


def saved(page, name):
    with page.expect_download() as download:
        save(page, name)
    return download.value.path().read_bytes()


def saved_result(page):
    return json.loads(saved(page, "Save JSON"))


def squeezed(text):
    """Without spaces or ligatures, which a PDF's text has in places of its own."""
    return "".join(unicodedata.normalize("NFKC", text).split())


_NOTE_PRINTS = """() => {
    if (window.printing) return printing.splice(0);
    const [create, blobs] = [URL.createObjectURL, new Map()];
    URL.createObjectURL = (blob) => [create(blob)].map((url) => (blobs.set(url, blob), url))[0];
    window.printing = [];
    // The dialog cannot be worked without a screen. The frame's own print must be within the page's reach.
    document.addEventListener("load", ({ target }) => {
        if (target.id === "print") target.contentWindow.print = () => printing.push(blobs.get(target.src));
    }, true);
}"""
_READ_PRINT = """() => new Promise((resolve) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result.split(",")[1]) });
    reader.readAsDataURL(printing[0]);
})"""


def pdf_text(pdf):
    return squeezed("".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(pdf)).pages))


def printed(page, start=lambda page: button(page, "Print report").click()):
    page.evaluate(_NOTE_PRINTS)
    start(page)
    page.wait_for_function("() => printing.length")
    return pdf_text(base64.b64decode(page.evaluate(_READ_PRINT)))
