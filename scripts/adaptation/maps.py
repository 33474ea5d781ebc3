"""What the objectives do alike to 2D and 3D maps of shape (B, channels, *size)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional


def full_precision(values: Tensor) -> Tensor:
    """16-bit values as float32; float32 and float64 as they are."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def class_masks(classes: Tensor, num_classes: int) -> Tensor:
    """(B, *size) indices -> (B, C, *size) booleans. An unlabelled pixel is in no class."""
    indices = torch.arange(num_classes, device=classes.device)
    return classes.unsqueeze(1) == indices.view(-1, *[1] * (classes.ndim - 1))


def capped_size(maps: Tensor, most: int | None) -> list[int]:
    """The maps' size with no side longer than `most`."""
    return [side if most is None else min(side, most) for side in maps.shape[2:]]


def pool_to_cells(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Average over a grid of cells: (B, channels, *any size) -> (B, *size, channels), in full precision."""
    pool: Callable[..., Tensor] = functional.adaptive_avg_pool2d if len(size) == 2 else functional.adaptive_avg_pool3d
    return pool(full_precision(maps), size).movedim(1, -1)
