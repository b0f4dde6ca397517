"""A reader's change to a result."""

from collections.abc import Callable

from sqlalchemy.orm import Session

from boneage.node.clinic.result import Amendment, AmendmentError, Result
from boneage.node.ledger import jobs, results
from boneage.node.ledger.tables import ImageRow, ResultRow
from boneage.node.runtime.node import Node
from boneage.node.work import issue
from boneage.node.work.lineage import naming_what_arrived

Also = Callable[[Session, ResultRow | None], None]

_OVERTAKEN = "This result has been replaced in the meantime. Look at the new one, and make the change there."


def correct(node: Node, result_id: int, amendment: Amendment, also: Also | None = None) -> ResultRow | None:
    """Issue the replacement and cancel its predecessor's unsent objects, or raise `AmendmentError`.

    A new sex needs the networks, so it is left to a worker, and None is returned. `also` runs in the same transaction.
    """
    with node.ledger.reading() as session:
        row = session.get_one(ResultRow, result_id)
        image, old = row.image, results.load(row)
        earlier = results.history(session, image.patient_id, image.study_date)
    prepared = None
    if image.spool_name and _needs_the_networks(old, amendment):
        # Tried with a stand-in age, so that a worker is never handed a change that must fail.
        old.amended(amendment.model_copy(update={"bone_age_months": 0.0}))
    else:
        with node.ledger.reading() as session:
            new = naming_what_arrived(session, old.amended(amendment, None, earlier, node.sd_table), result_id)
        prepared = issue.prepare(node.settings, image, new)

    with node.ledger.writing() as session:
        jobs.lock_study(session, image.study_uid)
        image = session.get_one(ImageRow, image.id, with_for_update={"key_share": True})
        if image.amendment:
            raise AmendmentError("The image is being assessed again after a change of sex. Try again in a moment.")
        if session.get_one(ResultRow, result_id).standing not in results.STANDING:
            raise AmendmentError(_OVERTAKEN)
        replacement = None
        if prepared:
            replacement = session.get_one(ResultRow, issue.store(session, node.settings, image, prepared, [result_id]))
        else:
            image.amendment = amendment.model_dump(mode="json")
        jobs.reopen(image)  # for a worker to draw the pictures
        if also:
            also(session, replacement)
    node.notifier.wake_senders()
    node.notifier.wake_workers()
    return replacement


def _needs_the_networks(result: Result, amendment: Amendment) -> bool:
    return amendment.sex not in (None, result.sex) and amendment.bone_age_months is None
