"""What the four protocols have in common, and the choice among them."""

from contextlib import closing
from pathlib import Path
from typing import Protocol

from boneage.node.clinic.forms import Form
from boneage.node.delivery.errors import ClassRefusedError, DeliveryError, UnreachableError
from boneage.node.settings import Destination, Settings

__all__ = ["ClassRefusedError", "DeliveryError", "Transport", "UnreachableError", "check_destination", "transport_to"]


class Transport(Protocol):
    def open(self, form: Form) -> None:
        """Be ready to send an object of this form, on the connection in hand if there is one."""

    def send(self, content: bytes | Path) -> None:
        """Returns only if the destination has confirmed the object."""

    def check(self) -> str:
        """Find out all that can be without sending an object, and say it in a line."""

    def close(self) -> None: ...


def transport_to(settings: Settings, destination: Destination) -> Transport:
    # Each protocol's libraries are loaded only where it is used.
    if destination.protocol == "dicomweb":
        from boneage.node.delivery.stow import StowTransport

        return StowTransport(destination)
    if destination.protocol == "hl7":
        from boneage.node.delivery.mllp import MllpTransport

        return MllpTransport(destination)
    if destination.protocol == "fhir":
        from boneage.node.delivery.fhir import FhirTransport

        return FhirTransport(destination)
    from boneage.node.delivery.dimse import DimseTransport

    return DimseTransport(settings.listener.ae_title, destination)


def check_destination(settings: Settings, destination: Destination) -> str:
    """What is known to work, in a line. Raises `DeliveryError`, with the remedy."""
    with closing(transport_to(settings, destination)) as transport:
        return transport.check()
