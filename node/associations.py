"""pynetdicom, tuned for both directions: no waiting on Nagle, large reads, and bounds on what a peer can ask."""

import select
import socket
import ssl
from typing import TypeVar

from pynetdicom import AE, _config
from pynetdicom.transport import AssociationSocket

VERIFICATION = "1.2.840.10008.1.1"
MAX_PDU_BYTES = 1 << 20
_LONGEST_PDU_BYTES = 16 << 20  # some senders exceed what was negotiated


Entity = TypeVar("Entity", bound=AE)


def application_entity(ae_title: str, timeout_seconds: float, kind: type[Entity]) -> Entity:
    _config.LOG_HANDLER_LEVEL = "none"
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
    def recv(self, nr_bytes: int) -> bytearray:
        """pynetdicom reads 4 KB at a time, and believes any stated length."""
        if nr_bytes > _LONGEST_PDU_BYTES or self.socket is None:
            raise OSError("The PDU is too long")
        received = bytearray(nr_bytes)
        rest = memoryview(received)
        while rest and (count := self.socket.recv_into(rest)):
            rest = rest[count:]
        if hasattr(socket, "TCP_QUICKACK"):
            # A peer without TCP_NODELAY holds back its next small PDU for our delayed ACK, 40 ms later.
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return received[: -len(rest)] if rest else received

    @property
    def ready(self) -> bool:
        """In the middle of a message, wait for the next PDU here: the reactor would sleep through its arrival."""
        connection = self.socket
        if self.assoc.dimse.message is not None and connection is not None and connection.fileno() >= 0:
            if isinstance(connection, ssl.SSLSocket) and connection.pending():
                return True
            select.select([connection], [], [], 0.01)
        return super().ready
