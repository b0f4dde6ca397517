"""The short form of `python -m tests.node.faults`: each kind of fault once."""

from tests.node.faults import inject


def test_embedded_node_loses_nothing(tmp_path):
    summary = inject(tmp_path, images=36, faults=9, quick=True)
    assert (summary["wrong"], len(summary["faults"])) == ([], 9)
    assert summary["stores_turned_away"]["disk_full"] > 0


def test_node_on_postgresql_and_redis_loses_nothing(tmp_path, postgres, redis):
    summary = inject(tmp_path, images=48, faults=12, servers=(postgres, redis), quick=True)
    assert (summary["wrong"], len(summary["faults"])) == ([], 12)
    assert summary["stores_turned_away"]["restart_postgres"] > 0
