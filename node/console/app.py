"""The web application: pages, the API, and the endpoints that need no login."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from boneage.node.console import api
from boneage.node.console.errors import ConsoleError, NotLoggedInError, explain
from boneage.node.console.pages import account, administration, blind, login, scanners, studies, trial
from boneage.node.console.pages.rendering import render
from boneage.node.ledger import OUTAGES
from boneage.node.runtime import logs, monitoring
from boneage.node.runtime.metrics import exposition
from boneage.node.runtime.node import Node

log = logging.getLogger(__name__)

PAGES = [module.router for module in (login, studies, blind, trial, scanners, account, administration)]

_FORM_BYTES = 64 * 1024
_HEADERS = {
    "content-security-policy": "default-src 'none'; img-src 'self'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
}


def create_app(node: Node) -> FastAPI:
    app = FastAPI(
        title="boneage",
        version="1",
        openapi_url="/api/openapi.json",
        docs_url=None,  # both stock pages load their scripts from the internet
        redoc_url=None,
        max_body_size=_FORM_BYTES,
        # Spans would carry search terms, which are patients' names.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.node = node
    app.add_middleware(_SafeHeaders)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.include_router(api.router)
    for router in PAGES:
        app.include_router(router, include_in_schema=False)
    for kind in (ConsoleError, RequestValidationError, HTTPException, *OUTAGES, Exception):
        app.add_exception_handler(kind, _refuse)

    @app.get("/health", include_in_schema=False)
    def health() -> Response:
        found = monitoring.health(node)
        return JSONResponse(found.as_json(), HTTPStatus.OK if found.ok else HTTPStatus.SERVICE_UNAVAILABLE)

    @app.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        content, content_type = exposition(node)
        return Response(content, media_type=content_type)

    return app


def _refuse(request: Request, error: Exception) -> Response:
    status: int
    headers: Mapping[str, str] | None = None
    match error:
        case ConsoleError():
            status, message = error.status, str(error)
            headers = {"www-authenticate": "Bearer"} if isinstance(error, NotLoggedInError) else None
        case RequestValidationError():
            status, message = HTTPStatus.UNPROCESSABLE_ENTITY, explain(error.errors())
        case HTTPException():
            status, message, headers = error.status_code, error.detail, error.headers
        case _ if not isinstance(error, OUTAGES):  # the server logs it
            status, message = HTTPStatus.INTERNAL_SERVER_ERROR, "The console has failed. The node's log says where."
        case _:
            log.error("The console cannot reach the ledger or the spool: %s", logs.describe(error))
            status, message = (
                HTTPStatus.SERVICE_UNAVAILABLE,
                "The ledger or the disk does not answer. Try again shortly.",
            )
    if request.url.path.startswith("/api/"):
        return JSONResponse({"detail": message}, status, headers)
    if isinstance(error, NotLoggedInError):
        wanted = request.url.path + f"?{request.url.query}" * bool(request.url.query)
        back = request.method == "GET" and wanted != "/"
        return RedirectResponse("/login" + f"?{urlencode({'next': wanted})}" * back, HTTPStatus.SEE_OTHER)
    return render(request, "error", status, title=HTTPStatus(status).phrase, message=message)


class _SafeHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # Reading rooms share their computers, so no patient's page may stay on one.
                headers["cache-control"] = "no-cache" if scope["path"].startswith("/static/") else "no-store"
            await send(message)

        await self._app(scope, receive, send_safely)
