"""The dashboard's web server, and the rules that keep other web pages out of it."""

from __future__ import annotations

import importlib.util
import logging
import mimetypes
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from photic.daemon import requests
from photic.daemon.access import Access
from photic.daemon.addresses import is_loopback, split_address
from photic.daemon.dashboard.board import Board
from photic.daemon.dashboard.metrics import render_metrics
from photic.daemon.replies import reply_of
from photic.errors import PhoticError, UsageError
from photic.formats.record import encode_json

if TYPE_CHECKING:
    from photic.daemon.station import Station

_MAX_CONNECTIONS = 100
_HEADERS = {
    # Plotly sets styles inline. Scripts come only from this server.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def _bearer_token(headers: Headers) -> str:
    return headers.get("authorization", "").removeprefix("Bearer ")


class _Guard:
    def __init__(self, app: ASGIApp, access: Access, address: str) -> None:
        self._app = app
        self._access = access
        self._own_names = (
            (split_address(address)[0], "127.0.0.1", "localhost") if is_loopback(address) else None
        )

    def _refusal(self, headers: Headers, path: str) -> Response | None:
        host = headers.get("host", "")
        if self._own_names and host.partition(":")[0] not in self._own_names:  # DNS rebinding.
            return PlainTextResponse("This dashboard answers only as localhost.", 403)
        if not path.startswith(("/api/", "/metrics")):
            return None  # The page itself holds nothing of the station.
        is_foreign = headers.get("origin", f"//{host}").partition("//")[2] != host
        if is_foreign or headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return PlainTextResponse("Other web pages may not use this station.", 403)
        if not self._own_names and not self._access.accepts(_bearer_token(headers)):
            return PlainTextResponse("This needs the station's token.", 401)
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Headers(scope=scope), scope["path"]) or self._app)(
            scope, receive, send_with_headers
        )


def _json(content: Any, status_code: int = 200) -> Response:
    return Response(encode_json(content), status_code, media_type="application/json")


def _application(station: Station, board: Board, address: str) -> Starlette:
    def state(request: Request) -> Response:
        after = request.query_params.get("after", "")[:20]
        panels = board.changed_panels(int(after) if after.isdecimal() else 0, "day" in request.query_params)
        may_command = station.access.accepts(_bearer_token(request.headers))
        now_ms = time.time_ns() // 10**6
        return _json(
            {"status": station.status(), "panels": panels, "may_command": may_command, "now_ms": now_ms}
        )

    def answer(body: bytes, token: str) -> Any:
        request = requests.decode_request(body)
        if isinstance(request, requests.Missed):
            raise UsageError("Missed messages come over the control socket.")
        request.token = token
        return station.handle(request)

    async def ask(request: Request) -> Response:
        body = b""
        try:
            async for chunk in request.stream():
                if len(body := body + chunk) > requests.MAX_REQUEST_BYTES:
                    break
        except ClientDisconnect:
            return Response(status_code=400)
        reply = await run_in_threadpool(reply_of, lambda: answer(body, _bearer_token(request.headers)))
        return _json(reply, 200 if reply["ok"] else 400)

    def metrics(request: Request) -> Response:
        return PlainTextResponse(render_metrics(station.status()), media_type="text/plain; version=0.0.4")

    plotly = importlib.util.find_spec("plotly")  # Only its script is wanted, so it is not imported.
    assert plotly and plotly.origin
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may call it plain text.
    routes = [
        Route("/api/state", state),
        Route("/api/request", ask, methods=["POST"]),
        Route("/metrics", metrics),
        Mount("/plotly", StaticFiles(directory=Path(plotly.origin).parent / "package_data")),
        Mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True)),
    ]
    middleware = [Middleware(_Guard, station.access, address), Middleware(GZipMiddleware, compresslevel=1)]
    return Starlette(routes=routes, middleware=middleware)


@contextmanager
def serve_dashboard(address: str, station: Station) -> Iterator[str]:
    """Serve on a thread of its own, and yield the URL."""
    host, port = split_address(address)
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise PhoticError(
            f"Cannot serve the dashboard on {address}. Is it in use? Choose another."
        ) from error
    with listener, closing(Board(station.data, station.config.instruments)) as board:
        station.publisher.listeners.append(board.listen)
        options: dict[str, Any] = {"log_config": None, "access_log": False, "lifespan": "off", "ws": "none"}
        limits: dict[str, Any] = {"limit_concurrency": _MAX_CONNECTIONS, "timeout_graceful_shutdown": 1}
        server = uvicorn.Server(uvicorn.Config(_application(station, board, address), **options, **limits))
        thread = threading.Thread(target=server.run, args=([listener],), name="dashboard", daemon=True)
        url = f"http://{host.replace('0.0.0.0', '127.0.0.1')}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            logging.getLogger("uvicorn.error").disabled = True  # Cutting off a stalled browser is no fault.
            server.should_exit = True
            thread.join()
