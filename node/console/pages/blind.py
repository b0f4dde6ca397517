"""Blind reading."""

from fastapi import APIRouter, Request, Response

from boneage.node.console import blind, pictures
from boneage.node.console.access import Person
from boneage.node.console.errors import ConsoleError
from boneage.node.console.pages import forms
from boneage.node.console.pages.forms import Fields
from boneage.node.console.pages.rendering import go_to, render

router = APIRouter(prefix="/blind")


@router.get("")
def blind_page(request: Request, actor: Person) -> Response:
    return _page(request, actor)


@router.post("")
def draw(actor: Person) -> Response:
    blind.draw(actor)
    return go_to("/blind")


@router.get("/{ticket}/hand.png")
def hand(actor: Person, ticket: str) -> Response:
    return Response(pictures.blind_hand(actor, ticket), media_type="image/png")


@router.post("/{ticket}/read")
def read(request: Request, actor: Person, ticket: str, fields: Fields) -> Response:
    try:
        if (months := forms.months(fields)) is None:
            raise ConsoleError("Enter your bone age.")
        return _page(request, actor, comparison=blind.read(actor, ticket, months))
    except ConsoleError as error:
        return _page(request, actor, error=error, typed=fields)


@router.post("/{ticket}/pass")
def pass_over(actor: Person, ticket: str) -> Response:
    blind.pass_over(actor, ticket)
    return go_to("/blind")


def _page(
    request: Request,
    actor: Person,
    comparison: blind.Comparison | None = None,
    error: ConsoleError | None = None,
    typed: dict[str, str] | None = None,
) -> Response:
    return render(
        request,
        "blind",
        error.status if error else 200,
        hand=blind.in_hand(actor),
        waiting=blind.waiting(actor),
        share=actor.node.settings.console.blind_share,
        comparison=comparison,
        error=error,
        typed=typed or {},
    )
