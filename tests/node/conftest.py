from contextlib import ExitStack

import pytest

from tests.support.bench import Bench
from tests.support.node import RunningNode
from tests.support.pacs import ScriptedPacs


@pytest.fixture
def make_bench(tmp_path):
    with ExitStack() as stack:
        yield lambda *destinations, **sections: stack.enter_context(Bench(tmp_path, *destinations, **sections))


@pytest.fixture
def bench(pacs, ledger_settings, make_bench):
    """On SQLite, and again on PostgreSQL."""
    return make_bench(pacs, ledger=ledger_settings)


@pytest.fixture(scope="module")
def node(request, tmp_path_factory):
    """`boneage serve` for a whole module, with the module's SETTINGS. Its PACS is `node.pacs`."""
    settings = getattr(request.module, "SETTINGS", {})
    with ScriptedPacs() as pacs, RunningNode(tmp_path_factory.mktemp("node"), pacs, **settings) as running:
        running.pacs = pacs
        yield running.serve()


@pytest.fixture
def second_pacs():
    with ScriptedPacs("ARCHIVE") as pacs:
        yield pacs
