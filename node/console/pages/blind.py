"""Blind reading."""

from fastapi import APIRouter, Request, Response

from boneage.node.console import blind, pictures
from boneage.node.console.access import Person
from boneage.node.console.errors import ConsoleError
from boneage.node.console.pages import forms
from boneage.node.console.pages.flash import go_to
from boneage.node.console.pages.forms import Fields
from boneage.node.console.pages.rendering import render

router = APIRouter(prefix="/blind")


@router.get("")
def blind_page(request: Request, actor: Person) -> Response:
    return _page(request, actor)


@router.post("")
def draw(request: Request, actor: Person) -> Response:
    blind.draw(actor)
    return go_to(request, "/blind")


@router.get("/{ticket}/hand.png")
def hand(actor: Person, ticket: str) -> Response:
    return Response(pictures.blind_hand(actor, ticket), media_type="image/png")


@router.post("/{ticket}/read")
def read(request: Request, actor: Person, ticket: str, fields: Fields) -> Response:
    if (months := forms.months(fields)) is None:
        raise ConsoleError("Enter your bone age.")
    return _page(request, actor, blind.read(actor, ticket, months))


@router.post("/{ticket}/pass")
def pass_over(request: Request, actor: Person, ticket: str) -> Response:
    blind.pass_over(actor, ticket)
    return go_to(request, "/blind")


def _page(
    request: Request,
    actor: Person,
    comparison: blind.Comparison | None = None,
) -> Response:
    return render(
        request,
        "blind",
        hand=blind.in_hand(actor),
        waiting=blind.waiting(actor),
        share=actor.node.settings.console.blind_share,
        comparison=comparison,
    )
