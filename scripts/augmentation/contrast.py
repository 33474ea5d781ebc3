"""Contrast randomisation: the same anatomy in appearances that no one scanner gives.

Each transform takes images (B, D, H, W) from 0 to 1 with their classes, if any, and changes each in place with
the probability `prob`. They draw from torch's global generator, on the images' device.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import conv2d, interpolate, leaky_relu, pad

from ..preparation.plan import UNLABELLED
from .choice import RandomChoice


@dataclass
class Randomisation:
    prob: float

    def __call__(self, images: Tensor, classes: Tensor | None) -> Tensor:
        if self.prob > 0:
            chosen = RandomChoice(images, self.prob)
            chosen.put(images, self.change(chosen.take(images), None if classes is None else chosen.take(classes)))
        return images

    def change(self, images: Tensor, classes: Tensor | None) -> Tensor:
        raise NotImplementedError


def _uniform(images: Tensor, low: float, high: float) -> Tensor:
    """One number for each image."""
    return images.new_empty(len(images), 1, 1, 1).uniform_(low, high)


def random_by_class(classes: Tensor, low: float, high: float) -> Tensor:
    """A map with one random number for each structure of each patch, and 0 for background and unlabelled pixels."""
    table = pad(torch.empty(len(classes), UNLABELLED - 1, device=classes.device).uniform_(low, high), [1, 1])
    return table.gather(1, classes.flatten(1)).view(classes.shape)


def _smooth_field(images: Tensor, cells: int) -> Tensor:
    """(B, 1, H, W), standard normal at `cells` points a side and smooth between them."""
    coarse = images.new_empty(len(images), 1, cells, cells).normal_()
    return interpolate(coarse, images.shape[2:], mode="bilinear", align_corners=True)


def blurred(images: Tensor) -> Tensor:
    """The mean over 3 x 3 pixels, as shifted sums, which a CPU does several times faster than pooling."""
    padded = pad(images, [1, 1, 1, 1], "replicate")
    rows = (padded[:, :, :-2] + padded[:, :, 1:-1]).add_(padded[:, :, 2:])
    return (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:]).div_(9)


def _to_unit_range(images: Tensor) -> Tensor:
    low, high = images.amin((1, 2, 3), keepdim=True), images.amax((1, 2, 3), keepdim=True)
    return (images - low) / (high - low).clamp_min(0.05)


@dataclass
class RandomClassIntensities(Randomisation):
    """Moves each structure towards a brightness of its own, all over or in patches, as disease and contrast do."""

    def change(self, images: Tensor, classes: Tensor | None) -> Tensor:
        if classes is None:
            return images
        strength, level = random_by_class(classes, 0, 1), random_by_class(classes, 0, 1)
        patches = (2 * _smooth_field(images, 7) + _uniform(images, -2, 5)).clamp_(0, 1)
        # Blurred, or the network would learn to find the label's own sharp edge.
        return images + blurred(level.sub_(images).mul_(strength).mul_(0.8 * patches))


@dataclass
class RandomIntensityCurve(Randomisation):
    """A random piecewise linear curve, which may change the order of tissues' brightness."""

    pieces: int = 5

    def change(self, images: Tensor, classes: Tensor | None) -> Tensor:
        heights = images.new_empty(len(images), self.pieces + 2).uniform_()
        position = images.flatten(1).clamp(0, 1) * self.pieces
        piece = position.long()
        curved = torch.lerp(heights.gather(1, piece), heights.gather(1, piece + 1), position - piece).view_as(images)
        return _to_unit_range(torch.lerp(images, curved, _uniform(images, 0.3, 1)))


@dataclass
class RandomConvolutions(Randomisation):
    """A shallow network with random weights, which changes texture and edges (Ouyang et al., IEEE TMI 2023)."""

    def change(self, images: Tensor, classes: Tensor | None) -> Tensor:
        count = len(images)
        maps = images.transpose(0, 1) - 0.5  # an image a group, its slices as the batch
        for inputs, outputs, kernel in ((1, 2, 3), (2, 2, 1), (2, 1, 3)):
            weight = images.new_empty(count * outputs, inputs, kernel, kernel).normal_(std=1 / kernel)
            bias = images.new_empty(count * outputs).normal_(std=0.2)
            maps = leaky_relu(conv2d(maps, weight, bias, padding=kernel // 2, groups=count), 0.2)
        return _to_unit_range(torch.lerp(images, _to_unit_range(maps.transpose(0, 1)), _uniform(images, 0, 1)))


@dataclass
class RandomInversion(Randomisation):
    def change(self, images: Tensor, classes: Tensor | None) -> Tensor:
        return 1 - images


@dataclass
class RandomShading(Randomisation):
    """x^γ times a smooth bias field, then a change of window that differs a little from slice to slice.

    Attributes:
        log_gamma: the range of log γ.
        bias_field: the deviation of the field's logarithm.
        gain, offset: the ranges of the window's slope about mid-grey, and of its shift.
        slice_offset: the deviation of each slice's own shift.
    """

    log_gamma: tuple[float, float] = (-0.5, 0.5)
    bias_field: float = 0.15
    gain: tuple[float, float] = (0.5, 1.3)
    offset: tuple[float, float] = (-0.1, 0.1)
    slice_offset: float = 0.03

    def change(self, images: Tensor, classes: Tensor | None) -> Tensor:
        gamma = _uniform(images, *self.log_gamma).exp()
        log_field = _smooth_field(images, 3)
        offset = _uniform(images, *self.offset)
        slice_offsets = images.new_empty(*images.shape[:2], 1, 1).normal_(std=self.slice_offset)
        gain = _uniform(images, *self.gain)

        # In logarithms, where the power and the field cost one pass each.
        logarithm = gamma * images.clamp_min(1e-4).log()
        shaded = logarithm.add_(log_field, alpha=self.bias_field).exp_()
        mid_grey = 0.5 + (offset + slice_offsets)
        return (gain * (shaded - 0.5) + mid_grey).clamp_(0, 1)


@dataclass
class RandomBlurAndNoise(Randomisation):
    def change(self, images: Tensor, classes: Tensor | None) -> Tensor:
        softened = torch.lerp(images, blurred(images), _uniform(images, -0.3, 1))
        return (softened + torch.randn_like(images) * _uniform(images, 0, 0.06)).clamp_(0, 1)
