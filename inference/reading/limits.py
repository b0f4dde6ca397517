"""What is read at most. Each limit is far above any real radiograph."""

import re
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

_NO_MEMORY = re.compile(r"(insufficient|not enough|out of) memory|failed to allocate|bad_alloc", re.IGNORECASE)


class UnreadableError(Exception):
    """A file that gives no picture. The message is for a report, so it never quotes the file."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def damaged(cause: str) -> UnreadableError:
    return UnreadableError(Reason.DAMAGED, f"The image is damaged: {cause}. Send the stored original again.")


def too_large(excess: str) -> UnreadableError:
    return UnreadableError(
        Reason.TOO_LARGE, f"The image is past the limit of {excess}. A smaller copy of it can be read."
    )


def unsupported(what: str) -> UnreadableError:
    return UnreadableError(Reason.UNSUPPORTED, f"The image cannot be read: {what}.")


def contradicted_sex() -> UnreadableError:
    message = "The sex given is not the one in the header. Correct whichever is wrong, and try again."
    return UnreadableError(Reason.CONTRADICTED_SEX, message)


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
        if is_out_of_memory(error):
            raise MemoryError from None
        if isinstance(error, ImportError) or (isinstance(error, OSError) and error.errno is not None):
            raise
        # Not chained, since the library's message may quote a patient's data.
        raise damaged(cause) from None


def is_out_of_memory(error: BaseException) -> bool:
    """OpenCV, OpenVINO and the codecs raise their own errors when an allocation fails."""
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))


def too_deep() -> UnreadableError:
    return too_large(f"{MAX_NESTING} nested sequences")
