import pytest

from boneage.inference.folders import is_vacant, whole_folder


def test_folder_appears_only_when_whole_and_never_replaces_one_in_use(tmp_path):
    out = tmp_path / "new" / "out"
    with pytest.raises(FileNotFoundError), whole_folder(out) as draft:
        (draft / "no such folder" / "file").touch()
    assert is_vacant(out) and list(out.parent.iterdir()) == []

    out.mkdir()
    with whole_folder(out, 0o700) as draft:
        (draft / "first").touch()
        assert is_vacant(out)
    assert not is_vacant(out) and not is_vacant(out / "first") and out.stat().st_mode & 0o077 == 0

    with pytest.raises(OSError, match="not empty"), whole_folder(out) as draft:
        (draft / "second").touch()
    assert [path.name for path in out.parent.rglob("*")] == ["out", "first"]
