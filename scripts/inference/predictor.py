"""From a prepared image to probabilities: the steps that masks, validation and pseudo-labels share."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from monai.inferers import Inferer
from torch import Tensor

from ..preparation.boxes import Box
from ..preparation.plan import Plan
from ..scans.scan import Array
from .blocks import predict_in_blocks
from .devices import autocast
from .postprocessing import keep_main_components
from .top_classes import TopClasses


@dataclass(frozen=True)
class Predictor:
    """Images are (H, W, D) on the working grid, and logits are (C, H, W, D). `network` is in evaluation mode."""

    plan: Plan
    network: Callable[[Tensor], Tensor]
    inferer: Inferer
    device: torch.device | str
    precision: torch.dtype = torch.float32

    def logits(self, image: Tensor) -> Tensor:
        with autocast(self.device, self.precision):
            return self.inferer(image[None, None].to(self.device), self.network)[0].float()

    def __call__(self, image: Tensor, box: Box = ()) -> TopClasses:
        """Before post-processing. All outside `box` is taken for background."""
        return predict_in_blocks(image, self.logits, self.plan, box)

    def classes(self, image: Tensor, voxel_ml: float, box: Box) -> Array:
        top = predict_in_blocks(image, self.logits, self.plan, box, kept=1)
        return keep_main_components(top, self.plan, voxel_ml).classes
