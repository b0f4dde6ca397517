import pytest

from boneage.node.console import review
from boneage.node.ledger import models, studies
from boneage.node.ledger.accounts import Role
from boneage.node.ledger.readings import ReadingKind, ReadingRow
from boneage.node.models import comparison, registry, store
from boneage.node.runtime.actor import Actor
from boneage.node.work import engine
from boneage.node.work.worker import Worker
from tests.support.bench import Bench
from tests.support.bundles import BundleDouble, shifted
from tests.support.images import expected_age, radiograph


class Site(Bench):
    """A bench whose models come from the registry, with an administrator who also reads."""

    def __init__(self, folder, pacs, **sections):
        self.first = shifted(folder / "first", "first", 0, hollow=True)
        destination = pacs.destination | {"forms": ["sr"]}
        super().__init__(folder, destination, worker={"model": self.first.folder}, **sections)
        self.worker = Worker(self.node)
        self.actor = Actor(self.node, "tester", Role.ADMINISTRATOR)

    def work(self):
        self.worker.models.follow()
        super().work()

    def assess(self, count, **attributes):
        """New images by their numbers, with results and no reports."""
        images = [radiograph(**attributes) for _ in range(count)]
        found = {self.receive(image, send_reports=False): image for image in images}
        self.work()
        return found

    def add(self, name, offset_months, **changes):
        bundle = shifted(self.folder / name, name, offset_months, hollow=True, **changes)
        registry.add(self.actor, bundle)
        return bundle.model_id

    def shadow(self, model_id):
        registry.shadow(self.actor, model_id)
        self.work()
        return self.compare(model_id)

    def compare(self, model_id):
        bundles = registry.live_bundle(self.node), store.stored(self.node.settings, model_id)
        return comparison.compare(self.node, *bundles)

    def promote(self, model_id, override=None):
        registry.promote(self.actor, self.compare(model_id), override)

    @property
    def live(self):
        with self.node.ledger.reading() as session:
            return models.in_service(session).live

    def result_id(self, number):
        with self.node.ledger.reading() as session:
            return studies.report(session, number).id

    def correct(self, number, **changes):
        review.correct(self.actor, number, review.Correction(result_id=self.result_id(number), **changes))

    def accept(self, number):
        review.accept(self.actor, number, review.Acceptance(result_id=self.result_id(number)))

    def read(self, images, above_model, blind=False):
        for number, image in images.items():
            months = expected_age(image) + above_model
            if not blind:
                self.correct(number, bone_age_months=months)
                continue
            reading = {"image_id": number, "result_id": self.result_id(number), "months": months}
            with self.node.ledger.writing(durable=False) as session:
                session.add(ReadingRow(reader="tester", kind=ReadingKind.BLIND, **reading))


@pytest.fixture
def make_site(tmp_path, pacs, monkeypatch):
    monkeypatch.setattr(engine, "open_assessor", BundleDouble)
    return lambda **sections: Site(tmp_path, pacs, **sections)


@pytest.fixture
def site(make_site):
    with make_site() as site:
        yield site


@pytest.fixture
def site_on_each_ledger(make_site, ledger_settings):
    with make_site(ledger=ledger_settings) as site:
        yield site
