"""Removes pixels that are no longer needed. Results and SRs stay in the ledger."""

import logging
import time
from contextlib import suppress

from sqlalchemy import ColumnElement, delete, exists, func, select
from sqlalchemy.orm import aliased

from boneage.node.ledger import studies
from boneage.node.ledger.clock import now
from boneage.node.ledger.processes import ProcessRow
from boneage.node.ledger.readings import ReadingKind, ReadingRow
from boneage.node.ledger.tables import (
    IS_IGNORED,
    DeliveryRow,
    DeliveryState,
    ImageRow,
    JobState,
    ObjectRow,
    ResultRow,
    StudyRow,
    StudyStatus,
)
from boneage.node.runtime.node import Node
from boneage.node.settings import Settings

log = logging.getLogger(__name__)

_HOUR, _DAY = 3600, 86400
_AT_ONCE = 200

_hand = aliased(ImageRow)
_IS_COPY = ImageRow.repeats_id.is_not(None) | exists().where(
    _hand.sop_instance_uid == ImageRow.sop_instance_uid, _hand.outcome != "ignored"
)
"""What a copy of a hand said still counts towards what stands for its study."""


def interval_seconds(settings: Settings) -> float:
    """Every ten minutes, or more often where files are to go sooner than that."""
    return min(max(min(_periods(settings)) / 2, 2), 600)


def _periods(settings: Settings) -> tuple[float, float]:
    return settings.retention.ignored_hours * _HOUR, settings.retention.keep_days * _DAY


def sweep(node: Node) -> None:
    ignored_seconds, keep_seconds = _periods(node.settings)
    ignored = IS_IGNORED & (ImageRow.finished_at <= now() - ignored_seconds)
    delivered = ~IS_IGNORED & (ImageRow.finished_at <= now() - keep_seconds) & ~_awaited_or_recent(keep_seconds)
    removed = sum(_remove_files(node, expired) for expired in (ignored, delivered))
    if removed:
        log.info("Retention removed the files of %d images", removed)
    with node.ledger.writing(durable=False) as session:
        # An ignored image's row answers "why is there no report?" for a while. Then its patient is forgotten.
        forgotten = IS_IGNORED, ImageRow.finished_at <= now() - max(keep_seconds, _DAY), ImageRow.spool_name.is_(None)
        studies.lock_studies(session)
        session.connection().execute(delete(ImageRow).where(*forgotten, ImageRow.state == JobState.DONE, ~_IS_COPY))
        emptied = ~exists().where(ImageRow.study_id == StudyRow.id), StudyRow.last_received_at <= now() - _DAY
        session.connection().execute(delete(StudyRow).where(StudyRow.status == StudyStatus.IGNORED, *emptied))
        session.connection().execute(delete(ProcessRow).where(ProcessRow.seen_at < now() - _DAY))
    node.spool.remove_abandoned_drafts()
    _remove_strays(node, max(keep_seconds, _DAY))


def _awaited_or_recent(keep_seconds: float) -> ColumnElement[bool]:
    report, result = aliased(ObjectRow), aliased(ResultRow)
    return exists().where(
        result.image_id == ImageRow.id,
        report.result_id == result.id,
        DeliveryRow.object_id == report.id,
        (DeliveryRow.state == DeliveryState.PENDING) | (DeliveryRow.sent_at > now() - keep_seconds),
    )


def _kept_for_training(settings: Settings) -> ColumnElement[bool]:
    """A reader's own age makes an image a training example."""
    return exists().where(
        ReadingRow.image_id == ImageRow.id,
        ReadingRow.kind != ReadingKind.ACCEPTED,
        ReadingRow.created_at > now() - settings.retention.keep_read_days * _DAY,
    )


def _remove_files(node: Node, expired: ColumnElement[bool]) -> int:
    expired &= (ImageRow.state == JobState.DONE) & ~_kept_for_training(node.settings)
    pictured = select(ResultRow.image_id).join(ResultRow.objects).where(ObjectRow.spool_name.is_not(None))
    with node.ledger.reading() as session:
        found = set(session.scalars(select(ImageRow.id).where(expired, ImageRow.spool_name.is_not(None))))
        # A correction draws a new picture even after the image itself has gone.
        found |= set(session.scalars(select(ImageRow.id).where(expired, ImageRow.id.in_(pictured))))
    image_ids = sorted(found)
    for start in range(0, len(image_ids), _AT_ONCE):
        with node.ledger.writing() as session:
            chosen = select(ImageRow).where(ImageRow.id.in_(image_ids[start : start + _AT_ONCE]), expired)
            images = session.scalars(chosen.with_for_update(key_share=True)).all()
            reports = select(ObjectRow).join(ObjectRow.result).where(ResultRow.image_id.in_([i.id for i in images]))
            rows: list[ImageRow | ObjectRow] = [*images, *session.scalars(reports)]
            names = [row.spool_name for row in rows if row.spool_name]
            for row in rows:
                row.spool_name = None
        for name in names:
            node.spool.remove(name)
    return len(image_ids)


def _remove_strays(node: Node, after_seconds: float) -> None:
    """Files that a crash left without a row. Those older than the ledger itself may belong to another, and stay."""
    with node.ledger.reading() as session:
        first = session.scalar(select(func.min(ImageRow.received_at)))
    if first is None or first > time.time() - after_seconds:
        return
    for paths in node.spool.files():
        for start in range(0, len(paths), _AT_ONCE):
            strays = {path.name: path for path in paths[start : start + _AT_ONCE]}
            with node.ledger.reading() as session:
                for column in (ImageRow.spool_name, ObjectRow.spool_name):
                    for name in session.scalars(select(column).where(column.is_not(None), column.in_(strays))).all():
                        del strays[str(name)]
            for path in strays.values():
                with suppress(FileNotFoundError):
                    if first < path.stat().st_mtime < time.time() - after_seconds:
                        path.unlink()
