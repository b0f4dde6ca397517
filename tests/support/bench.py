"""A node's stages in the test's own process, stepped by hand, so that a test decides what happens between them."""

import threading
from contextlib import AbstractContextManager
from unittest.mock import patch

from sqlalchemy import select

from boneage.node.delivery.sender import Courier
from boneage.node.intake.admit import admit_draft
from boneage.node.ledger.tables import DeliveryRow, ImageRow
from boneage.node.runtime.node import Node
from boneage.node.settings import load_settings
from boneage.node.work.worker import Worker
from tests.support.double import DoubleAssessor
from tests.support.images import save
from tests.support.node import write_config


def admit(node, file, calling_ae, **job):
    """Queue a DICOM file with no listener, and return the image's number."""
    with node.spool.begin() as draft:
        draft.write(file.read_bytes())
        return admit_draft(node, draft, calling_ae=calling_ae, **job)


class Bench(AbstractContextManager):
    def __init__(self, folder, *destinations, **sections):
        self.folder = folder
        self.config = write_config(folder, *destinations, **sections)
        self.node = Node.open(load_settings(self.config))
        with patch("boneage.node.work.engine.open_assessor", lambda node, *_: DoubleAssessor(node)):
            self.worker = Worker(self.node)
        self.couriers = [Courier(self.node, each, threading.Event()) for each in self.node.settings.destinations]

    def receive(self, image, calling_ae="MODALITY", **job):
        """Returns the image's number."""
        return admit(self.node, save(image, self.folder / "sent.dcm"), calling_ae, **job)

    def work(self):
        self.worker.drain()

    def deliver(self):
        for courier in self.couriers:
            while courier.deliver_next():
                pass

    def run(self, *images, **job):
        """Take each image all the way before the next comes. Returns their rows."""
        numbers = []
        for image in images:
            numbers.append(self.receive(image, **job))
            self.work()
            self.deliver()
        return [self.row(number) for number in numbers]

    def row(self, number):
        with self.node.ledger.reading() as session:
            row = session.get(ImageRow, number)
            if row:
                _ = [report.deliveries for result in row.results for report in result.objects]
            return row

    def all(self, table):
        with self.node.ledger.reading() as session:
            return session.scalars(select(table).order_by(*table.__table__.primary_key)).all()

    def execute(self, statement):
        with self.node.ledger.writing() as session:
            session.execute(statement)

    def pending(self):
        return [row for row in self.all(DeliveryRow) if row.state == "pending"]

    def __exit__(self, *_):
        for courier in self.couriers:
            courier.hang_up()
        self.node.close()
