import pytest

from tests.support.tools import run


@pytest.fixture
def validator_errors(tmp_path):
    """What dciodvfy holds against a document, once it has recognised its class."""

    def errors(document):
        path = tmp_path / "validated.dcm"
        path.write_bytes(document.data)
        lines = run("dciodvfy", path).stderr.splitlines()
        assert {"ComprehensiveSR", "EnhancedSR", "SCImage", "EncapsulatedPDF"} & set(lines), lines
        return [line for line in lines if line.startswith("Error")]

    return errors
