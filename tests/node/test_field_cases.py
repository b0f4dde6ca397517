"""Ordinary hands in odd files get the plain file's age, from the node and from `boneage assess` alike."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread, uid

from tests.inference.reading.files import as_bytes, dataset, hand, item
from tests.inference.reading.mismatches import misstated_grey, stored
from tests.support.node import RunningNode
from tests.support.pacs import ScriptedPacs, bone_age
from tests.support.shared import DATA

GREY = hand(400, 320, 8)
PIXELS = GREY.astype(np.uint16) << 4


def ycbcr_declared_rgb():
    Image.fromarray(GREY).convert("RGB").save(stream := io.BytesIO(), "JPEG", quality=100)
    return stored(stream.getvalue(), uid.JPEGBaseline8Bit, np.dstack([GREY] * 3))


def odd_files():
    short = item(LUTDescriptor=("US", [4096, 0, 16]), LUTData=("OW", (np.arange(4095, dtype="<u2") * 16).tobytes()))
    headers = {
        "plain": {},
        "empty table": {"VOILUTSequence": [item()]},
        "short table": {"VOILUTSequence": [short]},
        "padded": {"PixelData": PIXELS.tobytes() + bytes(12288)},
        "derived": {"ImageType": ["DERIVED", "PRIMARY"], "SeriesDescription": "Bone age analysis"},
        "protocol": {"ImageType": ["ORIGINAL", "PRIMARY"], "SeriesDescription": "Hand PA BoneXpert"},
        "french": {"BodyPartExamined": "", "SeriesDescription": "Poignet gauche face"},
        "private class": {"SOPClassUID": "1.2.392.200036.9125.1.1.2"},
    }
    too_deep = misstated_grey(GREY, uid.JPEG2000Lossless, 13, 12, False, False, False, True, "none")
    files = {name: as_bytes(dataset(PIXELS, **header)) for name, header in headers.items()}
    return files | {"too deep": too_deep, "ycbcr": ycbcr_declared_rgb()}


@pytest.fixture(scope="module")
def ages(tmp_path_factory):
    """For a folder: by each file's stem, its age from the node and from the command."""
    with ScriptedPacs() as pacs, RunningNode(tmp_path_factory.mktemp("node"), pacs, real=True) as node:
        node.serve()

        def ages(folder):
            images = {path.stem: dcmread(path) for path in folder.glob("*.dcm")}
            node.send(*images.values())
            lines = map(json.loads, node.command("assess", folder, "--json").stdout.splitlines())
            printed = {line["file"]: line["bone_age_months"] for line in lines}
            reports = {name: pacs.wait_for_reports(image)[0] for name, image in images.items()}
            assert all(report.PatientID == images[name].PatientID for name, report in reports.items())
            assert reports.get("undeclared-windows-1251", {}).get("SpecificCharacterSet") is None
            return {name: (bone_age(report), printed[f"{folder / name}.dcm"]) for name, report in reports.items()}

        yield ages


def test_the_demo_s_hand_gets_one_age_however_odd_its_file(ages, tmp_path):
    for name, data in odd_files().items():
        image = dcmread(io.BytesIO(data))
        image.PatientID = name
        image.save_as(tmp_path / f"{name}.dcm")
    found = ages(tmp_path)
    assert found == dict.fromkeys(found, pytest.approx([found["plain"][0]] * 2, abs=1))


@pytest.mark.skipif(not (DATA.parent / "cases").exists(), reason="needs the real radiographs in ../shared/cases")
def test_a_real_hand_gets_one_age_however_odd_its_file_and_a_toddler_never_an_adult_s(ages):
    found = ages(DATA.parent / "cases")
    assert all(months is None or months < 72 for months in found.pop("toddler-beside-adult-hand"))
    assert found == dict.fromkeys(found, pytest.approx([found["plain"][0]] * 2, abs=1))
