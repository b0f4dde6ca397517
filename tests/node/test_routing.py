"""Which messages a report makes, for destinations that hold a record and not a series."""

from boneage.node.ledger.tables import BACKFILL, ObjectRow
from boneage.node.work import review
from tests.support.images import radiograph
from tests.support.tools import free_port


def test_backfill_reaches_a_ris_only_once_it_is_signed(make_bench, pacs):
    ris = {"name": "RIS", "protocol": "hl7", "host": "127.0.0.1", "port": free_port()}
    bench = make_bench(pacs.destination | {"forms": ["sr"]}, ris)
    (row,) = bench.run(image := radiograph(), priority=BACKFILL)
    assert (len(pacs.reports(image)), [each.form for each in bench.all(ObjectRow)]) == (1, ["sr"])
    review.accept(bench.reader(full_name="Reader, Test"), row.id, None)
    assert [each.status for each in bench.all(ObjectRow) if each.form == "hl7"] == ["final"]
