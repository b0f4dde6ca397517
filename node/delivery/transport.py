"""What C-STORE and STOW-RS have in common."""

from pathlib import Path
from typing import Protocol

from boneage.node.clinic.forms import Form
from boneage.node.settings import Destination, Settings


class DeliveryError(Exception):
    """The destination did not confirm this object. The message holds no patient data, and `comment` may."""

    def __init__(self, message: str, comment: str = "", *, may_have_arrived: bool = False) -> None:
        super().__init__(message)
        self.comment = comment
        self.may_have_arrived = may_have_arrived
        """The object left, and no clear answer came."""


class UnreachableError(DeliveryError):
    """No object would get through."""


class ClassRefusedError(DeliveryError):
    """No object of this form would."""


class Transport(Protocol):
    def open(self, form: Form) -> None:
        """Be ready to send an object of this form, on the connection in hand if there is one."""

    def send(self, content: bytes | Path) -> None:
        """Returns only if the destination has confirmed the object."""

    def probe(self) -> dict[Form, bool]:
        """Whether each of the destination's forms is taken, as far as it will say without being sent one."""

    def close(self) -> None: ...


def transport_to(settings: Settings, destination: Destination) -> Transport:
    if destination.url:
        from boneage.node.delivery.stow import StowTransport

        return StowTransport(destination)
    from boneage.node.delivery.dimse import DimseTransport

    return DimseTransport(settings.listener.ae_title, destination)


def probe(settings: Settings, destination: Destination) -> dict[Form, bool]:
    """Echo the destination and ask which forms it takes. Raises `UnreachableError`, with the remedy."""
    transport = transport_to(settings, destination)
    try:
        return transport.probe()
    finally:
        transport.close()
