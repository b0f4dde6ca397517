"""Notifies workers and senders that the ledger has work for them."""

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

BROKER_DOWN = "The broker is unreachable, so reports come a little later. Check broker.url, and that Redis runs."
_QUIET_SECONDS = 2


class Notifier:
    """Notifying never fails. While the broker is down it is skipped, and timers find what is due."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._producer: Any = None
        self._failed_at: float | None = None
        self._listening_failed = False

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
        return self._publish(body, routing_key=WORK_QUEUE, headers=headers)

    def wake_senders(self) -> bool:
        from boneage.node.runtime.broker.app import SEND_QUEUE

        return self._publish("", routing_key=SEND_QUEUE)

    def check(self) -> None:
        """Raise `NodeError` unless the broker takes a message."""
        try:
            with self._connect() as connection, connection.SimpleQueue("boneage-check", no_ack=True) as queue:
                queue.put("")
                queue.clear()
        except Exception as error:  # each transport raises its own kinds
            remedy = "Check broker.url, and that Redis runs" if self._settings.broker.url else "Check data_dir"
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                remedy = "Its certificate is not trusted for that host. Name its authority in broker.ca"
            raise NodeError(f"Cannot reach the broker ({describe(error)}). {remedy}.") from None

    def listen_as_sender(self, on_notification: Callable[[], None], stopping: threading.Event) -> None:
        from boneage.node.runtime.broker.app import SEND_QUEUE

        while not stopping.is_set():
            try:
                with self._connect() as connection, connection.SimpleQueue(SEND_QUEUE, no_ack=True) as queue:
                    self._listening_failed = False
                    while not stopping.is_set():
                        with suppress(queue.Empty):
                            queue.get(timeout=2)
                            on_notification()
            except Exception as error:
                log.debug("Cannot listen to the broker: %s", describe(error))
                self._listening_failed = True
                stopping.wait(1)

    def warnings(self) -> list[str]:
        return [BROKER_DOWN] if self._listening_failed else []

    def _connect(self) -> Any:
        return self.app.connection_for_write().ensure_connection(max_retries=0)

    def _publish(self, body: object, **options: Any) -> bool:
        with self._lock:
            if self._failed_at and time.monotonic() < self._failed_at + _QUIET_SECONDS:
                return False
            try:
                self._producer = self._producer or self._connect().Producer(auto_declare=False)
                self._producer.publish(body, exchange="", **options)
            except Exception as error:
                if not self._failed_at:
                    log.warning("The broker is unreachable (%s). Work goes on, a little later.", describe(error))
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
