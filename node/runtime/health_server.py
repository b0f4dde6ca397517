"""/health and /metrics for a process that runs apart from the console."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from boneage.node.deadlines import HEALTH_SECONDS
from boneage.node.errors import NodeError
from boneage.node.runtime.heartbeat import Role
from boneage.node.runtime.metrics import exposition
from boneage.node.runtime.monitoring import health
from boneage.node.runtime.node import Node


def serve_health(node: Node, role: Role, host: str, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def handle(self) -> None:
            hang_up = threading.Timer(2 * HEALTH_SECONDS, self.connection.shutdown, [socket.SHUT_RDWR])
            hang_up.daemon = True
            hang_up.start()
            with suppress(OSError):
                super().handle()
            hang_up.cancel()

        def do_GET(self) -> None:
            if self.path == "/health":
                verdict = health(node, role)
                self._answer(200 if verdict.ok else 503, json.dumps(verdict.as_json()).encode(), "application/json")
            elif self.path == "/metrics":
                self._answer(200, *exposition(node))
            else:
                self.send_error(404)

        def _answer(self, status: int, body: bytes, content_type: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise NodeError(f"Cannot serve /health on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, name="health", daemon=True).start()
