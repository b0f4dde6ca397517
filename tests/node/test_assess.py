"""`boneage assess`, with the shipped model."""

import csv
import json
import subprocess
import sys
import warnings

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread

from boneage.inference import Assessor
from boneage.inference.bulk import assess_files
from boneage.inference.refusal import Reason
from tests.inference.reading.files import HAND_PNG, as_bytes, dataset, hand
from tests.support.pacs import bone_age
from tests.support.peers import dciodvfy_errors

HOSTILE_NAME = "=1+1 \x1b[2J.dcm"


def assess(*arguments, cwd, python=()):
    command = [sys.executable, *python, "-m", "boneage.node", "assess", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home, pixels = tmp_path_factory.mktemp("assess"), hand(1000, 800)
    with warnings.catch_warnings(action="ignore"):
        files = {
            "girl.dcm": as_bytes(dataset(pixels, PatientID="=HYPERLINK(1)", SpecificCharacterSet="MARKER")),
            "hand.png": HAND_PNG.read_bytes(),
            "boy/IM1": as_bytes(dataset(pixels, PatientSex="M")),
            "chest.dcm": as_bytes(dataset(pixels, BodyPartExamined="CHEST")),
            HOSTILE_NAME: as_bytes(dataset(pixels))[:-5000],
            "notes.txt": b"not an image",
        }
    (home / "in" / "boy").mkdir(parents=True)
    for name, data in files.items():
        (home / "in" / name).write_bytes(data)
    return home


@pytest.fixture(scope="module")
def run(home):
    forms = ("--form", "sr", "--form", "picture", "--form", "pdf")
    return assess("in", "--sex", "f", "--json", "--csv", "ages.csv", "--out", "out", *forms, cwd=home)


@pytest.fixture(scope="module")
def lines(run):
    return {line["file"].removeprefix("in/"): line for line in map(json.loads, run.stdout.splitlines())}


def test_each_image_of_a_folder_gets_a_line_and_the_status_is_zero(run, lines):
    assert (run.returncode, run.stderr) == (0, "")
    assert [(name, line["outcome"], line["reason"]) for name, line in lines.items()] == [
        (HOSTILE_NAME, "refused", "damaged"),
        ("boy/IM1", "refused", "contradicted_sex"),
        ("chest.dcm", "ignored", "other_body_part"),
        ("girl.dcm", "assessed", None),
        ("hand.png", "assessed", None),
    ]
    for line in lines.values():
        if line["outcome"] == "assessed":
            low, high = line["interval_months"]
            assert 90 < low < line["bone_age_months"] < high < 160
        else:
            assert line["bone_age_months"] is line["interval_months"] is None


def test_the_table_agrees_and_keeps_formulas_as_text(home, lines):
    with (home / "ages.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["bone_age_months"] for row in rows] == [str(line["bone_age_months"] or "") for line in lines.values()]
    assert (rows[3]["patient_id"], float(rows[3]["age_months"])) == ("'=HYPERLINK(1)", 120)
    assert (home / "ages.csv").stat().st_mode & 0o077 == 0


def test_the_reports_agree_and_an_ignored_image_has_none(home, lines):
    out = home / "out"
    report = dcmread(out / "girl.dcm.boneage.sr.dcm")
    assert bone_age(report) == lines["girl.dcm"]["bone_age_months"]
    assert (
        report.StudyInstanceUID
        == dcmread(home / "in" / "girl.dcm", specific_tags=["StudyInstanceUID"]).StudyInstanceUID
    )
    assert bone_age(dcmread(out / "boy" / "IM1.boneage.sr.dcm")) is None
    picture = dcmread(out / "hand.png.boneage.picture.dcm").pixel_array
    assert np.array_equal(picture, Image.open(out / "hand.png.boneage.png"))
    assert (out / "hand.png.boneage.pdf").read_bytes().startswith(b"%PDF")
    assert not list(out.glob("chest*"))
    assert [error for path in out.glob("hand*.dcm") for error in dciodvfy_errors(path)] == []


def test_reports_are_not_taken_for_images_on_a_second_run(home, run):
    result = assess("out", cwd=home)
    assert (result.returncode, result.stderr) == (2, "There is no DICOM, PNG or JPEG file in out.\n")


def test_the_readable_output_says_the_same(home, lines):
    one = assess("in/girl.dcm", cwd=home).stdout
    assert f"({lines['girl.dcm']['bone_age_months']:g} months)" in one
    assert "not from a certified medical device" in one
    many = assess("in", cwd=home).stdout
    assert len(many.splitlines()) >= len(lines)
    assert "in/hand.png: refused. The patient's sex is not given" in many
    assert "Use --sex F or --sex M." in many
    assert "\x1b" not in many


def test_files_of_one_name_do_not_share_a_report(home, tmp_path):
    (tmp_path / "GIRL.dcm").write_bytes((home / "in" / "boy" / "IM1").read_bytes())
    assess(home / "in" / "girl.dcm", "GIRL.dcm", "--out", "out", "--form", "sr", cwd=tmp_path)
    assert {path.name: dcmread(path).PatientSex for path in (tmp_path / "out").iterdir()} == {
        "girl.dcm.boneage.sr.dcm": "F",
        "GIRL.dcm.boneage.2.sr.dcm": "M",
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.dcm"], "absent.dcm"),
        (["in", "--sex", "X"], "--sex"),
        (["in", "--model", "in"], "not a model bundle"),
        (["in", "--form", "pdf"], "--out"),
        (["in", "--csv", "in/hand.png"], "overwrite"),
        (["--csv", "in/hand.png", "in/girl.dcm"], "overwrite"),
    ],
)
def test_a_wrong_command_names_its_fault(home, arguments, cause):
    result = assess(*arguments, cwd=home)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_a_png_starts_without_the_heavy_libraries(home):
    result = assess("in/hand.png", "--sex", "F", "--json", cwd=home, python=["-X", "importtime"])
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "cv2" in loaded
    assert not loaded & {"pydicom", "highdicom", "imagecodecs", "torch", "sqlalchemy", "onnx"}


def test_many_files_are_read_only_a_little_ahead_and_one_that_is_gone_is_refused(tmp_path):
    taken = []

    def paths():
        for number in range(10_000):
            taken.append(number)
            yield tmp_path / str(number)

    first = next(assess_files(Assessor(), paths()))
    assert (first.path.name, first.result.reason) == ("0", Reason.UNREADABLE)
    assert len(taken) < 40


def test_a_file_stripped_of_its_study_uid_gets_a_report_in_a_study_of_its_own(tmp_path):
    (tmp_path / "a.dcm").write_bytes(as_bytes(dataset(hand(1000, 800), StudyInstanceUID="")))
    assess("a.dcm", "--sex", "F", "--out", "out", "--form", "sr", cwd=tmp_path)
    assert dcmread(tmp_path / "out" / "a.dcm.boneage.sr.dcm").StudyInstanceUID.is_valid
