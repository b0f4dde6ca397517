"""Other people's programs, free ports, and waiting."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

_handed_out = set()


def tool(name):
    """A system program's path, or a skip. pynetdicom installs a storescu of its own, which is never the one meant."""
    folders = [*os.environ["PATH"].split(os.pathsep), "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    path = shutil.which(name, path=os.pathsep.join(f for f in folders if Path(f) != Path(sys.executable).parent))
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path


def run(name, *arguments, timeout=120):
    command = [tool(name), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout)


def free_port():
    """Below the kernel's range for outgoing connections, so that it is still free when a server restarts on it."""
    while True:
        port = 10000 + int.from_bytes(os.urandom(2)) % 22000
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, what="a condition", timeout=90):
    """The condition's first true value. `what` may be a function, called on failure."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(pause := min(pause * 1.5, 0.1))
    return value
