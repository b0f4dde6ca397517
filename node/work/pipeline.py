"""The way of a batch: read, assess, issue the SRs, then draw the pictures."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

from boneage.inference.assessment import Assessment
from boneage.inference.assessor import Assessor
from boneage.inference.radiograph import Radiograph, Sex
from boneage.inference.refusal import Outcome, Reason, Refusal
from boneage.node.clinic.amendment import Facts
from boneage.node.clinic.header import SourceHeader
from boneage.node.clinic.result import Amendment, Result
from boneage.node.ledger import jobs, objects, results
from boneage.node.ledger.jobs import Job, LeaseLostError
from boneage.node.ledger.tables import DUPLICATE, NoticeRow
from boneage.node.reports.forms import render
from boneage.node.runtime.node import Node
from boneage.node.work import issue
from boneage.node.work.fingerprint import read_with_fingerprint
from boneage.node.work.head_start import HeadStart
from boneage.node.work.lineage import Lineage, naming_what_arrived, surviving_amendments, trace
from boneage.node.work.timing import timed

log = logging.getLogger(__name__)

# Decoding, drawing and waiting for the disk all release the GIL.
_THREADS = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), "case")
_GONE = Refusal(Outcome.REFUSED, Reason.DAMAGED, "The image is no longer kept. Send it again from its source.")


@dataclass
class Case:
    """A job on its way."""

    job: Job
    header: SourceHeader
    image: Radiograph | Refusal
    fingerprint: bytes | None = None
    finding: Assessment | Refusal | None = None
    lineage: Lineage = field(default_factory=Lineage)
    amendments: Sequence[Amendment] = ()
    needs_result: bool = True
    """False where only pictures are left to draw."""

    @property
    def radiograph(self) -> Radiograph | None:
        return self.image if isinstance(self.image, Radiograph) else None


def process(node: Node, assessor: Assessor, batch: Sequence[Job], ahead: HeadStart | None = None) -> None:
    # By date, so that a prior study which came along with today's is in today's report.
    ordered = sorted(batch, key=lambda job: job.image.study_date)
    ahead = ahead if ahead and ahead.assessor is assessor else None
    each = _THREADS.map if len(batch) > 1 else map
    cases = list(each(partial(open_case, node, ahead=ahead), ordered))
    wanted = [case for case in cases if case.needs_result and not case.lineage.repeats_id]
    unseen = [(case, case.radiograph) for case in wanted if case.radiograph and not case.finding]
    if unseen:
        with timed("assess", *(case.job.timings for case, _ in unseen)):
            findings = assessor.assess_batch([radiograph for _, radiograph in unseen])
        for (case, _), finding in zip(unseen, findings, strict=True):
            case.finding = finding
    for case in wanted:
        with suppress(LeaseLostError), timed("report", case.job.timings):
            conclude(node, case, case.finding or cast(Refusal, case.image))
    list(each(partial(_close_if_held, node), cases))


def _close_if_held(node: Node, case: Case) -> None:
    with suppress(LeaseLostError):
        close_case(node, case)


def open_case(node: Node, job: Job, instead_of_pixels: Refusal | None = None, ahead: HeadStart | None = None) -> Case:
    row = job.image
    case = Case(job, SourceHeader.model_validate(row.header), instead_of_pixels or _GONE)
    if ahead and ahead.spool_name == row.spool_name:
        case.image, case.fingerprint, case.finding = ahead.image, ahead.fingerprint, ahead.finding
        job.timings.update(ahead.timings)
    elif row.spool_name and not instead_of_pixels:
        with timed("read", job.timings):
            case.image, case.fingerprint = read_with_fingerprint(node.spool.path(row.spool_name), node.policy)
    with node.ledger.reading() as session:
        standing = results.standing_result(session, job.id) if row.outcome else None
        if row.amendment and standing:
            amended = results.load(standing)
            case.lineage = Lineage(superseded_ids=(standing.id,), predecessor=amended, predecessor_sent=True)
            case.amendments = (*amended.amendments, Amendment.model_validate(row.amendment))
        elif row.outcome:
            case.needs_result = False
        else:
            case.lineage = trace(session, row, case.fingerprint)
            case.amendments = surviving_amendments(case.lineage.predecessor, case.header)
    if radiograph := case.radiograph:
        stated_sex = Sex(row.sex) if row.sex in Sex.__members__.values() else None
        sex = Facts(stated_sex, None).after(case.amendments).sex
        if sex != radiograph.sex:
            case.image, case.finding = replace(radiograph, sex=sex), None
        case.header = case.header.model_copy(update={"rows": radiograph.rows, "columns": radiograph.columns})
    return case


def conclude(node: Node, case: Case, finding: Assessment | Refusal) -> None:
    """Store the finding. Its SR is on its way when this returns."""
    row, lineage = case.job.image, case.lineage
    if isinstance(finding, Refusal) and finding.outcome is Outcome.IGNORED and (row.trial or row.amendment):
        finding = replace(finding, outcome=Outcome.REFUSED)  # somebody is waiting for this answer
    prepared = None
    if finding.outcome is not Outcome.IGNORED:
        named = lineage.predecessor if lineage.predecessor_sent else None
        with node.ledger.reading() as session:
            earlier = results.history(session, row.patient_id, row.study_date)
            result = Result.compose(case.header, finding, earlier, named, case.amendments, node.sd_table)
            if named:
                result = naming_what_arrived(session, result, lineage.superseded_ids[-1])
        prepared = issue.prepare(
            node.settings, row, result, finding.features if isinstance(finding, Assessment) else ()
        )
    with node.ledger.writing() as session:
        image = jobs.held(session, case.job)
        image.fingerprint, image.amendment = case.fingerprint or image.fingerprint, None
        if prepared:
            issue.store(session, node.settings, image, prepared, lineage.superseded_ids)
        elif isinstance(finding, Refusal):
            issue.supersede(session, image, lineage.superseded_ids, replaced=False)
            jobs.conclude(session, image, Outcome.IGNORED, finding.reason, finding.message)
    if prepared and prepared.forms:
        node.notifier.wake_senders()
    log.info("Image %d %s%s", image.id, image.outcome, f": {image.reason}" if image.reason else "")


def close_case(node: Node, case: Case) -> None:
    """Draw what the image's destinations still wait for, and end the job."""
    job, repeats_id = case.job, case.lineage.repeats_id
    with node.ledger.reading() as session:
        undrawn = objects.undrawn(session, job.id)
    drawn = {}
    if undrawn:
        with timed("draw", job.timings):
            for object_id, form, result in undrawn:
                drawn[object_id] = node.spool.store(render(result, form, case.radiograph).data)
    with node.ledger.writing(durable=bool(drawn)) as session:
        image = jobs.held(session, job)
        for object_id, spool_name in drawn.items():
            objects.set_drawn(session, object_id, spool_name)
        if repeats_id:
            image.repeats_id, image.fingerprint = repeats_id, case.fingerprint
            jobs.conclude(session, image, Outcome.IGNORED, DUPLICATE, f"It repeats image {repeats_id}.")
            log.info("Image %d repeats image %d", image.id, repeats_id)
        if case.lineage.outdated:
            message = (
                f"{image.calling_ae} repeated, in image {image.id}, a patient ID, sex or birth date that image "
                f"{repeats_id} has corrected. The corrected report stands. Check that it is the right one."
            )
            session.add(NoticeRow(image_id=repeats_id, message=message))
        if not case.needs_result and job.image.amendment:
            image.amendment = None  # its result was replaced by a resend while it waited
        if image.amendment or objects.undrawn(session, job.id):  # a reader has corrected it meanwhile
            jobs.release(image)
        else:
            jobs.finish(image, job)
    if drawn:
        node.notifier.wake_senders()
    if job.image.spool_name:
        node.spool.forget(job.image.spool_name)
