"""The C-ECHO and C-STORE provider."""

import errno
import gc
import logging
import threading
import time
from functools import lru_cache
from typing import Any, cast

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import ServiceClass, StorageServiceClass
from pynetdicom.sop_class import uid_to_service_class

from boneage.inference.reading.syntaxes import SOP_CLASSES, TRANSFER_SYNTAXES
from boneage.node.dicom.associations import VERIFICATION, application_entity
from boneage.node.dicom.internals import Link
from boneage.node.dicom.tls import listener_context
from boneage.node.errors import NodeError
from boneage.node.intake.admit import NotAdmittedError, admit_draft
from boneage.node.intake.gate import GREETING_SECONDS, Gate, senders_at
from boneage.node.intake.incoming import Arrival, SpoolingProvider
from boneage.node.ledger import OUTAGES
from boneage.node.ledger.spool import Draft
from boneage.node.runtime.heartbeat import Role, heartbeat
from boneage.node.runtime.logs import describe
from boneage.node.runtime.node import Node

log = logging.getLogger(__name__)

# PS3.4 B.2.3
SUCCESS = 0x0000
OUT_OF_RESOURCES = 0xA700
CANNOT_UNDERSTAND = 0xC000

_FINISH_SECONDS = 20
_SPARE_WRITERS = 32
"""Beyond one for each association: for drafts that are being removed, and for senders that do not await answers."""


def run_listener(node: Node, stopping: threading.Event) -> None:
    node.spool.remove_abandoned_drafts()
    node.notifier.wake_workers()  # connects now, so that the first image does not wait for it
    gc.freeze()  # pynetdicom collects every 60 connections or 30 seconds, which would stall an image for 100 ms
    listener = Listener(node)
    settings = node.settings.listener
    address = f"{settings.ae_title} on {settings.host}:{settings.port}" + (" with TLS" if settings.tls else "")
    try:
        with heartbeat(node, Role.LISTENER, lambda: address):
            log.info("Listening as %s", address)
            stopping.wait()
    finally:
        listener.stop()


class Listener:
    def __init__(self, node: Node, **job: Any) -> None:
        """`job` holds what its images' rows get beyond the defaults, such as `priority`."""
        self._node = node
        self._job = job
        self._settings = settings = node.settings.listener
        self._stopped_at = float("inf")
        self._writer_slots = threading.Semaphore(settings.max_associations + _SPARE_WRITERS)
        self._ae = application_entity(settings.ae_title, settings.timeout_seconds, AE)
        self._ae.acse_timeout = min(GREETING_SECONDS, settings.timeout_seconds)
        self._ae.maximum_associations = settings.max_associations
        self._gate = self._bind()
        threading.Thread(target=self._gate.serve_forever, name="gate", daemon=True).start()

    def _bind(self) -> Gate:
        settings = self._settings
        tls = listener_context(settings.tls) if settings.tls else None
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, self._on_open),
            (evt.EVT_REQUESTED, self._on_request),
            (evt.EVT_ACCEPTED, _log_refused_contexts),
            (evt.EVT_REJECTED, self._on_rejected),
            (evt.EVT_SOP_COMMON, _unknown_classes_as_storage),
            (evt.EVT_C_STORE, self._on_store),
        ]
        deadline = time.monotonic() + 3  # a listener whose supervisor was killed may still be leaving
        while True:
            try:
                gate = self._ae.make_server(
                    (settings.host, settings.port),
                    contexts=[build_context(VERIFICATION)],
                    evt_handlers=handlers,
                    server_class=Gate,
                    settings=settings,
                    tls=tls,
                )
                return cast(Gate, gate)
            except OSError as error:
                if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                    raise NodeError(
                        f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. "
                        "Stop the other program, or change listener.host or listener.port."
                    ) from None
                time.sleep(0.1)

    def stop(self) -> None:
        """Take no more, and answer for the images that are on their way."""
        self._stopped_at = time.perf_counter()
        self._gate.shutdown()
        while time.perf_counter() < self._stopped_at + _FINISH_SECONDS and any(
            arrival.started_at < self._stopped_at
            for association in self._ae.active_associations
            for arrival in list(cast(SpoolingProvider, association.dimse).arrivals)
        ):
            time.sleep(0.02)
        self._ae.shutdown()

    def _on_open(self, event: evt.Event) -> None:
        association = event.assoc
        provider = association.dimse = SpoolingProvider(association, self._node, self._writer_slots)
        link = Link.take_over(association, min(GREETING_SECONDS, self._settings.timeout_seconds))
        serve = association.run

        def serve_and_tidy() -> None:
            try:
                serve()
            finally:  # pynetdicom has no event that fires for every kind of ending
                provider.discard_all()
                if link.failure and time.perf_counter() < self._stopped_at:
                    log.warning("The association with %s failed: %s", _peer(association), link.failure)

        association.run = serve_and_tidy  # type: ignore[method-assign]

    def _on_request(self, event: evt.Event) -> None:
        association = event.assoc
        request = association.requestor.primitive
        assert request is not None
        if not self._is_allowed(association, request.calling_ae_title):
            log.warning(
                "Turned away %r at %s: the AE title is not in listener.allowed_senders for that address",
                request.calling_ae_title,
                association.requestor.address,
            )
            association.acse.send_reject(0x01, 0x01, 0x03)  # PS3.8 table 9-21: calling AE title not recognised
            association.kill()
            return
        cast(Link, association.dul.socket).connection.timeout_seconds = self._settings.timeout_seconds
        # Offering every class to every caller would cost 64 ms of copying for each association.
        wanted = {context.abstract_syntax for context in request.presentation_context_definition_list}
        association.acceptor.supported_contexts = [context for uid in wanted if uid and (context := _context(uid))]

    def _is_allowed(self, association: Association, ae_title: str) -> bool:
        if not self._settings.allowed_senders:
            return True
        return any(sender.ae_title == ae_title for sender in senders_at(association.requestor.address, self._settings))

    def _on_rejected(self, event: evt.Event) -> None:
        log.warning("Told %s to retry: listener.max_associations is reached", _peer(event.assoc))
        self._node.admissions.turned_away("listener.max_associations is reached")

    def _on_store(self, event: evt.Event) -> Dataset | int:
        arrival = cast(Arrival, event.request.DataSet)  # type: ignore[union-attr]
        calling_ae = event.assoc.requestor.ae_title
        if arrival.started_at > self._stopped_at:
            return _failure(OUT_OF_RESOURCES, "The node is stopping. Send it again.")

        def admit(draft: Draft) -> None:
            self._node.notifier.wake_workers(arriving=draft.name)
            admit_draft(self._node, draft, arrival.started_at, calling_ae=calling_ae, **self._job)

        try:
            arrival.finish(admit)
        except NotAdmittedError as error:
            log.warning("Turned away an object from %s: %s", calling_ae, error)
            return _failure(CANNOT_UNDERSTAND, str(error))
        except Exception as error:
            unexpected = not isinstance(error, OUTAGES)
            log.error("Cannot store an image from %s: %s", calling_ae, describe(error), exc_info=unexpected)
            self._node.admissions.turned_away(describe(error))
            return _failure(OUT_OF_RESOURCES, "The node cannot store just now. Send it again later.")
        self._node.admissions.accepted()
        return SUCCESS


def _peer(association: Association) -> str:
    return f"{association.requestor.ae_title} at {association.requestor.address}".removeprefix(" at ")


def _log_refused_contexts(event: evt.Event) -> None:
    """Senders propose far more than they need, so this speaks only of a class that is left with no way in."""
    association = event.assoc
    taken = {context.abstract_syntax for context in association.accepted_contexts}
    proposed = association.requestor.primitive.presentation_context_definition_list  # type: ignore[union-attr]
    refused = [each for each in proposed if each.abstract_syntax not in taken]
    refused = [each for each in refused if not taken or each.abstract_syntax in SOP_CLASSES]
    for context in refused[:3]:
        if _context(context.abstract_syntax or ""):
            cause = (
                f"only in {', '.join(repr(uid.name) for uid in context.transfer_syntax[:3])}, which cannot be decoded"
            )
        else:
            cause = "but the node only stores and answers echoes"
        log.warning("%s proposed %r %s", _peer(association), UID(context.abstract_syntax or "").name, cause)


@lru_cache(maxsize=512)
def _context(sop_class: str) -> PresentationContext | None:
    """Any storage class is taken, private ones too: a router that is refused one object may stall on its study."""
    if sop_class != VERIFICATION and uid_to_service_class(sop_class) not in (StorageServiceClass, ServiceClass):
        return None
    return build_context(sop_class, list(TRANSFER_SYNTAXES))


def _unknown_classes_as_storage(event: evt.Event) -> dict[UID, SOPClassCommonExtendedNegotiation]:
    """Tells pynetdicom which service answers for the classes that it has never heard of (PS3.7 D.3.3.6)."""
    services = {}
    for context in event.assoc.acceptor.supported_contexts:
        if context.abstract_syntax and uid_to_service_class(context.abstract_syntax) is ServiceClass:
            services[context.abstract_syntax] = service = SOPClassCommonExtendedNegotiation()
            service.sop_class_uid = context.abstract_syntax
            service.service_class_uid = UID(StorageServiceClass.uid)
    return services


def _failure(status: int, comment: str) -> Dataset:
    answer = Dataset()
    answer.Status = status
    answer.ErrorComment = comment.removeprefix("The image is ")[:64]
    return answer
