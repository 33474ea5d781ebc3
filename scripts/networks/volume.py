"""The bundle's `network_def`: any segmenter, as a network from a volume to one tensor of logits."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from ..errors import Refusal
from ..preparation.plan import Plan
from .segmenters import build_segmenter


class VolumeSegmenter(nn.Module):
    """(B, 1, H, W, D) to logits (B, C, H, W, D), for any size.

    A 2D segmenter works in 2.5D: it sees each slice with its neighbours as channels. A 3D one sees (D, H, W).
    With three planes it predicts every second slice: each plane then leaves gaps that the other two see.
    The plan's digest is saved with the weights, and weights made for another plan are refused.
    """

    plan_digest: Tensor

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.by_slice = plan.spatial_dims == 2
        self.context = plan.patch[2] if self.by_slice else 1
        self.slice_step = 2 if plan.three_planes else 1
        self.chunk_pixels = 2**17  # larger maps are mapped afresh by the allocator, which costs a fifth more time
        segmenter: Any = build_segmenter(plan, self.context)
        self.segmenter = segmenter
        self.stride = int(segmenter.stride)
        self.register_buffer("plan_digest", torch.tensor(list(plan.digest()), dtype=torch.uint8))

    def forward(self, volume: Tensor) -> Tensor:
        height, width, depth = volume.shape[2], volume.shape[3], volume.shape[4]
        stack = pad(volume.permute(0, 1, 4, 2, 3), [0, self._shortfall(width), 0, self._shortfall(height)])
        if self.by_slice:
            logits = self._by_slice(stack[:, 0])
        else:
            logits = self.segmenter(pad(stack, [0, 0, 0, 0, 0, self._shortfall(depth)]))[0]
        return logits[:, :, :depth, :height, :width].permute(0, 1, 3, 4, 2)

    def _shortfall(self, size: int) -> int:
        return (self.stride - size % self.stride) % self.stride

    def _by_slice(self, stack: Tensor) -> Tensor:
        """(B, D, H, W) to (B, C, D, H, W). The first and last slice stand in for their missing neighbours."""
        batch, depth, height, width = stack.shape[0], stack.shape[1], stack.shape[2], stack.shape[3]
        offsets = torch.arange(self.context, device=stack.device) - self.context // 2
        centres = torch.arange(0, depth + self.slice_step - 1, self.slice_step, device=stack.device)
        slices = stack[:, (centres.clamp(max=depth - 1)[:, None] + offsets).clamp(0, depth - 1)].flatten(0, 1)
        if torch.jit.is_tracing():  # a trace would fix the number of chunks
            logits = self.segmenter(slices)[0]
        else:
            chunks = slices.split(max(1, self.chunk_pixels // (height * width)))
            logits = torch.cat([self.segmenter(x.contiguous(memory_format=torch.channels_last))[0] for x in chunks])
        logits = logits.reshape(batch, centres.shape[0], -1, height * width).transpose(1, 2)
        if self.slice_step > 1:
            all_slices = self.slice_step * (centres.shape[0] - 1) + 1
            logits = interpolate(logits, [all_slices, height * width], mode="bilinear", align_corners=True)
        return logits.reshape(batch, logits.shape[1], logits.shape[2], height, width)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Always strict: hosts ask for `strict=False`, and would then serve a random network."""
        digest = state_dict.get("plan_digest")
        if digest is None or not torch.equal(digest.cpu(), self.plan_digest.cpu()):
            raise Refusal("These weights were not trained with this plan. Take model.pt and plan.json from one run.")
        return super().load_state_dict(state_dict, strict=True, assign=assign)
