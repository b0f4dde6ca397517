"""What a backup and a restore both do with a data folder."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from boneage.node.errors import NodeError
from boneage.node.ledger import OUTAGES, LedgerError, backlog, copying, models
from boneage.node.ledger.spool import sync
from boneage.node.models import store
from boneage.node.runtime.logs import describe
from boneage.node.runtime.node import Node
from boneage.node.settings import LedgerSettings, Settings


@dataclass(frozen=True)
class Contents:
    images: int
    waiting: int
    files: int
    models: int
    faults: tuple[str, ...] = ()
    """What the node itself had lost."""
    set_aside: Path | None = None
    """Where a restore has put the files that its ledger does not name."""

    @classmethod
    def of(cls, node: Node) -> "Contents":
        with node.ledger.snapshot() as session:
            waiting = sum(queue.count for queue in backlog.unfinished_images(session))
            files = len(copying.spooled(session))
            return cls(copying.count_images(session), waiting, files, len(models.listed(session)))

    def __str__(self) -> str:
        return f"Images: {self.images} ({self.waiting} unfinished). Files: {self.files}. Models: {self.models}."


def settings_at(settings: Settings, folder: Path) -> Settings:
    return settings.model_copy(update={"data_dir": folder, "ledger": LedgerSettings()})


def spooled(node: Node) -> dict[str, int | None]:
    with node.ledger.snapshot() as session:
        return copying.spooled(session)


def model_files(settings: Settings) -> list[Path]:
    """Unchecked, since one bundle that this release cannot read must not cost the whole backup."""
    return [path for path in settings.models_dir.glob("[!.]*/**/*") if path.is_file()]


def live_model_fault(node: Node) -> str | None:
    with node.ledger.reading() as session:
        live = models.in_service(session).live
    try:
        if live:
            store.stored(node.settings, live)
    except NodeError:
        return f"The live model, {live}, is missing from models/, or is damaged."
    return None


def is_whole(path: Path, size_bytes: int | None) -> bool:
    """As far as that shows without a checksum: no DICOM, PNG or JPEG file begins with so many zeros."""
    try:
        with path.open("rb") as file:
            return size_bytes in (None, path.stat().st_size) and any(file.read(132))
    except FileNotFoundError:
        return False


def copy_files(files: Iterable[Path], source: Path, target: Path) -> None:
    """Durably, each to the same place under `target` as it has under `source`. One that has gone is left out."""
    folders: set[Path] = set()
    for file in files:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            sync(shutil.copyfile(file, copy))
        folders.update(target / parent for parent in file.relative_to(source).parents)
    for folder in folders:
        sync(folder)


def must_have_room(folder: Path, files: Iterable[Path], more_bytes: int) -> None:
    needed, free = more_bytes, shutil.disk_usage(folder).free
    for file in files:
        with suppress(FileNotFoundError):
            needed += file.stat().st_size
    if needed > free:
        raise NodeError(f"It needs {needed / 2**20:.0f} MB in {folder}, which has {free / 2**20:.0f} MB free.")


@contextmanager
def explained(deed: str) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise NodeError(f"Cannot {deed}: permission denied on {error.filename}. Give it to the node's user.") from None
    except LedgerError:
        raise
    except OUTAGES as error:
        raise NodeError(f"Cannot {deed}: {describe(error)}") from None
