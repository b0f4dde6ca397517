"""Starts the node's processes on one machine, and starts again any that ends."""

import logging
import os
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from boneage.node.errors import NodeError
from boneage.node.runtime.lifetime import SUPERVISED
from boneage.node.settings import Settings

log = logging.getLogger(__name__)

_STEADY_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 15
_FINISH_SECONDS = 60


@dataclass
class _Child:
    role: str
    command: list[str]
    process: subprocess.Popen[bytes] | None = None
    starts: int = 0
    started_at: float = 0.0
    pause_seconds: float = 0.0
    due_at: float = 0.0

    def tend(self) -> None:
        if self.process and (status := self.process.poll()) is not None:
            self._ended(status)
        if self.process is None and time.monotonic() >= self.due_at:
            environment = os.environ | {SUPERVISED: "1"}
            self.process = subprocess.Popen(self.command, stdin=subprocess.PIPE, env=environment)
            self.starts, self.started_at = self.starts + 1, time.monotonic()

    def _ended(self, status: int) -> None:
        assert self.process is not None
        self.process.communicate()
        self.process = None
        # Images keep flowing without the console, so its fault is logged and does not stop the node.
        if status == NodeError.exit_status and self.starts == 1 and self.role != "console":
            raise NodeError(f"The {self.role} cannot start, for the reason above.")
        failing = status > 0 and time.monotonic() - self.started_at < _STEADY_SECONDS
        self.pause_seconds = min(max(2 * self.pause_seconds, 0.5), _LONGEST_PAUSE_SECONDS) if failing else 0
        self.due_at = time.monotonic() + self.pause_seconds
        how = f"signal {-status}" if status < 0 else f"status {status}"
        log.warning("The %s ended with %s, and starts again in %.1f s", self.role, how, self.pause_seconds)


def supervise(settings: Settings, config: Path | None, stopping: threading.Event) -> None:
    roles = ["listener", *["worker"] * settings.worker.count, "sender", *["console"] * settings.console.enabled]
    program = [sys.executable, "-P", str(Path(sys.argv[0]).absolute())]
    options = ["--config", str(config.absolute())] if config else []
    children = [_Child(role, [*program, role, *options]) for role in roles]
    try:
        while not stopping.is_set():
            for child in children:
                child.tend()
            stopping.wait(0.2)
    finally:
        _stop([child.process for child in children if child.process])


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _FINISH_SECONDS
    for process in processes:
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
        process.communicate()
