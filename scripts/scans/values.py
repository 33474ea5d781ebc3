"""Stored numbers to real units, in the least memory."""

import numpy as np

from .scan import Array

_INT16 = np.iinfo(np.int16)


def rescaled(stored: Array, slope: float, intercept: float) -> Array:
    """`stored * slope + intercept` as int16 where that is exact, else float32. May overwrite `stored`."""
    if stored.dtype.kind in "iu" and slope.is_integer() and intercept.is_integer():
        ends = [int(end) * slope + intercept for end in (stored.min(), stored.max())]
        if min(ends) >= _INT16.min and max(ends) <= _INT16.max:
            # The steps may wrap around; the result fits, so it is still right.
            whole = stored.view(np.int16) if stored.dtype == np.uint16 else stored.astype(np.int16, copy=False)
            whole *= np.int64(slope).astype(np.int16)
            whole += np.int64(intercept).astype(np.int16)
            return whole
    real = stored.astype(np.float32, copy=False)
    real *= np.float32(slope)
    real += np.float32(intercept)
    return real


def compact_dtype(stored: np.dtype) -> np.dtype:
    return np.dtype(np.float32) if stored.kind == "f" else stored.newbyteorder("=")
