import threading

import pytest
from pydicom.uid import ImplicitVRLittleEndian

from boneage.node.clinic.forms import DICOM_FORMS, Form
from boneage.node.delivery.transport import ClassRefusedError, UnreachableError, check_destination
from boneage.node.ledger import deliveries
from tests.support.images import expected_age, radiograph
from tests.support.pacs import ScriptedPacs, bone_age
from tests.support.tools import free_port, wait_for


def retry(bench):
    with bench.node.ledger.writing() as session:
        deliveries.retry(session)
    bench.deliver()


def try_once(bench, image):
    bench.receive(image)
    bench.work()
    bench.senders[0].deliver_next()


def only_sr(peer, **more):
    return getattr(peer, "destination", peer) | {"forms": ["sr"]} | more


@pytest.mark.parametrize("status", [0xB000, 0xB006, 0xB007, 0x0111])
def test_warning_or_duplicate_counts_as_delivered(make_bench, pacs, status):
    pacs.answer = lambda _: status
    bench = make_bench(only_sr(pacs))
    try_once(bench, radiograph())
    assert not bench.pending()


@pytest.mark.parametrize("status", [0xA700, 0xA900, 0xC000, 0x0122, 0x0110, 0xFF00])
def test_failure_is_retried_with_the_same_object(make_bench, pacs, status):
    pacs.answer = lambda _: status
    bench = make_bench(only_sr(pacs))
    try_once(bench, image := radiograph())
    assert f"0x{status:04X}" in bench.pending()[0].last_error
    pacs.answer = lambda _: 0
    retry(bench)
    assert pacs.offers == [pacs.reports(image)[0].SOPInstanceUID] * 2
    assert not bench.pending()


@pytest.mark.parametrize("how", ["silence", "abort"])
def test_no_answer_is_not_delivery(make_bench, pacs, how):
    over = threading.Event()
    pacs.answer = lambda event: (over.wait(60) if how == "silence" else event.assoc.abort(), 0xC000)[1]
    bench = make_bench(only_sr(pacs, timeout_seconds=1.5))
    try_once(bench, radiograph())
    over.set()
    assert "no answer" in bench.pending()[0].last_error
    pacs.answer = lambda _: 0
    wait_for(lambda: retry(bench) or not bench.pending())


@pytest.mark.parametrize(
    ("taken", "refused", "name"),
    [(Form.SR, Form.PICTURE, "Secondary Capture Image Storage"), (Form.PICTURE, Form.SR, "Comprehensive SR Storage")],
)
def test_each_object_is_tracked_by_itself_and_the_refused_class_is_named(
    ledger_settings, make_bench, taken, refused, name
):
    with ScriptedPacs(forms=[taken]) as pacs:
        bench = make_bench(pacs, ledger=ledger_settings)
        bench.run(*(images := [radiograph(), radiograph()]))
        assert all(len(pacs.reports(image, taken)) == 1 for image in images)
        assert [name in row.last_error for row in bench.pending()] == [True, True]
        with pytest.raises(ClassRefusedError, match=name):
            check_destination(bench.node.settings, bench.node.settings.destinations[0])
        pacs.stop()
        pacs.restart()
        wait_for(lambda: retry(bench) or not bench.pending())
        assert all(len(pacs.reports(image, refused)) == 1 for image in images)


def test_pacs_that_does_not_know_our_title_is_told_of_with_the_remedy(bench, pacs):
    pacs.ae.require_calling_aet = ["SOMEONE ELSE"]
    bench.run(radiograph())
    assert all("Calling AE title not recognised" in row.last_error for row in bench.pending())
    with pytest.raises(UnreachableError, match="knows ours, BONEAGE"):
        check_destination(bench.node.settings, bench.node.settings.destinations[0])


def test_pauses_grow_to_the_limit(make_bench):
    nowhere = {"ae_title": "PACS", "host": "127.0.0.1", "port": free_port()}
    bench = make_bench(only_sr(nowhere), sender={"max_retry_seconds": 600})
    try_once(bench, radiograph())
    pauses = []
    for _ in range(14):
        retry(bench)
        pauses.append(bench.pending()[0].due_at - bench.pending()[0].created_at)
    assert pauses[0] < 60 < pauses[-4]
    assert 600 <= pauses[-1] < 700
    assert "Connection refused" in bench.pending()[0].last_error


def test_pacs_that_takes_only_implicit_vr_gets_the_same_report(make_bench):
    with ScriptedPacs(syntax=ImplicitVRLittleEndian) as pacs:
        make_bench(pacs).run(image := radiograph(PatientName="Müller^Jörg"))
        (report,) = pacs.reports(image)
        assert (bone_age(report), report.PatientName) == (expected_age(image), "Müller^Jörg")


def test_sr_goes_first_and_one_association_carries_all(make_bench, pacs):
    seen = []
    pacs.answer = lambda event: seen.append((event.assoc, event.request.AffectedSOPClassUID)) or 0
    make_bench(pacs).run(radiograph(), radiograph())
    assert seen == [(seen[0][0], form.sop_class_uid) for form in (Form.SR, Form.PICTURE)] * 2


def test_each_destination_gets_its_own_forms_by_c_store_or_stow_rs(make_bench, orthanc, pacs):
    bench = make_bench(pacs.destination | {"forms": ["enhanced-sr", "pdf"]}, orthanc.stow_destination)
    orthanc.store(image := radiograph())
    bench.run(image)
    assert not bench.pending()
    assert [len(pacs.reports(image, form)) for form in DICOM_FORMS] == [0, 1, 0, 1]
    assert len(orthanc.find("Study", PatientID=image.PatientID)) == 1
    assert sorted(each.Modality for each in orthanc.instances(PatientID=image.PatientID)) == ["CR", "OT", "SR"]
    assert "answers a search" in check_destination(bench.node.settings, bench.node.settings.destinations[1])


def test_destination_that_is_down_is_retried_visibly_while_others_flow_and_nothing_is_assessed_twice(start_node, pacs):
    with ScriptedPacs("ARCHIVE") as archive:
        archive.stop()
        node = start_node(archive, pacs)
        node.send(*(images := [radiograph() for _ in range(3)]))
        for image in images:
            pacs.wait_for_reports(image, form=Form.PICTURE)
        node.wait(lambda: "6 x Cannot connect to 127.0.0.1" in node.command("status").stdout)
        assert node.log.count("Cannot deliver to ARCHIVE") == 1
        archive.restart()
        node.settle()
        assert archive.files == pacs.files
        assert node.assessments == 3
