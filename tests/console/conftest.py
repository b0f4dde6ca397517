import itertools

import pytest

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
