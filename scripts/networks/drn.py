"""The paper's segmenter: a dilated residual network (DRN-D; Yu, Koltun and Funkhouser, 2017) with multi-stage F."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def _normalised_convolution(
    in_channels: int, out_channels: int, kernel: int, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, kernel, stride, dilation * (kernel // 2), dilation, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels))


def _layer(in_channels: int, out_channels: int, kernel: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return _normalised_convolution(in_channels, out_channels, kernel, stride, dilation).append(nn.ReLU(inplace=True))


class Bottleneck(nn.Module):
    """A residual block that does its 3 × 3 convolution on a quarter of its channels."""

    def __init__(self, in_channels: int, out_channels: int, stride: int, dilation: int) -> None:
        super().__init__()
        narrow = out_channels // 4
        self.residual = nn.Sequential(
            _layer(in_channels, narrow, 1),
            _layer(narrow, narrow, 3, stride, dilation),
            _normalised_convolution(narrow, out_channels, 1),
        )
        keeps_shape = in_channels == out_channels and stride == 1
        self.shortcut = nn.Identity() if keeps_shape else _normalised_convolution(in_channels, out_channels, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.residual(x) + self.shortcut(x), inplace=True)


def _stage(in_channels: int, out_channels: int, blocks: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    first = Bottleneck(in_channels, out_channels, stride, dilation)
    return nn.Sequential(first, *(Bottleneck(out_channels, out_channels, 1, dilation) for _ in range(blocks - 1)))


class DilatedResidualSegmenter(nn.Module):
    """Eq. 1, in 2D. The defaults give DRN-D-105.

    G averages layers 1, 3, 5 and 7 to stride 8, concatenates them and projects them to F. P is layer 8, a
    classifier and bilinear upsampling.

    Args:
        in_channels: the neighbouring slices of one input.
        num_classes: C, with the background.
        blocks: the bottlenecks in layers 3 to 6.
        width: the channels of layer 1. Layers 2 to 8 have 2, 16, 32, 64, 128, 32 and 32 times as many.
        feature_channels: d.
        dropout: the rate before the classifier.

    Attributes:
        stride: the input's height and width are multiples of this.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        blocks: Sequence[int] = (3, 4, 23, 3),
        width: int = 16,
        feature_channels: int = 512,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        if len(blocks) != 4 or min(blocks) < 1:
            raise ValueError(f"blocks must be four positive numbers, for layers 3 to 6, not {blocks}.")
        self.feature_channels = feature_channels
        self.stride = 8
        self.layer0 = _layer(in_channels, width, 7)
        self.layer1 = _layer(width, width, 3)
        self.layer2 = _layer(width, 2 * width, 3, stride=2)
        self.layer3 = _stage(2 * width, 16 * width, blocks[0], stride=2)
        self.layer4 = _stage(16 * width, 32 * width, blocks[1], stride=2)
        self.layer5 = _stage(32 * width, 64 * width, blocks[2], dilation=2)
        self.layer6 = _stage(64 * width, 128 * width, blocks[3], dilation=4)
        self.layer7 = _layer(128 * width, 32 * width, 3, dilation=2)
        self.projection = _layer((1 + 16 + 64 + 32) * width, feature_channels, 1)
        self.layer8 = _layer(feature_channels, 32 * width, 3)
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Conv2d(32 * width, num_classes, 1))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(B, in_channels, H, W) -> logits (B, C, H, W) and F (B, d, H/8, W/8)."""
        first = self.layer1(self.layer0(x))
        third = self.layer3(self.layer2(first))
        fifth = self.layer5(self.layer4(third))
        seventh = self.layer7(self.layer6(fifth))
        stages = [functional.avg_pool2d(first, 8), functional.avg_pool2d(third, 2), fifth, seventh]
        features = self.projection(torch.cat(stages, 1))
        logits = self.classifier(self.layer8(features))
        return functional.interpolate(logits, scale_factor=float(self.stride), mode="bilinear"), features
