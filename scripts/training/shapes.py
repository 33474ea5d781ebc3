"""The typical size and shape of each structure in a set of masks, by which predictions are held against labels."""

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import TypedDict

import numpy as np

from ..datasets.prepared import Volume
from ..files import write_json
from ..inference.predictor import Predictor
from ..inference.scouting import predict_scouted
from ..preparation.boxes import box_of
from ..preparation.plan import UNLABELLED, Plan
from ..scans.scan import Array

SHAPES_FILE = Path("models", "shapes.json")


class Shape(TypedDict):
    """
    Attributes:
        found: the share of the masks that hold the structure. The other figures are medians over those.
        compactness: within the slices, whatever their thickness: about 1 for a disc, less if thin or ragged.
    """

    found: float
    volume_ml: float
    compactness: float


type Shapes = dict[str, Shape]


def shapes_of_labels(volumes: Sequence[Volume], plan: Plan) -> Shapes:
    """Of those that are fully drawn; empty if none is."""
    labels = ((volume.classes(), volume.voxel_ml) for volume in volumes if not volume.undrawn_classes)
    return typical_shapes((label for label in labels if label[0].max() != UNLABELLED), plan)


def shapes_of_predictions(volumes: Sequence[Volume], predictor: Predictor) -> Shapes:
    masks = ((predict_scouted(predictor, each.image(), each.voxel_ml).top.classes, each.voxel_ml) for each in volumes)
    return typical_shapes(masks, predictor.plan)


def typical_shapes(masks: Iterable[tuple[Array, float]], plan: Plan) -> Shapes:
    """From class indices (H, W, D), each with its voxel's volume in mL."""
    measured = [
        [_measure(classes == index, voxel_ml) for index in range(1, plan.num_classes)] for classes, voxel_ml in masks
    ]
    shapes = {}
    for name, cases in zip(plan.names, zip(*measured, strict=True), strict=False):
        found = [case for case in cases if case]
        volume, compactness = map(median, zip(*found, strict=True)) if found else (0, 0)
        shapes[name] = Shape(
            found=round(len(found) / len(cases), 3), volume_ml=float(f"{volume:.3g}"), compactness=round(compactness, 3)
        )
    return shapes


def _measure(mask: Array, voxel_ml: float) -> tuple[float, float] | None:
    if (box := box_of(mask)) is None:
        return None
    mask = np.pad(mask[box], [(1, 1), (1, 1), (0, 0)])
    areas = mask.sum(axis=(0, 1))
    pixel_edges = sum(np.count_nonzero(np.diff(mask, axis=axis)) for axis in (0, 1))
    edges_of_discs = 8 * np.sqrt(areas / math.pi).sum()
    return float(areas.sum() * voxel_ml), float(edges_of_discs / pixel_edges)


def save_shapes(shapes: Shapes, bundle: Path) -> None:
    write_json(bundle / SHAPES_FILE, shapes)


def load_shapes(bundle: Path) -> Shapes | None:
    file = bundle / SHAPES_FILE
    return json.loads(file.read_bytes()) if file.is_file() else None
