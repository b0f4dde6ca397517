"""HL7 v2 messages over the Minimal Lower Layer Protocol, on a connection that is kept open between them."""

import select
import ssl
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import hl7

from boneage.node.clinic.forms import Form
from boneage.node.delivery.errors import DeliveryError, UnreachableError
from boneage.node.dicom.connection import Connection, cause_of, connect
from boneage.node.dicom.tls import client_context
from boneage.node.reports.messages.hl7_encoding import addressed
from boneage.node.settings import Destination

_START, _END = b"\x0b", b"\x1c\r"
_ACCEPTED = ("AA", "CA")  # table 0008
_REFUSED = {"AE": "error", "AR": "reject", "CE": "commit error", "CR": "commit reject"}
_LONGEST_ANSWER_BYTES = 1 << 16
_LISTEN_SECONDS = 0.3
"""How long `check` stays, since a receiver that will not have us says so only after the connection stands."""


class _Ack(NamedTuple):
    code: str
    control_id: str
    text: str


class MllpTransport:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._connection: Connection | None = None
        self._unread = b""
        self._last_confirmed: str | None = None
        if destination.tls:
            client_context(destination.tls)  # a fault in the files stops the sender at its start

    def open(self, form: Form) -> None:
        # Between messages, anything to read means that the receiver has hung up, or is out of step.
        if self._connection and not select.select([self._connection.socket], [], [], 0)[0]:
            return
        self.close()
        try:
            self._connection = Connection(connect(self._destination), self._destination.timeout_seconds)
        except OSError as error:
            raise self._unreachable(cause_of(error)) from None

    def send(self, content: bytes | Path) -> None:
        assert self._connection is not None
        stored = content.read_bytes() if isinstance(content, Path) else content
        message, control_id, patient_id = addressed(stored, self._destination)
        if not patient_id:  # a receiver might file all such results under one blank patient
            raise DeliveryError("The image has no patient ID. Correct it, and send the image again.")
        try:
            self._connection.begin_exchange()
            self._connection.send(_START + message + _END)
            ack = self._next_ack()
            if ack.control_id == self._last_confirmed != control_id:  # some receivers answer twice, CA and then AA
                ack = self._next_ack()
            if ack.control_id != control_id:
                raise OSError(f"its {ack.code} is for another control ID")
        except OSError as error:
            self.close()
            raise DeliveryError(
                f"It did not acknowledge the message: {cause_of(error)}.", may_have_arrived=True
            ) from None
        if ack.code in _REFUSED:
            raise DeliveryError(f"It answered {ack.code} ({_REFUSED[ack.code]}).", ack.text)
        self._last_confirmed = control_id

    def check(self) -> str:
        self.open(Form.HL7)
        assert self._connection is not None
        self._connection.socket.settimeout(_LISTEN_SECONDS)
        try:
            spoke = self._connection.socket.recv(1)
        except TimeoutError:
            secured = " with TLS" if isinstance(self._connection.socket, ssl.SSLSocket) else ""
            return f"{self._destination.address} takes a connection{secured}. HL7 has no echo, so nothing was sent"
        except OSError as error:
            raise self._unreachable(cause_of(error)) from None
        raise self._unreachable("it spoke first, which no MLLP receiver does" if spoke else "it hung up at once")

    def close(self) -> None:
        connection, self._connection, self._unread = self._connection, None, b""
        if connection:
            connection.socket.close()

    def _unreachable(self, cause: str) -> UnreachableError:
        remedy = "Check its host, port and TLS settings."
        return UnreachableError(f"Cannot connect to {self._destination.address}: {cause}. {remedy}")

    def _next_ack(self) -> _Ack:
        assert self._connection is not None
        buffer = memoryview(bytearray(4096))
        while _END not in self._unread:
            if self._unread.lstrip(b"\r\n\0")[:1] not in (b"", _START):
                raise OSError("its answer is not MLLP")
            if len(self._unread) > _LONGEST_ANSWER_BYTES:
                raise OSError(f"its answer is over {_LONGEST_ANSWER_BYTES >> 10} KB")
            if not (count := self._connection.receive_into(buffer)):
                raise OSError("it closed the connection")
            self._unread += buffer[:count]
        frame, _, self._unread = self._unread.partition(_END)
        return _parsed(frame.partition(_START)[2])


def _parsed(answer: bytes) -> _Ack:
    with suppress(hl7.ParseException, AssertionError, LookupError, ValueError):
        message = hl7.parse(b"\r".join(answer.splitlines()).decode(errors="replace"))
        code, control_id, *rest = (str(field).strip() for field in message.segment("MSA")[1:])
        errors = [str(segment) for segment in message if str(segment[0]) == "ERR"]
        if code in (*_ACCEPTED, *_REFUSED):
            return _Ack(code, control_id, " ".join([*rest[:1], *errors]))
    raise OSError("its answer is not an HL7 acknowledgement")
