"""status, show and retry."""

import json

import pytest
from typer.testing import CliRunner

from boneage.node.cli import build_app
from boneage.node.errors import NodeError
from tests.support.images import changed, expected_age, radiograph
from tests.support.node import write_config
from tests.support.pacs import words


@pytest.fixture
def boneage(bench, monkeypatch):
    monkeypatch.setattr("os.umask", lambda _: 0)
    monkeypatch.setattr("boneage.node.runtime.logs.configure", lambda *_: None)

    def run(command, *arguments):
        arguments = [command, *arguments, "--config", str(bench.config)]
        return CliRunner().invoke(build_app(command), arguments, catch_exceptions=False)

    return run


@pytest.mark.filterwarnings("ignore")
def test_show_finds_an_image_by_any_of_its_names(bench, boneage, pacs):
    row, _ = bench.run(image := radiograph(PatientName="TEST^\x1b[2JCHILD"), radiograph())
    report = pacs.reports(image)[0].SOPInstanceUID
    for key in (image.AccessionNumber, image.PatientID, image.StudyInstanceUID, image.SOPInstanceUID, report, "#1"):
        found = json.loads(boneage("show", key, "--json").stdout)
        assert (found["id"], found["results"][0]["bone_age_months"]) == (row.id, expected_age(image))
    text = boneage("show", image.AccessionNumber).stdout
    assert (f"{expected_age(image):g} months" in text, "sr to PACS: sent" in text, "\x1b" in text) == (
        True,
        True,
        False,
    )
    assert [boneage("show", key).exit_code for key in ("%", "", "' OR 1=1", "#" + "9" * 30)] == [1] * 4


def test_status_names_what_is_wrong_and_its_notices_can_be_dismissed(bench, boneage, pacs):
    bench.run(image := radiograph())
    pacs.answer = lambda _: 0xA700
    bench.run(changed(image, PatientID="RIGHT CHILD"))
    status = boneage("status")
    assert status.exit_code == 1
    for expected in ("No listener is running", "2 x It answered 0xA700", "2 assessed", "Remove from study"):
        assert expected in status.stdout
    assert json.loads(boneage("status", "--json").stdout)["undelivered"] == {"PACS": 2}
    assert "Remove from study" not in boneage("status", "--dismiss", "1").stdout


def test_retry_sends_now_sends_again_or_gives_up(bench, boneage, pacs):
    pacs.answer = lambda _: 0xA700
    bench.run(wanted := radiograph(), unwanted := radiograph())
    pacs.answer = lambda _: 0
    assert boneage("retry", unwanted.AccessionNumber, "--give-up").stdout == "Deliveries cancelled: 2\n"
    assert boneage("retry").stdout == "Deliveries due now: 2\n"
    bench.deliver()
    assert (len(pacs.reports(wanted)), len(pacs.reports(unwanted))) == (1, 0)
    delivered, offers = dict(pacs.files), len(pacs.offers)
    boneage("retry", wanted.AccessionNumber, "--again")
    bench.deliver()
    assert (pacs.files, len(pacs.offers)) == (delivered, offers + 2)
    with pytest.raises(NodeError, match="needs a study"):
        boneage("retry", "--give-up")


def test_retry_looks_again_at_an_ignored_image_under_new_triage(ledger_settings, bench, make_bench, boneage, pacs):
    strict = make_bench(pacs, ledger=ledger_settings, triage={"descriptions": ["skeletal age"]})
    assert strict.run(image := radiograph())[0].reason == "not_requested"
    assert "Images queued again: 1" in boneage("retry", image.AccessionNumber).stdout
    bench.work()
    bench.deliver()
    assert len(pacs.reports(image)) == 1


def test_giving_up_on_a_lost_file_tells_its_study(bench, boneage, pacs):
    image = radiograph()
    bench.node.spool.remove(bench.row(bench.receive(image)).spool_name)
    assert "missing from the spool" in boneage("retry", image.AccessionNumber, "--give-up").stdout
    bench.work()
    bench.deliver()
    assert "Send it again" in words(pacs.reports(image)[0])


def test_objects_for_a_destination_that_was_removed_stay_in_sight(ledger_settings, bench, boneage, pacs):
    bench.receive(radiograph())
    bench.work()
    write_config(bench.folder, pacs.destination | {"name": "NEW"}, ledger=ledger_settings)
    assert "boneage retry --to PACS --give-up" in boneage("status").stdout
    with pytest.raises(NodeError, match="There is: NEW, PACS"):
        boneage("retry", "--to", "pacs", "--give-up")
    assert boneage("retry", "--to", "PACS", "--give-up").stdout == "Deliveries cancelled: 2\n"
