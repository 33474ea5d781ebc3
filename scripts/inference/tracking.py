"""Predicting only where the structures are known to lie, as they are after the first phase of a cine."""

from ..networks.segmenters import OURS
from ..preparation.boxes import Box, class_boxes
from ..preparation.plan import Plan
from ..scans.scan import Array
from .reliability import class_volumes, implausible
from .tta import surroundings

ALIGNMENT = 16
"""A window starts at a multiple of our networks' stride, so that they meet each voxel as in the whole image."""
LEAST_MARGIN = 8


def suits_windows(plan: Plan) -> bool:
    """Not if a structure may have several components, or if the network is not ours.

    Many others normalise over all that they are shown, so a window would change their output.
    """
    return plan.network["class"] in OURS and all(structure.single for structure in plan.structures)


def window_around(classes: Array, voxel_ml: float, plan: Plan) -> Box:
    """A box around the structures, which for one plane runs through all slices. In doubt it is `()`, the whole."""
    box = surroundings(classes, plan)
    volumes = class_volumes(classes, voxel_ml, plan)
    if box is None or not suits_windows(plan) or not all(volumes) or implausible(volumes, plan):
        return ()
    sides = box if plan.three_planes else box[:2]
    return tuple(slice(side.start - side.start % ALIGNMENT, side.stop + -side.stop % ALIGNMENT) for side in sides)


def holds_all(window: Box, classes: Array, plan: Plan) -> bool:
    """Whether every structure was found, well away from where the window cuts the image."""
    boxes = class_boxes(classes).values()
    return len(boxes) == len(plan.structures) and all(
        (side.start == 0 or found.start >= side.start + LEAST_MARGIN)
        and (side.stop >= length or found.stop <= side.stop - LEAST_MARGIN)
        for box in boxes
        for found, side, length in zip(box, window, classes.shape, strict=False)
    )
