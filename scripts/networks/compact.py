"""A small U-Net that trains from scratch in minutes on a CPU."""

from collections.abc import Sequence

from torch import Tensor, nn

from .decoder import Decoder, conv_unit


class CompactSegmenter(nn.Module):
    """(B, in_channels, *size) to logits (B, C, *size) and F (B, widths[1], *size / (2 first_stride)), in 2D or 3D."""

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        spatial_dims: int = 2,
        widths: Sequence[int] = (16, 32, 64, 128),
        first_stride: int = 2,
    ) -> None:
        super().__init__()
        strides = [first_stride] + [2] * (len(widths) - 1)
        self.levels = nn.ModuleList(
            nn.Sequential(conv_unit(spatial_dims, before, width, stride=stride), conv_unit(spatial_dims, width, width))
            for before, width, stride in zip([in_channels, *widths[:-1]], widths, strides, strict=True)
        )
        self.decoder = Decoder(spatial_dims, widths, widths[:-1], num_classes, first_stride)
        self.feature_channels = widths[1]
        self.stride = first_stride * 2 ** (len(widths) - 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        maps = []
        for level in self.levels:
            x = level(x)
            maps.append(x)
        return self.decoder(maps)
