"""Reads the protocol data units (PDUs) of PS3.8 9.3 from a connection: bounded, and mended where peers are sloppy."""

import socket
import struct
from collections.abc import Callable, Iterator
from typing import BinaryIO

from boneage.node.dicom.connection import Connection

_PDU_HEAD, _ITEM_HEAD = struct.Struct(">BxI"), struct.Struct(">BxH")  # a type and a length
_VALUE_HEAD = struct.Struct(">IBB")  # E.2: a length, a presentation context and a message control header
_ASSOCIATE_RQ, _ASSOCIATE_AC, _P_DATA_TF, _ABORT = 0x01, 0x02, 0x04, 0x07
_USER_INFORMATION, _VERSION_NAME = 0x50, 0x55
_MORE_DATA_FOLLOWS = 0x00
_TLS_RECORDS = (0x15, 0x16)
_CALLED, _CALLING, _ITEMS = slice(4, 20), slice(20, 36), slice(68, None)
_LONGEST_PDU_BYTES = 16 << 20  # some senders exceed what was negotiated
_LONGEST_ASSOCIATE_BYTES = 1 << 20
_COPIED_BYTES = 1 << 18


class PduReader:
    """Raises `OSError` with the cause, in words that hold nothing of a data set."""

    def __init__(self, connection: Connection, on_progress: Callable[[], object]) -> None:
        self._connection = connection
        self._on_progress = on_progress
        self._head = b""
        """What `copy_fragment` has read of the next PDU."""
        self._buffer: memoryview | None = None

    def read(self) -> bytearray:
        """The next PDU, whole."""
        head, self._head = self._head or self._exactly(_PDU_HEAD.size), b""
        kind, length = _PDU_HEAD.unpack_from(head)
        associating = kind in (_ASSOCIATE_RQ, _ASSOCIATE_AC)
        if not _ASSOCIATE_RQ <= kind <= _ABORT:
            raise OSError("it speaks TLS, which is not set up here" if kind in _TLS_RECORDS else "it is not DICOM")
        if length > (_LONGEST_ASSOCIATE_BYTES if associating else _LONGEST_PDU_BYTES):
            raise OSError(f"it announced a PDU of {length} bytes")
        pdu = bytearray(_PDU_HEAD.size + length)
        pdu[: len(head)] = head
        self._fill(memoryview(pdu)[len(head) :])
        self._acknowledge()
        if associating:
            body = _mended(kind, pdu[_PDU_HEAD.size :])
            return bytearray(_PDU_HEAD.pack(kind, len(body)) + body)
        return pdu

    def copy_fragment(self, data_set: BinaryIO) -> bool:
        """Copy the next PDU into the data set if it is a fragment, and not the last. Any other is left for `read`.

        pynetdicom would copy each fragment five times.
        """
        head = self._exactly(_PDU_HEAD.size)
        kind, length = _PDU_HEAD.unpack(head)
        if kind == _P_DATA_TF and _VALUE_HEAD.size < length <= _LONGEST_PDU_BYTES:
            head += self._exactly(_VALUE_HEAD.size)
            value_length, _, control = _VALUE_HEAD.unpack_from(head, _PDU_HEAD.size)
            if value_length + 4 == length and control == _MORE_DATA_FOLLOWS:
                self._copy(length - _VALUE_HEAD.size, data_set)
                return True
        self._head = head
        return False

    def _copy(self, size: int, data_set: BinaryIO) -> None:
        buffer = self._buffer = self._buffer or memoryview(bytearray(_COPIED_BYTES))
        for done in range(0, size, len(buffer)):
            part = buffer[: size - done]
            self._fill(part)
            data_set.write(part)
        self._acknowledge()

    def _exactly(self, size: int) -> bytes:
        data = bytearray(size)
        self._fill(memoryview(data))
        return bytes(data)

    def _fill(self, rest: memoryview) -> None:
        while rest:
            if not (count := self._connection.receive_into(rest)):
                raise OSError("it closed the connection")
            rest = rest[count:]
            self._on_progress()

    def _acknowledge(self) -> None:
        """A peer without TCP_NODELAY holds back its next small PDU for our delayed ACK, 40 ms later."""
        if hasattr(socket, "TCP_QUICKACK"):
            self._connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def _mended(kind: int, body: bytearray) -> bytearray:
    """An association's request or answer, without the faults that DCMTK forgives and pynetdicom does not."""
    if len(body) < _ITEMS.start:
        raise OSError("its association PDU is cut short")
    # Neither side of the node checks the called AE title, and 9.3.3 says not to check an answer's calling title.
    calling = bytes(body[_CALLING]).partition(b"\0")[0].strip() if kind == _ASSOCIATE_RQ else b"ANY-SCU"
    if not (calling and calling.isascii() and calling.decode().isprintable()) or b"\\" in calling:
        raise OSError(f"its calling AE title {str(calling)[1:]} is empty or holds a character that is not allowed")
    body[_CALLED], body[_CALLING] = b"ANY-SCP".ljust(16), calling.ljust(16)
    items = []
    for item, value in _items(bytes(body[_ITEMS])):
        if item == _USER_INFORMATION:  # the version name is optional, and of no use here
            value = b"".join(_item(*each) for each in _items(value) if each[0] != _VERSION_NAME)
        items.append(_item(item, value))
    body[_ITEMS] = b"".join(items)
    return body


def _items(data: bytes) -> Iterator[tuple[int, bytes]]:
    end = 0
    while end + _ITEM_HEAD.size <= len(data):
        kind, length = _ITEM_HEAD.unpack_from(data, end)
        start, end = end + _ITEM_HEAD.size, end + _ITEM_HEAD.size + length
        if end > len(data):
            raise OSError(f"item 0x{kind:02X} of its association PDU is cut short")
        yield kind, data[start:end]


def _item(kind: int, value: bytes) -> bytes:
    return _ITEM_HEAD.pack(kind, len(value)) + value
