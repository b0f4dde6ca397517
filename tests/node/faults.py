"""Sends images while it deals faults, then checks that none was lost, doubled or misfiled.

python -m tests.node.faults [--servers] [--images 1000] [--faults 100] [--radiographs FOLDER] [--folder FOLDER]
"""

import argparse
import functools
import itertools
import os
import random
import resource
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from pydicom import dcmread
from sqlalchemy import select

from boneage.inference.reading import find_images, read_radiograph
from boneage.node.admin.demo.images import as_computed_radiograph
from boneage.node.clinic.forms import Form
from boneage.node.delivery.transport import UnreachableError
from boneage.node.ledger.tables import ImageRow
from tests.support.double import DoubleAssessor, Sees
from tests.support.images import radiograph, save
from tests.support.node import RunningNode, send
from tests.support.pacs import ScriptedPacs, bone_age
from tests.support.servers import Postgres, Redis


class Faults:
    """Each method deals one fault, and returns when its cause is gone. The pauses are the faults' own lengths."""

    def __init__(self, node, pacs, postgres, redis, rng, longest_seconds, fill_disk):
        self.node, self.pacs, self.postgres, self.redis = node, pacs, postgres, redis
        self._rng, self._longest_seconds, self._fill_disk = rng, longest_seconds, fill_disk
        self.send_the_rest = lambda: None
        self.kinds = ["kill_listener", "kill_worker", "kill_sender", "kill_supervisor", "kill_everything"]
        self.kinds += ["pacs_down", "pacs_slow", "pacs_refusing", "disk_full"]
        self.kinds += ["restart_postgres", "restart_redis", "flush_redis"] if postgres else []

    def _last(self):
        self.send_the_rest()
        time.sleep(self._rng.uniform(0.2, 1) * self._longest_seconds)

    def _kill(self, role):
        victim = self._rng.choice(self.node.wait(lambda: self.node.children(role)))
        victim.kill()
        self.node.wait(lambda: victim not in self.node.children())

    def kill_listener(self):
        self._kill("listener")

    def kill_worker(self):
        self._kill("worker")

    def kill_sender(self):
        self._kill("sender")

    def kill_supervisor(self):
        self.node.supervisor.kill()
        self.node.supervisor = self.node.start("serve")

    def kill_everything(self):
        os.killpg(self.node.supervisor.pid, 9)
        self.node.supervisor = self.node.start("serve")

    def pacs_down(self):
        self.pacs.stop()
        self._last()
        self.pacs.restart()

    def _pacs_answers(self, answer):
        self.pacs.answer = answer
        self._last()
        self.pacs.answer = lambda _: 0

    def pacs_slow(self):
        """It keeps the object, but answers after the sender has given up."""
        self._pacs_answers(lambda _: time.sleep(self.node.settings.destinations[0].timeout_seconds + 0.5) or 0)

    def pacs_refusing(self):
        self._pacs_answers(lambda _: 0xA700)

    def disk_full(self):
        if self._fill_disk:
            with tempfile.TemporaryFile(dir=self.node.folder, buffering=0) as ballast:
                size = 0
                for step in (1 << 28, 1 << 20, 1 << 12):
                    with suppress(OSError):
                        while True:
                            os.posix_fallocate(ballast.fileno(), size, step)
                            size += step
                self._last()
            return
        # With no small disk to fill, every write to a file fails instead.
        processes = self.node.children()
        for limit in (0, resource.RLIM_INFINITY):
            for process in processes:
                with suppress(psutil.Error):
                    process.rlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            if limit == 0:
                self._last()

    def restart_postgres(self):
        self.postgres.kill()
        self._last()
        self.postgres.start()

    def restart_redis(self):
        self.redis.kill()
        self._last()
        self.redis.start()

    def flush_redis(self):
        self.redis.cli("FLUSHALL")


def make_images(folder, count, radiographs, rng):
    """Four in five are plain hands. The rest have no sex, are damaged, or are not for us."""
    odd = [{"PatientSex": "O"}, {"PixelData": bytes(100)}, {"BodyPartExamined": "CHEST", "StudyDescription": "Chest"}]
    sources = list(find_images(radiographs)) if radiographs else None
    for number in range(count):
        attributes = {"PatientSex": rng.choice("FM"), "PatientID": f"P{number}"}
        attributes |= rng.choice(odd) if rng.random() < 0.2 else {}
        if sources:
            image = as_computed_radiograph(read_radiograph(sources[number % len(sources)]).pixels, **attributes)
        else:
            image = radiograph(Sees.HALF_A_HAND if number % 25 == 0 else Sees.HAND, rows=1000, **attributes)
        yield save(image, folder / f"{number}.dcm")


def deliver(port, path, over):
    """As a modality does: again and again until it hears success. Returns how often it did not."""
    failures = 0
    while not over.is_set():
        with suppress(UnreachableError, RuntimeError):
            if send(port, dcmread(path), timeout_seconds=30) == [0]:
                break
        failures += 1
        time.sleep(0.2)
    return failures


def inject(folder, images, faults, servers=None, radiographs=None, quick=False, fill_disk=False, seed=1):
    """Returns a summary, with `wrong` listing each image that did not end as it does without faults."""
    rng, dealt, failed, over = random.Random(seed), Counter(), Counter(), threading.Event()
    postgres, redis = servers or (None, None)
    sections = {"ledger": {"lease_seconds": 2} if quick else {}, "listener": {"min_free_mb": 0}}
    sections |= {} if quick else {"worker": {"count": 2 if servers else 1}, "sender": {"max_retry_seconds": 30}}
    if servers:
        sections["ledger"]["url"], sections["broker"] = postgres.new_database(), {"url": redis.new_database()}
    with ExitStack() as stack:
        files = list(make_images(Path(stack.enter_context(tempfile.TemporaryDirectory())), images, radiographs, rng))
        pacs = stack.enter_context(ScriptedPacs())
        destination = pacs.destination | {"timeout_seconds": 3}
        node = stack.enter_context(RunningNode(folder, destination, real=bool(radiographs), **sections)).serve()
        modalities = stack.enter_context(ThreadPoolExecutor(2))
        stack.callback(over.set)
        dealer = Faults(node, pacs, postgres, redis, rng, 0.7 if quick else 3, fill_disk)
        kinds = (dealer.kinds * faults)[:faults]
        rng.shuffle(kinds)
        for number, kind in enumerate(kinds):
            # Two thirds go first, so that the fault meets work in hand, and the rest while it lasts.
            sending = (modalities.submit(deliver, node.port, path, over) for path in files[number::faults])
            burst = list(itertools.islice(sending, 2 * images // faults // 3 + 1))
            dealer.send_the_rest = functools.partial(burst.extend, sending)
            time.sleep(rng.uniform(0.02, 0.04 * len(burst)))
            getattr(dealer, kind)()
            dealer.send_the_rest()
            dealt[kind] += 1
            failed[kind] += sum(each.result(timeout=120) for each in burst)
            node.wait(lambda: len(node.ready(node.children())) == 2 + node.settings.worker.count, "all to restart")
        node.settle(timeout=300)
        with node.handle.ledger.reading() as session:
            rows = session.scalars(select(ImageRow)).all()
        return {
            "faults": dict(dealt),
            "stores_turned_away": dict(+failed),
            "outcomes": dict(Counter("resent" if row.repeats_id else str(row.outcome) for row in rows)),
            "jobs_taken_again": sum(row.attempt > 1 for row in rows),
            "objects_offered_again": len(pacs.offers) - len(set(pacs.offers)),
            "longest_job_seconds": round(max(row.finished_at - row.received_at for row in rows), 1),
            "wrong": list(differences(node, pacs, files, real=bool(radiographs))),
        }


def differences(node, pacs, files, real):
    from boneage.inference import Assessor, Refusal

    assessor = Assessor() if real else DoubleAssessor(node.handle)
    for path in files:
        image, finding = dcmread(path), read_radiograph(path)
        finding = finding if isinstance(finding, Refusal) else assessor.assess_batch([finding])[0]
        outcomes = [row.outcome for row in node.rows(image) if not row.repeats_id]
        reports, pictures = pacs.reports(image), pacs.reports(image, Form.PICTURE)
        months, wanted = getattr(finding, "bone_age_months", None), int(finding.outcome != "ignored")
        if not (
            set(outcomes) == {finding.outcome}
            and len(reports) == len(pictures) == wanted
            and all(each.PatientID == image.PatientID for each in reports + pictures)
            and all(abs((bone_age(report) or -1) - (months or -1)) < 0.15 for report in reports)
        ):
            yield f"{path.name}: {outcomes} with {list(map(bone_age, reports))}, not {finding.outcome} with {months}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--servers", action="store_true", help="PostgreSQL and Redis, not the embedded default")
    parser.add_argument("--radiographs", type=Path, help="send these to the shipped model, not patterns to its double")
    parser.add_argument("--folder", type=Path, help="on a small file system of its own, which will really be filled")
    options = parser.parse_args()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = (stack.enter_context(Postgres()), stack.enter_context(Redis(scratch))) if options.servers else None
        folder, fill_disk = options.folder or scratch, bool(options.folder)
        summary = inject(
            folder, options.images, options.faults, servers, options.radiographs, fill_disk=fill_disk, seed=options.seed
        )
    for key, value in summary.items():
        print(f"{key}: {value}")
    raise SystemExit(bool(summary["wrong"]))


if __name__ == "__main__":
    main()
