"""The segmenter with its objectives, as the one module that the optimiser and DDP see."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ..adaptation.objective import Objective, Prediction
from ..adaptation.partial_labels import merge_into_background
from ..networks.volume import VolumeSegmenter
from .batches import Batch


class SegmenterWithObjectives(nn.Module):
    def __init__(self, network: VolumeSegmenter, objectives: Mapping[str, Objective], device: torch.device) -> None:
        super().__init__()
        self.network = network
        self.objectives = nn.ModuleDict(objectives)
        self.layout = torch.channels_last if network.by_slice else torch.channels_last_3d
        self.to(torch.device(device), memory_format=self.layout)  # type: ignore[call-overload]

    def forward(self, batch: Batch, progress: Mapping[str, Tensor], any_undrawn: bool) -> dict[str, Tensor]:
        """The loss of each objective named in `progress`. Both domains go forward as one batch."""
        images = batch.images if self.network.by_slice else batch.images[:, None]
        logits, features = self.network.segmenter(images.contiguous(memory_format=self.layout))
        logits, count = logits.float(), len(batch.undrawn)
        classes = batch.classes[:, batch.classes.shape[1] // 2] if self.network.by_slice else batch.classes
        labelled_logits = merge_into_background(logits[:count], batch.undrawn) if any_undrawn else logits[:count]
        source = Prediction(labelled_logits, features[:count], classes[:count])
        target = Prediction(logits[count:], features[count:], classes[count:]) if count < len(images) else None
        return {name: self.objectives[name](source, target, done) for name, done in progress.items()}
