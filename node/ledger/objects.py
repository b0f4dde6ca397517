"""The stored bytes of report objects."""

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from boneage.node.clinic.forms import Form
from boneage.node.clinic.result import Result
from boneage.node.ledger.spool import Spool
from boneage.node.ledger.tables import IS_PENDING, ObjectRow, ResultRow

IS_WRITTEN = ObjectRow.content.is_not(None) | ObjectRow.spool_name.is_not(None)

_UNDRAWN = (
    select(ObjectRow.id, ObjectRow.form, ResultRow.document)
    .join(ObjectRow.result)
    .where(ResultRow.image_id == bindparam("image_id"), ~IS_WRITTEN, ObjectRow.deliveries.any(IS_PENDING))
)
_SET_DRAWN = update(ObjectRow).where(ObjectRow.id == bindparam("object_id"))


def content(spool: Spool, row: ObjectRow) -> bytes | None:
    """The DICOM file, or None before a picture is drawn and after retention has removed it."""
    return spool.path(row.spool_name).read_bytes() if row.spool_name else row.content


def undrawn(session: Session, image_id: int) -> list[tuple[int, Form, Result]]:
    """The image's pictures and PDFs that a destination waits for, each with its ID and what it is to show."""
    rows = session.connection().execute(_UNDRAWN, {"image_id": image_id})
    return [(object_id, form, Result.model_validate(document)) for object_id, form, document in rows]


def set_drawn(session: Session, object_id: int, spool_name: str) -> None:
    session.connection().execute(_SET_DRAWN, {"object_id": object_id, "spool_name": spool_name})
