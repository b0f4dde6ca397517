"""The stored bytes of report objects."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.node.ledger.tables import IS_PENDING, ObjectRow, ResultRow
from boneage.node.spool import Spool

IS_WRITTEN = ObjectRow.content.is_not(None) | ObjectRow.spool_name.is_not(None)


def content(spool: Spool, row: ObjectRow) -> bytes | None:
    """The DICOM file, or None before a picture is drawn and after retention has removed it."""
    return spool.path(row.spool_name).read_bytes() if row.spool_name else row.content


def undrawn(session: Session, image_id: int) -> list[ObjectRow]:
    """The image's pictures and PDFs that a destination waits for."""
    awaited = ObjectRow.deliveries.any(IS_PENDING)
    rows = select(ObjectRow).join(ObjectRow.result).where(ResultRow.image_id == image_id, ~IS_WRITTEN, awaited)
    return list(session.scalars(rows))
