"""A worker looks at an image while the listener makes it durable."""

from unittest.mock import patch

from sqlalchemy import insert

from boneage.node.intake.admit import admit_draft
from boneage.node.ledger.processes import ProcessRow
from boneage.node.ledger.tables import ImageRow
from tests.support.double import DoubleAssessor, Sees
from tests.support.images import expected_age, radiograph, save
from tests.support.pacs import bone_age


def arrive(bench, image):
    draft = bench.node.spool.begin()
    draft.write(save(image, bench.folder / "arriving.dcm").read_bytes())
    bench.worker.assess_early(draft.name)
    return draft


def finish(bench, draft):
    with draft:
        admit_draft(bench.node, draft, calling_ae="MODALITY")
    bench.work()
    bench.deliver()


def assessments(bench):
    tally = bench.node.settings.data_dir / "assessed"
    return len(tally.read_text()) if tally.exists() else 0


def test_image_is_assessed_before_it_is_durable_and_not_again(bench, pacs):
    draft = arrive(bench, image := radiograph())
    assert assessments(bench) == 1
    finish(bench, draft)
    assert assessments(bench) == 1
    assert [bone_age(report) for report in pacs.reports(image)] == [expected_age(image)]


def test_image_that_is_never_admitted_gets_no_report_and_lends_no_age_to_another(bench, pacs):
    lost, other = radiograph(), radiograph()
    assert expected_age(lost) != expected_age(other)
    arrive(bench, lost).close()
    bench.run(other)
    assert len(bench.all(ImageRow)) == 1
    assert [bone_age(report) for report in pacs.reports(other)] == [expected_age(other)]


def test_model_promoted_meanwhile_assesses_afresh(bench):
    draft = arrive(bench, radiograph())
    bench.worker.models.live = DoubleAssessor(bench.node)
    finish(bench, draft)
    assert assessments(bench) == 2


def test_failure_ahead_of_the_job_is_logged_with_it_and_the_image_is_tried_again(bench, pacs, caplog):
    with patch.object(DoubleAssessor, "assess_batch", side_effect=RuntimeError):
        draft = arrive(bench, image := radiograph())
    finish(bench, draft)
    assert "failed, and will be tried again" in caplog.text
    assert [bone_age(report) for report in pacs.reports(image)] == [expected_age(image)]


def test_refusal_found_ahead_is_the_one_reported(bench):
    finish(bench, arrive(bench, radiograph(Sees.HALF_A_HAND)))
    assert [row.reason for row in bench.all(ImageRow)] == ["incomplete_hand"]


def test_worker_among_others_waits_for_the_job(bench):
    bench.execute(insert(ProcessRow).values(name="another", role="worker"))
    with bench.node.ledger.writing() as session:
        bench.worker.renew(session)
    arrive(bench, radiograph()).close()
    assert assessments(bench) == 0
