"""The category-centric prototype aligner, CCPA (Eq. 5-12): from two predictions to their prototypes."""

import torch
from torch import Tensor, distributed
from torch.nn import functional

from .graph import GraphLayer
from .maps import capped_size, class_masks, full_precision, pool_to_cells
from .objective import Objective, Prediction, Progress
from .prototype_losses import Prototypes, alignment_loss

LONGEST_3D_SIDE = 12
"""A has N² entries: 12 MB an image at 12³ nodes, and 4 GB at 32³."""

EPSILON = 1e-6
"""A total confidence or a length below this counts as none."""


class PrototypeAligner(Objective):
    """Makes one prototype for each class and domain over the batch, and over all ranks, and aligns them.

    Args:
        feature_channels: d.
        num_classes: C, with the background.
        graph_size: the most nodes a side; in 3D, never more than `LONGEST_3D_SIDE`. F is never upsampled.
        margin: m of Eq. 12.
        unit_length: scale prototypes to length 1, so that the margin means the same at any scale of F.
        detach_confidence: let no gradient reach M.
        use_classes: take M from the labels and pseudo-labels. β still comes from the softmax.
    """

    needs_target = True

    def __init__(
        self,
        feature_channels: int,
        num_classes: int,
        graph_size: int = 32,
        margin: float = 1.0,
        unit_length: bool = False,
        detach_confidence: bool = False,
        use_classes: bool = False,
    ) -> None:
        super().__init__()
        self.graph = GraphLayer(feature_channels, num_classes)
        self.graph_size = graph_size
        self.margin = margin
        self.unit_length = unit_length
        self.detach_confidence = detach_confidence
        self.use_classes = use_classes

    def forward(self, source: Prediction, target: Prediction | None, progress: Progress) -> Tensor:
        if target is None:
            raise ValueError("PrototypeAligner needs a prediction for the target.")
        with torch.autocast(source.features.device.type, enabled=False):
            return alignment_loss(*self.prototypes(source, target), self.margin)

    def prototypes(self, source: Prediction, target: Prediction) -> tuple[Prototypes, Prototypes]:
        """Eq. 8-9 for the source and the target. A class that either lacks gets the weight 0 in both."""
        sums = torch.stack([self._class_sums(source, labelled=True), self._class_sums(target, self.use_classes)])
        sums = _sum_over_ranks(sums)
        features, (mass, entropy, pixels) = sums[..., :-3], sums[..., -3:].unbind(-1)
        centres = features / mass.clamp_min(EPSILON).unsqueeze(-1)
        if self.unit_length:
            centres = functional.normalize(centres, dim=-1, eps=EPSILON)
        in_both = ((pixels > 0) & (mass > EPSILON)).all(0)
        weights = entropy.detach() * in_both
        return Prototypes(centres[0], weights[0]), Prototypes(centres[1], weights[1])

    def _class_sums(self, prediction: Prediction, labelled: bool) -> Tensor:
        """All that adds up over images, (C, d + 3): Σ M̃ F̃, Σ M̃, −Σ M log M and the pixels of each class."""
        logits = full_precision(prediction.logits)
        if self.detach_confidence or self.use_classes:
            logits = logits.detach()
        log_confidence = logits.log_softmax(1)
        confidence = log_confidence.exp()
        with torch.no_grad():
            over_pixels = [0, *range(2, logits.ndim)]
            entropy = -(confidence * log_confidence).sum(over_pixels)
            members = _members(log_confidence, prediction.classes, labelled).to(logits.dtype)

        most = self.graph_size if logits.ndim == 4 else min(self.graph_size, LONGEST_3D_SIDE)
        size = capped_size(prediction.features, most)
        features, confidence = self.graph(
            pool_to_cells(prediction.features, size).flatten(1, -2),
            pool_to_cells(members if self.use_classes else confidence, size).flatten(1, -2),
        )
        weighted_features = confidence.flatten(0, 1).T @ features.flatten(0, 1)
        return torch.column_stack([weighted_features, confidence.sum((0, 1)), entropy, members.sum(over_pixels)])


def _members(scores: Tensor, classes: Tensor | None, labelled: bool) -> Tensor:
    """Each class's pixels, (B, C, *size): by the classes if `labelled`, or else by the highest score."""
    if not labelled:
        return scores == scores.amax(1, keepdim=True)
    if classes is None:
        raise ValueError("PrototypeAligner needs the source's classes and, with use_classes, the target's.")
    return class_masks(classes, scores.shape[1])


def _sum_over_ranks(local: Tensor) -> Tensor:
    """The sum over all processes, such that DDP's averaged gradient is that of one process on the joined batch.

    Every rank goes on to compute the same loss from the sum. So the backward pass needs no exchange, only a
    factor that undoes DDP's averaging.
    """
    if not (distributed.is_available() and distributed.is_initialized()):
        return local
    total = local.detach().clone()
    distributed.all_reduce(total)
    return total + distributed.get_world_size() * (local - local.detach())
