"""Where the foreground of a mask lies, so that the rest need not be read again."""

import numpy as np
from scipy import ndimage

from ..scans.scan import Array

type Box = tuple[slice, ...]


def foreground_box(*masks: Array) -> Box:
    """The smallest box that holds every positive voxel of the masks; an empty box if there is none."""
    box = [slice(None)] * masks[0].ndim
    # Outermost axis in memory first: it is the quickest to reduce, and each cut shrinks the next pass.
    for axis in np.argsort(np.abs(masks[0].strides))[::-1]:
        others = tuple(other for other in range(len(box)) if other != axis)
        filled = np.flatnonzero(np.any([mask[tuple(box)].max(axis=others) for mask in masks], axis=0))
        if not filled.size:
            return (slice(0, 0),) * len(box)
        box[axis] = slice(int(filled[0]), int(filled[-1]) + 1)
    return tuple(box)


def box_of(mask: Array) -> Box | None:
    """The same for one mask, but None if it is empty."""
    box = foreground_box(mask)
    return box if box[0].stop else None


def class_boxes(classes: Array) -> dict[int, Box]:
    """The box of each class that is there, but for the background, in one pass over the foreground."""
    if (outer := box_of(classes)) is None:
        return {}
    boxes = enumerate(ndimage.find_objects(classes[outer]), 1)
    return {index: _moved(box, outer) for index, box in boxes if box}


def _moved(box: Box, outer: Box) -> Box:
    """From indices within `outer` to those of the whole."""
    return tuple(slice(side.start + by.start, side.stop + by.start) for side, by in zip(box, outer, strict=True))
