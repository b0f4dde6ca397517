"""A stand-in PACS that keeps what it is sent in memory."""

from collections.abc import Iterable
from io import BytesIO
from typing import cast

from pydicom import Dataset, dcmread
from pydicom.uid import ExplicitVRLittleEndian
from pynetdicom import AE, evt
from pynetdicom.dimse_primitives import C_STORE

from boneage.node.clinic.forms import DICOM_FORMS, Form
from boneage.node.dicom.associations import VERIFICATION, application_entity
from boneage.node.dicom.connection import tune


class StandInPacs:
    ae_title = "PACS"

    def __init__(
        self, port: int = 0, forms: Iterable[Form] = DICOM_FORMS, syntax: str = ExplicitVRLittleEndian
    ) -> None:
        self.files: dict[str, bytes] = {}
        """By SOP Instance UID."""
        self.ae = application_entity(self.ae_title, 60, AE)
        for sop_class in (VERIFICATION, *(form.sop_class_uid for form in forms)):
            self.ae.add_supported_context(sop_class, syntax)
        handlers: list[evt.EventHandlerType] = [(evt.EVT_CONN_OPEN, _on_open), (evt.EVT_C_STORE, self.on_store)]
        server = self.ae.start_server(("127.0.0.1", port), block=False, evt_handlers=handlers)
        assert server is not None
        self.port: int = server.server_address[1]

    def on_store(self, event: evt.Event) -> int | Dataset:
        self.files[str(cast(C_STORE, event.request).AffectedSOPInstanceUID)] = event.encoded_dataset()
        return 0

    def read(self, sop_instance_uid: str) -> Dataset:
        return dcmread(BytesIO(self.files[sop_instance_uid]))

    def stop(self) -> None:
        self.ae.shutdown()


def _on_open(event: evt.Event) -> None:
    assert event.assoc.dul.socket and event.assoc.dul.socket.socket
    tune(event.assoc.dul.socket.socket, 60)
