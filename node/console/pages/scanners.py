"""The queue, the deliveries and each scanner's figures."""

from fastapi import APIRouter, Request, Response

from boneage.node.console import overview, review
from boneage.node.console.access import Person, RowId
from boneage.node.console.pages.rendering import go_to, render
from boneage.node.ledger.scanners import LATEST_IMAGES

router = APIRouter()


@router.get("/scanners")
def scanners(request: Request, visit: Person) -> Response:
    return render(request, "scanners", overview=overview.overview(visit), latest=LATEST_IMAGES)


@router.post("/retry")
def retry(visit: Person) -> Response:
    review.retry(visit)
    return go_to("/scanners", "retried")


@router.post("/notices/{notice_id}/dismiss")
def dismiss(visit: Person, notice_id: RowId) -> Response:
    overview.dismiss(visit, notice_id)
    return go_to("/")
