"""What a user does to a study, from the console, the API or the command line.

Each takes the number of the study or of any of its images, and the `result_id` that the user saw, or None for
whichever stands. Each raises `AmendmentError` with the reason, and then changes nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from boneage.node.clinic.amendment import Amendment, AmendmentError
from boneage.node.clinic.result import Signature
from boneage.node.ledger import Session, accounts, entries, removals, studies
from boneage.node.ledger.tables import StudyRow
from boneage.node.runtime.actor import Actor


def accept(actor: Actor, number: int, result_id: int | None) -> bool:
    """Agree with the reported age. Returns whether that signed it, which takes a full name."""
    with _changing(actor, number) as (session, study):
        row = entries.seen(session, study, result_id)
        return entries.accept(session, actor.node.report_policy, study, row, actor, _signature(session, actor))


def amend(actor: Actor, number: int, result_id: int | None, amendment: Amendment) -> bool:
    """Returns False where it says nothing new. After a change of sex alone, the study waits for a worker."""
    with _changing(actor, number) as (session, study):
        row = entries.seen(session, study, result_id)
        signature = _signature(session, actor)
        return entries.amend(session, actor.node.report_policy, study, row, amendment, actor, signature)


def withdraw(actor: Actor, number: int, result_id: int | None, reason: str) -> None:
    """Replace the report by one with no figures, wherever it went."""
    with _changing(actor, number) as (session, study):
        row = entries.seen(session, study, result_id)
        entries.withdraw(session, actor.node.report_policy, study, row, reason, actor)


def confirm_owner(actor: Actor, number: int) -> list[int]:
    """Say that a disputed image is this study's child's. Returns the other studies, from which it is withdrawn."""
    with _changing(actor, number) as (session, study):
        if not study.disputed:
            raise AmendmentError("No other patient's study has this image.")
        return removals.confirm_owner(session, actor.node.report_policy, study, actor)


@contextmanager
def _changing(actor: Actor, number: int) -> Iterator[tuple[Session, StudyRow]]:
    with actor.node.ledger.writing() as session:
        studies.lock_studies(session)
        yield session, _existing(session, number)
    actor.node.notifier.wake_workers()


def _existing(session: Session, number: int) -> StudyRow:
    if (study := studies.find(session, number)) is None:
        raise AmendmentError("There is no such study.")
    return study


def _signature(session: Session, actor: Actor) -> Signature | None:
    full_name = accounts.full_name(session, actor.name)
    organization = actor.node.settings.reports.organization
    return Signature(reader=actor.name, full_name=full_name, organization=organization) if full_name else None
