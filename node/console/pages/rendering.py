"""Templates, and the ways in which they write values."""

from datetime import datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from boneage.inference.assessment import Scale
from boneage.inference.growth.adult_height import PLAUSIBLE_HEIGHT_CM
from boneage.node.console import access
from boneage.node.console.studies import moment
from boneage.node.reports import wording

_FORMS = {"sr": "Structured report", "enhanced-sr": "Enhanced SR", "picture": "Picture", "pdf": "PDF"}


def render(request: Request, template: str, status: int = HTTPStatus.OK, **values: Any) -> HTMLResponse:
    def here_with(**changes: object) -> str:
        query = {**request.query_params, **changes}
        return "?" + urlencode({name: value for name, value in query.items() if value})

    common: dict[str, Any] = {
        "actor": getattr(request.state, "actor", None),
        "csrf": access.csrf_token(access.cookie(request, access.SESSION_COOKIE)),
        "path": request.url.path,
        "here_with": here_with,
        "done": request.query_params.get("done"),
        "error": None,
        "typed": {},
    }
    return HTMLResponse(_templates.get_template(f"{template}.html").render(common | values), status)


def go_to(path: str, done: str = "") -> RedirectResponse:
    """`done` picks one of the page's own messages, so that no link can put words on it."""
    return RedirectResponse(f"{path}?done={done}" if done else path, HTTPStatus.SEE_OTHER)


def _time(when: datetime | float) -> str:
    return f"{when if isinstance(when, datetime) else moment(when):%Y-%m-%d %H:%M}"


def _span(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 90:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


_templates = Environment(
    loader=PackageLoader("boneage.node.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {"disclaimer": wording.DISCLAIMER, "scales": list(Scale), "heights_cm": PLAUSIBLE_HEIGHT_CM}
_templates.filters |= {
    "age": wording.years_and_months,
    "person": wording.person,
    "time": _time,
    "span": _span,
    "form": _FORMS.get,
    "words": lambda code: code.replace("_", " "),
}
