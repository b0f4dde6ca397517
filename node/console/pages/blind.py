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
def blind_page(request: Request, visit: Person) -> Response:
    return _page(request, visit)


@router.post("")
def draw(visit: Person) -> Response:
    blind.draw(visit)
    return go_to("/blind")


@router.get("/{ticket}/hand.png")
def hand(visit: Person, ticket: str) -> Response:
    return Response(pictures.blind_hand(visit, ticket), media_type="image/png")


@router.post("/{ticket}/read")
def read(request: Request, visit: Person, ticket: str, fields: Fields) -> Response:
    try:
        if (months := forms.months(fields)) is None:
            raise ConsoleError("Enter your bone age.")
        return _page(request, visit, comparison=blind.read(visit, ticket, months))
    except ConsoleError as error:
        return _page(request, visit, error=error, typed=fields)


@router.post("/{ticket}/pass")
def pass_over(visit: Person, ticket: str) -> Response:
    blind.pass_over(visit, ticket)
    return go_to("/blind")


def _page(
    request: Request,
    visit: Person,
    comparison: blind.Comparison | None = None,
    error: ConsoleError | None = None,
    typed: dict[str, str] | None = None,
) -> Response:
    return render(
        request,
        "blind",
        error.status if error else 200,
        hand=blind.in_hand(visit),
        waiting=blind.waiting(visit),
        share=visit.node.settings.console.blind_share,
        comparison=comparison,
        error=error,
        typed=typed or {},
    )
