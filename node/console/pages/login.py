"""Logging in and out."""

import re
import secrets

from fastapi import APIRouter, Depends, Request, Response

from boneage.node.console import access, links, logins
from boneage.node.console.access import LOGIN_COOKIE, SESSION_COOKIE, Person, address_of, node_of
from boneage.node.console.errors import ConsoleError
from boneage.node.console.pages.forms import Fields
from boneage.node.console.pages.rendering import go_to, render

router = APIRouter()

_OUR_PATH = re.compile(r"/(?![/\\])[!-~]*")


async def _genuine(request: Request) -> None:
    await access.genuine_form(request, LOGIN_COOKIE)


@router.get("/login")
def login_page(request: Request) -> Response:
    return _form(request)


@router.post("/login", dependencies=[Depends(_genuine)])
def log_in(request: Request, fields: Fields, next: str = "/") -> Response:
    name = fields.get("name", "")
    try:
        secret = logins.log_in(node_of(request), name, fields.get("password", ""), address_of(request))
    except ConsoleError as error:
        return _form(request, error, name)
    return enter(request, secret, next if _OUR_PATH.fullmatch(next) else "/")


@router.get("/login/{link}")
def follow_link(request: Request, link: str) -> Response:
    try:
        return enter(request, links.follow(node_of(request), link, address_of(request)), "/")
    except ConsoleError as error:
        return _form(request, error)


@router.post("/logout")
def log_out(request: Request, actor: Person) -> Response:
    logins.log_out(actor, access.cookie(request, SESSION_COOKIE))
    return enter(request, "", "/login")


def enter(request: Request, session_secret: str, path: str, done: str = "") -> Response:
    response = go_to(path, done)
    access.set_cookie(request, response, SESSION_COOKIE, session_secret)
    return response


def _form(request: Request, error: ConsoleError | None = None, name: str = "") -> Response:
    secret = access.cookie(request, LOGIN_COOKIE) or secrets.token_urlsafe(32)
    response = render(
        request,
        "login",
        error.status if error else 200,
        csrf=access.csrf_token(secret),
        error=error,
        name=name,
        no_users=not logins.anybody_can(node_of(request)),
    )
    access.set_cookie(request, response, LOGIN_COOKIE, secret)
    return response
