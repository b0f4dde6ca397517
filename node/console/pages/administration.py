"""Users, and the audit trail."""

from typing import Any

from fastapi import APIRouter, Request, Response

from boneage.node.console import passwords, trail, users
from boneage.node.console.access import Person
from boneage.node.console.errors import ConsoleError
from boneage.node.console.pages import forms
from boneage.node.console.pages.forms import Fields
from boneage.node.console.pages.rendering import go_to, render

router = APIRouter()


@router.get("/audit")
def audit(request: Request, actor: Person) -> Response:
    search = forms.parse(trail.TrailSearch, request.query_params)
    return render(request, "audit", trail=trail.page(actor, search), search=search)


@router.get("/users")
def users_page(request: Request, actor: Person) -> Response:
    return _page(request, actor)


@router.post("/users")
def add_user(request: Request, actor: Person, fields: Fields) -> Response:
    try:
        users.add(actor, **dict(forms.parse(users.NewUser, fields)))
    except ConsoleError as error:
        return _page(request, actor, error.status, error=error, typed=fields)
    return go_to("/users", "added")


@router.post("/users/{name}")
def change_user(request: Request, actor: Person, name: str, fields: Fields) -> Response:
    try:
        users.change(actor, name, **dict(forms.parse(users.UserChange, fields)))
    except ConsoleError as error:
        return _page(request, actor, error.status, error=error)
    return go_to("/users", "changed")


def _page(request: Request, actor: Person, status: int = 200, **values: Any) -> Response:
    return render(request, "users", status, users=users.listed(actor), shortest=passwords.SHORTEST, **values)
