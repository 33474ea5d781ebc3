"""A prediction whose size does not depend on the number of structures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import Refusal
from ..preparation.boxes import Box
from ..scans.scan import Array

KEPT = 3
"""How many classes are stored for each voxel. The softmax is over these, and the others get a probability of 0."""
SURE_LOGIT = 9.0
"""Where the background leads every structure by this, its probability is taken for 1."""
SCORES_AT_ONCE = 2**21


@dataclass(frozen=True)
class TopClasses:
    """Each voxel's likeliest classes, best first, on the CPU.

    Attributes:
        indices: (K, H, W, D), uint8.
        runners_up: (K - 1, H, W, D), float16: the probabilities of all but the first, which has the rest.
    """

    indices: Tensor
    runners_up: Tensor
    num_classes: int

    @classmethod
    def background(cls, shape: tuple[int, ...], num_classes: int, kept: int = KEPT) -> "TopClasses":
        kept = min(kept, num_classes)
        # numpy's zeros take memory only where they are written to.
        indices, runners_up = np.zeros((kept, *shape), np.uint8), np.zeros((kept - 1, *shape), np.float16)
        return cls(torch.from_numpy(indices), torch.from_numpy(runners_up), num_classes)

    @classmethod
    def of(cls, logits: Tensor) -> "TopClasses":
        top = cls.background(logits.shape[1:], len(logits))
        top.fill(logits)
        return top

    def fill(self, logits: Tensor) -> None:
        """From logits (C, H, W, D), into what is still all background. Most voxels stay so, and are not sorted."""
        lead = logits[0] - logits[1:].amax(dim=0)
        unsure = (~(lead >= SURE_LOGIT)).nonzero()  # with any NaN
        for part in unsure.split(SCORES_AT_ONCE // len(logits)):
            best = logits.movedim(0, -1)[part.unbind(1)].topk(len(self.indices))
            probabilities = best.values.T.softmax(0)
            if probabilities.isnan().any():
                raise Refusal("The network's output is not finite, as when it has diverged. Try --precision float32.")
            voxels: Any = (slice(None), *part.cpu().unbind(1))
            self.indices[voxels] = best.indices.T.to("cpu", torch.uint8)
            self.runners_up[voxels] = probabilities[1:].to("cpu", torch.float16)

    def __getitem__(self, box: Box) -> "TopClasses":
        """A view of a box (H, W, D)."""
        return TopClasses(self.indices[:, *box], self.runners_up[:, *box], self.num_classes)

    @property
    def classes(self) -> Array:
        """(H, W, D): the likeliest, as a view."""
        return self.indices[0].numpy()

    def below(self, confidence: float) -> Array:
        """(H, W, D): where the likeliest class has a lower probability."""
        return (self.runners_up.sum(0) > 1 - confidence).numpy()

    def dense(self, device: torch.device | str = "cpu") -> Tensor:
        """The probabilities of all classes, (C, H, W, D) in float32. For a box of a large scan, not for all of it."""
        zeros = torch.zeros(self.num_classes, *self.indices.shape[1:], device=device)
        return zeros.scatter_add_(0, self.indices.to(device).long(), _with_first(self.runners_up.to(device)))

    def clear(self, voxels: Array) -> None:
        """Give the `voxels` (H, W, D) to the background."""
        where: Any = (slice(None), *np.nonzero(voxels))
        self.indices.numpy()[where] = 0
        self.runners_up.numpy()[where] = 0

    def soft_dice(self) -> Array:
        """(C,): the Dice that each class would score if the probabilities were right; 1 for a class that is absent."""
        voxels, own, total = np.zeros((3, self.num_classes))
        for indices, runners_up in zip(self.indices.split(16, 1), self.runners_up.split(16, 1), strict=True):
            unsure = (indices[0] > 0) | runners_up.any(0)
            classes, weights = indices[:, unsure].numpy(), _with_first(runners_up[:, unsure]).numpy()
            voxels += np.bincount(classes[0], minlength=self.num_classes)
            own += np.bincount(classes[0], weights[0], self.num_classes)
            total += np.bincount(classes.ravel(), weights.ravel(), self.num_classes)
        return np.where(voxels > 0, 2 * own / (total + voxels).clip(1), 1)


def _with_first(runners_up: Tensor) -> Tensor:
    """(K, ...): the probabilities of all kept classes, in float32."""
    runners_up = runners_up.float()
    return torch.cat([1 - runners_up.sum(0, keepdim=True), runners_up])
