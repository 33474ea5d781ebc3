import platform

import pytest

from tests.running import python

HEAP_GROWTH = """
import ctypes
from scripts.training.heap import heap_kept_small
libc = ctypes.CDLL(None)
libc.sbrk.restype = ctypes.c_size_t

def growth():
    before, array = libc.sbrk(0), bytearray(20_000_000)
    return (libc.sbrk(0) - before) // 10**7

bytearray(30_000_000)  # after which glibc takes such arrays from the heap
with heap_kept_small():
    within = growth()
print(within, growth() > 0)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has this heap")
def test_large_arrays_grow_the_heap_only_outside_the_block():
    assert python("-c", HEAP_GROWTH).stdout.split() == ["0", "True"]
