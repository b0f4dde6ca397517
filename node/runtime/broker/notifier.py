"""Ringing for a worker or a sender, and a sender's ear for it."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from boneage.node.errors import NodeError
from boneage.node.runtime.logs import describe
from boneage.node.settings import Settings

if TYPE_CHECKING:
    from celery import Celery

log = logging.getLogger(__name__)

_QUIET_SECONDS = 2


class Notifier:
    """Ringing never fails. While the broker is down it is skipped, and timers ring for what is overdue."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._producer: Any = None
        self._failed_at: float | None = None

    @cached_property
    def app(self) -> "Celery":
        from boneage.node.runtime.broker.app import celery_app

        return celery_app(self._settings)

    def wake_workers(self, arriving: str | None = None) -> bool:
        """`arriving` is the random name of a draft in the spool, which has come whole and is being made durable."""
        from boneage.node.runtime.broker.app import WORK_QUEUE, WORK_TASK

        # Celery's message protocol 2, at about half the cost of `send_task`.
        body: tuple[Any, ...] = ([arriving], {}, None)
        headers = {"lang": "py", "task": WORK_TASK, "id": str(uuid.uuid4())}
        return self._ring(lambda producer: producer.publish(body, exchange="", routing_key=WORK_QUEUE, headers=headers))

    def wake_senders(self) -> bool:
        from boneage.node.runtime.broker.app import SEND_QUEUE

        return self._ring(lambda producer: producer.publish("", exchange="", routing_key=SEND_QUEUE))

    def check(self) -> None:
        """Raise `NodeError` unless the broker takes a message."""
        try:
            with self._connect() as connection, connection.SimpleQueue("boneage-check", no_ack=True) as queue:
                queue.put("")
                queue.clear()
        except Exception as error:  # each transport raises its own kinds
            remedy = "Check broker.url, and that Redis runs" if self._settings.broker.url else "Check data_dir"
            raise NodeError(f"Cannot reach the broker ({describe(error)}). {remedy}.") from None

    def listen_as_sender(self, on_ring: Callable[[], None], stopping: threading.Event) -> None:
        from boneage.node.runtime.broker.app import SEND_QUEUE

        while not stopping.is_set():
            try:
                with self._connect() as connection, connection.SimpleQueue(SEND_QUEUE, no_ack=True) as queue:
                    while not stopping.is_set():
                        with suppress(queue.Empty):
                            queue.get(timeout=2)
                            on_ring()
            except Exception as error:
                log.debug("Cannot listen to the broker: %s", describe(error))
                stopping.wait(1)

    def _connect(self) -> Any:
        return self.app.connection_for_write().ensure_connection(max_retries=0)

    def _ring(self, publish: Callable[[Any], object]) -> bool:
        with self._lock:
            if self._failed_at and time.monotonic() < self._failed_at + _QUIET_SECONDS:
                return False
            try:
                self._producer = self._producer or self._connect().Producer(auto_declare=False)
                publish(self._producer)
            except Exception as error:
                if not self._failed_at:
                    log.warning("The broker is unreachable (%s). Work is kept until it is back.", describe(error))
                self._failed_at = time.monotonic()
                self.close()
                return False
            if self._failed_at:
                log.info("The broker is back")
            self._failed_at = None
            return True

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            with suppress(Exception):
                producer.connection.release()
