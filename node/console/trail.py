"""Reading the audit trail."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from boneage.node.console.errors import must_administer
from boneage.node.console.studies import moment
from boneage.node.ledger import audit
from boneage.node.ledger.worklist import LARGEST_ID, PRINTABLE
from boneage.node.runtime.actor import Actor

_PAGE_SIZE = 100


class TrailSearch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: str = Field("", max_length=64, pattern=PRINTABLE)
    study: int | None = Field(None, ge=1, le=LARGEST_ID)
    before: int | None = Field(None, ge=1, le=LARGEST_ID, description="The `next` of the previous page.")


class Entry(BaseModel):
    at: datetime
    user: str
    address: str
    action: str
    study_id: int | None
    detail: str


class Trail(BaseModel):
    entries: list[Entry]
    next: int | None


def page(actor: Actor, search: TrailSearch) -> Trail:
    must_administer(actor)
    with actor.node.ledger.reading() as session:
        rows = audit.entries(
            session,
            audit.Filter(search.user.strip().lower(), study_id=search.study, before=search.before),
            _PAGE_SIZE + 1,
        )
    entries = [
        Entry(
            at=moment(row.at),
            user=row.actor,
            address=row.address,
            action=row.action,
            study_id=row.study_id,
            detail=row.detail,
        )
        for row in rows[:_PAGE_SIZE]
    ]
    return Trail(entries=entries, next=rows[_PAGE_SIZE - 1].id if len(rows) > _PAGE_SIZE else None)
