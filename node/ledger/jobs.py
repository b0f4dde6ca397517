"""Leases on jobs. Only the attempt that holds a job's lease may store anything for it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, bindparam, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session, aliased, undefer

from boneage.inference.refusal import Outcome
from boneage.node.ledger.clock import now
from boneage.node.ledger.database import lock
from boneage.node.ledger.tables import IS_OPEN, LIVE, ImageRow, JobState, TallyRow


class LeaseLostError(Exception):
    """The job has passed to another attempt."""


@dataclass(frozen=True)
class Job:
    image: ImageRow
    """As it stood when claimed."""
    timings: dict[str, Any]

    @property
    def id(self) -> int:
        return self.image.id


def _claimable() -> Select[ImageRow]:
    # One study is with one worker at a time, so that a resend always meets its original's result.
    other = aliased(ImageRow)
    busy_studies = select(other.study_uid).where(other.leased_to.is_not(None), other.due_at > now())
    return (
        select(ImageRow)
        .where(IS_OPEN, ImageRow.due_at <= now(), ImageRow.study_uid.not_in(busy_studies))
        .order_by(ImageRow.priority, ImageRow.id)
    )


_ANY_DUE = _claimable().with_only_columns(ImageRow.id).limit(1)
_CANDIDATES = _claimable().add_columns(now()).options(undefer(ImageRow.header)).limit(bindparam("limit"))
_HELD = select(ImageRow).where(ImageRow.id == bindparam("id")).with_for_update(key_share=True)
_COUNT = {
    name: insert(TallyRow).on_conflict_do_update(
        index_elements=["outcome", "reason"], set_={"images": TallyRow.images + 1, "counted_at": now()}
    )
    for name, insert in (("postgresql", postgresql.insert), ("sqlite", sqlite.insert))
}


def any_due(session: Session) -> bool:
    return session.scalar(_ANY_DUE) is not None


def claim(session: Session, worker: str, limit: int, lease_seconds: float) -> list[Job]:
    """Live work comes in batches. Backfill comes singly, so that a live image waits for one image at most.

    A job with a mishap behind it comes singly too, lest it take others down with it.
    """
    lock(session, "claim")
    jobs: dict[str, Job] = {}
    for image, time in session.execute(_CANDIDATES, {"limit": limit}).all():
        abandoned = image.leased_to is not None
        alone = abandoned or image.mishaps > 0 or image.priority != LIVE
        if image.study_uid in jobs or (alone and jobs):
            continue
        image.mishaps += abandoned
        image.attempt += 1
        image.leased_to, image.due_at = worker, time + lease_seconds
        jobs[image.study_uid] = Job(image, {"wait": round(max(time - image.queued_at, 0), 4)})
        if alone:
            break
    return list(jobs.values())


def renew(session: Session, worker: str, image_ids: Collection[int], lease_seconds: float) -> None:
    if image_ids:
        held = update(ImageRow).where(ImageRow.id.in_(image_ids), ImageRow.leased_to == worker)
        session.connection().execute(held.values(due_at=now() + lease_seconds))


def lock_study(session: Session, study_uid: str) -> None:
    """Whoever changes a study's results holds this."""
    lock(session, f"study {study_uid}")


def held(session: Session, job: Job) -> ImageRow:
    """The job's row, locked for this transaction."""
    lock_study(session, job.image.study_uid)
    image = session.scalar(_HELD, {"id": job.id})
    if image is None or (image.attempt, image.leased_to) != (job.image.attempt, job.image.leased_to):
        raise LeaseLostError
    return image


def refreshed(session: Session, job: Job) -> Job:
    image = held(session, job)
    session.refresh(image, ["header"])
    return Job(image, job.timings)


def release(image: ImageRow, after_seconds: float = 0, mishap: bool = False) -> None:
    image.leased_to, image.due_at = None, now() + after_seconds if after_seconds else 0
    image.mishaps += mishap


def finish(image: ImageRow, job: Job) -> None:
    image.state, image.leased_to, image.mishaps, image.finished_at = JobState.DONE, None, 0, now()
    image.timings = job.timings | (image.timings or {})  # a correction leaves the first timings as they were


def reopen(image: ImageRow) -> None:
    if image.state is JobState.DONE:
        image.state, image.due_at, image.queued_at, image.priority = JobState.OPEN, 0, now(), LIVE


def reconsider(session: Session, image: ImageRow) -> bool:
    """Queue an ignored image as if it had just come, if its pixels are still kept."""
    lock_study(session, image.study_uid)
    session.refresh(image, with_for_update={"key_share": True})
    if image.outcome is not Outcome.IGNORED or image.repeats_id or not image.spool_name or image.leased_to:
        return False
    image.outcome = image.reason = image.message = None
    reopen(image)
    return True


def conclude(session: Session, image: ImageRow, outcome: Outcome, reason: str | None, message: str | None) -> None:
    """Set the image's outcome, and count it if it is the first."""
    if image.outcome is None:
        tally = {"outcome": outcome, "reason": reason or "", "images": 1}
        session.connection().execute(_COUNT[session.get_bind().dialect.name], tally)
    image.outcome, image.reason, image.message = outcome, reason, message
