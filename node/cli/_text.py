"""Values as an administrator reads them in a terminal."""

from datetime import datetime


def plain(text: object) -> str:
    """Headers are other people's text, so their control characters must not reach the terminal."""
    return "".join(filter(str.isprintable, str(text)))


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M:%S}"


def span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
