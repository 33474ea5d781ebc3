"""Post-processing by connected components: a prediction without false islands."""

import math
from collections.abc import Mapping
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..preparation.boxes import box_of, class_boxes
from ..preparation.plan import Plan, Structure
from ..scans.scan import Array
from .top_classes import TopClasses

FULL_CONNECTIVITY = np.ones((3, 3, 3))
MOST_CANDIDATES = 4
MOST_CHOICES = MOST_CANDIDATES**5
"""Enough for all ways to choose among five doubtful structures. The first has the largest component of each."""
LEAST_JOINED_SHARE = 0.1
"""A structure with less of itself in the group's main component has come loose, and is not removed for that."""


class Component(NamedTuple):
    """A connected component that may be its structure's true one.

    Attributes:
        number: among its structure's components.
        centre: in millimetres.
        relative_size: against its structure's largest component.
        plausible: it is large enough to be the structure, and so to say where the others lie.
    """

    number: int
    centre: Array
    relative_size: float
    plausible: bool


def keep_main_components(top: TopClasses, plan: Plan, voxel_ml: float) -> TopClasses:
    """In place, give the background all but the main component of whatever the labels show to have only one.

    First goes what lies apart from structures that touch, then each structure's other components.
    """
    if plan.touching and len(plan.structures) > 1 and (box := box_of(top.classes)):
        top[box].clear(_apart_from_group(top[box].classes))

    slice_mm = 1000 * voxel_ml / plan.spacing[0] / plan.spacing[1]
    spacing = np.array([*plan.spacing[:2], slice_mm])
    boxes = {index: box for index, box in class_boxes(top.classes).items() if plan.structures[index - 1].single}
    candidates, scattered = {}, set()
    for index, box in boxes.items():
        components, count = _components(top[box].classes == index)
        corner = np.array([side.start for side in box])
        candidates[index] = _candidates(components, corner, spacing, plan.structures[index - 1])
        if count > 1:
            scattered.add(index)
    for index, main in _best_placed(candidates, plan).items():
        if index in scattered:  # numbered again, since keeping every structure's numbers would fill the memory
            components, _ = _components(top[boxes[index]].classes == index)
            top[boxes[index]].clear((components > 0) & (components != main.number))
    return top


def _components(mask: Array) -> tuple[Array, int]:
    return ndimage.label(mask, FULL_CONNECTIVITY)


def _apart_from_group(classes: Array) -> Array:
    """All but the foreground's component that holds most of the structures, each counting alike whatever its size."""
    foreground = classes > 0
    components, found = _components(foreground)[0][foreground], classes[foreground]
    sizes = np.bincount(found, minlength=256)
    main = components == np.bincount(components, weights=1 / sizes.clip(1)[found]).argmax()

    joined_shares = np.bincount(found[main], minlength=256) / sizes.clip(1)
    joined = joined_shares >= min(LEAST_JOINED_SHARE, joined_shares.max())
    apart = np.zeros_like(foreground)
    apart[foreground] = ~main & joined[found]
    return apart


def _candidates(components: Array, corner: Array, spacing: Array, structure: Structure) -> list[Component]:
    """The largest of the numbered components, then a few more that are large enough to be the structure."""
    sizes = np.bincount(components[components > 0])
    least_ml, most_ml = structure.volume_ml
    least_ml = max(least_ml, most_ml / 20)  # a structure that scans may lack has no least volume
    plausible = sizes > least_ml * 1000 / spacing.prod()

    largest, *others = np.argsort(-sizes, kind="stable")[:MOST_CANDIDATES].tolist()
    candidates = []
    for number in [largest, *(other for other in others if plausible[other])]:
        centre = (corner + _centre(components == number)) * spacing
        candidates.append(Component(number, centre, sizes[number] / sizes[largest], plausible[number]))
    return candidates


def _centre(mask: Array) -> Array:
    areas = (np.count_nonzero(mask, axis=others) for others in ((1, 2), (0, 2), (0, 1)))
    return np.array([np.average(np.arange(area.size), weights=area) for area in areas])


def _best_placed(candidates: Mapping[int, list[Component]], plan: Plan) -> dict[int, Component]:
    """A component for each class, such that the fewest pairs lie too far apart, and then the largest.

    In a part of the body that the source never showed, a false component can be the larger: a lung for the liver.
    """

    def badness(choice: Mapping[int, Component]) -> tuple[int, float]:
        return _pairs_too_far(choice, plan), -sum(component.relative_size for component in choice.values())

    choices = (dict(zip(candidates, each, strict=True)) for each in product(*candidates.values()))
    return min(islice(choices, MOST_CHOICES), key=badness)


def _pairs_too_far(choice: Mapping[int, Component], plan: Plan) -> int:
    if plan.farthest_mm is None:
        return 0
    centres = {index - 1: component.centre for index, component in choice.items() if component.plausible}
    return sum(math.dist(centres[a], centres[b]) > plan.farthest_mm[a][b] for a, b in combinations(centres, 2))
