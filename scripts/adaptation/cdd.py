"""The conditional domain discriminator, CDD (Eq. 3-4)."""

import math

import torch
from monai.networks.blocks import Convolution, ResidualUnit
from torch import Tensor, nn
from torch.nn import functional

from .maps import capped_size, full_precision, pool_to_cells
from .objective import Objective, Prediction, Progress


def reversal_strength(progress: Progress) -> float | Tensor:
    """Rises from 0 to nearly 1, so that the segmenter does not follow an untrained discriminator."""
    return 2 / (1 + math.e ** (-10 * progress)) - 1


def reverse_gradient(values: Tensor, strength: float | Tensor) -> Tensor:
    """The same values, with their gradient multiplied by −strength."""
    constant = values.detach()
    return constant - strength * (values - constant)


class RandomMultilinearMap(nn.Module):
    """Eq. 4: J = (F R_F) ⊙ (M R_M) / √d_o, where R_F and R_M are Gaussian, drawn once and saved with the weights."""

    feature_projection: Tensor
    class_projection: Tensor

    def __init__(self, feature_channels: int, num_classes: int, joint_channels: int) -> None:
        super().__init__()
        self.register_buffer("feature_projection", torch.randn(feature_channels, joint_channels))
        self.register_buffer("class_projection", torch.randn(num_classes, joint_channels))

    def forward(self, features: Tensor, confidence: Tensor) -> Tensor:
        """F (..., d) and M (..., C) -> J (..., d_o)."""
        scaled_class_projection = self.class_projection / math.sqrt(self.class_projection.shape[1])
        return (features @ self.feature_projection) * (confidence @ scaled_class_projection)


class ConditionalDomainDiscriminator(Objective):
    """Eq. 3: −E log D(J_source) − E log(1 − D(J_target)). D descends this loss, and the segmenter ascends it.

    Args:
        feature_channels: d.
        num_classes: C, with the background.
        spatial_dims: 2 or 3.
        joint_channels: d_o.
        width: the channels of the discriminator.
        blocks: its residual blocks, each of which halves the resolution.
        grid: F and M are averaged to at most this many cells a side; None keeps F's resolution.
    """

    needs_target = True

    def __init__(
        self,
        feature_channels: int,
        num_classes: int,
        spatial_dims: int = 2,
        joint_channels: int = 128,
        width: int = 64,
        blocks: int = 3,
        grid: int | None = None,
    ) -> None:
        super().__init__()
        self.grid = grid
        self.joint_map = RandomMultilinearMap(feature_channels, num_classes, joint_channels)
        # No normalisation: it would erase the shifts in mean and scale that tell the domains apart.
        activation = ("leakyrelu", {"negative_slope": 0.2})
        self.discriminator = nn.Sequential(
            Convolution(spatial_dims, joint_channels, width, kernel_size=1, act=activation, norm=None),
            *(ResidualUnit(spatial_dims, width, width, strides=2, act=activation, norm=None) for _ in range(blocks)),
            Convolution(spatial_dims, width, 1, kernel_size=1, conv_only=True),
        )

    def forward(self, source: Prediction, target: Prediction | None, progress: Progress) -> Tensor:
        if target is None:
            raise ValueError("ConditionalDomainDiscriminator needs a prediction for the target.")
        strength = reversal_strength(progress)
        # The convolutions too: on a CPU, a strided bfloat16 one gives wrong weight gradients for a map one cell wide.
        with torch.autocast(source.features.device.type, enabled=False):
            joint = torch.cat([self._joint(source, strength), self._joint(target, strength)])
            logits = self.discriminator(joint.movedim(-1, 1))
        on_source, on_target = logits.split([len(source.features), len(target.features)])
        return -functional.logsigmoid(on_source).mean() - functional.logsigmoid(-on_target).mean()

    def _joint(self, prediction: Prediction, strength: float | Tensor) -> Tensor:
        """J, (B, *cells, d_o). M only conditions the discriminator, so it takes no gradient."""
        size = capped_size(prediction.features, self.grid)
        features = reverse_gradient(pool_to_cells(prediction.features, size), strength)
        confidence = pool_to_cells(full_precision(prediction.logits.detach()).softmax(1), size)
        return self.joint_map(features, confidence)
