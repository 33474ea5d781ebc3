"""The batch of a step, which depends on nothing but the seed, the rank and the step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..augmentation.cutmix import cutmix
from ..augmentation.elastic import RandomLabelGuidedElastic
from ..augmentation.pool import VoxelPool, resident_pool
from ..augmentation.sampling import PatchSampler
from ..augmentation.stock import StockTransform, as_randomisation
from ..datasets.prepared import Volume
from ..errors import Refusal
from .stages import Stage


class Batch(NamedTuple):
    """The labelled patches first, then the unlabelled target's.

    Attributes:
        images, classes: (B, D, H, W). The target's classes are pseudo-labels.
        undrawn: (labelled patches, C), a mask of the classes that were not drawn in each one's scan.
    """

    images: Tensor
    classes: Tensor
    undrawn: Tensor


class Batches:
    """
    Args:
        source_transforms, target_transforms: the contrast randomisation of each kind of scan.
        source_easing: scales its probabilities for labelled patches in an eased stage. The target's patches then bring
            the other contrast themselves, and labels are better spent on exact borders.
    """

    def __init__(
        self,
        sampler: PatchSampler,
        size: int,
        elastic: RandomLabelGuidedElastic,
        source_transforms: Sequence[Any],
        target_transforms: Sequence[Any],
        source_easing: float,
        randomise_shapes: bool,
        randomise_contrast: bool,
    ) -> None:
        self.sampler, self.size, self.easing = sampler, size, source_easing
        self.elastic = elastic if randomise_shapes else None
        transforms = {"source": source_transforms, "labelled": target_transforms, "target": target_transforms}
        self.contrast = {
            role: list(map(as_randomisation, each)) if randomise_contrast else [] for role, each in transforms.items()
        }
        self._pools: dict[str, tuple[Sequence[Volume], VoxelPool | None]] = {}

    def counts(self, stage: Stage) -> dict[str, int]:
        """The patches of each role that the stage draws."""
        shares = np.cumsum(list(stage.draws.values()))
        counts = np.diff(np.ceil(self.size * shares / shares[-1]), prepend=0).astype(int)
        if not counts.all():
            raise Refusal(f"A batch of {self.size} has no room for all that '{stage.name}' draws. Raise --batch_size.")
        return dict(zip(stage.draws, counts.tolist(), strict=True))

    def cut(
        self, stage: Stage, volumes: Mapping[str, Sequence[Volume]], seed: Sequence[int], device: torch.device
    ) -> Batch:
        """Patches from the `volumes` of each role. It seeds torch for the rest of the step."""
        random = np.random.default_rng(seed)
        torch.manual_seed(int(random.integers(2**63)))
        patches, labelled = [], []
        for role, count in self.counts(stage).items():
            chosen = random.integers(len(volumes[role]), size=count)
            resident = self._resident(role, volumes[role], device)
            patches.append(self.sampler(volumes[role], chosen, random, device, resident))
            if role != "target":
                labelled += [volumes[role][index] for index in chosen.tolist()]
        undrawn = np.zeros((len(labelled), self.sampler.plan.num_classes), bool)
        for row, volume in zip(undrawn, labelled, strict=True):
            row[list(volume.undrawn_classes)] = True
        images, classes = map(torch.cat, zip(*patches, strict=True))
        return Batch(images, classes, torch.from_numpy(undrawn).to(device, non_blocking=True))

    def augment(self, stage: Stage, batch: Batch) -> None:
        """In place. All chance is drawn on the device, so a CUDA graph can replay it."""
        if self.elastic:
            self.elastic(batch.images, batch.classes)
        counts = self.counts(stage)
        images, classes = (maps.split(list(counts.values())) for maps in (batch.images, batch.classes))
        for index, role in enumerate(counts):
            contrast = self.contrast[role]
            if role != "target" and (stage.eased or "target" in stage.draws):
                contrast = [replace(each, prob=self.easing * each.prob) for each in contrast]
            for transform in contrast:
                transform(images[index], classes[index])
        if stage.cutmix and 0 < len(batch.undrawn) < self.size:
            # The background of a patch with undrawn classes may hold them, so it must not be pasted as background.
            cutmix(batch.images, batch.classes, ~batch.undrawn.any(1), stage.cutmix)

    @property
    def draws_on_host(self) -> bool:
        return any(isinstance(each, StockTransform) for transforms in self.contrast.values() for each in transforms)

    def _resident(self, role: str, volumes: Sequence[Volume], device: torch.device) -> VoxelPool | None:
        """Made again when the role has other volumes, as the target has with each round's pseudo-labels."""
        if role not in self._pools or self._pools[role][0] is not volumes:
            self._pools[role] = volumes, resident_pool(volumes, device)
        return self._pools[role][1]
