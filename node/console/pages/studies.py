"""The worklist, and the page of a study."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from boneage.node.console import blind, overview, pictures, review, studies
from boneage.node.console.access import Person, RowId
from boneage.node.console.pages import forms
from boneage.node.console.pages.flash import go_to
from boneage.node.console.pages.forms import Fields
from boneage.node.console.pages.rendering import render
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
    review.accept(actor, study_id, forms.parse(review.Acceptance, fields))
    return go_to(request, f"/studies/{study_id}", "You have accepted this bone age.")


@router.post("/studies/{study_id}/correct")
def correct(request: Request, actor: Person, study_id: RowId, fields: Fields) -> Response:
    correction = forms.parse(review.Correction, {**fields, "bone_age_months": forms.months(fields)})
    reported, typed = studies.study(actor, study_id).bone_age_months, correction.bone_age_months
    if typed is not None and reported is not None and abs(typed - reported) > _SURPRISING_MONTHS:
        far = f"You entered {years_and_months(typed)}, far from the reported {years_and_months(reported)}."
        forms.confirm(fields, f"{far} Send it?")
    replaced = review.correct(actor, study_id, correction)
    return go_to(request, f"/studies/{study_id}", "Your change is saved." if replaced else "You have accepted this.")


@router.post("/studies/{study_id}/retry")
def retry(request: Request, actor: Person, study_id: RowId) -> Response:
    review.retry(actor, study_id)
    return go_to(request, f"/studies/{study_id}", "The failed deliveries are being tried again.")


def _saved_as(file_name: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{file_name}"'}
