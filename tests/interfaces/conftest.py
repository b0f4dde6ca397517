import pytest

from tests.support.certificates import Authority
from tests.support.receivers import FhirServer, MllpReceiver


@pytest.fixture
def ris():
    with MllpReceiver() as receiver:
        yield receiver


@pytest.fixture(scope="session")
def ehr():
    with FhirServer() as server:
        yield server


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """For both ends of a connection."""
    return Authority(tmp_path_factory.mktemp("tls") / "authority").issue("peer")
