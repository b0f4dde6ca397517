import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def run_tool():
    def run(name, *arguments):
        if not shutil.which(name):
            pytest.skip(f"{name} is not installed")
        return subprocess.run([name, *arguments], capture_output=True, text=True, errors="replace", timeout=120)

    return run


@pytest.fixture
def validator_errors(run_tool, tmp_path):
    """What dciodvfy holds against a document."""

    def errors(document):
        path = tmp_path / "validated.dcm"
        path.write_bytes(document.data)
        lines = run_tool("dciodvfy", path).stderr.splitlines()
        assert {"ComprehensiveSR", "EnhancedSR", "SCImage", "EncapsulatedPDF"} & set(lines), lines
        return [line for line in lines if line.startswith("Error")]

    return errors
