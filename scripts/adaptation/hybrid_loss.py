"""The supervised loss: cross-entropy plus Dice (Eq. 2)."""

from monai.losses import DiceLoss
from torch import Tensor
from torch.nn import functional

from .maps import class_masks, full_precision
from .objective import UNLABELLED, Objective, Prediction, Progress


class HybridLoss(Objective):
    """Eq. 2 on the source: mean cross-entropy + η Σ_c (1 − Dice_c), with each Dice taken over the whole batch.

    This is the paper's value plus the constant ηC, so a perfect prediction costs 0.

    Args:
        dice_weight: η.
    """

    def __init__(self, dice_weight: float = 1.0) -> None:
        super().__init__()
        self.dice_weight = dice_weight
        self.dice = DiceLoss(batch=True, reduction="sum")

    def forward(self, source: Prediction, target: Prediction | None, progress: Progress) -> Tensor:
        return self.against_classes(source)

    def against_classes(self, prediction: Prediction | None) -> Tensor:
        """The loss over one domain's labelled pixels; 0 if it has none."""
        if prediction is None or prediction.classes is None:
            raise ValueError(f"{type(self).__name__} needs a prediction that comes with classes.")
        classes = prediction.classes
        labelled = classes != UNLABELLED
        log_confidence = full_precision(prediction.logits).log_softmax(1)
        # torch's own mean is 0/0 where no pixel is labelled.
        cross_entropy = functional.nll_loss(log_confidence, classes, ignore_index=UNLABELLED, reduction="sum")
        confidence = log_confidence.exp() * labelled.unsqueeze(1)
        dice = self.dice(confidence, class_masks(classes, confidence.shape[1]).to(confidence.dtype))
        return cross_entropy / labelled.sum().clamp_min(1) + self.dice_weight * dice
