import pytest
from sqlalchemy import text

from boneage.node.ledger import clock_steps, jobs, processes
from boneage.node.runtime import monitoring
from boneage.node.runtime.heartbeat import Role
from tests.support.clock import step_clock
from tests.support.double import Sees
from tests.support.images import radiograph
from tests.support.tools import wait_for

HOUR, DAY = 3600, 86400


def note_time(bench):
    with bench.node.ledger.writing() as session:
        clock_steps.note_time(session)


def test_step_back_makes_nothing_late(bench, pacs):
    pacs.answer = lambda _: 0xA700
    bench.run(refused := radiograph())
    pacs.answer = lambda _: 0
    bench.receive(abandoned := radiograph())
    with bench.node.ledger.writing() as session:
        jobs.claim(session, "a worker that has died", 1, 1)
    note_time(bench)

    step_clock(bench.node, -2 * HOUR)
    note_time(bench)

    wait_for(lambda: bench.work() or bench.deliver() or monitoring.status(bench.node).settled, timeout=30)
    assert [len(pacs.reports(image)) for image in (refused, abandoned)] == [1, 1]
    assert "stepped back by 2:00:00" in str(monitoring.health(bench.node).warnings)


def test_step_back_does_not_prolong_the_wait_for_a_quiet_study(make_bench, pacs):
    bench = make_bench(pacs, reports={"refusal_delay_seconds": 0.5})
    bench.receive(image := radiograph(Sees.HALF_A_HAND))
    bench.work()
    note_time(bench)
    step_clock(bench.node, -2 * HOUR)
    note_time(bench)
    wait_for(lambda: bench.deliver() or pacs.reports(image), timeout=30)


def test_step_back_hides_neither_a_dead_node_nor_a_queue_that_stands_still(bench):
    bench.receive(radiograph())
    bench.execute(text("UPDATE images SET queued_at = queued_at - 600"))
    with bench.node.ledger.writing() as session:
        for role in Role:
            processes.beat(session, f"dead:{role}", role=role)
    step_clock(bench.node, -2 * HOUR)
    assert str(monitoring.health(bench.node).problems).count("is running") == 3
    note_time(bench)
    assert "Jobs are waiting" in str(monitoring.health(bench.node).problems)


def test_running_time_leaves_out_steps_forward(bench):
    def days_ago(days):
        with bench.node.ledger.reading() as session:
            return (clock_steps.running_time_ago(session, 0) - clock_steps.running_time_ago(session, days * DAY)) / DAY

    step_clock(bench.node, 365 * DAY)
    note_time(bench)
    assert "stepped forward by 365 days" in str(monitoring.health(bench.node).warnings)
    bench.execute(text(f"UPDATE clock_steps SET at = at - {10 * DAY}"))
    assert [days_ago(9), days_ago(11)] == pytest.approx([9, 376], abs=0.01)
