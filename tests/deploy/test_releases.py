"""Every release's ledger and spool must open in this one, and its pending work complete."""

import tarfile

import pytest

from boneage.node.admin import backup
from boneage.node.clinic.forms import Form
from boneage.node.console import review, studies
from boneage.node.ledger.accounts import Role
from boneage.node.ledger.tables import ImageRow
from boneage.node.models import comparison, registry, store
from boneage.node.runtime.actor import Actor
from boneage.node.runtime.metrics import exposition
from boneage.node.work import engine
from boneage.node.work.worker import Worker
from tests.deploy.make_release_fixture import RELEASES, VERSION
from tests.support.bench import Bench
from tests.support.bundles import BundleDouble
from tests.support.pacs import bone_age, predecessor


def test_this_release_has_its_fixture():
    assert (RELEASES / f"{VERSION}.tar.xz").exists(), "python -m tests.deploy.make_release_fixture"


@pytest.mark.parametrize("way", ["upgraded in place", "restored to postgresql"])
@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def test_release_opens_and_its_work_goes_on(release, way, request, tmp_path, pacs, monkeypatch):
    with tarfile.open(release) as archive:
        archive.extractall(tmp_path, filter="data")
    if way == "upgraded in place":
        bench = Bench(tmp_path, pacs)
    else:
        bench = Bench(tmp_path / "new", pacs, ledger={"url": request.getfixturevalue("postgres").new_database()})
        backup.restore(bench.node, tmp_path / "boneage-data")
    monkeypatch.setattr(engine, "open_assessor", BundleDouble)
    with bench:
        node, actor = bench.node, Actor(bench.node, "reader", Role.ADMINISTRATOR)
        rows = {row.patient_id: bench.row(row.id) for row in bench.all(ImageRow)}
        delivered = rows["DELIVERED"].results[0]
        review.correct(actor, delivered.image_id, review.Correction(result_id=delivered.id, bone_age_months=99))
        bench.worker = Worker(node)
        bench.worker.models.follow()
        bench.work()
        bench.deliver()

        received = [pacs.read(uid) for uid in pacs.offers]
        reports = {each.PatientID: each for each in received if each.SOPClassUID == Form.SR.sop_class_uid}
        assert set(reports) == {"UNDELIVERED", "IN HAND", "WAITING", "DELIVERED"} and len(received) == 8
        assert bone_age(reports["DELIVERED"]) == 99
        assert predecessor(reports["DELIVERED"]) == delivered.objects[0].sop_instance_uid
        assert {studies.study(actor, row.id).id for row in rows.values()} == {row.id for row in rows.values()}
        candidate = store.stored(node.settings, registry.find(node, "candidate"))
        found = comparison.compare(node, registry.live_bundle(node), candidate)
        assert (found.shifts[0].images, found.errors[0].images) == (5, 2)
        assert b"boneage_scanner_flag{" in exposition(node)[0]
