"""Flash messages: what a form's answer has to say, carried in a cookie to the page that it redirects to.

Every form is answered by a redirect, so that Reload and Back never post anything again.
"""

import base64
import re
from contextlib import suppress
from http import HTTPStatus
from typing import Literal
from urllib.parse import unquote, urlsplit

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from boneage.node.console import access
from boneage.node.ledger.accounts import digest

_OUR_PATH = re.compile(r"/(?![/\\])[!-~]*")
_SECONDS = 3600
_COOKIE_BYTES = 3900


class Flash(BaseModel):
    text: str = ""
    tone: Literal["good", "warn", "bad"] = "good"
    user: str = ""
    """Nobody else is shown it, since reading rooms share their computers."""
    typed: dict[str, str] = {}
    """What the form held, to fill it in again."""
    confirm_at: str = ""
    """The text is a question, and a yes posts `typed` to this path."""
    link: str = ""
    secret: str = ""


def go_to(request: Request, url: str, flash: Flash | str = "", via: str = "") -> RedirectResponse:
    """Redirect to `url`, or first to `via`. The flash waits until `url` is shown."""
    response = RedirectResponse(via or url, HTTPStatus.SEE_OTHER)
    if flash:
        flash = Flash(text=flash) if isinstance(flash, str) else flash
        if not flash.user and (actor := getattr(request.state, "actor", None)):
            flash.user = actor.name
        if len(_encoded(flash)) > _COOKIE_BYTES:  # a browser would drop it whole
            flash = Flash(text=flash.text[:500], tone=flash.tone, user=flash.user)
        access.set_cookie(request, response, _cookie_for(url), _encoded(flash), _SECONDS)
    return response


def waiting_at(request: Request, url: str) -> Flash | None:
    with suppress(ValueError):
        return Flash.model_validate_json(base64.urlsafe_b64decode(access.cookie(request, _cookie_for(url)) + "=="))
    return None


def clear(request: Request, response: Response) -> None:
    access.set_cookie(request, response, _cookie_for(request.url.path), "")


def ours(url: str) -> str:
    """The URL if it is a path on this console, else the worklist's."""
    return url if _OUR_PATH.fullmatch(url) else "/"


def form_page(request: Request) -> str:
    """The page whose form was posted."""
    with suppress(ValueError):
        page = urlsplit(request.headers.get("referer", ""))
        return ours(page.path + f"?{page.query}" * bool(page.query))
    return "/"


def _cookie_for(url: str) -> str:
    """One for each page, so that neither a login nor another tab displaces what was typed."""
    return f"boneage-flash-{digest(unquote(url.partition('?')[0]))[:8]}"


def _encoded(flash: Flash) -> str:
    return base64.urlsafe_b64encode(flash.model_dump_json(exclude_defaults=True).encode()).decode().rstrip("=")
