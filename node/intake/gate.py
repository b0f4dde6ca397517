"""The listener's socket. A connection costs an association's slot only once it has spoken, and passed TLS."""

import ipaddress
import logging
import socket
import socketserver
import ssl
import threading
from typing import Any

from pynetdicom.transport import ThreadedAssociationServer

from boneage.node.dicom.connection import cause_of, tune
from boneage.node.settings import AllowedSender, ListenerSettings

log = logging.getLogger(__name__)

GREETING_SECONDS = 10
_MOST_SILENT_CONNECTIONS = 256


def senders_at(address: str, settings: ListenerSettings) -> list[AllowedSender]:
    ip = ipaddress.ip_address(address.partition("%")[0])
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return [sender for sender in settings.allowed_senders if any(ip in network for network in sender.addresses)]


class Gate(ThreadedAssociationServer):
    request_queue_size = 128
    daemon_threads = True
    block_on_close = False

    def __init__(self, *args: Any, settings: ListenerSettings, tls: ssl.SSLContext | None, **options: Any) -> None:
        self._settings = settings
        self._tls = tls
        self._silent = threading.BoundedSemaphore(_MOST_SILENT_CONNECTIONS)
        super().__init__(*args, **options)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if not (has_room := self._silent.acquire(blocking=False)):
            log.warning(
                "Turned away %s: %d connections are open and silent", client_address[0], _MOST_SILENT_CONNECTIONS
            )
        return has_room

    def shutdown(self) -> None:
        """pynetdicom's own is for servers that it started itself."""
        socketserver.BaseServer.shutdown(self)
        self.server_close()

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            connection = self._greet(request, client_address[0])
        finally:
            self._silent.release()
        if connection:
            super().process_request_thread(connection, client_address)
        else:
            request.close()

    def _greet(self, connection: socket.socket, address: str) -> socket.socket | None:
        try:
            tune(connection, min(GREETING_SECONDS, self._settings.timeout_seconds))
            if not connection.recv(1, socket.MSG_PEEK):  # a load balancer's probe
                return None
        except OSError:
            return None
        if self._settings.allowed_senders and not senders_at(address, self._settings):
            log.warning("Turned away %s: the address is not in listener.allowed_senders", address)
            return None
        try:
            return self._tls.wrap_socket(connection, server_side=True) if self._tls else connection
        except OSError as error:
            log.warning("Turned away %s: TLS failed (%s)", address, cause_of(error))
            return None

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.exception("A connection from %s failed", client_address[0])
