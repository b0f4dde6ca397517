"""Making a backup."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from boneage.inference.folders import is_vacant
from boneage.node.admin.backup import checksums, folder
from boneage.node.admin.backup.folder import Contents
from boneage.node.admin.backup.scratch import scratch_folder
from boneage.node.errors import NodeError
from boneage.node.ledger import copying
from boneage.node.ledger.spool import sync
from boneage.node.runtime.node import Node


def back_up(node: Node, out: Path) -> Contents:
    """`out` appears only when it is whole."""
    with folder.explained(f"back up to {out}"):
        if not is_vacant(out):
            raise NodeError(f"{out} already exists. Give each backup a new folder.")
        out = out.resolve()  # a link to a vacant folder stays a link
        out.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(out.parent) as scratch:
            _must_have_room(node, out.parent)
            with closing(Node.open(folder.settings_at(node.settings, scratch / "backup"))) as copy:
                contents = _fill(copy, node)
            checksums.write(copy.settings.data_dir)
            copy.settings.data_dir.rename(out)
        sync(out.parent)
    return contents


def _must_have_room(node: Node, parent: Path) -> None:
    with node.ledger.reading() as session:
        more_bytes = 2 * copying.size_bytes(session)  # the copy passes through its write-ahead log
    if parent.stat().st_dev == node.spool.folder.stat().st_dev:  # the node must go on taking images
        more_bytes += node.settings.listener.min_free_mb << 20
    files = [*map(node.spool.path, folder.spooled(node)), *folder.model_files(node.settings)]
    folder.must_have_room(parent, files, more_bytes)


def _fill(copy: Node, node: Node) -> Contents:
    # The ledger first: a file is in the spool before any row names it.
    with copy.ledger.writing(patient=True) as session:
        copying.replace_rows(node.ledger, session)
    named = folder.spooled(copy)
    files = [*map(node.spool.path, named), *folder.model_files(node.settings)]
    folder.copy_files(files, node.settings.data_dir, copy.settings.data_dir)
    missing = [name for name, size in named.items() if not folder.is_whole(copy.spool.path(name), size)]
    with copy.ledger.writing(patient=True) as session:
        copying.forget_files(session, missing)
    for name in missing:
        copy.spool.remove(name)
    # Retention may have removed files since the ledger was copied. Any other that is missing is a loss.
    lost = len(folder.spooled(node).keys() & missing)
    faults = [lost and f"{lost} files that the ledger names are missing or damaged.", folder.live_model_fault(copy)]
    return replace(Contents.of(copy), faults=tuple(fault for fault in faults if fault))
