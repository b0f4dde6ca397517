"""The faults that `tests.node.faults` deals. The pauses are the faults' own lengths."""

import fcntl
import itertools
import os
import resource
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil

from boneage.node.ledger import OUTAGES
from tests.support.clock import step_clock

_KILLS = ["kill_listener", "kill_worker", "kill_sender", "kill_supervisor", "kill_everything"]
_ANYWHERE = ["pacs_down", "pacs_slow", "pacs_refusing", "disk_full", "spool_unwritable", "clock_step"]
_FREEZES = ["freeze_listener", "freeze_worker_or_sender"]
EMBEDDED = [*_KILLS, *_ANYWHERE, *_FREEZES, "freeze_inside_a_write"]
ON_SERVERS = [*_KILLS, *_ANYWHERE, *_FREEZES, "freeze_postgres", "restart_postgres", "restart_redis", "flush_redis"]


@contextmanager
def frozen(*processes):
    with ExitStack() as stack:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
                stack.callback(_thaw, process)
        yield


def _thaw(process):
    with suppress(psutil.NoSuchProcess):
        process.resume()


class Faults:
    """Each method deals one fault, and returns when its cause is gone."""

    def __init__(self, node, pacs, servers, watch, rng, quick, fill_disk):
        self.node, self.pacs, self._watch = node, pacs, watch
        self.postgres, self.redis = servers or (None, None)
        self._rng, self._quick, self._fill_disk = rng, quick, fill_disk
        self._steps = itertools.cycle([-2 * 3600, 365 * 86400])
        self._kind, self._send_the_rest = "", lambda: None
        self.seconds_to_503 = {}
        """The longest for each kind that turns images away."""

    def deal(self, kind, send_the_rest):
        self._kind, self._send_the_rest = kind, send_the_rest
        getattr(self, kind)()

    def _last(self):
        self._send_the_rest()
        time.sleep(self._rng.uniform(0.2, 1) * (0.7 if self._quick else 3))

    def _last_until_noticed(self, keep_up=lambda: None):
        """In a full run, the first of each kind lasts well past the time that /health is allowed."""
        began, first = time.monotonic(), self._kind not in self.seconds_to_503
        self._last()
        noticed = self.node.wait(lambda: keep_up() or self._watch.answered(503, since=began), f"503 for {self._kind}")
        seconds = noticed - began
        self.seconds_to_503[self._kind] = round(max(seconds, self.seconds_to_503.get(self._kind, 0)), 1)
        if first and not self._quick:
            time.sleep(max(began + 45 - time.monotonic(), 0))

    def _one(self, role):
        return self._rng.choice(self.node.wait(lambda: self.node.children(role)))

    def _kill(self, role):
        (victim := self._one(role)).kill()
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

    def freeze_listener(self):
        with frozen(self._one("listener")):
            self._last_until_noticed()

    def freeze_worker_or_sender(self):
        """Past its lease, so that it thaws with work that has gone to another."""
        with frozen(self._one(self._rng.choice(["worker", "sender"]))):
            self._last()
            time.sleep(self.node.settings.ledger.lease_seconds)

    def freeze_inside_a_write(self):
        """A worker or sender is caught while it has SQLite's one turn to write."""
        writers = {process.pid: process for role in ("worker", "sender") for process in self.node.children(role)}
        lock = self.node.data_dir / "ledger.sqlite-lock"
        while True:
            with frozen(*writers.values()), lock.open() as file:
                if not any(_takes(file) or time.sleep(0.05) for _ in range(20)):
                    return self._last_until_noticed()
            while _is_free(lock):
                time.sleep(0.0005)

    def freeze_postgres(self):
        server = psutil.Process(self.postgres._process.pid)
        with frozen(server), frozen(*server.children()):
            self._last_until_noticed()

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

                def fill():
                    """Again and again, since the node makes room."""
                    size = os.fstat(ballast.fileno()).st_size
                    for step in (1 << 28, 1 << 20, 1 << 12):
                        with suppress(OSError):
                            while True:
                                os.posix_fallocate(ballast.fileno(), size, step)
                                size += step

                fill()
                self._last_until_noticed(keep_up=fill)
            return
        # With no small disk to fill, every write to a file fails instead.
        processes = self.node.children()
        for limit in (0, resource.RLIM_INFINITY):
            for process in processes:
                with suppress(psutil.Error):
                    process.rlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            if limit == 0:
                self._last_until_noticed()

    def spool_unwritable(self):
        with ExitStack() as stack:
            for folder in self.node.settings.spool_dir.glob("*/"):
                folder.chmod(0o500)
                stack.callback(folder.chmod, 0o700)
            self._last_until_noticed()

    def clock_step(self):
        """While reports wait for their next try, so that there are due times to go wrong."""
        self.pacs.answer = lambda _: 0xA700
        self._last()
        seconds = next(self._steps)

        def stepped():
            with suppress(*OUTAGES):  # it may lose a deadlock, since it locks every table
                return step_clock(self.node.handle, seconds) is None

        self.node.wait(stepped)
        self.pacs.answer = lambda _: 0

    def restart_postgres(self):
        self.postgres.kill()
        self._last_until_noticed()
        self.postgres.start()

    def restart_redis(self):
        self.redis.kill()
        self._last()
        self.redis.start()

    def flush_redis(self):
        self.redis.cli("FLUSHALL")


def _takes(file):
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _is_free(lock):
    with lock.open() as file:
        return _takes(file)
