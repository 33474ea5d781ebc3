"""Prediction a block at a time, so that the scores of all classes never exist for the whole of a large scan."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from typing import NamedTuple

from torch import Tensor

from ..preparation.boxes import Box
from ..preparation.plan import Plan
from .top_classes import KEPT, TopClasses

type Predict = Callable[[Tensor], Tensor]
"""From an image (H, W, D) to logits (C, H, W, D)."""

BLOCK_SCORES = 2**25
OVERLAP = 12
"""Voxels at a block's inner faces that are only context, for a network that looks far along that axis."""


class Span(NamedTuple):
    """Along one axis: what the network is `shown`, the `core` of that which counts, and its `place` in the image."""

    shown: slice
    core: slice
    place: slice


def predict_in_blocks(image: Tensor, predict: Predict, plan: Plan, box: Box = (), kept: int = KEPT) -> TopClasses:
    """The `kept` likeliest classes of each voxel. All outside `box` is taken for background."""
    top = TopClasses.background(image.shape, plan.num_classes, kept)
    image, inside = image[box], top[box]
    for spans in product(*map(_spans, image.shape, *_block(image.shape, plan), plan.patch)):
        shown, core, place = zip(*spans, strict=True)
        inside[place].fill(predict(image[shown])[:, *core])
    return top


def _block(shape: tuple[int, ...], plan: Plan) -> tuple[list[int], list[int]]:
    """Its sides, and its overlaps. Slabs of whole slices change nothing for a network that works slice by slice."""
    voxels = BLOCK_SCORES // plan.num_classes
    if math.prod(shape) <= voxels:
        return list(shape), [0, 0, 0]
    if plan.spatial_dims == 2 and not plan.three_planes:
        return [*shape[:2], max(voxels // math.prod(shape[:2]), 3 * plan.patch[2])], [0, 0, plan.patch[2] // 2]
    side = max(int(voxels ** (1 / 3)), *plan.patch, 4 * OVERLAP)
    return [side] * 3, [OVERLAP] * 3


def _spans(length: int, side: int, overlap: int, patch: int) -> Iterator[Span]:
    """As few as cover the length, all about as long. None is shown less than the network was in training."""
    count = math.ceil((length - 2 * overlap) / (side - 2 * overlap)) if length > side else 1
    edges = [0, *(overlap + (length - 2 * overlap) * index // count for index in range(1, count)), length]
    for start, stop in pairwise(edges):
        first = max(0, min(start - overlap, length - patch))
        last = max(stop + overlap, first + patch)
        yield Span(slice(first, last), slice(start - first, stop - first), slice(start, stop))
