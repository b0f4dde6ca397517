"""Trying a file."""

from fastapi import APIRouter, Request, Response

from boneage.node.console import trials
from boneage.node.console.access import Person
from boneage.node.console.pages.flash import go_to
from boneage.node.console.pages.rendering import render

router = APIRouter(prefix="/try")


@router.get("")
def trial_page(request: Request, actor: Person) -> Response:
    return render(request, "trial")


@router.post("", max_body_size=trials.LARGEST_UPLOAD_BYTES)
async def upload(request: Request, actor: Person) -> Response:
    return go_to(request, f"/studies/{await trials.receive(request, actor)}")
