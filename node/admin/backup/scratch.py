"""A folder for patients' images that must not outlast this process, however that ends."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = ".unfinished-backup-"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A child process removes it even after SIGKILL. What a power cut leaves goes at the next call."""
    for left in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(left):
            shutil.rmtree(left)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    # It waits for the end of its input. systemd signals every process of a unit, so it must outlast SIGTERM.
    remover = ["/bin/sh", "-c", 'trap "" HUP INT TERM; read -r _; rm -rf -- "$0"', str(folder)]
    with _locked(folder), subprocess.Popen(remover, stdin=subprocess.PIPE, start_new_session=True):
        yield folder


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
