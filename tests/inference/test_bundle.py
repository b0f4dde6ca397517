import json
import shutil
from pathlib import Path

import pytest

from boneage.inference import Assessor
from boneage.inference.bundle import (
    CASCADE_PROBE,
    DETECTOR_PROBE,
    FILES,
    MANIFEST,
    REFERENCE_HANDS,
    REGIONAL_FILES,
    SHIPPED,
    Bundle,
    BundleError,
    digest,
)
from boneage.inference.manifest import Manifest

DEMO_HAND = Path(__file__).parents[2] / "node" / "demo-hand.png"
RELEASED_PROBES = {
    DETECTOR_PROBE: "059c7e7b67fa1d3cc80697e2317019f0e10ec49622085b9d1a65b2b2c09f236a",
    CASCADE_PROBE: "c0267f82d44fe0e76462355c671463d273d0d7c1ca650e39cfcf9ec635cf2f2e",
}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "bundle")


def edit(folder, change):
    manifest = json.loads((folder / MANIFEST).read_text())
    change(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest))


def test_the_shipped_bundle_is_under_40_mb():
    assert sum((SHIPPED / name).stat().st_size for name in Bundle.open().files) < 40e6


@pytest.mark.parametrize("name", FILES + REGIONAL_FILES)
def test_an_altered_file_is_refused_by_name(folder, name):
    with (folder / name).open("ab") as file:
        file.write(b"\0")
    with pytest.raises(BundleError, match=f"hash of {name}"):
        Bundle.open(folder)


def test_a_newer_format_is_refused_as_such(folder):
    edit(folder, lambda manifest: manifest.update(format_version=3, unheard_of=1))
    with pytest.raises(BundleError, match="Upgrade boneage"):
        Bundle.open(folder)


@pytest.mark.parametrize("content", [None, "", "[]", '{"format_version": 1}'])
def test_a_folder_with_no_proper_manifest_is_no_bundle(tmp_path, content):
    if content is not None:
        (tmp_path / MANIFEST).write_text(content)
    with pytest.raises(BundleError, match="is not a model bundle"):
        Bundle.open(tmp_path)


def test_the_model_id_follows_what_changes_results_and_nothing_else(folder):
    edit(folder, lambda manifest: manifest["metrics"].update(remark=1))
    assert Bundle.open(folder).model_id == Bundle.open().model_id
    edit(folder, lambda manifest: manifest["calibration"]["lines"]["F"].update(offset_months=1))
    assert Bundle.open(folder).model_id != Bundle.open().model_id


def as_released(manifest):
    """The first release's manifest, whose detector and cascade are still the shipped ones."""
    manifest["format_version"] = 1
    manifest["files"] = {name: manifest["files"][name] for name in FILES} | RELEASED_PROBES
    manifest["calibration"] = {"lines": manifest["calibration"]["lines"], "interval_factor": 2.376747412687718}
    del manifest["preprocessing"]["standard_pose"]
    manifest["limits"] = {
        "region_score": 0.3,
        "whole_score": 0.5,
        "coarsest_px": 55,
        "youngest_months": 24.0,
        "mature_months": {"F": 192.0, "M": 210.0},
    }


def test_a_bundle_of_format_1_keeps_its_id():
    stated = json.loads((SHIPPED / MANIFEST).read_text())
    as_released(stated)
    manifest = Manifest.model_validate(stated)
    assert manifest.model_id == Manifest.model_validate_json(manifest.model_dump_json()).model_id == "rsna-020f877212d3"


def test_a_bundle_of_format_1_gives_the_age_that_it_always_gave_and_none_for_regions(folder):
    for name in REGIONAL_FILES:
        (folder / name).unlink()
    edit(folder, as_released)
    edit(folder, lambda manifest: manifest["files"].update({name: digest(folder / name) for name in RELEASED_PROBES}))
    result = Assessor(str(folder), "openvino-fp32").assess(str(DEMO_HAND), "F")
    assert result.bone_age_months == pytest.approx(124.6, abs=0.11)
    assert result.region_ages == ()


def test_reference_hands_travel_with_a_bundle_and_leave_its_id_alone(folder):
    assert REFERENCE_HANDS in Bundle.open(folder).files
    (folder / REFERENCE_HANDS).unlink()
    bundle = Bundle.open(folder)
    assert REFERENCE_HANDS not in bundle.files
    assert bundle.model_id == Bundle.open().model_id


def test_a_manifest_cannot_name_a_file_outside_its_folder(folder):
    (folder.parent / "other").write_text("")
    edit(folder, lambda manifest: manifest["files"].update({"../other": digest(folder.parent / "other")}))
    with pytest.raises(BundleError, match="is not a model bundle"):
        Bundle.open(folder)
