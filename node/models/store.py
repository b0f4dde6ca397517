"""The node's own copies of its bundles, in the folder that every worker shares."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from boneage.inference.bundle import OPTIONAL_FILES, Bundle, BundleError
from boneage.inference.engines import copy_exported_engines
from boneage.node.errors import NodeError
from boneage.node.ledger.spool import sync
from boneage.node.settings import Settings


def checked(folder: Path | None) -> Bundle:
    """None is the shipped bundle."""
    try:
        return Bundle.open(folder)
    except BundleError as error:
        raise NodeError(str(error)) from None


def stored(settings: Settings, model_id: str) -> Bundle:
    folder = settings.models_dir / model_id
    if not folder.is_dir():
        raise NodeError(f"{folder} is missing. Every machine must share data_dir; or add that bundle again.")
    bundle = checked(folder)
    if bundle.model_id != model_id:
        raise NodeError(f"The manifest in {folder} has been altered. Add that bundle again.")
    return bundle


def keep(settings: Settings, bundle: Bundle) -> Bundle:
    """Copy a bundle in. Over a sound copy only the files outside its manifest are renewed, such as reference hands."""
    home, names = settings.models_dir / bundle.model_id, bundle.files
    with suppress(NodeError):
        stored(settings, bundle.model_id)
        names = tuple(name for name in names if name in OPTIONAL_FILES)
    try:
        copy_exported_engines(bundle.folder, settings.engine_cache_dir)
        settings.models_dir.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=settings.models_dir) as draft:
            for name in names:
                sync(shutil.copyfile(bundle.folder / name, Path(draft, name)))
            # File by file and the manifest last, so that workers that start together do each other no harm.
            home.mkdir(exist_ok=True)
            for name in names:
                Path(draft, name).replace(home / name)
        sync(home)
        sync(settings.models_dir)
    except OSError as error:
        raise NodeError(f"Cannot copy the bundle to {home}: {error.strerror}") from None
    return stored(settings, bundle.model_id)
