import hashlib

import pytest
from sqlalchemy import text, update

from boneage.node.admin import backup
from boneage.node.clinic.forms import Form
from boneage.node.console import users
from boneage.node.errors import NodeError
from boneage.node.ledger import copying, jobs
from boneage.node.ledger.accounts import Role
from boneage.node.ledger.tables import ImageRow
from boneage.node.models import registry, store
from boneage.node.runtime.actor import Actor
from tests.support.bench import Bench
from tests.support.bundles import shifted
from tests.support.images import expected_age, radiograph
from tests.support.pacs import bone_age


def hashes(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def bench(tmp_path, pacs):
    with Bench(tmp_path / "old", pacs) as bench:
        yield bench


@pytest.fixture
def new(tmp_path, pacs):
    with Bench(tmp_path / "new", pacs) as bench:
        yield bench


@pytest.mark.parametrize("kinds", ["sqlite to sqlite", "postgresql to sqlite", "postgresql to postgresql"])
def test_pending_work_completes_after_a_restore_and_finished_work_is_not_repeated(kinds, request, tmp_path, pacs):
    source, target = (
        {} if kind == "sqlite" else {"url": request.getfixturevalue("postgres").new_database()}
        for kind in kinds.split(" to ")
    )
    delivered, undelivered, in_hand, waiting, later = images = [radiograph() for _ in range(5)]
    with Bench(tmp_path / "old", pacs, ledger=source) as old:
        actor = Actor(old.node, "tester", Role.ADMINISTRATOR)
        users.add(actor, "reader", Role.READER, None)
        registry.add(actor, bundle := shifted(tmp_path / "bundle", "kept", 0, hollow=True))
        old.run(delivered)
        old.receive(undelivered)
        old.work()
        old.receive(in_hand)
        with old.node.ledger.writing() as session:
            jobs.claim(session, "a worker that died with the machine", 1, 3600)
        old.receive(waiting)
        assert backup.back_up(old.node, tmp_path / "backup") == backup.Contents(4, 2, 6, 1)
    before = hashes(tmp_path / "backup")

    with Bench(tmp_path / "new", pacs, ledger=target) as new:
        backup.restore(new.node, tmp_path / "backup")
        new.run(later)
        new.run(delivered)
        assert [user.name for user in users.listed(Actor(new.node, "tester", Role.ADMINISTRATOR))] == ["reader"]
        assert store.stored(new.node.settings, bundle.model_id)
    for image in images:
        assert [bone_age(report) for report in pacs.reports(image)] == [expected_age(image)]
        assert len(pacs.reports(image, Form.PICTURE)) == 1
    assert len(pacs.offers) == 10
    assert hashes(tmp_path / "backup") == before


def test_nothing_is_overwritten(bench, tmp_path):
    bench.run(radiograph())
    backup.back_up(bench.node, tmp_path / "backup")
    with pytest.raises(NodeError, match="already exists"):
        backup.back_up(bench.node, tmp_path / "backup")
    with pytest.raises(NodeError, match="is in use"):
        backup.restore(bench.node, tmp_path / "backup")
    with pytest.raises(NodeError, match="is no backup"):
        backup.restore(bench.node, tmp_path)


def test_incomplete_backup_is_refused_and_leaves_the_node_ready_for_another(bench, new, tmp_path):
    bench.receive(radiograph())
    for name in ("torn", "whole"):
        backup.back_up(bench.node, tmp_path / name)
    next((tmp_path / "torn").rglob("*.dcm")).unlink()
    with pytest.raises(NodeError, match="incomplete"):
        backup.restore(new.node, tmp_path / "torn")
    assert backup.restore(new.node, tmp_path / "whole").waiting == 1


def test_older_program_refuses_a_newer_backup(bench, new, pacs, tmp_path):
    backup.back_up(bench.node, tmp_path / "backup")
    with Bench(tmp_path / "later", pacs, data_dir=tmp_path / "backup") as later:
        later.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    (tmp_path / "backup" / "SHA256SUMS").unlink()
    with pytest.raises(NodeError, match="from a newer boneage"):
        backup.restore(new.node, tmp_path / "backup")


def test_file_that_retention_removes_meanwhile_is_no_fault_but_a_lost_one_is_counted(bench, new, tmp_path, monkeypatch):
    (row,) = bench.run(radiograph())
    bench.node.spool.remove(row.spool_name)
    assert "1 files" in backup.back_up(bench.node, tmp_path / "lacking").faults[0]

    replace_rows = copying.replace_rows
    with monkeypatch.context() as patch:
        patch.setattr(
            copying,
            "replace_rows",
            lambda *both: (replace_rows(*both), bench.execute(update(ImageRow).values(spool_name=None))),
        )
        assert backup.back_up(bench.node, tmp_path / "backup").faults == ()
    backup.restore(new.node, tmp_path / "backup")
    assert new.row(row.id).spool_name is None
