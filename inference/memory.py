"""Settings for glibc's allocator, which by default hands each image-sized block back and faults it in again.

They hold for the whole process, so commands choose them, and the library never does.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8
_LARGEST_KEPT_BLOCK_BYTES = 32 << 20

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_image_buffers() -> None:
    """Call it before any thread starts. They then share one heap, where each would keep buffers of its own."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK_BYTES)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_KEPT_BLOCK_BYTES)


def keep_freed_memory() -> None:
    """For training on a CPU, where page faults on the activations otherwise take a third of the time."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, -1)


def return_freed_memory() -> None:
    """For after a peak, such as compiling an engine."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
