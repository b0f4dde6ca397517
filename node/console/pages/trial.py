"""Trying a file."""

from fastapi import APIRouter, Request, Response

from boneage.node.console import trials
from boneage.node.console.access import Person, RowId
from boneage.node.console.pages.flash import go_to
from boneage.node.console.pages.rendering import render

router = APIRouter()


@router.get("/try")
def trial_page(request: Request, actor: Person) -> Response:
    return render(request, "trial")


@router.post("/try", max_body_size=trials.LARGEST_UPLOAD_BYTES)
async def upload(request: Request, actor: Person) -> Response:
    return go_to(request, f"/studies/{await trials.receive(request, actor)}")


@router.post("/studies/{study_id}/remove")
def remove(request: Request, actor: Person, study_id: RowId) -> Response:
    trials.remove(actor, study_id)
    return go_to(request, "/", "The trial and its file are removed.")
