"""The queue, the deliveries and each scanner's figures."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from boneage.node.console import deliveries, overview
from boneage.node.console.access import Person, RowId
from boneage.node.console.errors import must_administer
from boneage.node.console.pages import forms
from boneage.node.console.pages.flash import form_page, go_to
from boneage.node.console.pages.forms import Fields
from boneage.node.console.pages.rendering import render
from boneage.node.ledger.scanners import LATEST_IMAGES
from boneage.node.ledger.worklist import PRINTABLE, Search

router = APIRouter()


class _Chosen(BaseModel):
    destination: str = Field(pattern=PRINTABLE)


@router.get("/scanners")
def scanners(request: Request, actor: Person) -> Response:
    return render(request, "scanners", overview=overview.overview(actor), latest=LATEST_IMAGES)


@router.post("/scanners/accept")
def accept_scanner(request: Request, actor: Person, fields: Fields) -> Response:
    must_administer(actor)
    scanner = forms.parse(Search, fields).scanner
    forms.confirm(fields, f"Have you checked the results of {scanner}? From now on only a new change is flagged.")
    overview.accept_scanner(actor, scanner)
    return go_to(request, "/scanners", f"The present images of {scanner} are now its normal ones.")


@router.post("/retry")
def retry(request: Request, actor: Person, fields: Fields) -> Response:
    deliveries.retry(actor, destination=forms.parse(_Chosen, fields).destination)
    return go_to(request, "/scanners", "The failed deliveries are being tried again. This page follows them.")


@router.post("/give-up")
def give_up(request: Request, actor: Person, fields: Fields) -> Response:
    must_administer(actor)
    destination = forms.parse(_Chosen, fields).destination
    forms.confirm(fields, f"Stop trying to send all that is undelivered to {destination}?")
    deliveries.give_up(actor, destination)
    return go_to(request, "/scanners", f"What was undelivered to {destination} is given up.")


@router.post("/revive")
def revive(request: Request, actor: Person, fields: Fields) -> Response:
    deliveries.revive(actor, destination=forms.parse(_Chosen, fields).destination)
    return go_to(request, "/scanners", "What was given up is being sent.")


@router.post("/notices/{notice_id}/dismiss")
def dismiss(request: Request, actor: Person, notice_id: RowId) -> Response:
    overview.dismiss(actor, notice_id)
    return go_to(request, form_page(request))
