"""How the network is run over a prepared volume."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer, sliding_window_inference
from monai.utils import convert_to_tensor
from torch import Tensor

from ..errors import Refusal
from ..preparation.grids import PLANES
from ..preparation.plan import Plan


class PlannedInferer(Inferer):
    """(B, 1, H, W, D) to logits: whole slices in one plane or three, or overlapping patches for a 3D network.

    A TorchScript network must hold the weights in `weights_file`, since MONAI Deploy prefers a `model.ts` of any age.
    """

    def __init__(self, plan: Plan, weights_file: str | None = None) -> None:
        self.weights_file = weights_file
        self.three_planes = plan.three_planes
        self.window = plan.patch if plan.spatial_dims == 3 else None

    @torch.no_grad()
    def __call__(self, inputs: Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self.weights_file and isinstance(network, torch.jit.ScriptModule):
            _require_current(network.state_dict(), self.weights_file)
        # Without its metadata, which MONAI would copy at every layer.
        volume = convert_to_tensor(inputs, track_meta=False)
        if self.three_planes:
            total = network(volume)
            for axes in PLANES[1:]:
                total += _in_plane(volume, network, axes)
            return total.div_(len(PLANES))
        if self.window is None:
            return network(volume)
        return sliding_window_inference(volume, self.window, 2, network, overlap=0.25, mode="gaussian")


def _in_plane(volume: Tensor, network: Callable[..., Any], axes: list[int]) -> Tensor:
    spatial = [2 + axis for axis in axes]
    return network(volume.movedim(spatial, [2, 3, 4])).movedim([2, 3, 4], spatial)


def _require_current(exported: dict[str, Tensor], weights_file: str) -> None:
    weights = torch.load(weights_file, map_location="cpu", weights_only=True)
    if not all(key in exported and torch.equal(exported[key].cpu(), value) for key, value in weights.items()):
        raise Refusal(f"{weights_file}: the TorchScript model holds other weights. Export it again, or delete it.")
