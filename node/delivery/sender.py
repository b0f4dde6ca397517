"""A thread for each destination, so that one which is down or slow holds up no other."""

import gc
import logging
import threading
import time

from boneage.node.delivery.transport import ClassRefusedError, DeliveryError, UnreachableError, transport_to
from boneage.node.ledger import OUTAGES, Session, deliveries, objects, retention
from boneage.node.ledger.deliveries import Outgoing
from boneage.node.runtime.heartbeat import Role, heartbeat, repeating
from boneage.node.runtime.logs import describe
from boneage.node.runtime.node import Node
from boneage.node.settings import Destination

log = logging.getLogger(__name__)

_TIMER_SECONDS = 1
_LINGER_SECONDS = 15
"""How long an idle connection is kept. It holds one of the PACS's slots, and a PACS commonly drops it after 30 s."""


def run_sender(node: Node, stopping: threading.Event) -> None:
    senders = [DestinationSender(node, destination, stopping) for destination in node.settings.destinations]
    names = ", ".join(destination.name for destination in node.settings.destinations)

    def wake_all() -> None:
        for sender in senders:
            sender.woken.set()

    def renew(session: Session) -> None:
        in_hand = [outgoing.delivery_id for sender in senders if (outgoing := sender.in_hand)]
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
        for sender in senders:
            sender.start()
        stopping.wait()
        wake_all()
        for sender in senders:
            sender.join()


class DestinationSender(threading.Thread):
    def __init__(self, node: Node, destination: Destination, stopping: threading.Event) -> None:
        super().__init__(name=destination.name)
        self._node = node
        self._transport = transport_to(node.settings, destination)
        self._stopping = stopping
        self._used_at = 0.0
        self._unreachable = False
        self._last_complaint = ""
        self.woken = threading.Event()
        self.in_hand: Outgoing | None = None

    def run(self) -> None:
        while not self._stopping.is_set():
            self.woken.clear()
            try:
                if self.deliver_next():
                    continue
                if time.monotonic() > self._used_at + _LINGER_SECONDS:
                    self.disconnect()
            except Exception as error:
                self._complain(f"Cannot send to {self.name}: {describe(error)}", not isinstance(error, OUTAGES))
            self.woken.wait(_TIMER_SECONDS)
        self.disconnect()

    def disconnect(self) -> None:
        self._transport.close()

    def deliver_next(self) -> bool:
        """Try the next object that is due, if there is one."""
        ledger = self._node.ledger
        with ledger.reading() as session:
            outgoing = deliveries.next_due(session, self.name)
        if outgoing is None:
            return False
        if outgoing.spool_name and self._is_lost(outgoing.spool_name):
            self._draw_again(outgoing)
            return True
        try:
            self._transport.open(outgoing.form)
            # Claimed only now, with the connection standing, so that a replacement can stop it until the last moment.
            with ledger.writing(durable=False) as session:
                claimed = deliveries.claim(session, outgoing, self._node.name, self._node.settings.ledger.lease_seconds)
            if claimed:
                self.in_hand = outgoing
                self._send(outgoing)
                self._confirm(outgoing)
        except DeliveryError as error:
            self._postpone(outgoing, error)
        finally:
            self.in_hand, self._used_at = None, time.monotonic()
        return True

    def _is_lost(self, spool_name: str) -> bool:
        try:
            return self._node.spool.path(spool_name).stat().st_size == 0
        except FileNotFoundError:
            return True

    def _draw_again(self, outgoing: Outgoing) -> None:
        log.warning("Image %d: the file of its %s is lost, and is drawn again", outgoing.image_id, outgoing.form)
        with self._node.ledger.writing() as session:
            objects.write_again(session, outgoing.object_id)
        self._node.notifier.wake_workers()

    def _send(self, outgoing: Outgoing) -> None:
        try:
            self._transport.send(outgoing.content or self._node.spool.path(outgoing.spool_name or ""))
        except DeliveryError:
            raise
        except Exception as error:  # one bad object must not hold up those behind it
            raise DeliveryError(f"The object cannot be read or encoded ({describe(error)}).") from None

    def _confirm(self, outgoing: Outgoing) -> None:
        # Were this lost in a power cut, the same bytes would go again, which a PACS takes as the same object.
        with self._node.ledger.writing(durable=False) as session:
            deliveries.confirm(session, outgoing, self.name)
            if self._unreachable:
                deliveries.retry(session, destination=self.name)
        self._unreachable, self._last_complaint = False, ""
        log.info("Image %d: %s delivered to %s", outgoing.image_id, outgoing.form, self.name)

    def _postpone(self, outgoing: Outgoing, error: DeliveryError) -> None:
        seconds = min(0.25 * 2 ** min(outgoing.attempts, 20), self._node.settings.sender.max_retry_seconds)
        cause = f"{error} {''.join(filter(str.isprintable, error.comment))[:200]}".strip()
        # An object that left and got no answer may be what hangs the destination, so the others keep their turns.
        self._unreachable = isinstance(error, UnreachableError) and not error.may_have_arrived
        with self._node.ledger.writing(durable=False) as session:
            if self._unreachable or isinstance(error, ClassRefusedError):
                deliveries.postpone_all(
                    session, self.name, cause, seconds, None if self._unreachable else outgoing.form
                )
            deliveries.postpone(session, outgoing, self._node.name, cause, seconds, error.may_have_arrived)
        self._complain(f"Cannot deliver to {self.name}, and will keep trying: {error}")

    def _complain(self, message: str, with_traceback: bool = False) -> None:
        level = logging.DEBUG if message == self._last_complaint else logging.WARNING
        self._last_complaint = message
        log.log(level, "%s", message, exc_info=with_traceback)
