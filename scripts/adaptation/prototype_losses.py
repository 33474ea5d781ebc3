"""The losses that pull prototypes of one class together and push those of different classes apart (Eq. 10-12)."""

from typing import NamedTuple

import torch
from torch import Tensor


class Prototypes(NamedTuple):
    """One domain's prototypes.

    Attributes:
        centres: (C, d), Eq. 8.
        weights: β, (C,), Eq. 9, up to a common factor, which cancels. A class with weight 0 adds nothing.
    """

    centres: Tensor
    weights: Tensor


def alignment_loss(source: Prototypes, target: Prototypes, margin: float) -> Tensor:
    """Eq. 10."""
    pairs = (source, source), (source, target), (target, target)
    return intra_class_loss(source, target) + sum(inter_class_loss(*pair, margin) for pair in pairs) / 3


def intra_class_loss(source: Prototypes, target: Prototypes) -> Tensor:
    """Eq. 11: the weighted mean distance between the two prototypes of a class."""
    return _weighted_mean(_distance(source.centres, target.centres), source.weights * target.weights)


def inter_class_loss(first: Prototypes, second: Prototypes, margin: float) -> Tensor:
    """Eq. 12: the weighted mean of how far prototypes of different classes come inside the margin."""
    intrusion = (margin - _distance(first.centres.unsqueeze(1), second.centres)).relu()
    return _weighted_mean(intrusion, torch.outer(first.weights, second.weights).fill_diagonal_(0))


def _distance(first: Tensor, second: Tensor) -> Tensor:
    """Φ. At 0 torch's norm has the gradient 0, where the root of a sum of squares has NaN."""
    return torch.linalg.vector_norm(first - second, dim=-1)


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """0 where every weight is 0."""
    return (values * (weights / weights.sum().clamp_min(torch.finfo(weights.dtype).tiny))).sum()
