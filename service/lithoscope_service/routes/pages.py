"""The pages' shells and scripts. They hold no data, so they are served ahead of the key check.

Starlette serves the files. It is not simply mounted, because a mount would lie behind the key check.
"""

import mimetypes
from pathlib import Path
from string import Template
from typing import NamedTuple

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lithoscope_service.http.negotiation import negotiate

mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which browsers refuse to run

_STATIC = Path(__file__).parents[1] / "static"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; media-src blob:; "
    "connect-src 'self'; frame-src 'self' blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # under no-referrer, a browser may send `Origin: null`
    "Cache-Control": "no-cache",  # so that scripts of two releases never meet
}


class _Page(NamedTuple):
    path_format: str  # the template by which the log names it, as it does any route
    name: str
    title: str
    has_json: bool = False  # whether the same address gives JSON to other clients


_PAGES = {
    page.path_format: page
    for page in (
        _Page("/", "viewer", "Viewer"),
        _Page("/theatre", "theatre", "Theatre"),
        _Page("/docs", "docs", "API"),
        _Page("/model", "card", "Model card", has_json=True),
        _Page("/prototypes", "gallery", "Gallery", has_json=True),
    )
}
_CLASS = _Page("/prototypes/{name}", "gallery", "Gallery", has_json=True)
_ASSET = _Page("/static/{file}", "", "")
PAGES_WITH_JSON = [page.path_format for page in (*_PAGES.values(), _CLASS) if page.has_json]


class Pages:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._files = StaticFiles(directory=_STATIC)
        self._assets = {
            f"/static/{path.relative_to(_STATIC).as_posix()}"
            for path in _STATIC.rglob("*")
            if path.suffix in (".js", ".css", ".svg")
        }
        self._html = {path.stem: Template(path.read_text("utf-8")) for path in _STATIC.glob("html/*.html")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] not in ("GET", "HEAD"):
            return await self._app(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", "")) or "/"
        if path in self._assets:
            page, response = _ASSET, await self._files.get_response(path.removeprefix("/static/"), scope)
        elif not (found := _find_page(path)):
            return await self._app(scope, receive, send)
        elif found.has_json and not _prefers_html(scope):
            return await self._app(scope, receive, _varying(send))
        else:
            page, response = found, self._shell(found, scope)
        scope["route"] = page
        response.headers.update(_HEADERS)
        await response(scope, receive, _varying(send) if page.has_json else send)

    def _shell(self, page: _Page, scope: Scope) -> Response:
        """Every address in it is relative, so a proxy may put the service under any prefix."""
        # An escaped slash in a class's label is no folder to the browser.
        raw_path = scope.get("raw_path") or scope["path"].encode()
        depth = raw_path.count(b"/") - scope.get("root_path", "").count("/") - 1
        root = "../" * depth or "./"
        main = self._html[page.name].substitute(root=root)
        html = self._html["shell"].substitute(root=root, page=page.name, title=page.title, main=main)
        return HTMLResponse(html)


def _find_page(path: str) -> _Page | None:
    if path.startswith("/prototypes/") and not path.endswith(".png"):
        return _CLASS
    return _PAGES.get(path)


def _prefers_html(scope: Scope) -> bool:
    accept = Headers(scope=scope).get("accept", "")
    return negotiate(accept, {False: "application/json", True: "text/html"})


def _varying(send: Send) -> Send:
    """Without this, a browser's Back button would show the JSON that the page had fetched."""

    async def varying_send(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).add_vary_header("Accept")
        await send(message)

    return varying_send
