"""Whether a scan holds its structures whole, as judged against the training labels.

A structure may reach the edge of a sound scan: an aorta always leaves it, and a short-axis stack ends at the
ventricle's base. So what counts is how much of it lies on the scan's faces, compared with the labels.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..preparation.boxes import box_of
from ..preparation.plan import Plan
from ..scans.scan import Array

type Limits = Mapping[str, Sequence[float]]
"""For one structure, the limit of each field of `Ends`: within the slices, then across them."""

MARGIN = 0.35
"""Of a structure's largest cross-section. A ball that shows so much on a face has lost 3% of its volume."""
SHALLOWEST = 0.8
"""Of the least `depth` that is usual in the labels."""
LEAST_TIME_LIKENESS = 0.3


class Ends(NamedTuple):
    """How a structure ends along one axis.

    Attributes:
        wider_end, narrower_end: its areas on the scan's two faces, as shares of its largest cross-section.
        depth: likewise its area half its width in from the wider end, or 1 if little of it lies on a face. Half a
            ventricle ends as wide as a whole one, but tapers at once.
    """

    wider_end: float
    narrower_end: float
    depth: float


def region_names(plan: Plan) -> list[str]:
    """What has limits: each structure, then all together if they are connected, since that shape varies less."""
    together = plan.touching and len(plan.names) > 1
    return plan.names + ["the segmented anatomy"] * together


def region_masks(classes: Array, plan: Plan) -> Iterator[Array]:
    for index in range(1, len(region_names(plan)) + 1):
        yield classes == index if index < plan.num_classes else classes > 0


def ends_of(mask: Array, voxels: Array, spacing: Sequence[float] | Array) -> list[Ends]:
    """For each axis of a 3D mask, and none if it is empty. A blank slice ends a scan, as its edge does."""
    if (box := box_of(mask)) is None:
        return []
    areas = [mask[box].sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    lengths = np.array([np.count_nonzero(area) for area in areas]) * spacing
    ends = []
    for axis, (side, area) in enumerate(zip(box, areas, strict=True)):
        first = area[0] * _is_missing(voxels, axis, side.start - 1) / area.max()
        last = area[-1] * _is_missing(voxels, axis, side.stop) / area.max()
        width = np.sqrt(np.delete(lengths, axis).prod())
        inwards = area if first >= last else area[::-1]
        depth = np.interp(width / 2 / spacing[axis], np.arange(area.size), inwards, right=0) / area.max()
        ends.append(Ends(max(first, last), min(first, last), depth if max(first, last) > MARGIN else 1.0))
    return ends


def learn_limits(labelled: Iterable[list[Ends]]) -> dict[str, list[float]]:
    """One structure's limits, from its `Ends` in each training label, slices last. No label gives no limit."""
    found = np.array([ends for ends in labelled if ends])  # (cases, axes, fields)
    if not found.size:
        return {}
    wider, narrower, depth = found.transpose(2, 1, 0)
    slack = 1 + 1 / len(found)  # a few labels show only a part of what is normal

    def most(shares: Array) -> list[float]:
        *within, across = (np.percentile(shares, 95, axis=1) + MARGIN * slack).clip(max=1).round(2).tolist()
        return [max(within), across]  # slices may be turned, so their two axes share a limit

    *within, across = (np.percentile(depth, 5, axis=1) * SHALLOWEST / slack).round(2).tolist()
    return {"wider_end": most(wider), "narrower_end": most(narrower), "depth": [min(within), across]}


def how_cut_off(ends: Sequence[Ends], slice_axis: int, limits: Limits) -> str | None:
    """How the scan cuts a structure off, as words to follow its name; None if it does not."""
    for axis, found in enumerate(ends if limits else ()):
        across = int(axis == slice_axis)
        limit = Ends(*(limits[field][across] for field in Ends._fields))
        where = "the end of the stack" if across else "the edge of the field of view"
        if found.narrower_end > limit.narrower_end:
            return f"is cut off at both ends by {where}"
        if found.wider_end > limit.wider_end or found.depth < limit.depth:
            return f"is cut off by {where}"
    return None


def blank_slices(voxels: Array) -> list[int]:
    """The phases of (X, Y, Z, phases) that lack a slice which another phase has, or which lies within the stack."""
    sample = voxels[::4, ::4]
    filled = np.fmax.reduce(sample, axis=(0, 1)) > np.fmin.reduce(sample, axis=(0, 1))  # (Z, phases)
    (used,) = filled.any(axis=1).nonzero()
    return np.flatnonzero(~filled[used[0] : used[-1] + 1].all(axis=0)).tolist() if used.size else []


def third_axis_is_time(voxels: Array, classes: Array) -> bool:
    """Whether the slices of a 3D scan show one place: structures in all, and around those the same fine detail."""
    count = voxels.shape[2]
    if count < 4 or not (classes[..., 0].any() and classes[..., -1].any()):
        return False
    around = ~ndimage.maximum_filter(classes.any(axis=2), size=13)

    def detail(index: int) -> Array:
        """Only its sign, so that a few strong edges, such as that of the padding, count for little."""
        image = np.nan_to_num(voxels[..., index].astype(np.float32))
        band = ndimage.gaussian_filter(image, 1) - ndimage.gaussian_filter(image, 3)
        return np.sign(band) * (np.abs(band) > 1e-4 * np.ptp(image))

    likenesses = []
    for index in (0, count // 4, (count - 1) // 2):
        same = (detail(index) * detail(index + count // 2))[around]
        likenesses.append(same.sum() / max(1, np.count_nonzero(same)))
    return min(likenesses) > LEAST_TIME_LIKENESS


def _is_missing(voxels: Array, axis: int, index: int) -> bool:
    if not 0 <= index < voxels.shape[axis]:
        return True
    plane = voxels[(slice(None),) * axis + (index,)]
    return not np.fmax.reduce(plane, axis=None) > np.fmin.reduce(plane, axis=None)
