"""Graph attention and graph convolution over the cells of an image (Eq. 5-7)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .pairwise import weighted_l1_distances

SLOPE = 0.2
"""The LeakyReLU's. Scores are negative, so torch's 0.01 would flatten the attention and merge all prototypes."""

INITIAL_SHARPNESS = 128.0
"""−Σ_k w_k at the start. Shared out over d, it makes attention equally peaked at any number of channels."""


class GraphLayer(nn.Module):
    """Replaces each node's features and confidence by an average over the nodes that resemble it.

    W_F and W_M start at the identity, so that channel c of M̃ still means class c.
    """

    def __init__(self, feature_channels: int, num_classes: int) -> None:
        super().__init__()
        self.attention_weights = nn.Parameter(torch.full((feature_channels,), -INITIAL_SHARPNESS / feature_channels))
        self.feature_weights = nn.Parameter(torch.eye(feature_channels))
        self.class_weights = nn.Parameter(torch.eye(num_classes))

    def adjacency(self, features: Tensor) -> Tensor:
        """Eq. 5: A_ij = softmax_j LeakyReLU(wᵀ|h_i − h_j|). (B, N, d) -> (B, N, N)."""
        scores = weighted_l1_distances(features, self.attention_weights)
        return functional.leaky_relu_(scores, SLOPE).softmax(-1)

    def forward(self, features: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 6-7: F̃ = ReLU(A F W_F) and M̃ = ReLU(A M W_M), for F (B, N, d) and M (B, N, C)."""
        both = torch.cat([features @ self.feature_weights, confidence @ self.class_weights], -1)
        features, confidence = (self.adjacency(features) @ both).relu().tensor_split([features.shape[-1]], -1)
        return features, confidence
