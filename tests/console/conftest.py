import itertools
from io import BytesIO

import pytest
from PIL import Image

from boneage.inference.crops import HandFrame
from boneage.inference.radiograph import Sex
from boneage.inference.references import ReferenceHand
from boneage.node.console import viewer
from tests.console.sites import Site
from tests.support import images


@pytest.fixture(autouse=True)
def same_images_every_run(monkeypatch):
    """Their ages follow their pixels, which would otherwise depend on the tests that ran before."""
    monkeypatch.setattr(images, "_numbers", itertools.count(1))


@pytest.fixture
def make_site(tmp_path):
    made = []

    def make(**sections):
        made.append(Site(tmp_path, **sections))
        return made[-1]

    yield make
    for site in made:
        site.node.close()


@pytest.fixture
def site(make_site):
    return make_site(console={"blind_share": 1})


@pytest.fixture
def site_on_each_database(make_site, ledger_settings):
    return make_site(console={"blind_share": 1}, ledger=ledger_settings)


@pytest.fixture
def reference_hands(monkeypatch):
    """Plain grey pictures, at three ages."""
    Image.new("L", (64, 80), 90).save(jpeg := BytesIO(), "JPEG")

    def made_up(_, sex):
        frame = HandFrame(32, 60, 38, 0)
        return tuple(ReferenceHand(Sex(sex), months, 1, 25, frame, jpeg.getvalue()) for months in (60, 120, 126))

    monkeypatch.setattr(viewer, "reference_hands", made_up)
    monkeypatch.setattr(viewer, "_bundle", lambda _: None)
