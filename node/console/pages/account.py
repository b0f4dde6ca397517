"""A user's own password and API tokens, and the API's reference."""

from typing import Any

from fastapi import APIRouter, Request, Response

from boneage.node.console import logins, passwords, users
from boneage.node.console.access import Person, RowId
from boneage.node.console.errors import ConsoleError
from boneage.node.console.pages.forms import Fields
from boneage.node.console.pages.login import enter
from boneage.node.console.pages.rendering import go_to, render

router = APIRouter()


@router.get("/account")
def account(request: Request, actor: Person) -> Response:
    return _page(request, actor)


@router.post("/account/password")
def change_password(request: Request, actor: Person, fields: Fields) -> Response:
    try:
        if fields.get("new") != fields.get("again"):
            raise ConsoleError("The two new passwords differ.")
        secret = logins.change_password(actor, fields.get("old", ""), fields.get("new", ""))
    except ConsoleError as error:
        return _page(request, actor, error.status, error=error)
    return enter(request, secret, "/account", "password")


@router.post("/account/tokens")
def make_token(request: Request, actor: Person, fields: Fields) -> Response:
    return _page(request, actor, secret=users.issue_token(actor, actor.name, fields.get("label", "").strip()))


@router.post("/account/tokens/{token_id}/revoke")
def revoke_token(actor: Person, token_id: RowId) -> Response:
    users.revoke_token(actor, token_id)
    return go_to("/account", "revoked")


@router.get("/reference")
def api_reference(request: Request, actor: Person) -> Response:
    return render(request, "reference", schema=request.app.openapi(), root=str(request.base_url).rstrip("/"))


def _page(request: Request, actor: Person, status: int = 200, secret: str = "", **values: Any) -> Response:
    tokens = users.tokens(actor)
    return render(request, "account", status, tokens=tokens, secret=secret, shortest=passwords.SHORTEST, **values)
