import json
import shutil

import pytest

from boneage.inference.bundle import (
    FILES,
    MANIFEST,
    SHIPPED,
    Bundle,
    BundleError,
)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "bundle")


def edit(folder, change):
    manifest = json.loads((folder / MANIFEST).read_text())
    change(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest))


def test_the_shipped_bundle_is_under_30_mb():
    assert sum((SHIPPED / name).stat().st_size for name in FILES) < 30e6


@pytest.mark.parametrize("name", FILES)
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
