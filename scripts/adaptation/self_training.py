"""Learning from the target's pseudo-labels. Not part of the paper."""

from torch import Tensor

from .hybrid_loss import HybridLoss
from .objective import Prediction, Progress


class SelfTraining(HybridLoss):
    """Eq. 2 on the target, against its pseudo-labels."""

    needs_labels = False
    needs_target = True

    def forward(self, source: Prediction, target: Prediction | None, progress: Progress) -> Tensor:
        return self.against_classes(target)
