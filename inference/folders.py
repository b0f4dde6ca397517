"""Output folders that appear whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def is_vacant(out: Path) -> bool:
    """Whether `whole_folder` can take this name: nothing is there, or an empty folder."""
    return not out.exists() or (out.is_dir() and not any(out.iterdir()))


@contextmanager
def whole_folder(out: Path, mode: int = 0o777) -> Iterator[Path]:
    """An empty folder to fill. It becomes `out` on leaving, and vanishes after an error."""
    out = out.resolve()  # a link to a vacant folder stays a link
    out.parent.mkdir(parents=True, exist_ok=True)
    # Beside `out`, since a rename cannot cross file systems.
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out.parent) as parent:
        draft = Path(parent, "draft")
        draft.mkdir(mode)
        yield draft
        draft.rename(out)
