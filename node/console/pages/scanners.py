"""The queue, the deliveries and each scanner's figures."""

from fastapi import APIRouter, Request, Response

from boneage.node.console import overview, review
from boneage.node.console.access import Person, RowId
from boneage.node.console.pages.flash import go_to
from boneage.node.console.pages.rendering import render
from boneage.node.ledger.scanners import LATEST_IMAGES

router = APIRouter()


@router.get("/scanners")
def scanners(request: Request, actor: Person) -> Response:
    return render(request, "scanners", overview=overview.overview(actor), latest=LATEST_IMAGES)


@router.post("/retry")
def retry(request: Request, actor: Person) -> Response:
    review.retry(actor)
    return go_to(request, "/scanners", "The failed deliveries are being tried again.")


@router.post("/notices/{notice_id}/dismiss")
def dismiss(request: Request, actor: Person, notice_id: RowId) -> Response:
    overview.dismiss(actor, notice_id)
    return go_to(request, "/")
