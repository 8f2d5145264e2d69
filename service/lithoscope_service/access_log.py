"""One line a request. Uvicorn's own would quote the path and the query, which a caller may fill."""

import logging
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_log = logging.getLogger("uvicorn.error")  # the logger that uvicorn sets up for its general messages


class AccessLog:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def logging_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "-")
                _log.info(
                    "%s %s %d %.3f s", scope["method"], route, message["status"], time.perf_counter() - start
                )
            await send(message)

        await self._app(scope, receive, logging_send)
