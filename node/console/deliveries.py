"""Retrying deliveries, giving them up, and taking them up again. Each function returns how many objects it moved."""

from collections.abc import Callable

from boneage.node.console.errors import must_administer
from boneage.node.console.studies import existing
from boneage.node.ledger import Session, deliveries
from boneage.node.runtime.actor import Actor

Change = Callable[[Session, int | None, str | None], int]


def retry(actor: Actor, number: int | None = None, destination: str | None = None) -> int:
    """Try failed deliveries now, without waiting for their next turn."""
    return _change(actor, deliveries.retry, "retried delivery", number, destination)


def give_up(actor: Actor, destination: str) -> int:
    must_administer(actor)
    return _change(actor, deliveries.give_up, "gave up delivery", None, destination)


def revive(actor: Actor, number: int | None = None, destination: str | None = None) -> int:
    must_administer(actor)
    return _change(actor, deliveries.revive, "revived delivery", number, destination)


def _change(actor: Actor, change: Change, action: str, number: int | None, destination: str | None) -> int:
    with actor.node.ledger.writing() as session:
        study_id = existing(session, number).id if number else None
        touched = [] if study_id else deliveries.studies_owed(session, destination, change is deliveries.revive)
        count = change(session, study_id, destination)
        actor.did(session, action, study_id, f"{count} objects" + f" to {destination}" * bool(destination), touched)
    actor.node.notifier.wake_workers()
    actor.node.notifier.wake_senders()
    return count
