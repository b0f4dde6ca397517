"""A backup's list of files, in the form that `sha256sum --check` reads."""

import hashlib
from pathlib import Path

from boneage.node.ledger.spool import sync

CHECKSUMS = "SHA256SUMS"


def write(folder: Path) -> None:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    (folder / CHECKSUMS).write_text("".join(f"{_digest(path)}  {path.relative_to(folder)}\n" for path in files))
    sync(folder / CHECKSUMS)
    sync(folder)


def read(folder: Path) -> dict[str, str]:
    """Digests by file."""
    lines = (folder / CHECKSUMS).read_text(errors="replace").splitlines()
    return {name: digest for digest, _, name in (line.partition("  ") for line in lines)}


def mismatches(folder: Path, digests: dict[str, str]) -> list[str]:
    return [
        name for name, digest in digests.items() if not (folder / name).is_file() or _digest(folder / name) != digest
    ]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
