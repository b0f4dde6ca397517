"""Measures each scanner from the ledger, and stores what it finds. Backfilled images are not its present look."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Row, Select, delete, func, select
from sqlalchemy.orm import Session

from boneage.inference.bundle import Bundle
from boneage.inference.refusal import Outcome
from boneage.node.errors import NodeError
from boneage.node.ledger import models, scanners
from boneage.node.ledger.clock import now
from boneage.node.ledger.database import lock
from boneage.node.ledger.drift import DriftRow, Findings
from boneage.node.ledger.labels import Label, labels
from boneage.node.ledger.models import ModelRow
from boneage.node.ledger.readings import ReadingRow
from boneage.node.ledger.tables import IS_OPEN, LIVE, ImageRow, ResultRow, Standing
from boneage.node.models import store
from boneage.node.models.drift import flags
from boneage.node.models.drift.distance import Directions, Reference, distance
from boneage.node.models.statistics import mean
from boneage.node.runtime.actor import Actor
from boneage.node.runtime.node import Node

INTERVAL_SECONDS = 60
_LATEST_IMAGES = 100
_LATEST_READINGS = 100
_RETIRED_AFTER_SECONDS = 90 * 86400

_LIVE = (ImageRow.priority == LIVE) & ~ImageRow.trial
_WAITING = select(func.count()).select_from(ImageRow).where(IS_OPEN, _LIVE)


class DriftMonitor:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._bundle: Bundle | None = None
        self._reference: Reference | None = None
        self._surveyed: object = None

    def refresh(self) -> None:
        """It does nothing unless a result, a reading or the live model is new."""
        with self._node.ledger.reading() as session:
            # A model's first survey takes 100 MB and a second or two, which a burst needs more.
            if self._reference is None and (session.scalar(_WAITING) or 0) > self._node.settings.worker.batch_size:
                return
            live = models.in_service(session).live
            state = (live, *(session.scalar(select(func.max(row.id))) for row in (ResultRow, ReadingRow)))
            if live is None or state == self._surveyed:
                return
            if self._bundle is None or self._bundle.model_id != live:
                self._bundle, self._reference = store.stored(self._node.settings, live), None
            found = [each for name in scanners.names(session) if (each := self._survey(session, name, self._bundle))]
        with self._node.ledger.writing(durable=False) as session:
            lock(session, "watch")
            session.execute(delete(DriftRow).where(DriftRow.scanner.not_in([f.scanner for f in found])))
            for each in found:
                session.merge(DriftRow(scanner=each.scanner, findings=each.model_dump(mode="json")))
        self._surveyed = state

    def _survey(self, session: Session, scanner: str, bundle: Bundle) -> Findings | None:
        # The model's own word: a reader's age on a refused image does not make the refusal any less one.
        answered = select(ImageRow.refusal.is_not(None)).select_from(ImageRow).where(ImageRow.scanner == scanner, _LIVE)
        answered = answered.where(ImageRow.outcome != Outcome.IGNORED).order_by(ImageRow.id.desc())
        answered = answered.where(ImageRow.received_at > now() - _RETIRED_AFTER_SECONDS)
        if not (outcomes := session.scalars(answered.limit(_LATEST_IMAGES)).all()):
            return None
        refused = outcomes.count(True)

        watch = session.get(DriftRow, scanner)
        accepted_from_id = watch.accepted_from_id if watch else None
        hands = _hands(session, scanner, bundle.model_id).where(ImageRow.id >= (accepted_from_id or 0))
        latest = session.execute(hands.order_by(ImageRow.id.desc()).limit(flags.LATEST_HANDS)).all()
        far, drift, unfamiliar = None, None, False
        if len(latest) >= flags.FEWEST_HANDS:
            self._reference = reference = self._reference or Reference(bundle.source_features())
            directions = _directions(reference, latest)
            far = distance(directions)
            unfamiliar = accepted_from_id is None and flags.is_unfamiliar(far, reference.hands)
            earlier = hands.where(ImageRow.id < latest[-1].id).order_by(ImageRow.id)
            if len(baseline := session.execute(earlier.limit(flags.BASELINE_HANDS)).all()) >= flags.FEWEST_HANDS:
                drift = distance(directions, _directions(reference, baseline))

        read = _readings(session, scanner, bundle)
        bias = mean((label.child, error) for label, error in read) if read else None
        blind = [(label.child, abs(error)) for label, error in read if label.blind]
        return Findings(
            scanner=scanner,
            hands=len(latest),
            distance=far,
            drift=drift,
            refusal_rate=round(refused / len(outcomes), 3),
            readings=len(read),
            bias_months=bias.value if bias else None,
            mae_months=mean((label.child, abs(error)) for label, error in read).value if read else None,
            flags=dict(
                [
                    *flags.on_looks(len(latest), unfamiliar, drift),
                    *flags.on_refusals(refused, len(outcomes)),
                    *flags.on_readings(bias, mean(blind) if blind else None),
                ]
            ),
        )


def _directions(reference: Reference, hands: Sequence[Row[int, bytes | None, str]]) -> Directions:
    features = np.stack([np.frombuffer(hand.features, "<f4") for hand in hands])
    return reference.directions(features, np.array([hand.sex == "M" for hand in hands]))


def _hands(session: Session, scanner: str, model_id: str) -> Select[int, bytes | None, str]:
    """Those whose features came from the live model's backbone."""
    space = session.get_one(ModelRow, model_id).feature_space
    return (
        select(ImageRow.id, ResultRow.features, ResultRow.sex)
        .join(ResultRow)
        .where(ImageRow.scanner == scanner, _LIVE, ResultRow.standing == Standing.CURRENT)
        .where(ResultRow.features.is_not(None))
        .where(ResultRow.model_id.in_(select(ModelRow.id).where(ModelRow.feature_space == space)))
    )


def _readings(session: Session, scanner: str, bundle: Bundle) -> list[tuple[Label, float]]:
    """The latest, each with the live model's error."""
    known = labels(session, bundle.manifest.scale, [scanner]).values()
    latest = sorted((label for label in known if label.model_id == bundle.model_id), reverse=True)[:_LATEST_READINGS]
    return [(label, label.model_months - label.months) for label in latest if label.model_months is not None]


def accept(actor: Actor, scanner: str) -> None:
    """Take the scanner's latest hands as its normal look. From then on only a change from that look is flagged."""
    with actor.node.ledger.writing() as session:
        lock(session, "watch")
        watch, live = session.get(DriftRow, scanner), models.in_service(session).live
        latest: Sequence[int] = ()
        if watch and live:
            hands = _hands(session, scanner, live).with_only_columns(ImageRow.id)
            latest = session.scalars(hands.order_by(ImageRow.id.desc()).limit(flags.LATEST_HANDS)).all()
        if watch is None or len(latest) < flags.FEWEST_HANDS:
            raise NodeError(f"That scanner has sent {len(latest)} hands, and {flags.FEWEST_HANDS} are needed.")
        watch.accepted_from_id = latest[-1]
        actor.did(session, "accepted scanner", detail=scanner)
