"""Compiled engines on disk, so that only the first start pays for compiling."""

import hashlib
import logging
import os
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from boneage.inference.engines.protocol import EngineError

log = logging.getLogger(__name__)

BUNDLE_CACHE = "engines"
"""The folder in a bundle that holds engines compiled ahead of time. It is always searched first."""

Loaded = TypeVar("Loaded")


def _checksum(plan: bytes) -> bytes:
    return zlib.crc32(plan).to_bytes(4, "big")


class EngineCache:
    def __init__(self, graph: Path, folder: Path | None, runtime: str, *identity: str) -> None:
        """`identity` is all else that a compiled engine is tied to: the runtime's version, the device, settings."""
        with graph.open("rb") as stream:
            graph_hash = hashlib.file_digest(stream, "sha256").hexdigest()
        key = hashlib.sha256("\n".join((graph_hash, runtime, *identity)).encode()).hexdigest()[:24]
        name = f"{graph.stem}-{key}.{runtime}"
        if folder is None:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "boneage" / "engines"
        self.path = folder / name
        self._shipped = graph.parent / BUNDLE_CACHE / name

    def load(self, deserialise: Callable[[bytes], Loaded]) -> Loaded | None:
        for path in (self._shipped, self.path):
            with suppress(OSError, EngineError):
                with path.open("rb") as stream:
                    checksum, plan = stream.read(4), stream.read()
                # A runtime may crash on a damaged engine, or run it with the wrong weights.
                if plan and checksum == _checksum(plan):
                    return deserialise(plan)
        return None

    def write(self, plan: bytes) -> None:
        _write_whole(self.path, _checksum(plan) + plan)

    def store(self, plan: bytes) -> None:
        """Write it where that is possible. An engine works without its cache."""
        try:
            self.write(plan)
        except OSError as error:
            log.warning("The compiled engine could not be cached, so the next start compiles it again: %s", error)


def copy_exported_engines(bundle_folder: Path, cache_dir: Path) -> None:
    """Let a copy of a bundle use the engines that were exported into the original. Their names say what they fit."""
    for engine in (bundle_folder / BUNDLE_CACHE).glob("[!.]*"):
        if not (cache_dir / engine.name).exists():
            _write_whole(cache_dir / engine.name, engine.read_bytes())


def _write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
