"""C-STORE, on an association that is kept open between objects."""

import socket
import time
from io import BytesIO
from pathlib import Path
from typing import Any

from pydicom import dcmread
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, build_context
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, STORAGE_SERVICE_CLASS_STATUS, code_to_category

from boneage.node.clinic.forms import DICOM_FORMS, Form
from boneage.node.delivery.transport import ClassRefusedError, DeliveryError, UnreachableError
from boneage.node.dicom.associations import MAX_PDU_BYTES, VERIFICATION, application_entity, tune, wake_on_events
from boneage.node.dicom.pdu_socket import BoundedSocket
from boneage.node.dicom.tls import client_context
from boneage.node.settings import Destination

_ALREADY_STORED = 0x0111
"""PS3.7 C.5.8, duplicate SOP instance. A UID of ours names one object, so an earlier try has arrived."""
_RENEGOTIATE_SECONDS = 5
"""On an association older than this, a refused class is asked for anew: the PACS may have been set up for it."""


class _Connected(BoundedSocket):
    """pynetdicom only logs why a connection failed, so it is handed one that stands."""

    def connect(self, primitive: Any) -> None:
        self._is_connected = True
        primitive.result = "Evt2"  # PS3.8 table 9-1: transport connection confirmed
        self.provider_queue.put(primitive)
        self._ready.set()


class _Requestor(AE):
    connection: socket.socket

    def _create_socket(self, assoc: Association, address: Any, tls_args: Any) -> _Connected:
        wrapper = _Connected(assoc, address=address)
        assert wrapper.socket is not None
        wrapper.socket.close()
        wrapper.socket = self.connection
        wake_on_events(assoc, wrapper)
        return wrapper


def associate(calling_ae: str, peer: Destination, contexts: list[PresentationContext], **options: Any) -> Association:
    """Raises `UnreachableError`, with the remedy, unless the peer accepts, be it none of the contexts."""
    assert peer.host and peer.port and peer.ae_title
    where = f"{peer.host}:{peer.port}"
    ae = application_entity(calling_ae, peer.timeout_seconds, _Requestor)
    ae.network_timeout = None  # the caller closes an idle association
    try:
        connection = socket.create_connection((peer.host, peer.port), peer.timeout_seconds)
        tune(connection, peer.timeout_seconds)
        if peer.tls:
            name = peer.tls.server_name or peer.host
            connection = client_context(peer.tls).wrap_socket(connection, server_hostname=name)
        address, ours = connection.getpeername()[0], (connection.getsockname()[0], 0)
    except OSError as error:
        cause = getattr(error, "verify_message", None) or error.strerror or error
        raise UnreachableError(f"Cannot connect to {where}: {cause}. Check its host, port and TLS settings.") from None
    ae.connection = connection
    association = ae.associate(address, peer.port, contexts, peer.ae_title, MAX_PDU_BYTES, bind_address=ours, **options)
    if association.is_established or association.rejected_contexts:
        return association
    connection.close()
    if association.is_rejected and (answer := association.acceptor.primitive):
        raise UnreachableError(
            f"{where} rejected the association: {answer.reason_str}. "
            f"Check that its AE title is {peer.ae_title}, and that it knows ours, {calling_ae}."
        )
    raise UnreachableError(f"{where} gave no answer to the association request. Check its port and TLS settings.")


class DimseTransport:
    def __init__(self, calling_ae: str, destination: Destination) -> None:
        self._calling_ae = calling_ae
        self._destination = destination
        self._association: Association | None = None
        self._opened_at = 0.0
        syntaxes: list[str | UID] = [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
        # Every form is proposed, since objects may still wait in one that the destination no longer asks for.
        self._contexts = [
            build_context(uid, syntaxes) for uid in (VERIFICATION, *(f.sop_class_uid for f in DICOM_FORMS))
        ]
        if destination.tls:
            client_context(destination.tls)  # a fault in the files stops the sender at its start

    def open(self, form: Form) -> None:
        stale = not self._takes(form.sop_class_uid) and time.monotonic() > self._opened_at + _RENEGOTIATE_SECONDS
        if stale or not (self._association and self._association.is_established):
            self._associate()
        if not self._takes(form.sop_class_uid):
            raise ClassRefusedError(
                f"It does not take {UID(form.sop_class_uid).name} ({form.sop_class_uid}). "
                f'Enable that class there, or take "{form}" out of its forms.'
            )

    def send(self, content: bytes | Path) -> None:
        assert self._association is not None
        storage = (each for each in self._association.accepted_contexts if each.abstract_syntax != VERIFICATION)
        as_stored = all(each.transfer_syntax == [ExplicitVRLittleEndian] for each in storage)
        try:
            if isinstance(content, bytes):
                answer = self._association.send_c_store(dcmread(BytesIO(content)))
            else:
                answer = self._association.send_c_store(content if as_stored else dcmread(content))
        except RuntimeError:
            raise DeliveryError("It closed the association.") from None
        if "Status" not in answer:
            self._association.abort()
            raise DeliveryError("It gave no answer to the C-STORE.", may_have_arrived=True)
        if answer.Status != _ALREADY_STORED and code_to_category(answer.Status) not in (STATUS_SUCCESS, STATUS_WARNING):
            _, meaning = STORAGE_SERVICE_CLASS_STATUS.get(answer.Status, (None, "Failure"))
            raise DeliveryError(f"It answered 0x{answer.Status:04X} ({meaning}).", str(answer.get("ErrorComment", "")))

    def probe(self) -> dict[Form, bool]:
        association = self._associate()
        if self._takes(VERIFICATION) and association.send_c_echo().get("Status") != 0:
            raise UnreachableError("It accepted the association, but did not answer the C-ECHO.")
        return {form: self._takes(form.sop_class_uid) for form in self._destination.forms}

    def close(self) -> None:
        association, self._association = self._association, None
        if association and association.is_established:
            association.release()

    def _associate(self) -> Association:
        self.close()
        self._association = associate(self._calling_ae, self._destination, self._contexts)
        self._opened_at = time.monotonic()
        return self._association

    def _takes(self, sop_class: str) -> bool:
        accepted = self._association.accepted_contexts if self._association else ()
        return any(context.abstract_syntax == sop_class for context in accepted)
