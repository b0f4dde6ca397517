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

from pydicom.uid import CTImageStorage

from boneage.inference.bundle import Bundle
from boneage.node.admin import backup
from boneage.node.admin.demo.images import demo_hand
from boneage.node.console import blind, review, studies, users
from boneage.node.intake.admit import admit_trial
from boneage.node.ledger import jobs
from boneage.node.ledger.accounts import Role
from boneage.node.ledger.worklist import Search
from boneage.node.models import registry
from boneage.node.models.drift.monitor import DriftMonitor
from boneage.node.models.export.folder import export
from boneage.node.runtime.actor import Actor
from boneage.node.work.worker import Worker
from tests.support.bench import Bench
from tests.support.bundles import BundleDouble, shifted
from tests.support.double import Sees
from tests.support.images import changed, radiograph, same_study, save
from tests.support.pacs import ScriptedPacs

RELEASES = Path(__file__).resolve().with_name("releases")
VERSION = tomllib.loads((RELEASES.parents[2] / "pyproject.toml").read_text())["project"]["version"]


def image(state, **attributes):
    return radiograph(**{"PatientID": state, "AccessionNumber": state} | attributes)


def correct(actor, row, **changes):
    review.correct(actor, row.id, review.Correction(result_id=row.results[-1].id, **changes))


def fill(bench):
    """Each patient's ID says what became of them."""
    bench.worker = Worker(bench.node)
    actor = Actor(bench.node, "reader", Role.ADMINISTRATOR)
    users.add(actor, "reader", Role.ADMINISTRATOR, None)
    registry.add(actor, candidate := shifted(Path("candidate"), "candidate", 3, hollow=True, source_hands=5))
    registry.shadow(actor, candidate.model_id)
    bench.worker.models.follow()

    bench.run(image("BLIND"))
    blind.read(actor, blind.draw(actor).ticket, 88)
    corrected, accepted, refused, _, _ = bench.run(
        image("CORRECTED", PatientName="MÜLLER^TEST"),
        image("ACCEPTED"),
        image("REFUSED AND READ", sees=Sees.HALF_A_HAND),
        image("DELIVERED"),
        image("REFUSED", sees=Sees.HALF_A_HAND),
    )
    correct(actor, corrected, bone_age_months=111, height_cm=140)
    correct(actor, refused, bone_age_months=77)
    review.accept(actor, accepted.id, review.Acceptance(result_id=accepted.results[0].id))
    bench.run(*(image("FOLLOWED", StudyDate=f"{year}0301", PatientSize="1.3") for year in (2023, 2024, 2025)))
    bench.run(first := image("RETAKEN"), radiograph(**same_study(first)))
    bench.run(first := image("RESENT"), changed(first, PatientSex="M"))
    bench.run(first := image("REPEATED"), changed(first, PatientName="ANOTHER^NAME"))
    bench.run(first := image("MOVED FROM"), changed(first, PatientID="MOVED TO"))
    bench.run(image("IGNORED", Modality="CT", SOPClassUID=CTImageStorage))
    admit_trial(bench.node, save(image("TRIAL"), Path("trial.dcm")), "Upload")
    (changing,) = bench.run(image("SEX CHANGING"))
    studies.study(actor, corrected.id)
    studies.page(actor, Search())
    export(actor, Path("export"), (), hold_back=0)
    DriftMonitor(bench.node).refresh()

    bench.receive(image("UNDELIVERED"))
    bench.work()
    bench.receive(image("IN HAND"))
    with bench.node.ledger.writing() as session:
        jobs.claim(session, "a worker that has stopped", 1, 0)
    correct(actor, changing, sex="M")
    bench.receive(demo_hand(PatientID="WAITING"))


def without_shipped_model(member):
    """The repository holds that bundle already, and the test puts it back."""
    shipped = f"models/{Bundle.open().model_id}" in member.name
    return None if shipped else member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    os.umask(0o077)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), ScriptedPacs() as pacs:
        bench = Bench(Path(), pacs, console={"blind_share": 1})
        with bench, patch("boneage.node.work.engine.open_assessor", BundleDouble):
            fill(bench)
            backup.back_up(bench.node, Path("backup"))
        with tarfile.open(RELEASES / f"{VERSION}.tar.xz", "w:xz") as archive:
            archive.add("backup", "boneage-data", filter=without_shipped_model)
