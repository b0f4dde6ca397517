"""pynetdicom's socket, with large reads, bounds on a PDU, and a short way for a data set's fragments."""

import select
import socket
import ssl
import struct
from contextlib import suppress
from typing import BinaryIO

from pynetdicom.transport import AssociationSocket

_LONGEST_PDU_BYTES = 16 << 20  # some senders exceed what was negotiated
IDLE_SECONDS = 0.1  # pynetdicom's timers are looked at this often
# PS3.8 9.3.5 and E.2: a PDU's type and length, then an item's length, context and message control header.
_PDU_HEAD, _ITEM_HEAD = struct.Struct(">BxI"), struct.Struct(">IBB")
_P_DATA_TF, _MORE_DATA_FOLLOWS = 0x04, 0x00
_POURED_BYTES = 1 << 17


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
                if self.alarm in select.select([connection, self.alarm], [], [], IDLE_SECONDS)[0]:
                    self.alarm.recv(4096)
        return super().ready
