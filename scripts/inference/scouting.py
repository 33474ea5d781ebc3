"""Scouting: a few slices show where the structures lie, so that three planes are predicted only around them.

It serves training, which predicts the same scans round after round. A user's mask is always of the whole scan.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..preparation.boxes import Box
from ..scans.scan import Array
from .inferer import PlannedInferer
from .postprocessing import keep_main_components
from .predictor import Predictor
from .top_classes import TopClasses
from .tracking import holds_all, suits_windows, window_around

SCOUT_MM = 4.5
"""Between the slices that the network is shown. It predicts every second one."""
LARGEST_SHARE = 0.7
"""A window that covers more of the image saves too little to risk a second pass."""


class Scouted(NamedTuple):
    """A post-processed prediction, and the classes (H, W, D) that were found before the post-processing."""

    top: TopClasses
    raw_classes: Array


def predict_scouted(predictor: Predictor, image: Tensor, voxel_ml: float) -> Scouted:
    """In the scout's window, if that holds a main component of every structure, clear of its edges; else everywhere."""
    plan = predictor.plan

    def predict(window: Box, raw_classes: Array) -> Scouted:
        top = predictor(image, window)
        raw_classes[window] = top.classes[window]
        return Scouted(keep_main_components(top, plan, voxel_ml), raw_classes)

    if plan.three_planes and suits_windows(plan):
        window, scouted_classes = _scout(predictor, image, voxel_ml)
        if image[window].numel() <= LARGEST_SHARE * image.numel():
            found = predict(window, scouted_classes)
            if holds_all(window, found.top.classes, plan):
                return found
    return predict((), np.empty(image.shape, np.uint8))


def _scout(predictor: Predictor, image: Tensor, voxel_ml: float) -> tuple[Box, Array]:
    """The window, and all that was found in one plane."""
    step = max(1, round(SCOUT_MM / predictor.plan.spacing[2]))
    one_plane = replace(predictor.plan, three_planes=None)
    top = replace(predictor, plan=one_plane, inferer=PlannedInferer(one_plane))(image[..., ::step])

    def in_every_slice(classes: Array) -> Array:
        return classes.take(np.arange(image.shape[2]) // step, axis=2)

    raw_classes = in_every_slice(top.classes)
    classes = in_every_slice(keep_main_components(top, predictor.plan, step * voxel_ml).classes)
    return window_around(classes, voxel_ml, predictor.plan), raw_classes
