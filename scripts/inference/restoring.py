"""A prediction on the working grid, back on the scan's own."""

from collections.abc import Iterator

from torch import Tensor

from ..preparation.boxes import Box, box_of
from ..preparation.grids import Grid
from ..preparation.resampling import resample_classes, resample_tiles
from ..scans.scan import Array
from .top_classes import TopClasses


def restore_classes(top: TopClasses, grid: Grid, native: Grid) -> Array:
    """Class indices, by interpolating the probabilities."""
    # That can only give a structure near a voxel where the background has no majority.
    foreground = box_of((top.classes > 0) | top.below(0.51))
    return resample_classes(lambda box: top[box].dense(), foreground, grid, native, "border", top.num_classes)


def restore_probabilities(top: TopClasses, grid: Grid, native: Grid) -> Iterator[tuple[Box, Tensor]]:
    """A tile of the scan at a time, with its probabilities (C, *tile size), which sum to 1."""
    return resample_tiles(lambda box: top[box].dense(), grid, native, "border", top.num_classes)
