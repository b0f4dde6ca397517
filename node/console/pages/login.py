"""Logging in and out."""

import secrets
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from boneage.node.console import access, links, logins, sso
from boneage.node.console.access import LOGIN_COOKIE, SESSION_COOKIE, address_of, node_of
from boneage.node.console.errors import ConsoleError, NotFoundError
from boneage.node.console.pages.flash import Flash, go_to, ours, waiting_at
from boneage.node.console.pages.forms import Fields
from boneage.node.console.pages.rendering import render

router = APIRouter()

_SSO_COOKIE, _LOGGED_OUT_COOKIE = "boneage-sso", "boneage-logged-out"
_SSO_SECONDS = 900


async def _genuine(request: Request) -> None:
    await access.check_form(request, LOGIN_COOKIE)


async def _genuine_logout(request: Request) -> None:
    """A tab from an earlier session has an old token, and its user still means to log out."""
    if not access.from_our_page(request):
        await access.check_form(request, SESSION_COOKIE)


@router.get("/login")
def login_page(request: Request, next: str = "/") -> Response:
    secret, waiting = access.cookie(request, LOGIN_COOKIE) or secrets.token_urlsafe(32), waiting_at(request, ours(next))
    response = render(
        request,
        "login",
        csrf=access.csrf_token(secret),
        unsaved=waiting is not None and waiting.tone == "bad",
        single_sign_on=request.app.state.provider is not None,
        no_users=not logins.anybody_can(node_of(request)),
    )
    access.set_cookie(request, response, LOGIN_COOKIE, secret)
    return response


@router.post("/login", dependencies=[Depends(_genuine)])
def log_in(request: Request, fields: Fields, next: str = "/") -> Response:
    secret = logins.log_in(node_of(request), fields.get("name", ""), fields.get("password", ""), address_of(request))
    return enter(request, secret, ours(next))


@router.get("/login/sso")
async def begin_single_sign_on(request: Request, next: str = "/") -> Response:
    secret = secrets.token_urlsafe(32)
    # The provider remembers whoever logged out of the console, and the next at this desk would sign in their name.
    ask_again = bool(access.cookie(request, _LOGGED_OUT_COOKIE))
    try:
        response = go_to(request, await _provider(request).login_url(secret, _callback_url(request), ask_again))
    except ConsoleError as error:
        return _refused(request, error, next)
    access.set_cookie(request, response, _SSO_COOKIE, urlencode({"secret": secret, "next": next}), _SSO_SECONDS)
    return response


@router.get("/login/sso/callback")
async def finish_single_sign_on(request: Request) -> Response:
    begun = dict(parse_qsl(access.cookie(request, _SSO_COOKIE)))
    wanted = ours(begun.get("next", ""))
    try:
        claims = await _provider(request).claims(begun.get("secret", ""), _callback_url(request), request.query_params)
        secret = await run_in_threadpool(sso.log_in, node_of(request), claims, address_of(request))
    except ConsoleError as error:
        response = _refused(request, error, wanted)
        access.set_cookie(request, response, _LOGGED_OUT_COOKIE, "1")
    else:
        response = enter(request, secret, wanted)
        access.set_cookie(request, response, _LOGGED_OUT_COOKIE, "")
    access.set_cookie(request, response, _SSO_COOKIE, "")
    return response


@router.get("/login/{link}")
def follow_link(request: Request, link: str) -> Response:
    try:
        return enter(request, links.follow(node_of(request), link, address_of(request)), "/")
    except ConsoleError as error:
        return _refused(request, error, "/")


@router.post("/logout", dependencies=[Depends(_genuine_logout)])
def log_out(request: Request) -> Response:
    logins.log_out(node_of(request), access.cookie(request, SESSION_COOKIE), address_of(request))
    response = enter(request, "", "/login", "You are logged out.")
    access.set_cookie(request, response, _LOGGED_OUT_COOKIE, "1", logins.SESSION_SECONDS)
    return response


def enter(request: Request, session_secret: str, url: str, message: str = "") -> Response:
    response = go_to(request, url, message)
    access.set_cookie(request, response, SESSION_COOKIE, session_secret)
    return response


def _refused(request: Request, error: ConsoleError, wanted: str) -> Response:
    return go_to(request, f"/login?{urlencode({'next': wanted})}", Flash(text=str(error), tone="bad"))


def _provider(request: Request) -> sso.Provider:
    provider: sso.Provider | None = request.app.state.provider
    if provider is None:
        raise NotFoundError("This console has no single sign-on.")
    return provider


def _callback_url(request: Request) -> str:
    return str(request.url_for(finish_single_sign_on.__name__))
