import importlib
import os
import pkgutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event, text

import boneage.node.ledger
from boneage.node.ledger import Ledger, LedgerError, jobs
from boneage.node.ledger.tables import Base
from boneage.node.settings import load_settings
from tests.node import large_ledger
from tests.support.images import radiograph, same_study
from tests.support.node import RunningNode, write_config


def test_migrations_give_the_schema_that_the_code_expects(bench):
    for module in pkgutil.iter_modules(boneage.node.ledger.__path__):
        importlib.import_module(f"boneage.node.ledger.{module.name}")
    with bench.node.ledger.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_older_program_refuses_a_newer_ledger(bench):
    bench.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(LedgerError, match="from a newer boneage"):
        Ledger.open(bench.node.settings)


def test_processes_that_start_together_migrate_once(pacs, ledger_settings, tmp_path):
    with RunningNode(tmp_path, pacs, ledger=ledger_settings) as node:
        assert [process.wait(120) for process in [node.start("retry") for _ in range(3)]] == [0] * 3, node.log


def test_wrong_database_address_is_named_without_its_password(pacs, postgres, tmp_path):
    url = postgres.new_database().replace("boneage@", "boneage:hunter2@") + "misspelt"
    with pytest.raises(LedgerError, match="does not exist") as caught:
        Ledger.open(load_settings(write_config(tmp_path, pacs, ledger={"url": url})))
    assert "hunter2" not in str(caught.value)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_is_kept_out_of_another_users_node(make_bench, pacs):
    settings = make_bench(pacs).node.settings
    os.chown(settings.spool_dir, 4321, -1)
    with pytest.raises(LedgerError, match="sudo -u '#4321'"):
        Ledger.open(settings)


def test_commit_that_answers_a_sender_is_synchronous(bench):
    embedded = bench.node.ledger.embedded
    with bench.node.ledger.writing() as session:
        setting = session.scalar(text("PRAGMA synchronous" if embedded else "SHOW synchronous_commit"))
    assert setting == (2 if embedded else "on")


def test_workers_that_claim_together_share_no_job(bench):
    for _ in range(10):
        bench.receive(image := radiograph())
        bench.receive(radiograph(**same_study(image)))

    def claim(name):
        with bench.node.ledger.writing(durable=False) as session:
            return [job.id for job in jobs.claim(session, f"worker {name}", 3, 600)]

    with ThreadPoolExecutor(4) as pool:
        numbers = [number for claimed in pool.map(claim, range(12)) for number in claimed]
    assert len(numbers) == len(set(numbers)) == 20


def test_everyday_queries_do_no_more_work_on_a_large_ledger(make_bench, pacs):
    """Counts SQLite's steps. `python -m tests.node.large_ledger` times a million rows, on PostgreSQL too."""
    node = make_bench(pacs).node
    node.ledger.close()
    steps = []
    for engine in (node.ledger.engine, node.ledger._database._hasty_engine):
        event.listen(engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 20))

    def work_at(images):
        large_ledger.grow(node, images)
        counts = {}
        for name, query in large_ledger.QUERIES.items():
            steps.clear()
            query(node)
            counts[name] = len(steps)
        return counts

    small, large = work_at(1000), work_at(20_000)
    assert {name: count for name, count in large.items() if not 0 < count <= 1.5 * small[name] + 5} == {}
