"""pynetdicom, tuned for both directions: no polling, and no waiting on Nagle.

This reaches into pynetdicom 3.0's internals, so that version is pinned.
"""

import queue
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from pynetdicom import AE, _config
from pynetdicom.association import Association

from boneage.node.dicom.pdu_socket import IDLE_SECONDS, BoundedSocket

VERIFICATION = "1.2.840.10008.1.1"
MAX_PDU_BYTES = 1 << 20


Entity = TypeVar("Entity", bound=AE)


def application_entity(ae_title: str, timeout_seconds: float, kind: type[Entity]) -> Entity:
    _config.LOG_HANDLER_LEVEL = "none"
    _config.STORE_SEND_CHUNKED_DATASET = True  # a file goes as it is, without being decoded and encoded again
    # Modalities do send UIDs of 70 characters. pynetdicom would abort on each try, and the image would never arrive.
    _config.VALIDATORS["UI"] = lambda uid: (0 < len(uid) <= 256, "must have 1 to 256 characters")
    ae = kind(ae_title)
    ae.maximum_pdu_size = MAX_PDU_BYTES
    ae.connection_timeout = ae.acse_timeout = ae.dimse_timeout = ae.network_timeout = timeout_seconds
    return ae


def tune(connection: socket.socket, timeout_seconds: float) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # A peer that goes silent in the middle of a PDU escapes all of pynetdicom's own timeouts.
    connection.settimeout(timeout_seconds)


class _TellingQueue(queue.Queue[Any]):
    def __init__(self, tell: Callable[[], object]) -> None:
        super().__init__()
        self._tell = tell

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(item, block, timeout)
        self._tell()


class _Checkpoint(threading.Event):
    """The association's reactor passes this on each turn, so here it can rest until there is something to do."""

    def __init__(self, has_work: Callable[[], bool]) -> None:
        super().__init__()
        self._has_work = has_work
        self.stirred = threading.Event()
        self.set()

    def set(self) -> None:
        super().set()
        self.stirred.set()

    def wait(self, timeout: float | None = None) -> bool:
        self.stirred.clear()
        if not self._has_work():
            self.stirred.wait(IDLE_SECONDS)
        while not self.is_set():  # a plain wait would end on a set() that the next request has already cleared
            super().wait()
        return True


def wake_on_events(association: Association, wrapper: BoundedSocket) -> None:
    """Call before its threads start. Polling costs each of its two threads up to 1 ms a message, and CPU when idle."""
    dul, dimse = association.dul, association.dimse
    wrapper.alarm, ringer = socket.socketpair()
    ringer.setblocking(False)

    def ring() -> None:
        with suppress(OSError):
            ringer.send(b".")

    def run_and_close(run: Callable[[], None] = dul.run) -> None:
        with wrapper.alarm, ringer:
            run()

    def read_pdu(read: Callable[[], None] = dul._read_pdu_data) -> None:
        message = dimse.message
        receiving = dul.state_machine.current_state == "Sta6" and dul.event_queue.empty()  # PS3.8 9.2: established
        data_set = message.data_set if receiving and message and message.context_id is not None else None
        try:
            if data_set is None or wrapper.pour(data_set):
                read()
        except OSError:
            dul.event_queue.put("Evt17")  # the transport connection is closed

    checkpoint = _Checkpoint(lambda: association._kill or not (dimse.msg_queue.empty() and dul.to_user_queue.empty()))
    association._reactor_checkpoint = checkpoint
    dimse.msg_queue, dul.to_user_queue = _TellingQueue(checkpoint.stirred.set), _TellingQueue(checkpoint.stirred.set)
    dul.to_provider_queue = _TellingQueue(ring)
    dul.run, dul._read_pdu_data = run_and_close, read_pdu  # type: ignore[method-assign]
    dul._run_loop_delay = 0
