"""Keeping a run's memory flat while it predicts scan after scan."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
"""The names in glibc's malloc.h."""
SMALL_BYTES, USUAL_BYTES = 2**22, 2**25


@contextmanager
def heap_kept_small() -> Iterator[None]:
    """Within this block, a large array that fits no gap in the heap is mapped apart, and given back when it is freed.

    glibc would grow the heap for it, and with arrays of ever new sizes the gaps add up to hundreds of megabytes.
    Steps are quicker the usual way, since their sizes repeat.
    """
    _map_apart_from(SMALL_BYTES)
    try:
        yield
    finally:
        _map_apart_from(USUAL_BYTES)


def _map_apart_from(size: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, size)
        mallopt(M_TRIM_THRESHOLD, 8 * USUAL_BYTES)  # glibc stops adjusting this once the other is set
