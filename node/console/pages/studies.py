"""The worklist, and the page of a study."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from boneage.node.console import blind, overview, pictures, review, studies
from boneage.node.console.access import Person, RowId
from boneage.node.console.errors import ConsoleError
from boneage.node.console.pages import forms
from boneage.node.console.pages.forms import Fields
from boneage.node.console.pages.rendering import go_to, render
from boneage.node.console.spreadsheet import worklist_csv
from boneage.node.ledger.worklist import Search, Show
from boneage.node.reports.wording import years_and_months

router = APIRouter()

_SURPRISING_MONTHS = 36


@router.get("/")
def worklist(request: Request, actor: Person) -> Response:
    search = forms.parse(Search, request.query_params)
    return render(
        request,
        "worklist",
        page=studies.page(actor, search),
        search=search,
        shows=list(Show),
        scanners=overview.scanner_names(actor),
        notices=overview.notices(actor),
        listener=actor.node.settings.listener,
    )


@router.get("/studies.csv")
def export(request: Request, actor: Person) -> Response:
    rows = worklist_csv(actor, forms.parse(Search, request.query_params))
    return StreamingResponse(rows, media_type="text/csv", headers=_saved_as("bone-ages.csv"))


@router.get("/studies/{study_id}")
def study(request: Request, actor: Person, study_id: RowId) -> Response:
    return render(request, "study", study=studies.study(actor, study_id), hand=blind.in_hand(actor))


@router.get("/studies/{study_id}/picture.png")
def picture(actor: Person, study_id: RowId) -> Response:
    return Response(pictures.report_picture(actor, study_id), media_type="image/png")


@router.get("/studies/{study_id}/radiograph.png")
def radiograph(actor: Person, study_id: RowId) -> Response:
    return Response(pictures.radiograph(actor, study_id), media_type="image/png")


@router.get("/studies/{study_id}/report.pdf")
def pdf(actor: Person, study_id: RowId) -> Response:
    headers = _saved_as(f"bone-age-{study_id}.pdf")
    return Response(pictures.report_pdf(actor, study_id), media_type="application/pdf", headers=headers)


@router.post("/studies/{study_id}/accept")
def accept(request: Request, actor: Person, study_id: RowId, fields: Fields) -> Response:
    try:
        review.accept(actor, study_id, forms.parse(review.Acceptance, fields))
    except ConsoleError as error:
        return _again(request, actor, study_id, error, {})
    return go_to(f"/studies/{study_id}", "accepted")


@router.post("/studies/{study_id}/correct")
def correct(request: Request, actor: Person, study_id: RowId, fields: Fields) -> Response:
    try:
        correction = forms.parse(review.Correction, {**fields, "bone_age_months": forms.months(fields)})
        if fields.get("queried") != str(correction.bone_age_months) and (doubt := _doubt(actor, study_id, correction)):
            return _again(request, actor, study_id, doubt, fields | {"queried": str(correction.bone_age_months)})
        replaced = review.correct(actor, study_id, correction)
    except ConsoleError as error:
        return _again(request, actor, study_id, error, fields)
    return go_to(f"/studies/{study_id}", "corrected" if replaced else "accepted")


@router.post("/studies/{study_id}/retry")
def retry(actor: Person, study_id: RowId) -> Response:
    review.retry(actor, study_id)
    return go_to(f"/studies/{study_id}", "retried")


def _doubt(actor: Person, study_id: int, correction: review.Correction) -> ConsoleError | None:
    """A slip of the finger would otherwise go straight to the PACS."""
    reported, typed = studies.study(actor, study_id).bone_age_months, correction.bone_age_months
    if typed is None or reported is None or abs(typed - reported) <= _SURPRISING_MONTHS:
        return None
    return ConsoleError(
        f"You entered {years_and_months(typed)}, far from the reported {years_and_months(reported)}. "
        "Nothing has been sent. If you mean it, submit it once more."
    )


def _again(request: Request, actor: Person, study_id: int, error: ConsoleError, typed: dict[str, str]) -> Response:
    found = studies.study(actor, study_id)
    return render(request, "study", error.status, study=found, hand=blind.in_hand(actor), error=error, typed=typed)


def _saved_as(file_name: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{file_name}"'}
