"""Steps of the clock, confined to a test's own ledger or processes."""

from pathlib import Path

import pytest
from sqlalchemy import Double, update

from boneage.node.ledger.schema import all_tables


def step_clock(node, seconds):
    """Moves every stored time the other way, which to an idle ledger is the same."""
    with node.ledger.writing() as session:
        for table in all_tables():
            for column in table.columns:
                if isinstance(column.type, Double) and column.name.rpartition("_")[2] == "at":
                    session.execute(update(table).where(column > 0).values({column: column - seconds}))


class FakeClock:
    """Processes that are started with `environment` read their time of day through libfaketime."""

    def __init__(self, folder):
        libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        if not libraries:
            pytest.skip("libfaketime is not installed")
        self._file, self.offset_seconds = folder / "clock", 0
        self.step(0)
        self.environment = {
            "LD_PRELOAD": str(libraries[0]),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def step(self, seconds):
        self.offset_seconds += seconds
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{self.offset_seconds:+d}\n")
        draft.chmod(0o644)
        draft.replace(self._file)
