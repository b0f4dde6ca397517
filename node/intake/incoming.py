"""Streams each C-STORE's data set into the spool as it arrives, so that memory does not grow with the image."""

import threading
import time
from collections.abc import Callable
from io import BytesIO
from typing import Any, cast

from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.pdu_primitives import P_DATA

from boneage.node.dicom.internals import Link
from boneage.node.intake.admit import NotAdmittedError
from boneage.node.intake.draft_writer import DraftWriter
from boneage.node.ledger.spool import Draft
from boneage.node.reports.elements import file_start
from boneage.node.runtime.node import Node

_LONGEST_COMMAND_BYTES = 1 << 16
_MOST_UNANSWERED = 16


class Arrival(BytesIO):
    """Stands in for pynetdicom's buffer. After a failure it drains the rest, so that the sender can be told why."""

    def __init__(self, begin: Callable[[], DraftWriter], limit_mb: int) -> None:
        super().__init__()
        self.started_at = time.perf_counter()
        self._begin = begin
        self._limit_mb = limit_mb
        self._size_bytes = 0
        self._writer: DraftWriter | None = None
        self._failure: Exception | None = None

    def write(self, fragment: Any) -> int:
        self._size_bytes += len(fragment)
        if self._failure is None:
            try:
                if self._size_bytes > self._limit_mb << 20:
                    raise NotAdmittedError(f"The object is past the limit of {self._limit_mb} MB.")
                self._writer = self._writer or self._begin()
                self._writer.write(fragment)
            except Exception as error:  # the sender is told when it has finished
                self._failure = error.with_traceback(None)
                self.discard()
        return len(fragment)

    def finish(self, keep: Callable[[Draft], object]) -> None:
        """Have `keep` called with the whole file, or else what went wrong with it is raised."""
        if self._failure or self._writer is None:
            raise self._failure or NotAdmittedError("The request has no data set.")
        self._writer.finish(keep)

    def discard(self) -> None:
        if self._writer:
            self._writer.discard()


class SpoolingProvider(DIMSEServiceProvider):
    def __init__(self, association: Association, node: Node, writer_slots: threading.Semaphore) -> None:
        super().__init__(association)
        self._node = node
        self._writer_slots = writer_slots
        self.arrivals: list[Arrival] = []
        """Those begun and not yet answered."""

    def receive_primitive(self, primitive: P_DATA) -> None:
        if self.message is None:
            self.message = DIMSEMessage()
            self.message.data_set = Arrival(self._begin_file, self._node.settings.listener.max_image_mb)
            self.arrivals.append(self.message.data_set)
        command = self.message.encoded_command_set
        if command.tell() > _LONGEST_COMMAND_BYTES or len(self.arrivals) > _MOST_UNANSWERED:
            cast(Link, self.dul.socket).abort("it sent an endless command, or many without waiting for answers")
            return
        super().receive_primitive(primitive)

    def send_msg(self, primitive: Any, context_id: int) -> None:
        super().send_msg(primitive, context_id)
        if self.arrivals:
            self.arrivals.pop(0).discard()

    def discard_all(self) -> None:
        while self.arrivals:
            self.arrivals.pop().discard()

    def _begin_file(self) -> DraftWriter:
        assert self.message is not None
        contexts = (each for each in self.assoc.accepted_contexts if each.context_id == self.message.context_id)
        if (context := next(contexts, None)) is None:
            raise NotAdmittedError("The data set came without its command.")
        instance_uid = self.message.command_set.get("AffectedSOPInstanceUID") or "0"
        preamble = file_start(str(context.abstract_syntax), str(instance_uid), context.transfer_syntax[0])
        writer = DraftWriter(self._node, self._writer_slots)
        writer.write(preamble)
        return writer
