"""Volumes of the segmented structures."""

from collections.abc import Sequence

import numpy as np

from ..preparation.boxes import foreground_box
from ..scans.scan import Array, Scan

type Volumes = dict[str, float] | dict[str, list[float]]
SLAB_VOXELS = 2**22


def class_counts(classes: Array, num_classes: int) -> Array:
    """The voxels of each class from 1 up. A slab at a time, since `bincount` widens what it is given eightfold."""
    inside = classes[foreground_box(classes)]
    slabs = np.array_split(inside, 1 + inside.size // SLAB_VOXELS, axis=np.abs(inside.strides).argmax())
    return np.sum([np.bincount(slab.ravel("K"), minlength=256) for slab in slabs], axis=0)[1:num_classes]


def volumes_ml(classes: Array, scan: Scan, structures: Sequence[str]) -> Volumes:
    """Millilitres of each structure in class indices on the scan's grid; for a cine, a list over its phases."""
    phases = [classes] if classes.ndim == 3 else np.moveaxis(classes, 3, 0)
    volumes = np.array([class_counts(phase, len(structures) + 1) for phase in phases]) * scan.voxel_ml
    return dict(zip(structures, (volumes[0] if classes.ndim == 3 else volumes.T).tolist(), strict=True))
