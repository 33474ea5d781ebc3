"""A U-Net on the first three stages of ResNet-18 (He et al., 2016), whose encoder can start from ImageNet."""

from collections.abc import Mapping, Sequence

import torch
from monai.networks.nets.resnet import ResNetBlock
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from .decoder import Decoder


def _local_mean(x: Tensor) -> Tensor:
    cells = avg_pool2d(avg_pool2d(x, 8), 5, 1, 2, count_include_pad=False)
    return interpolate(cells, scale_factor=8.0, mode="bilinear")


def local_contrast(x: Tensor) -> Tensor:
    """Each slice standardised over about 40 pixels, which undoes shading, and gains that differ between slices."""
    x = x.contiguous()
    x = x - _local_mean(x)
    return (x * (_local_mean(x * x) + 1e-3).rsqrt()).contiguous(memory_format=torch.channels_last)


def _stage(in_channels: int, width: int, stride: int) -> nn.Module:
    shortcut = nn.Sequential(nn.Conv2d(in_channels, width, 1, stride, bias=False), nn.BatchNorm2d(width))
    return nn.Sequential(
        ResNetBlock(in_channels, width, spatial_dims=2, stride=stride, downsample=shortcut if stride > 1 else None),
        ResNetBlock(width, width, spatial_dims=2),
    )


class ResNetSegmenter(nn.Module):
    """(B, in_channels, H, W) to logits (B, C, H, W) and F (B, widths[1], H / 4, W / 4).

    The encoder's layers have the names that published ResNet weights use.
    """

    def __init__(self, in_channels: int, num_classes: int, widths: Sequence[int] = (32, 64, 128)) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = _stage(64, 64, 1)
        self.layer2 = _stage(64, 128, 2)
        self.layer3 = _stage(128, 256, 2)
        self.decoder = Decoder(2, (64, 64, 128, 256), widths, num_classes, stride=2)
        self.feature_channels = widths[1]
        self.stride = 16

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        half = self.bn1(self.conv1(local_contrast(x))).relu_()
        quarter = self.layer1(self.pool(half))
        eighth = self.layer2(quarter)
        return self.decoder([half, quarter, eighth, self.layer3(eighth)])

    def load_encoder(self, weights: Mapping[str, Tensor]) -> None:
        """Take an RGB ResNet-18's weights. The middle slice gets its response to grey, and its neighbours none yet."""
        state = {key: old if key.startswith("decoder.") else weights[key] for key, old in self.state_dict().items()}
        first = self.conv1.weight.new_zeros(self.conv1.weight.shape)
        first[:, first.shape[1] // 2] = weights["conv1.weight"].sum(dim=1)
        self.load_state_dict({**state, "conv1.weight": first})
