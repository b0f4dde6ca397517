"""How a process learns that it should stop."""

import os
import signal
import threading
from collections.abc import Callable

SUPERVISED = "_BONEAGE_SUPERVISED"


def on_termination(action: Callable[[], object]) -> None:
    """Call `action`, on a thread of its own, at SIGTERM or Ctrl-C. A handler itself could deadlock on any lock."""
    read_end, write_end = os.pipe()

    def wait() -> None:
        os.read(read_end, 1)
        action()

    threading.Thread(target=wait, name="termination", daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os.write(write_end, b"."))


def termination() -> threading.Event:
    stopping = threading.Event()
    on_termination(stopping.set)
    return stopping


def stop_with_supervisor() -> None:
    """The supervisor holds our standard input, so its end tells of the supervisor's death, even by SIGKILL."""

    def wait() -> None:
        os.read(0, 1)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    if os.environ.pop(SUPERVISED, None):
        threading.Thread(target=wait, name="supervisor-watch", daemon=True).start()
