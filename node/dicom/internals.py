"""Every use of pynetdicom's private names. It gains deadlines, the cause of a failure, large reads and no polling.

tests/node/test_pynetdicom_internals.py fails when a release changes the code that this rests on.
"""

import queue
import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.transport import AssociationSocket

from boneage.node.dicom.connection import Connection, cause_of
from boneage.node.dicom.pdus import PduReader

_IDLE_SECONDS = 0.1  # pynetdicom's timers are looked at this often
# The states and events of PS3.8 9.2.
_IDLE, _ESTABLISHED, _CLOSING = "Sta1", "Sta6", "Sta13"
_CONNECTED, _OUR_ABORT, _CLOSED, _INVALID_PDU = "Evt2", "Evt15", "Evt17", "Evt19"
_FAILURES = {
    "Evt16": "it aborted the association",
    _CLOSED: "it closed the connection",
    "Evt18": "it did not finish its request in time",
    _INVALID_PDU: "it sent a PDU or a command that cannot be decoded",
}


def configure() -> None:
    _config.LOG_HANDLER_LEVEL = "none"
    _config.STORE_SEND_CHUNKED_DATASET = True  # a file goes as it is, without being decoded and encoded again
    # Modalities do send UIDs of 70 characters. pynetdicom would abort on each try, and the image would never arrive.
    _config.VALIDATORS["UI"] = lambda uid: (0 < len(uid) <= 256, "must have 1 to 256 characters")


class Link(AssociationSocket):
    """An association's socket, in place of pynetdicom's own."""

    connection: Connection
    failure = ""
    """Why the association ended other than by a release or a rejection. It holds no patient data."""
    _pdu = memoryview(b"")
    _still_sending = _is_over = False

    @classmethod
    def take_over(cls, association: Association, timeout_seconds: float) -> "Link":
        """For an accepted connection, on EVT_CONN_OPEN."""
        link = cast(Link, association.dul.socket)
        link.__class__ = cls
        link._attach(timeout_seconds)
        return link

    def abort(self, cause: str) -> None:
        self._fail(cause)
        self.event_queue.put(_INVALID_PDU)

    def connect(self, primitive: Any) -> None:
        self._is_connected = True
        primitive.result = _CONNECTED
        self.provider_queue.put(primitive)
        self._ready.set()

    def recv(self, nr_bytes: int) -> bytearray:
        """The PDU has been read by now. pynetdicom would read 4 KB at a time, and believe any stated length."""
        part, self._pdu = self._pdu[:nr_bytes], self._pdu[nr_bytes:]
        return bytearray(part)

    def send(self, bytestream: bytes) -> None:
        if not self._still_sending:
            self.connection.begin_exchange()
        try:
            self.connection.send(bytestream)
        except OSError as error:
            self._lose(error)
        self._still_sending = not self.provider_queue.empty()

    @property
    def ready(self) -> bool:
        """Waits here for the peer, or for something to send. The reactor would ask a thousand times a second."""
        raw, dul = self.socket, self.assoc.dul
        can_wait = self._is_connected and self._state != _CLOSING
        dul._run_loop_delay = 0 if can_wait else 0.001
        if not (raw and self._is_connected):
            return False
        if isinstance(raw, ssl.SSLSocket) and raw.pending():
            return True
        idle = can_wait and dul.event_queue.empty() and dul.to_provider_queue.empty()
        try:
            readable = select.select([raw, self._alarm], [], [], _IDLE_SECONDS if idle else 0)[0]
        except (OSError, ValueError):  # another thread has closed it
            self.event_queue.put(_CLOSED)
            return False
        if self._alarm in readable:
            self._alarm.recv(4096)
        return raw in readable

    @property
    def _state(self) -> str:
        return self.assoc.dul.state_machine.current_state

    def _attach(self, timeout_seconds: float) -> None:
        """Before the association's two threads start. Polling would cost each up to 1 ms a message."""
        association, dul, dimse = self.assoc, self.assoc.dul, self.assoc.dimse
        assert self.socket is not None
        self.connection = Connection(self.socket, timeout_seconds)
        self._reader = PduReader(self.connection, dul._idle_timer.restart)  # a large PDU may come slowly
        self._alarm, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._run_dul, self._decode_pdu = dul.run, dul._read_pdu_data
        dul.run, dul._read_pdu_data = self._run, self._read_pdu  # type: ignore[method-assign]
        self._idle_timer = dul._idle_timer
        dul.idle_timer_expired = self._is_silent  # type: ignore[method-assign]
        dul._run_loop_delay = 0
        checkpoint = _Checkpoint(
            lambda: association._kill or not (dimse.msg_queue.empty() and dul.to_user_queue.empty())
        )
        association._reactor_checkpoint = checkpoint
        dimse.msg_queue, dul.to_user_queue = _NotifyingQueue(checkpoint.wake), _NotifyingQueue(checkpoint.wake)
        dul.to_provider_queue = _NotifyingQueue(self._wake)
        association.bind(evt.EVT_FSM_TRANSITION, self._on_transition)

    def _wake(self) -> None:
        with suppress(OSError):
            self._waker.send(b".")

    def _run(self) -> None:
        with self._alarm, self._waker:
            try:
                self._run_dul()
            except Exception as error:  # the message may quote a data set
                self._fail(f"its message cannot be understood ({type(error).__name__})")
                self.close()
        if not self.assoc.requestor.primitive or (self.assoc.is_requestor and not self.assoc.acceptor.primitive):
            self.assoc.dul.to_user_queue.put(cast(Any, None))  # or the other thread would wait out its timeout

    def _read_pdu(self) -> None:
        dul, message = self.assoc.dul, self.assoc.dimse.message
        if message is None:
            self.connection.begin_exchange()
        receiving = self._state == _ESTABLISHED and dul.event_queue.empty()
        data_set = message.data_set if receiving and message and message.context_id is not None else None
        try:
            while data_set is not None and self._reader.copy_fragment(data_set):
                if not (dul.to_provider_queue.empty() and self.ready):
                    return
            self._pdu = memoryview(self._reader.read())
        except OSError as error:
            self._lose(error)
        else:
            self._decode_pdu()

    def _lose(self, error: OSError) -> None:
        self._fail(cause_of(error) + (" in the middle of an object" if self.assoc.dimse.message else ""))
        self.event_queue.put(_CLOSED)

    @property
    def _silence(self) -> str:
        return f"it was silent for {self.connection.timeout_seconds:g} s"

    def _is_silent(self) -> bool:
        """The cause is noted here, since a late byte may restart the timer before the abort goes out."""
        if expired := self._idle_timer.expired:
            self._fail(self._silence)
        return expired

    def _on_transition(self, event: evt.Event) -> None:
        action, what = event.action, event.fsm_event
        if what == _OUR_ABORT:
            unserved = "it sent a request that its presentation context does not allow"
            self._fail(self._silence if self.assoc.is_requestor else unserved)
        elif action.startswith("AA-"):  # the abort actions
            self._fail(_FAILURES.get(what, "it sent a PDU out of turn"))
        elif action == "AE-6" and event.next_state == _CLOSING:
            self._fail("its protocol version is not 1")
        self._is_over |= event.next_state in (_IDLE, _CLOSING)

    def _fail(self, cause: str) -> None:
        """The first cause is the real one, and what happens once the association is over is none."""
        if not (self.failure or self._is_over):
            self.failure = cause


class Requestor(AE):
    """pynetdicom only logs why a connection failed, so this is handed one that stands."""

    connected: socket.socket

    def _create_socket(self, assoc: Association, address: Any, tls_args: Any) -> Link:
        link = Link(assoc, address=address)
        assert link.socket is not None and self.acse_timeout
        link.socket.close()
        link.socket = self.connected
        link._attach(self.acse_timeout)
        return link


class _NotifyingQueue(queue.Queue[Any]):
    def __init__(self, notify: Callable[[], object]) -> None:
        super().__init__()
        self._notify = notify

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(item, block, timeout)
        self._notify()


class _Checkpoint(threading.Event):
    """The association's reactor passes this on each turn, so here it can rest until there is something to do."""

    def __init__(self, has_work: Callable[[], bool]) -> None:
        super().__init__()
        self._has_work = has_work
        self._woken = threading.Event()
        self.set()

    def wake(self) -> None:
        self._woken.set()

    def set(self) -> None:
        super().set()
        self.wake()

    def wait(self, timeout: float | None = None) -> bool:
        self._woken.clear()
        if not self._has_work():
            self._woken.wait(_IDLE_SECONDS)
        while not self.is_set():  # a plain wait would end on a set() that the next request has already cleared
            super().wait()
        return True
