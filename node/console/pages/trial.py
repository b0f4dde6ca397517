"""Trying a file."""

from fastapi import APIRouter, Request, Response

from boneage.node.console import trials
from boneage.node.console.access import Person
from boneage.node.console.errors import ConsoleError
from boneage.node.console.pages.forms import Fields
from boneage.node.console.pages.rendering import go_to, render

router = APIRouter(prefix="/try")


@router.get("")
def trial_page(request: Request, actor: Person) -> Response:
    return render(request, "trial")


@router.post("", max_body_size=trials.LARGEST_UPLOAD_BYTES)
async def upload(request: Request, actor: Person, fields: Fields) -> Response:
    try:
        study_id = await trials.receive(request, actor)
    except ConsoleError as error:
        return render(request, "trial", error.status, error=error, typed=fields)
    return go_to(f"/studies/{study_id}")
