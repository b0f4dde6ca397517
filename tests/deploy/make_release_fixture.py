"""Writes this release's data folder to releases/, for every later release to open. Never rewrite a released one.

python -m tests.deploy.make_release_fixture

Its images are drawn and its children made up.
"""

import os
import tarfile
import tempfile
import tomllib
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from boneage.node import backup
from boneage.node.console import review, users
from boneage.node.console.visit import Visit
from boneage.node.export.folder import export
from boneage.node.ledger import jobs
from boneage.node.ledger.accounts import Role
from boneage.node.models import registry
from boneage.node.watch.survey import Watch
from boneage.node.work.worker import Worker
from tests.support.bench import Bench
from tests.support.bundles import BundleDouble, shifted
from tests.support.double import Sees
from tests.support.images import radiograph
from tests.support.pacs import ScriptedPacs

RELEASES = Path(__file__).resolve().with_name("releases")
VERSION = tomllib.loads((RELEASES.parents[2] / "pyproject.toml").read_text())["project"]["version"]


def image(state, **attributes):
    return radiograph(PatientID=state, AccessionNumber=state, **attributes)


def fill(bench):
    bench.worker = Worker(bench.node)
    visit = Visit(bench.node, "reader", Role.ADMINISTRATOR)
    users.add(visit, "reader", Role.ADMINISTRATOR, None)
    registry.add(visit, candidate := shifted(Path("candidate"), "candidate", 3, hollow=True, source_hands=5))
    registry.shadow(visit, candidate.model_id)
    bench.worker.roster.follow()

    corrected, *_ = bench.run(image("CORRECTED"), image("DELIVERED"), image("REFUSED", sees=Sees.HALF_A_HAND))
    review.correct(visit, corrected.id, review.Correction(result_id=corrected.results[0].id, bone_age_months=111))
    bench.run(image("IGNORED", Modality="CT"))
    export(visit, Path("export"), (), hold_back=0)
    Watch(bench.node).refresh()

    bench.receive(image("UNDELIVERED"))
    bench.work()
    bench.receive(image("IN HAND"))
    with bench.node.ledger.writing() as session:
        jobs.claim(session, "a worker that has stopped", 1, 0)
    bench.receive(image("WAITING"))


def impersonal(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    os.umask(0o077)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), ScriptedPacs() as pacs:
        first = shifted(Path("first"), "first", 0, hollow=True, source_hands=5)
        bench = Bench(Path(), pacs, worker={"model": first.folder})
        with bench, patch("boneage.node.work.engine.open_assessor", BundleDouble):
            fill(bench)
            backup.back_up(bench.node, Path("backup"))
        with tarfile.open(RELEASES / f"{VERSION}.tar.xz", "w:xz") as archive:
            archive.add("backup", "boneage-data", filter=impersonal)
