"""The way of a batch: find what each image shows, settle its study and encode the SR, then draw the pictures."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pydicom.uid import KeyObjectSelectionDocumentStorage

from boneage.inference.assessor import Assessor
from boneage.inference.reading.limits import UnreadableError
from boneage.inference.reading.part10 import read_header
from boneage.inference.refusal import Outcome, Reason, Refusal
from boneage.node.dicom.rejection_note import rejected_instances
from boneage.node.ledger import arrivals, jobs, objects
from boneage.node.ledger.jobs import Job, LeaseLostError
from boneage.node.runtime.node import Node
from boneage.node.work import encoding
from boneage.node.work.findings import Examined, Request, examine
from boneage.node.work.head_start import HeadStart
from boneage.node.work.timing import timed

log = logging.getLogger(__name__)

# Decoding, drawing and waiting for the disk all release the GIL.
_THREADS = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), "image")
_GONE = Refusal(Outcome.REFUSED, Reason.DAMAGED, "The image is no longer kept. Send it again from its source.")


def process(node: Node, assessor: Assessor, batch: Sequence[Job], head_start: HeadStart | None = None) -> None:
    each = _THREADS.map if len(batch) > 1 else map
    wanted = [job for job in batch if job.needs_finding]
    examined = {job.id: Examined(_GONE) for job in wanted if not job.image.spool_name}
    examined |= {job.id: found for job in wanted if head_start and (found := head_start.result_for(job, assessor))}
    unseen = [job for job in wanted if job.id not in examined]
    findings = examine(assessor, [_request(node, job) for job in unseen], each)
    examined |= {job.id: found for job, found in zip(unseen, findings, strict=True)}

    # By date, so that a prior study which came along with today's is in today's report.
    for job in sorted(batch, key=lambda job: job.image.study_date):
        with suppress(LeaseLostError), timed("report", job.timings):
            report(node, job, examined.get(job.id))
    list(each(partial(_close_if_held, node, assessor), batch, [examined.get(job.id) for job in batch]))


def _request(node: Node, job: Job) -> Request:
    image = job.image
    path = node.spool.path(image.spool_name or "")
    if image.trial:  # whoever uploads a file has asked for its age, and a PNG's sex is in the ledger alone
        return Request(path, replace(node.policy, assess_injuries=True), image.assess_as or image.sex, job.timings)
    # An image that is assessed again has passed triage, perhaps under other rules than today's.
    return Request(path, node.policy if image.outcome is None else None, image.assess_as, job.timings)


def report(node: Node, job: Job, examined: Examined | None) -> None:
    """Store the finding, if there is a new one. The SR is on its way when this returns."""
    rejected = _rejected_by(node, job)
    fingerprint = examined.fingerprint.result() if examined and examined.fingerprint else None
    # Nothing leaves before its bytes are stored, and that commit makes this one durable too.
    with node.ledger.writing(durable=False) as session:
        image = jobs.held(session, job)
        if examined:
            finding = examined.finding
            if isinstance(finding, Refusal) and (image.trial or image.outcome is not None):
                finding = replace(finding, outcome=Outcome.REFUSED)  # somebody is waiting for this answer
            elif rejected:
                named = sum(map(len, rejected.values()))
                finding = Refusal(
                    Outcome.IGNORED, Reason.NOT_A_RADIOGRAPH, f"A rejection note. Objects named: {named}."
                )
            if image.trial and examined.radiograph:
                arrivals.set_size(image, examined.radiograph.rows, examined.radiograph.columns)
            arrivals.conclude(session, node.report_policy, image, finding, fingerprint)
            arrivals.reject(session, node.report_policy, image, rejected)
        unwritten = objects.unwritten(session, job.id)
    if structured := [encoding.encode(node, each) for each in unwritten if each.form in encoding.FIRST_FORMS]:
        with node.ledger.writing() as session:
            for written in structured:
                objects.write(session, written)
        node.notifier.wake_senders()
    if examined:
        log.info("Image %d %s%s", image.id, image.outcome, f": {image.reason}" if image.reason else "")


def _rejected_by(node: Node, job: Job) -> dict[str, set[str]]:
    image = job.image
    if image.sop_class_uid != KeyObjectSelectionDocumentStorage or image.trial or not image.spool_name:
        return {}
    try:
        return rejected_instances(read_header(node.spool.path(image.spool_name)))
    except UnreadableError:
        return {}


def _close_if_held(node: Node, assessor: Assessor, job: Job, examined: Examined | None) -> None:
    with suppress(LeaseLostError):
        close(node, assessor, job, examined)


def close(node: Node, assessor: Assessor, job: Job, examined: Examined | None) -> None:
    """Encode what the image's destinations still wait for, and end the job."""
    with node.ledger.reading() as session:
        unwritten = objects.unwritten(session, job.id)
    written = []
    if unwritten:
        with timed("draw", job.timings):
            radiograph = examined.radiograph if examined else encoding.radiograph_for(node, job, unwritten)
            written = [encoding.encode(node, each, radiograph, assessor.bundle) for each in unwritten]
    with node.ledger.writing(durable=bool(written)) as session:
        image = jobs.held(session, job)
        for each in written:
            objects.write(session, each)
        if image.assess_as is not None or objects.any_unwritten(session, job.id):  # its study has changed meanwhile
            jobs.release(image)
        else:
            jobs.finish(image, job)
    if written:
        node.notifier.wake_senders()
    if job.image.spool_name:
        node.spool.forget(job.image.spool_name)
