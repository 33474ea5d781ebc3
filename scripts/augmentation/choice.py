"""Which patches of a batch an augmentation changes."""

import math

import torch
from torch import Tensor


class RandomChoice:
    """Chooses each patch with the probability `prob`, by a mask that is drawn on the batch's device.

    The candidates are always equally many, so no shape depends on chance and a GPU never has to report back. They are
    no more than `prob` needs, so a CPU does little work that the mask then discards.
    """

    def __init__(self, images: Tensor, prob: float) -> None:
        expected = min(prob, 1) * len(images)
        count = math.ceil(expected)
        order, luck = torch.rand(2, len(images), device=images.device)
        self.candidates = order.topk(count).indices
        self.mask = (luck[:count] * count < expected).view(count, 1, 1, 1)

    def take(self, maps: Tensor) -> Tensor:
        """The candidates among the maps (B, D, H, W)."""
        return maps.index_select(0, self.candidates)

    def put(self, maps: Tensor, changed: Tensor) -> None:
        """In place, replace the chosen among the maps by their `changed` candidates."""
        maps.index_copy_(0, self.candidates, torch.where(self.mask, changed, self.take(maps)))
