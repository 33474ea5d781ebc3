"""Shape randomisation: structures in proportions that the source's patients need not have."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, affine_grid, avg_pool3d, grid_sample, interpolate

from .choice import RandomChoice
from .contrast import blurred, random_by_class

CELLS = 24
"""A side of the grid on which shifts are made. It follows the patch, which follows the structures' size."""


@dataclass
class RandomLabelGuidedElastic:
    """An elastic deformation that grows or shrinks each structure within its slices, and bends the rest a little.

    A zoom keeps proportions, so a network would take a wall's thickness from memory. This makes it look.

    Attributes:
        strength: from a slope to a shift, in half sides of the patch. At 0.3 a border moves by up to about two cells.
    """

    prob: float
    strength: float = 0.3

    def __call__(self, images: Tensor, classes: Tensor) -> None:
        """In place, on images and classes (B, D, H, W)."""
        if self.prob > 0:
            chosen = RandomChoice(images, self.prob)
            points = self._points(chosen.take(classes))
            for maps, mode in ((images, "bilinear"), (classes, "nearest")):
                slices = chosen.take(maps).flatten(0, 1)[:, None].float()
                warped = grid_sample(slices, points, mode, "border", align_corners=False)
                chosen.put(maps, warped.view(-1, *maps.shape[1:]).to(maps.dtype))

    def _points(self, classes: Tensor) -> Tensor:
        """(B D, H, W, 2): where each pixel is read from, up the slope of a random pressure in each structure."""
        count, device = len(classes), classes.device
        pressure = blurred(adaptive_avg_pool2d(random_by_class(classes, -1, 1), CELLS))
        pressure = blurred(pressure + 0.1 * torch.randn(count, 1, CELLS, CELLS, device=device))
        # A 3D patch is smoothed as far across its slices, or structures would end in steps.
        reach = classes.shape[1] // CELLS
        pressure = avg_pool3d(pressure[:, None], (2 * reach + 1, 1, 1), 1, (reach, 0, 0)).flatten(0, 2)
        slopes = torch.stack(torch.gradient(pressure, dim=(2, 1)), dim=1)
        shifts = interpolate(self.strength * slopes, classes.shape[2:], mode="bilinear")
        identity = affine_grid(torch.eye(2, 3, device=device)[None], [1, 1, *classes.shape[2:]], align_corners=False)
        return identity + shifts.movedim(1, 3)
