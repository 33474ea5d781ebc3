"""The way up of a U-Net, in 2D or 3D, shared by the compact and the pretrained segmenter."""

from collections.abc import Sequence

from monai.networks.layers import Conv, Norm
from torch import Tensor, nn
from torch.nn.functional import interpolate


def conv_unit(spatial_dims: int, in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        Conv[Conv.CONV, spatial_dims](in_channels, out_channels, kernel, stride, kernel // 2, bias=False),
        Norm[Norm.BATCH, spatial_dims](out_channels),
        nn.ReLU(inplace=True),
    )


class UpStep(nn.Module):
    """Doubles the resolution and adds the encoder's map. Adding costs half as much as concatenating."""

    def __init__(self, spatial_dims: int, in_channels: int, skip_channels: int, out_channels: int) -> None:
        super().__init__()
        self.match = Conv[Conv.CONV, spatial_dims](in_channels, skip_channels, 1)
        self.merge = conv_unit(spatial_dims, skip_channels, out_channels)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return self.merge(interpolate(self.match(coarse), scale_factor=2.0) + skip)


class Decoder(nn.Module):
    """From an encoder's maps, finest first and each half the size of the last, to logits and the features F.

    `widths` has the channels of each level but the coarsest, finest first. F is the second finest level.
    """

    def __init__(
        self, spatial_dims: int, encoder_widths: Sequence[int], widths: Sequence[int], num_classes: int, stride: int
    ) -> None:
        super().__init__()
        inputs = [*widths[1:], encoder_widths[-1]]
        steps = [UpStep(spatial_dims, *sizes) for sizes in zip(inputs, encoder_widths[:-1], widths, strict=True)]
        self.coarse_steps = nn.ModuleList(steps[:0:-1])
        self.finest_step = steps[0]
        self.head = Conv[Conv.CONV, spatial_dims](widths[0], num_classes, 3, padding=1)
        self.stride = float(stride)
        self.mode = "bilinear" if spatial_dims == 2 else "trilinear"

    def forward(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        features = maps[-1]
        for level, step in enumerate(self.coarse_steps):
            features = step(features, maps[-2 - level])
        # Contiguous, because interpolation and softmax over a few channels-last classes are slow.
        logits = self.head(self.finest_step(features, maps[0])).float().contiguous()
        return interpolate(logits, scale_factor=self.stride, mode=self.mode), features
