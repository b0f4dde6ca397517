"""The tables of docs/dicom-conformance.md, against the code."""

from pathlib import Path

import pytest
from pydicom.uid import UID
from pynetdicom import evt

from boneage.inference.reading import SOP_CLASSES, TRANSFER_SYNTAXES
from boneage.node.admin.backfill.archive import FIND, GET, MOVE
from boneage.node.clinic.forms import DEFAULT_FORMS, DICOM_FORMS, Form
from boneage.node.delivery.transport import check_destination
from boneage.node.intake.listener import CANNOT_UNDERSTAND, OUT_OF_RESOURCES, SUCCESS
from boneage.node.settings import Settings
from tests.reports.cases import VARIED, named, written
from tests.support.pacs import ScriptedPacs

PAGE = (Path(__file__).parents[2] / "docs" / "dicom-conformance.md").read_text(encoding="utf-8")


def table(heading):
    """The rows of the first table under a heading."""
    after = PAGE.split(f"# {heading}\n")[1]
    lines = after[after.index("\n|") + 1 :].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]


@pytest.mark.parametrize(
    ("heading", "uids"),
    [
        ("Classes assessed", SOP_CLASSES),
        ("Transfer syntaxes received", TRANSFER_SYNTAXES),
        ("Query and retrieve", (FIND, MOVE, GET)),
    ],
)
def test_the_uids_are_the_codes(heading, uids):
    assert table(heading) == [[UID(uid).name, uid] for uid in uids]


def test_the_classes_sent():
    default = {True: "yes", False: "no"}
    expected = [[UID(f.sop_class_uid).name, f.sop_class_uid, f, default[f in DEFAULT_FORMS]] for f in DICOM_FORMS]
    assert table("Classes sent") == expected


def test_the_sender_proposes_just_the_listed_syntaxes():
    proposed = set()

    def note(event):
        contexts = event.assoc.requestor.primitive.presentation_context_definition_list
        proposed.update(syntax for context in contexts for syntax in context.transfer_syntax)

    with ScriptedPacs() as pacs:
        pacs.ae._servers[0].bind(evt.EVT_REQUESTED, note)
        settings = Settings(destinations=[pacs.destination])
        check_destination(settings, settings.destinations[0])
    assert {tuple(row) for row in table("Transfer syntaxes sent")} == {(uid.name, uid) for uid in proposed}


def test_the_statuses():
    assert [int(row[1], 16) for row in table("Statuses returned")] == [SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND]


def test_the_reports_numbers():
    group = named(written(VARIED["full"], Form.SR), "125007")[0]
    numbers = [
        (i.ConceptNameCodeSequence[0], i.MeasuredValueSequence[0])
        for i in group.ContentSequence
        if i.ValueType == "NUM"
    ]
    assert [row[:4] for row in table("The Structured Report")] == [
        [name.CodeMeaning, name.CodingSchemeDesignator, name.CodeValue, value.MeasurementUnitsCodeSequence[0].CodeValue]
        for name, value in numbers
    ]
