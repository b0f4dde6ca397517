"""Application entities, and associations that the node asks for."""

from typing import Any, TypeVar, cast

from pynetdicom import AE
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext

from boneage.node.dicom.connection import cause_of, connect
from boneage.node.dicom.internals import Link, Requestor, configure
from boneage.node.errors import NodeError
from boneage.node.settings import Destination

VERIFICATION = "1.2.840.10008.1.1"
MAX_PDU_BYTES = 1 << 20

Entity = TypeVar("Entity", bound=AE)


class AssociationError(NodeError):
    """The peer cannot be reached, or does not accept. The message gives the cause and the remedy."""


def application_entity(ae_title: str, timeout_seconds: float, kind: type[Entity]) -> Entity:
    configure()
    ae = kind(ae_title)
    ae.maximum_pdu_size = MAX_PDU_BYTES
    ae.connection_timeout = ae.acse_timeout = ae.dimse_timeout = ae.network_timeout = timeout_seconds
    return ae


def request_association(
    calling_ae: str, peer: Destination, contexts: list[PresentationContext], **options: Any
) -> Association:
    """Raises `AssociationError` unless the peer accepts, be it none of the contexts."""
    assert peer.port and peer.ae_title
    where = f"{peer.host}:{peer.port}"
    ae = application_entity(calling_ae, peer.timeout_seconds, Requestor)
    ae.network_timeout = None  # the caller closes an idle association
    try:
        ae.connected = connect(peer)
        address, ours = ae.connected.getpeername()[0], (ae.connected.getsockname()[0], 0)
    except OSError as error:
        remedy = "Check its host, port and TLS settings."
        raise AssociationError(f"Cannot connect to {where}: {cause_of(error)}. {remedy}") from None
    association = ae.associate(address, peer.port, contexts, peer.ae_title, MAX_PDU_BYTES, bind_address=ours, **options)
    if association.is_established or association.rejected_contexts:
        return association
    failure = failure_of(association)
    ae.connected.close()
    if association.is_rejected and (answer := association.acceptor.primitive):
        remedy = f"Check that its AE title is {peer.ae_title}, and that it knows ours, {calling_ae}."
        busy = answer.result_source == 3  # PS3.8 table 9-21: congestion, or a limit
        raise AssociationError(f"{where} rejected the association: {answer.reason_str}." + f" {remedy}" * (not busy))
    raise AssociationError(f"{where} did not accept the association: {failure}. Check its port and TLS settings.")


def failure_of(association: Association) -> str:
    """Why an association that has ended did so. It holds no patient data."""
    association.dul.join(1)  # that thread tells this one of the end before it notes the cause
    return cast(Link, association.dul.socket).failure or "it ended the association"
