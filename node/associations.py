"""pynetdicom, tuned for both directions: no polling, no waiting on Nagle, large reads, and bounds on a PDU.

This reaches into pynetdicom 3.0's internals, so that version is pinned.
"""

import queue
import select
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO, TypeVar

from pynetdicom import AE, _config
from pynetdicom.association import Association
from pynetdicom.transport import AssociationSocket

VERIFICATION = "1.2.840.10008.1.1"
MAX_PDU_BYTES = 1 << 20
_LONGEST_PDU_BYTES = 16 << 20  # some senders exceed what was negotiated
_IDLE_SECONDS = 0.1  # pynetdicom's timers are looked at this often
# PS3.8 9.3.5 and E.2: a PDU's type and length, then an item's length, context and message control header.
_PDU_HEAD, _ITEM_HEAD = struct.Struct(">BxI"), struct.Struct(">IBB")
_P_DATA_TF, _MORE_DATA_FOLLOWS = 0x04, 0x00
_POURED_BYTES = 1 << 17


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


class BoundedSocket(AssociationSocket):
    alarm: socket.socket
    _unread = b""
    _buffer: memoryview | None = None

    def recv(self, nr_bytes: int) -> bytearray:
        """pynetdicom reads 4 KB at a time, and believes any stated length."""
        if nr_bytes > _LONGEST_PDU_BYTES:
            raise OSError("The PDU is too long")
        early, self._unread = self._unread[:nr_bytes], self._unread[nr_bytes:]
        received = bytearray(nr_bytes)
        received[: len(early)] = early
        del received[len(early) + self._fill(memoryview(received)[len(early) :]) :]
        self._acknowledge()
        return received

    def pour(self, data_set: BinaryIO) -> bool:
        """Copy a data set's fragments as they come, up to any PDU that is something else, such as its last one.

        pynetdicom would copy each five times. True if such a PDU is left for it to read.
        """
        buffer = self._buffer = self._buffer or memoryview(bytearray(_POURED_BYTES))
        while size := self._next_fragment(buffer):
            for done in range(0, size, len(buffer)):
                part = buffer[: size - done]
                if self._fill(part) < len(part):
                    raise OSError("The connection was closed")
                data_set.write(part)
            self._acknowledge()
            self.assoc.dul._idle_timer.restart()
            if not (self.assoc.dul.to_provider_queue.empty() and self.ready):
                return False
        return True

    def _next_fragment(self, buffer: memoryview) -> int:
        count = self._fill(buffer[: _PDU_HEAD.size])
        kind, length = _PDU_HEAD.unpack_from(buffer)
        if count == _PDU_HEAD.size and kind == _P_DATA_TF and _ITEM_HEAD.size < length <= _LONGEST_PDU_BYTES:
            count += self._fill(buffer[count : count + _ITEM_HEAD.size])
            item_length, _, control = _ITEM_HEAD.unpack_from(buffer, _PDU_HEAD.size)
            if (count, item_length + 4, control) == (_PDU_HEAD.size + _ITEM_HEAD.size, length, _MORE_DATA_FOLLOWS):
                return length - _ITEM_HEAD.size
        self._unread = bytes(buffer[:count])
        return 0

    def _fill(self, buffer: memoryview) -> int:
        """Short only if the peer has closed the connection."""
        connection, rest = self.socket, buffer
        if connection is None:
            raise OSError("The connection was closed")
        while rest and (count := connection.recv_into(rest)):
            rest = rest[count:]
        return len(buffer) - len(rest)

    def _acknowledge(self) -> None:
        """A peer without TCP_NODELAY holds back its next small PDU for our delayed ACK, 40 ms later."""
        if self.socket and hasattr(socket, "TCP_QUICKACK"):
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    @property
    def ready(self) -> bool:
        """Waits here for the peer, or for something to send. The reactor would ask a thousand times a second."""
        connection, dul = self.socket, self.assoc.dul
        can_wait = self._is_connected and dul.state_machine.current_state != "Sta13"  # PS3.8 9.2: closing
        dul._run_loop_delay = 0 if can_wait else 0.001
        pending = isinstance(connection, ssl.SSLSocket) and connection.pending()
        if can_wait and connection and not pending and dul.event_queue.empty() and dul.to_provider_queue.empty():
            with suppress(OSError, ValueError):  # it was closed meanwhile, which the base class reports
                if self.alarm in select.select([connection, self.alarm], [], [], _IDLE_SECONDS)[0]:
                    self.alarm.recv(4096)
        return super().ready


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
            self.stirred.wait(_IDLE_SECONDS)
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
