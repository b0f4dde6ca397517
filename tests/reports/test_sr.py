import json
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import Collection

from boneage.inference.regions import Box, Regions
from boneage.node.clinic.forms import Form
from boneage.node.clinic.header import SourceHeader
from boneage.node.clinic.result import Result
from boneage.node.reports import wording
from boneage.node.reports.forms import render
from boneage.node.reports.sr import codes
from tests.reports.cases import VARIED, assessment, header, named, number, source, written
from tests.reports.usual import usual_picture, usual_sr
from tests.support.pacs import content_items, words
from tests.support.tools import run

TESTS = Path(__file__).parents[1]


def test_it_gives_every_figure_under_its_code():
    report = written(VARIED["full"], Form.SR)
    assert number(report, "85151-9") == (131.4, "mo")
    assert number(report, "371885007") == number(report, "371886008") == (11.0, "mo")
    assert number(report, "STANDARD") == number(report, "121033") == (132, "mo")
    assert number(report, "DIFFERENCE") == (-0.6, "mo")
    assert number(report, "121416") == (-0.06, "1")
    assert number(report, "121414") == (10.09, "mo")
    assert number(report, "ADULT-HEIGHT") == (179.3, "cm")
    assert number(report, "8302-2") == (144, "cm")
    assert number(report, "PACE") == (1.12, "1")
    coded = {item.ConceptCodeSequence[0].CodeMeaning for item in content_items(report) if item.ValueType == "CODE"}
    assert {"Male", "Normal", "Greulich and Pyle bone age assessment", "Hand", "Carpus", "Finger"} <= coded
    assert named(report, "111003")[0].TextValue == "model-a"


def test_a_mature_hand_s_figures_are_marked_as_lower_bounds_and_its_replacement_quotes_one():
    mature = Result.compose(header(PatientBirthDate="20100915"), assessment(210, mature=True))
    for result, bounded in ((mature, True), (VARIED["full"], False)):
        report = written(result, Form.SR)
        for code in ("85151-9", "STANDARD", "DIFFERENCE", "121416"):
            assert ("At or above" in words(named(report, code)[0])) is bounded
    replacement = Result.compose(mature.header, assessment(200), replaces=mature)
    assert "which gave at or above 17 y 6 m" in words(written(replacement, Form.SR))


@pytest.mark.parametrize("case", VARIED)
def test_it_is_unverified_and_has_at_most_one_bone_age(case):
    result = VARIED[case]
    report = written(result, Form.SR)
    ages = [float(item.MeasuredValueSequence[0].NumericValue) for item in named(report, "85151-9")]
    assert ages == ([] if case == "refused" else [result.bone_age_months])
    assert (report.VerificationFlag, report.CompletionFlag) == ("UNVERIFIED", "COMPLETE")
    assert "not from a certified medical device. It does not look for disease" in words(report)
    assert all(note in words(report) for note in wording.notes(result))


def test_a_refusal_has_its_reason_and_no_number():
    report = written(VARIED["refused"], Form.SR)
    assert "The sex is not recorded" in words(report)
    assert not [item for item in content_items(report) if item.ValueType == "NUM"]


def test_a_replacement_names_its_predecessor_in_the_same_form():
    for form in (Form.SR, Form.ENHANCED_SR, Form.PDF):
        old, new = (written(VARIED[case], form) for case in ("full", "corrected"))
        series = new.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
        assert series.SeriesInstanceUID == old.SeriesInstanceUID != new.SeriesInstanceUID
        assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == old.SOPInstanceUID
        assert "PredecessorDocumentsSequence" not in old


def test_long_and_single_precision_values_are_rounded():
    regions = Regions(*[Box(*np.float32([0.1, 0.2, 700.123456, 900.7]))] * 3)
    precise = replace(assessment(), bone_age_months=np.float32(131.4123), interval_months=(0.1 + 0.2, 400 / 3))
    report = written(Result.compose(header(), replace(precise, regions=regions)), Form.SR)
    texts = [
        str(item.MeasuredValueSequence[0].NumericValue) for item in content_items(report) if item.ValueType == "NUM"
    ]
    assert "131.4" in texts
    assert max(map(len, texts)) <= 6


@pytest.mark.parametrize("change", [{"bone_age_months": np.nan}, {"interval_months": (100, np.inf)}])
def test_a_value_that_is_not_a_number_is_a_failure(change):
    with pytest.raises(ValueError, match="not a number"):
        Result.compose(header(), assessment(**change))


def test_the_content_equals_what_highdicom_builds_item_by_item():
    image = source(PatientSize="1.44", ReferringPhysicianName="")
    result = Result.compose(SourceHeader.from_dataset(image), assessment())
    file = BytesIO()
    usual_sr(result, image).save_as(file)
    usual, ours = pydicom.dcmread(BytesIO(file.getvalue())), written(result, Form.SR)
    assert [item.TextValue for item in named(ours, "121073")] == [wording.dictation(result)]
    usual.decode(), ours.decode()
    for keyword in ("ContentSequence", "ConceptNameCodeSequence", "CurrentRequestedProcedureEvidenceSequence"):
        assert ours[keyword].to_json_dict(None, 0) == usual[keyword].to_json_dict(None, 0)
    assert usual_picture(result, image, None).PixelData == written(result, Form.PICTURE).PixelData


def test_highdicom_reads_it_as_tid_1500_with_regions_in_source_pixels():
    content = highdicom.sr.srread(BytesIO(render(VARIED["full"], Form.SR).data)).content
    groups = content.get_planar_roi_measurement_groups()
    assert [group.tracking_identifier for group in groups] == ["Hand", "Carpal", "Phalanx"]
    assert groups[1].roi.value.tolist() == [[280, 680], [520, 680], [520, 920], [280, 920], [280, 680]]
    assert groups[0].get_measurements()[0].value == 131.4


def test_standard_codes_keep_their_standard_meanings():
    ours = [code for code in vars(codes).values() if isinstance(code, codes.Code)]
    ours += [*codes.VERDICTS.values(), *codes.SITES, *codes.SEXES.values()]
    for scheme in ("DCM", "SCT"):
        meanings = {(code.value, code.meaning.lower()) for code in Collection(scheme).concepts.values()}
        assert [c for c in ours if c.scheme == scheme and (c.value, c.meaning.lower()) not in meanings] == []


@pytest.mark.parametrize("form", [Form.SR, Form.ENHANCED_SR])
@pytest.mark.parametrize("case", VARIED)
def test_dsrdump_reads_it_within_the_class_constraints(case, form, tmp_path):
    (tmp_path / "sr.dcm").write_bytes(render(VARIED[case], form).data)
    dump = run("dsrdump", tmp_path / "sr.dcm")
    assert dump.returncode == 0, dump.stderr
    assert [line for line in dump.stderr.splitlines() if "VR checker" not in line] == []
    assert ("XR Bone age" in dump.stdout) == (case != "refused")


def test_dcmjs_finds_what_ohif_needs(tmp_path):
    if not (TESTS / "node_modules" / "dcmjs").exists():
        pytest.skip("dcmjs is not installed: run `npm install --prefix tests`")
    paths = [tmp_path / f"{index}.dcm" for index in range(len(VARIED))]
    for path, result in zip(paths, VARIED.values(), strict=True):
        path.write_bytes(render(result, Form.SR).data)
    parsed = run("node", TESTS / "reports" / "read_with_dcmjs.cjs", *paths)
    assert parsed.returncode == 0, parsed.stderr
    for seen, result in zip(json.loads(parsed.stdout), VARIED.values(), strict=True):
        image = result.header.sop_instance_uid
        assert (seen["title"], seen["library"]) == ("Imaging Measurement Report", [image])
        assert seen["impression"] == wording.dictation(result)
        assert len({group["uid"] for group in seen["groups"]}) == (3 if result.assessment else 1)
        assert all(len(group["points"]) == 10 and group["image"] == image for group in seen["groups"])
        assert seen["groups"][0]["numbers"].get("XR Bone age") == result.bone_age_months
