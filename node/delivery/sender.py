"""A thread for each destination, so that one which is down or slow holds up no other."""

import gc
import logging
import threading
import time

from sqlalchemy.orm import Session

from boneage.node.delivery.transport import ClassRefusedError, DeliveryError, UnreachableError, transport_to
from boneage.node.ledger import OUTAGES, deliveries, retention
from boneage.node.ledger.deliveries import Parcel
from boneage.node.runtime.heartbeat import Role, heartbeat, repeating
from boneage.node.runtime.logs import describe
from boneage.node.runtime.node import Node
from boneage.node.settings import Destination

log = logging.getLogger(__name__)

_TIMER_SECONDS = 1
_LINGER_SECONDS = 15
"""How long an idle connection is kept. It holds one of the PACS's slots, and a PACS commonly drops it after 30 s."""


def run_sender(node: Node, stopping: threading.Event) -> None:
    couriers = [Courier(node, destination, stopping) for destination in node.settings.destinations]
    names = ", ".join(destination.name for destination in node.settings.destinations)

    def wake_all() -> None:
        for courier in couriers:
            courier.rung.set()

    def renew(session: Session) -> None:
        in_hand = [parcel.delivery_id for courier in couriers if (parcel := courier.in_hand)]
        deliveries.renew(session, node.name, in_hand, node.settings.ledger.lease_seconds)

    threading.Thread(
        target=node.notifier.listen_as_sender, args=(wake_all, stopping), name="notifier", daemon=True
    ).start()
    gc.freeze()
    with (
        heartbeat(node, Role.SENDER, lambda: f"to {names}", renew),
        repeating(lambda: retention.sweep(node), retention.interval_seconds(node.settings), "retention"),
    ):
        log.info("Sending to %s", names)
        for courier in couriers:
            courier.start()
        stopping.wait()
        wake_all()
        for courier in couriers:
            courier.join()


class Courier(threading.Thread):
    def __init__(self, node: Node, destination: Destination, stopping: threading.Event) -> None:
        super().__init__(name=destination.name)
        self._node = node
        self._transport = transport_to(node.settings, destination)
        self._stopping = stopping
        self._used_at = 0.0
        self._unreachable = False
        self._last_complaint = ""
        self.rung = threading.Event()
        self.in_hand: Parcel | None = None

    def run(self) -> None:
        while not self._stopping.is_set():
            self.rung.clear()
            try:
                if self.deliver_next():
                    continue
                if time.monotonic() > self._used_at + _LINGER_SECONDS:
                    self.hang_up()
            except Exception as error:
                self._complain(f"Cannot send to {self.name}: {describe(error)}", not isinstance(error, OUTAGES))
            self.rung.wait(_TIMER_SECONDS)
        self.hang_up()

    def hang_up(self) -> None:
        self._transport.close()

    def deliver_next(self) -> bool:
        """Try the next object that is due, if there is one."""
        ledger = self._node.ledger
        with ledger.reading() as session:
            parcel = deliveries.next_due(session, self.name)
        if parcel is None:
            return False
        try:
            self._transport.open(parcel.form)
            # Claimed only now, with the connection standing, so that a replacement can stop it until the last moment.
            with ledger.writing(durable=False) as session:
                claimed = deliveries.claim(session, parcel, self._node.name, self._node.settings.ledger.lease_seconds)
            if claimed:
                self.in_hand = parcel
                self._send(parcel)
                self._confirm(parcel)
        except DeliveryError as error:
            self._postpone(parcel, error)
        finally:
            self.in_hand, self._used_at = None, time.monotonic()
        return True

    def _send(self, parcel: Parcel) -> None:
        try:
            self._transport.send(parcel.content or self._node.spool.path(parcel.spool_name or ""))
        except DeliveryError:
            raise
        except Exception as error:  # one bad object must not hold up those behind it
            raise DeliveryError(f"The object cannot be read or encoded ({describe(error)}).") from None

    def _confirm(self, parcel: Parcel) -> None:
        # Were this lost in a power cut, the same bytes would go again, which a PACS takes as the same object.
        with self._node.ledger.writing(durable=False) as session:
            deliveries.confirm(session, parcel)
            if self._unreachable:
                deliveries.retry(session, destination=self.name)
        self._unreachable, self._last_complaint = False, ""
        log.info("Image %d: %s delivered to %s", parcel.image_id, parcel.form, self.name)

    def _postpone(self, parcel: Parcel, error: DeliveryError) -> None:
        seconds = min(0.25 * 2 ** min(parcel.attempts, 20), self._node.settings.sender.max_retry_seconds)
        cause = f"{error} {''.join(filter(str.isprintable, error.comment))[:200]}".strip()
        self._unreachable = isinstance(error, UnreachableError)
        with self._node.ledger.writing(durable=False) as session:
            if isinstance(error, UnreachableError | ClassRefusedError):
                deliveries.postpone_all(session, self.name, cause, seconds, None if self._unreachable else parcel.form)
            deliveries.postpone(session, parcel, self._node.name, cause, seconds)
        self._complain(f"Cannot deliver to {self.name}, and will keep trying: {error}")

    def _complain(self, message: str, with_traceback: bool = False) -> None:
        level = logging.DEBUG if message == self._last_complaint else logging.WARNING
        self._last_complaint = message
        log.log(level, "%s", message, exc_info=with_traceback)
