"""What every objective is given, and what it says of itself."""

from typing import NamedTuple

from torch import Tensor, nn

from ..preparation.plan import UNLABELLED

__all__ = ["UNLABELLED", "Objective", "Prediction", "Progress"]

type Progress = float | Tensor
"""From 0 to 1. The trainer gives a tensor of one number, whose changes reach a CUDA graph too."""


class Prediction(NamedTuple):
    """The segmenter's output for one domain's half of a batch, in 2D or 3D.

    Attributes:
        logits: (B, C, *size), float32.
        features: F, (B, d, *coarser size), float32 or, under autocast, a 16-bit type.
        classes: (B, *size), int64. Labels for the source; pseudo-labels, or None, for the target.
    """

    logits: Tensor
    features: Tensor
    classes: Tensor | None


class Objective(nn.Module):
    """A term of the total loss (Eq. 13). It is left out of a stage that lacks the data that it needs."""

    needs_labels = True
    needs_target = False

    def forward(self, source: Prediction, target: Prediction | None, progress: Progress) -> Tensor:
        """A scalar loss. `source` is of the labelled patches, and is empty if there are none.

        `progress` runs from 0 to 1 once, over all the steps that use this objective.
        """
        raise NotImplementedError
