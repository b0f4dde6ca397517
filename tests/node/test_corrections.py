"""A reader's change, from the call that the console makes to the PACS."""

import pytest

from boneage.node.clinic.forms import Form
from boneage.node.clinic.result import Amendment, AmendmentError
from boneage.node.ledger import retention
from boneage.node.work.corrections import correct
from tests.support.images import changed, expected_age, radiograph
from tests.support.pacs import bone_age, predecessor


def amend(bench, row, **changes):
    replacement = correct(bench.node, row.results[-1].id, Amendment(reader="reader", **changes))
    bench.work()
    bench.deliver()
    return replacement


def test_readers_age_issues_a_replacement_report_and_picture(bench, pacs):
    image = radiograph()
    (row,) = bench.run(image)
    assert amend(bench, row, bone_age_months=99).author == "reader"
    old, new = pacs.reports(image)
    assert (bone_age(new), predecessor(new)) == (99, old.SOPInstanceUID)
    assert len(pacs.reports(image, Form.PICTURE)) == 2
    with pytest.raises(AmendmentError, match="replaced in the meantime"):
        amend(bench, row, bone_age_months=100)


@pytest.mark.parametrize("stated", ["F", ""])
def test_new_sex_is_assessed_by_a_worker(bench, pacs, stated):
    image = radiograph(PatientSex=stated)
    (row,) = bench.run(image)
    assert amend(bench, row, sex="M") is None
    assert bone_age(pacs.reports(image)[-1]) == expected_age(changed(image, PatientSex="M"))
    assert bench.row(row.id).outcome == "assessed"


def test_correction_before_the_picture_is_drawn_sends_only_the_last(bench, pacs):
    image = radiograph()
    (row,) = bench.run(image)
    first = correct(bench.node, row.results[0].id, Amendment(reader="reader", bone_age_months=50))
    correct(bench.node, first.id, Amendment(reader="reader", bone_age_months=60))
    bench.work()
    bench.deliver()
    assert [bone_age(report) for report in pacs.reports(image)] == [expected_age(image), 60]
    assert predecessor(pacs.reports(image)[1]) == pacs.reports(image)[0].SOPInstanceUID
    assert len(pacs.reports(image, Form.PICTURE)) == 2


def test_after_retention_an_age_can_be_corrected_and_a_sex_says_why_not(pacs, make_bench):
    bench = make_bench(pacs, retention={"keep_days": 0})
    image = radiograph()
    (row,) = bench.run(image)
    retention.sweep(bench.node)
    with pytest.raises(AmendmentError, match="not at hand"):
        amend(bench, row, sex="M")
    amend(bench, row, bone_age_months=99)
    assert bone_age(pacs.reports(image)[-1]) == 99
    assert len(pacs.reports(image, Form.PICTURE)) == 2
    retention.sweep(bench.node)
    assert not any(bench.node.spool.files())
