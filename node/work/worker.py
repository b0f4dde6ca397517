"""A Celery worker with one task: take whatever the ledger has due."""

import faulthandler
import gc
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from celery.worker import state

from boneage.inference.assessor import Assessor
from boneage.inference.engines import EngineError
from boneage.node.clinic.forms import DICOM_FORMS
from boneage.node.ledger import OUTAGES, Session, jobs
from boneage.node.ledger.jobs import Job, LeaseLostError
from boneage.node.models.drift import monitor
from boneage.node.reports.forms import warm_up
from boneage.node.runtime.broker.app import WORK_TASK
from boneage.node.runtime.heartbeat import Role, heartbeat, others, repeating
from boneage.node.runtime.lifetime import on_termination
from boneage.node.runtime.logs import describe
from boneage.node.runtime.node import Node
from boneage.node.work import pipeline, quarantine, shadow
from boneage.node.work.head_start import HeadStart
from boneage.node.work.loaded_models import LoadedModels

log = logging.getLogger(__name__)

_TIMER_SECONDS = 1
_OUTAGE_PAUSE_SECONDS = 3


def run_worker(node: Node) -> int:
    """Work until SIGTERM, and return the exit status."""
    worker = Worker(node)
    app = node.notifier.app
    app.set_current()

    @app.task(name=WORK_TASK, shared=False)
    def work(arriving: str | None = None) -> None:
        if arriving:
            worker.assess_early(arriving)
        worker.drain()

    # The notifier says once that the broker is down, and these would on every try.
    logging.getLogger("celery").setLevel(logging.CRITICAL)
    logging.getLogger("kombu").setLevel(logging.CRITICAL + 1)
    # The solo pool never forks, which CUDA would not survive.
    controller = app.WorkController(pool="solo", without_mingle=True, without_gossip=True, without_heartbeat=True)
    on_termination(worker.stop)
    gc.freeze()
    with (
        heartbeat(node, Role.WORKER, worker.models.describe, worker.renew),
        repeating(worker.drain_if_due, _TIMER_SECONDS, "timer"),
        repeating(worker.models.follow, _TIMER_SECONDS, "loading of models"),
        repeating(monitor.DriftMonitor(node).refresh, monitor.INTERVAL_SECONDS, "check for drift"),
    ):
        log.info("Working with %s", worker.models.describe())
        controller.start()
        worker.finish()
    return int(controller.exitcode or 0)


class Worker:
    def __init__(self, node: Node) -> None:
        self._node = node
        self.models = LoadedModels(node)
        # A fault in the site's table or template must stop the worker now, and not fail each image.
        forms = {form for destination in node.settings.destinations for form in destination.forms}
        warm_up(tuple(form for form in DICOM_FORMS if form in forms), node.report_policy.options)
        self._stopping = threading.Event()
        self._in_hand: Sequence[Job] = ()
        self._head_start: HeadStart | None = None
        self._alone = True
        self._last_failed_id: int | None = None
        self._draining = threading.Lock()

    @property
    def assessor(self) -> Assessor:
        return self.models.live

    def stop(self, status: int = 0) -> None:
        """The batch in hand is finished first."""
        self._stopping.set()
        state.should_stop = status
        self._node.notifier.wake_workers()

    def renew(self, session: Session) -> None:
        image_ids = [job.id for job in self._in_hand]
        jobs.renew(session, self._node.name, image_ids, self._node.settings.ledger.lease_seconds)
        self._alone = not others(session, self._node, Role.WORKER)

    def finish(self) -> None:
        """Wait for the batch in hand."""
        with self._draining:
            self._stopping.set()

    def drain_if_due(self) -> None:
        """For jobs whose wake-up was lost, as while the broker is down, or whose lease or pause has run out."""
        if not self._draining.locked() and (self._any_due() or self._shadow_due()):
            self.drain()

    def assess_early(self, spool_name: str) -> None:
        """Assess an image while it is still being written. Skipped when other workers run, who would repeat it."""
        if self._alone and not self._stopping.is_set():
            with self._draining, _watchdog(self._node.settings.worker.timeout_seconds):
                self._head_start = HeadStart(self._node, self.assessor, spool_name)

    def drain(self) -> None:
        with self._draining:
            try:
                while not self._stopping.is_set() and self.models.is_current():
                    if batch := self._claim():
                        self._in_hand = batch
                        self._work(batch)
                    elif (candidate := self.models.shadow) and self._shadow_due():
                        with _watchdog(self._node.settings.worker.timeout_seconds):
                            shadow.run_next(self._node, self.assessor, candidate)
                    else:
                        break
            except OUTAGES as error:
                log.warning("Cannot use the ledger: %s", describe(error))
            except Exception:
                log.exception("Cannot take work")
            finally:
                self._in_hand = ()

    def _any_due(self) -> bool:
        with self._node.ledger.reading() as session:
            return jobs.any_due(session)

    def _shadow_due(self) -> bool:
        return shadow.is_due(self._node, self.models.shadow)

    def _claim(self) -> list[Job]:
        settings = self._node.settings
        with self._node.ledger.writing(durable=False) as session:
            return jobs.claim(session, self._node.name, settings.worker.batch_size, settings.ledger.lease_seconds)

    def _work(self, batch: Sequence[Job]) -> None:
        numbers = ", ".join(str(job.id) for job in batch)
        head_start, self._head_start = self._head_start, None
        try:
            if batch[0].image.failed_attempts < quarantine.SUSPECT_AFTER_FAILURES:
                with _watchdog(self._node.settings.worker.timeout_seconds):
                    pipeline.process(self._node, self.assessor, batch, head_start)
            else:
                self._quarantine(batch[0])
        except LeaseLostError:
            self._release(batch)
        except OUTAGES as error:
            log.warning("Image %s must wait: %s", numbers, describe(error))
            # Alone next time, since one missing file must not hold up the rest of its batch for ever.
            self._release(batch, _OUTAGE_PAUSE_SECONDS, failed=len(batch) > 1)
        except Exception:
            log.exception("Image %s failed, and will be tried again", numbers)
            self._last_failed_id = batch[0].id
            sound = self._engine_is_sound()
            self._release(batch, failed=sound)
            if not sound:
                self.stop(status=1)

    def _quarantine(self, job: Job) -> None:
        verdict = quarantine.try_alone(self._node, self.assessor, job, self._stopping)
        if verdict is quarantine.Verdict.UNDECIDED:
            self._release([job], _OUTAGE_PAUSE_SECONDS)
        elif verdict is quarantine.Verdict.PASSED and job.id == self._last_failed_id:
            log.critical("Image %d failed here and passed in a fresh process, so the worker starts afresh", job.id)
            self.stop(status=1)

    def _engine_is_sound(self) -> bool:
        try:
            with _watchdog(self._node.settings.worker.timeout_seconds):
                self.assessor.prove()
        except EngineError as error:
            log.critical("The engine fails its probe, so the worker stops: %s", error)
            return False
        return True

    def _release(self, batch: Sequence[Job], after_seconds: float = 0, failed: bool = False) -> None:
        for job in batch:
            with suppress(LeaseLostError), self._node.ledger.writing(durable=False) as session:
                jobs.release(jobs.held(session, job), after_seconds, failed)


@contextmanager
def _watchdog(seconds: float) -> Iterator[None]:
    """Ends the process, printing where it was stuck. It needs no GIL, so it fires inside a decoder too."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
