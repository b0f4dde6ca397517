"""Tells an image that kills workers from one that was merely in hand when a worker died.

The suspect runs alone in a child process. A restart takes the parent down too, and so counts for nothing.
"""

import logging
import multiprocessing
import signal
import sys
import threading
import time
from enum import Enum, auto
from multiprocessing.connection import Connection

from boneage.inference.assessor import Assessor
from boneage.inference.reading.limits import UnreadableError
from boneage.inference.reading.part10 import read_header
from boneage.inference.reading.triage import is_described, is_hand_study, triage
from boneage.inference.refusal import Outcome, Reason, Refusal
from boneage.node.ledger import OUTAGES, arrivals, jobs
from boneage.node.ledger.jobs import Job
from boneage.node.runtime import logs
from boneage.node.runtime.node import Node
from boneage.node.settings import Settings
from boneage.node.work import engine, pipeline
from boneage.node.work.findings import Examined

log = logging.getLogger(__name__)

SUSPECT_AFTER_FAILURES = 2
_TRIES = 2
_NOT_ITS_FAULT = 75  # EX_TEMPFAIL
_FAILED = "The image could not be processed: it stopped the program on every try. Send it again from its source."


class Verdict(Enum):
    PASSED = auto()
    FAILED = auto()
    UNDECIDED = auto()


def try_alone(node: Node, assessor: Assessor, job: Job, stopping: threading.Event) -> Verdict:
    """Raises `EngineError` if the engine, and not the image, turns out to be at fault."""
    for _ in range(_TRIES):
        if (verdict := _try(node, job, stopping)) is not Verdict.FAILED:
            return verdict
        assessor.prove()
        with node.ledger.writing(durable=False) as session:
            job = jobs.refreshed(session, job)  # the child may have stored its result before it died
    log.error("Image %d fails alone on a sound engine, and is given up", job.id)
    _give_up(node, assessor, job)
    return Verdict.FAILED


def _try(node: Node, job: Job, stopping: threading.Event) -> Verdict:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    heard, told = context.Pipe(duplex=False)
    child = context.Process(target=_work_alone, args=(node.settings, job, told), daemon=True)
    with heard, told:
        child.start()
        deadline = time.monotonic() + max(10 * node.settings.worker.timeout_seconds, 120)
        while child.exitcode is None:
            child.join(0.1)
            if stopping.is_set() or time.monotonic() > deadline:
                child.kill()
                child.join()
                return Verdict.UNDECIDED
        began = heard.poll()
    if child.exitcode == 0:
        return Verdict.PASSED
    return Verdict.FAILED if began and child.exitcode not in (_NOT_ITS_FAULT, -signal.SIGTERM) else Verdict.UNDECIDED


def _work_alone(settings: Settings, job: Job, parent: Connection) -> None:
    logs.configure(settings, "quarantine")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        node = Node.open(settings)
        assessor = engine.open_assessor(node)
        parent.send("began")
        signal.setitimer(signal.ITIMER_REAL, settings.worker.timeout_seconds)  # kills, however deep the hang
        pipeline.process(node, assessor, [job])
    except OUTAGES:
        sys.exit(_NOT_ITS_FAULT)
    except Exception:
        log.exception("Image %d failed alone", job.id)
        sys.exit(1)


def _give_up(node: Node, assessor: Assessor, job: Job) -> None:
    """Its pixels are not touched again, so a picture goes without them."""
    try:
        examined = Examined(_refusal(node, job))
        pipeline.report(node, job, examined if job.needs_finding else None)
        pipeline.close(node, assessor, job, examined)
    except (*OUTAGES, jobs.LeaseLostError):
        raise
    except Exception:
        log.exception("Not even a refusal can be written for image %d", job.id)
        with node.ledger.writing() as session:
            arrivals.abandon(session, job, Refusal(Outcome.REFUSED, Reason.FAILED, _FAILED))


def _refusal(node: Node, job: Job) -> Refusal:
    for_us = True
    if job.image.spool_name:
        try:
            header = read_header(node.spool.path(job.image.spool_name))  # the listener came through this unharmed
            if refusal := triage(header, node.policy):
                return refusal
            for_us = is_hand_study(header) or not is_described(header)
        except UnreadableError:
            pass
    return Refusal(Outcome.REFUSED if for_us else Outcome.IGNORED, Reason.FAILED, _FAILED)
