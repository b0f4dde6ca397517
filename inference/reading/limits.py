"""What is read at most. Each limit is far above any real radiograph."""

from collections.abc import Iterator
from contextlib import contextmanager

from boneage.inference.refusal import Reason

MAX_FILE_BYTES = 256 * 2**20
"""Holds for a deflated data set once it is inflated, too."""
MAX_PIXELS = 100_000_000
MAX_HEADER_BYTES = 32 * 2**20
MAX_NESTING = 32
MAX_ELEMENTS = 100_000
MAX_FRAGMENTS = 100_000


class UnreadableError(Exception):
    """A file that gives no picture. The message is for a report, so it never quotes the file."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def damaged(cause: str) -> UnreadableError:
    return UnreadableError(Reason.DAMAGED, f"The image is damaged: {cause}. Send it again from its source.")


def too_large(excess: str) -> UnreadableError:
    return UnreadableError(Reason.TOO_LARGE, f"The image is past the limit of {excess}. Send a smaller copy.")


def unsupported(what: str) -> UnreadableError:
    return UnreadableError(Reason.UNSUPPORTED, f"The image cannot be read: {what}.")


def check_file_size(size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise too_large(f"{MAX_FILE_BYTES >> 20} MB")


def check_image_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise too_large(f"{MAX_PIXELS // 10**6} megapixels")
    if min(rows, columns) < 1:
        raise damaged("it has no rows or no columns")


@contextmanager
def as_damage(cause: str) -> Iterator[None]:
    """The boundary around a parser or a codec, which may raise nearly anything on a broken file."""
    try:
        yield
    except UnreadableError:
        raise
    except Exception as error:
        # pydicom wraps whatever is raised while it reads a sequence item.
        if isinstance(error.__context__, UnreadableError):
            raise error.__context__ from None
        if isinstance(error, RecursionError) or isinstance(error.__context__, RecursionError):
            raise too_deep() from None
        # The machine's troubles are not the image's.
        if isinstance(error, MemoryError | ImportError) or (isinstance(error, OSError) and error.errno is not None):
            raise
        # Not chained, since the library's message may quote a patient's data.
        raise damaged(cause) from None


def too_deep() -> UnreadableError:
    return too_large(f"{MAX_NESTING} nested sequences")
