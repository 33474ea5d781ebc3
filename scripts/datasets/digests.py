"""Recognising a scan by its voxels."""

import hashlib

import numpy as np

from ..scans.scan import Scan


def voxel_digests(scan: Scan) -> list[bytes]:
    """A digest of each phase's voxels, which no format, data type, header, flip or axis order changes.

    Each slice's bit patterns are summed as integers, which is exact in any order. That gives a profile along each
    axis, and the digest takes the three without regard to their order or direction.
    """
    digests = []
    for phase in scan.phases():
        # A blank phase is like any other blank phase, and shows nothing to recognise.
        if phase.voxels.min() == phase.voxels.max():
            continue
        # Adding zero makes a copy, and turns -0.0 into 0.0.
        bits = np.nan_to_num(np.add(phase.voxels, 0, dtype=np.float32), copy=False).view(np.uint32)
        plane = bits.sum(axis=2, dtype=np.uint64)
        profiles = (plane.sum(axis=1), plane.sum(axis=0), bits.sum(axis=(0, 1), dtype=np.uint64))
        ordered = sorted(min(profile.tobytes(), profile[::-1].tobytes()) for profile in profiles)
        digests.append(hashlib.sha256(b"|".join(ordered)).digest())
    return digests
