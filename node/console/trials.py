"""Trying an uploaded file. It takes an image's usual way, but nothing is sent and no child's history changes."""

from typing import BinaryIO

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from boneage.inference.radiograph import Sex
from boneage.inference.reading import MAX_FILE_BYTES
from boneage.node.console.errors import ConflictError, ConsoleError
from boneage.node.console.studies import existing
from boneage.node.intake.admit import NotAdmittedError, admit_trial
from boneage.node.ledger import studies
from boneage.node.ledger.tables import StudyStatus
from boneage.node.runtime.actor import Actor

LARGEST_UPLOAD_BYTES = MAX_FILE_BYTES + (1 << 16)


async def receive(request: Request, actor: Actor) -> int:
    """Queue the `file` of a multipart form, with its `sex` if it has one. Returns the study's id."""
    async with request.form(max_files=1) as form:
        file, sex = form.get("file"), str(form.get("sex", "")).strip().upper()
        if not isinstance(file, UploadFile) or not file.size:
            raise ConsoleError("Give a DICOM, PNG or JPEG file that is not empty, in the form field `file`.")
        if sex not in ("", *Sex):
            raise ConsoleError("The sex is F or M.")
        return await run_in_threadpool(_queue, actor, file.file, Sex(sex) if sex else None, file.filename or "")


def remove(actor: Actor, number: int) -> None:
    """Forget a trial, and delete its file."""
    with actor.node.ledger.writing() as session:
        studies.lock_studies(session)
        study = existing(session, number)
        if not study.trial:
            raise ConflictError("Only a trial can be removed. Withdraw a real study's report instead.")
        if study.status is StudyStatus.WAITING:
            raise ConflictError("This trial is being assessed. Remove it once it has its result.")
        actor.did(session, "removed trial", study.id)
        names = studies.remove_trial(session, study)
    for name in names:
        actor.node.spool.remove(name)


def _queue(actor: Actor, file: BinaryIO, sex: Sex | None, name: str) -> int:
    node = actor.node
    if node.spool.free_bytes() < node.settings.listener.min_free_mb << 20:
        raise ConsoleError("The node's disk is nearly full, and what is left is kept for real studies.")
    with node.spool.begin() as draft:
        while chunk := file.read(1 << 20):
            draft.write(chunk)
        try:
            image_id = admit_trial(node, draft.path, "Upload", sex, name)
        except NotAdmittedError as error:
            raise ConsoleError(str(error)) from None
    with node.ledger.writing() as session:
        actor.did(session, "uploaded", image_id)
    return image_id
