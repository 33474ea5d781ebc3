"""Learning from scans in which some structures were not drawn (the marginal loss of Shi et al., MedIA 70, 2021)."""

import torch
from torch import Tensor

IMPOSSIBLE = -1e4
"""A logit whose probability is 0, but whose gradient stays finite."""


def merge_into_background(logits: Tensor, undrawn: Tensor) -> Tensor:
    """(B, C, *size): give each image's `undrawn` classes to its background, since its label cannot tell them apart.

    `undrawn` is a mask (B, C).
    """
    merged = undrawn[:, 1:][..., *[None] * (logits.ndim - 2)]
    background, structures = logits[:, :1], logits[:, 1:]
    background = torch.cat([background, structures.masked_fill(~merged, IMPOSSIBLE)], 1).logsumexp(1, keepdim=True)
    return torch.cat([background, structures.masked_fill(merged, IMPOSSIBLE)], 1)
