"""The JSON API. Each docstring here is the published description of its operation."""

from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict
from starlette.concurrency import run_in_threadpool

from boneage.node.console import blind, overview, pictures, review, studies, trail, trials, users
from boneage.node.console.access import Program, RowId
from boneage.node.console.errors import must_administer
from boneage.node.console.spreadsheet import worklist_csv
from boneage.node.ledger.accounts import Role
from boneage.node.ledger.worklist import Search


class Problem(BaseModel):
    detail: str


class Retried(BaseModel):
    deliveries: int


class BlindReading(BaseModel):
    bone_age_months: review.Months


class User(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    name: str
    role: Role
    disabled: bool


def _file(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


_UPLOAD = {
    "required": ["file"],
    "properties": {
        "file": {"type": "string", "format": "binary", "description": "DICOM, PNG or JPEG."},
        "sex": {"enum": ["F", "M"], "description": "Where the file states none."},
    },
}

router = APIRouter(prefix="/api", responses={"4XX": {"model": Problem, "description": "Why it was turned down"}})


@router.get("/studies")
def list_studies(actor: Program, search: Annotated[Search, Query()]) -> studies.Page:
    """The worklist, newest first, 50 to a page. There is an entry for each image received."""
    return studies.page(actor, search)


@router.get("/studies.csv", **_file("text/csv"))
def export_studies(actor: Program, search: Annotated[Search, Query()]) -> Response:
    """Every match, as a spreadsheet."""
    return StreamingResponse(worklist_csv(actor, search), media_type="text/csv")


@router.get("/studies/{study_id}")
def get_study(actor: Program, study_id: RowId) -> studies.Study:
    """Figures, dictation, reports with their deliveries, readings and timings."""
    return studies.study(actor, study_id)


@router.get("/studies/{study_id}/picture.png", **_file("image/png"))
def get_picture(actor: Program, study_id: RowId) -> Response:
    """The report's picture."""
    return Response(pictures.report_picture(actor, study_id), media_type="image/png")


@router.get("/studies/{study_id}/radiograph.png", **_file("image/png"))
def get_radiograph(actor: Program, study_id: RowId) -> Response:
    """The whole image, while the node keeps it."""
    return Response(pictures.radiograph(actor, study_id), media_type="image/png")


@router.get("/studies/{study_id}/report.pdf", **_file("application/pdf"))
def get_pdf(actor: Program, study_id: RowId) -> Response:
    """The report as a PDF."""
    return Response(pictures.report_pdf(actor, study_id), media_type="application/pdf")


@router.post("/studies/{study_id}/accept")
def accept(actor: Program, study_id: RowId, acceptance: review.Acceptance) -> studies.Study:
    """Record that you agree with the reported age. Nothing is sent."""
    review.accept(actor, study_id, acceptance)
    return studies.study(actor, study_id)


@router.post("/studies/{study_id}/correct")
def correct(actor: Program, study_id: RowId, correction: review.Correction) -> studies.Study:
    """Issue a replacement report. After a change of sex, the status is `waiting` until a worker has assessed again."""
    review.correct(actor, study_id, correction)
    return studies.study(actor, study_id)


@router.post("/studies/{study_id}/retry")
def retry_study(actor: Program, study_id: RowId) -> Retried:
    """Try this study's failed deliveries now."""
    return Retried(deliveries=review.retry(actor, study_id))


@router.post("/retry")
def retry_all(actor: Program) -> Retried:
    """Try every failed delivery now."""
    return Retried(deliveries=review.retry(actor))


@router.post(
    "/trials",
    status_code=HTTPStatus.ACCEPTED,
    max_body_size=trials.LARGEST_UPLOAD_BYTES,
    openapi_extra={"requestBody": {"content": {"multipart/form-data": {"schema": _UPLOAD}}}},
)
async def try_file(request: Request, actor: Program) -> studies.Study:
    """Assess a file, and send nothing. Get the study until its status is no longer `waiting`."""
    return await run_in_threadpool(studies.study, actor, await trials.receive(request, actor))


@router.post("/blind")
def draw_blind(actor: Program) -> blind.Hand | None:
    """Your open hand for blind reading, or else a new one; null when none is left."""
    return blind.draw(actor)


@router.get("/blind/{ticket}/hand.png", **_file("image/png"))
def get_blind_hand(actor: Program, ticket: str) -> Response:
    """The hand alone."""
    return Response(pictures.blind_hand(actor, ticket), media_type="image/png")


@router.post("/blind/{ticket}/read")
def read_blind(actor: Program, ticket: str, reading: BlindReading) -> blind.Comparison:
    """Store your age, and learn the model's. No report changes."""
    return blind.read(actor, ticket, reading.bone_age_months)


@router.post("/blind/{ticket}/pass", status_code=HTTPStatus.NO_CONTENT)
def pass_over_blind(actor: Program, ticket: str) -> None:
    """Give the hand back. You are not offered it again."""
    blind.pass_over(actor, ticket)


@router.get("/scanners")
def get_scanners(actor: Program) -> overview.Overview:
    """The queue, the destinations, and each scanner's latency, refusals and flags."""
    return overview.overview(actor)


@router.get("/notices")
def list_notices(actor: Program) -> list[overview.Notice]:
    """Administrators: what is to be done by hand, such as removing a misfiled report from the PACS."""
    must_administer(actor)
    return overview.notices(actor)


@router.post("/notices/{notice_id}/dismiss", status_code=HTTPStatus.NO_CONTENT)
def dismiss_notice(actor: Program, notice_id: RowId) -> None:
    """Administrators: mark a notice as dealt with."""
    overview.dismiss(actor, notice_id)


@router.get("/audit")
def get_audit(actor: Program, search: Annotated[trail.TrailSearch, Query()]) -> trail.Trail:
    """Administrators: who saw and changed what, newest first."""
    return trail.page(actor, search)


@router.get("/users")
def list_users(actor: Program) -> list[User]:
    """Administrators: every user."""
    return [User.model_validate(user) for user in users.listed(actor)]


@router.post("/users", status_code=HTTPStatus.CREATED)
def add_user(actor: Program, user: users.NewUser) -> User:
    """Administrators: add a user."""
    return User.model_validate(users.add(actor, **dict(user)))


@router.patch("/users/{name}")
def change_user(actor: Program, name: str, change: users.UserChange) -> User:
    """Administrators: change a user's role or password, or disable them."""
    return User.model_validate(users.change(actor, name, **dict(change)))
