"""The EMA teacher's labels for the target, made on whole volumes so that they can be post-processed."""

import json
import math
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from torch import Tensor, nn
from tqdm import tqdm

from ..adaptation.objective import UNLABELLED
from ..datasets.prepared import PreparedCases, Volume, landmarks_of, save_slices_first
from ..files import write_json
from ..inference.postprocessing import keep_main_components
from ..inference.predictor import Predictor
from ..inference.reliability import class_volumes, implausible
from ..inference.scouting import predict_scouted
from ..inference.top_classes import TopClasses
from ..inference.tta import augmentations, surroundings
from ..preparation.boxes import class_boxes
from ..scans.scan import Array
from .crf import snap_to_edges
from .heap import heap_kept_small
from .ranks import first_rank_first
from .teacher import weights_of

FAR_MM = 15
LEAST_SCANS, LEAST_VOXELS = 10, 2**25
"""A round labels about this much of the target at least, however short it is."""


class Round(NamedTuple):
    """Its `number`, from 0, among the `total` rounds that draw the target, and how many target `patches` it draws."""

    number: int
    total: int
    patches: int


class PseudoLabels:
    """Keeps the labels on disk. A checkpoint holds the weights that made them, from which they are made again.

    Args:
        smoothing_mm: the deviation of a Gaussian across slices, which a 2D network does not see far along.
        edge_pull: how strongly borders are drawn to the image's edges; 0 leaves them.
        least_confidence: a voxel whose class is less likely than this is left unlabelled.
        mine_hard_negatives: also cut patches where the teacher found structures that the post-processing removed.
    """

    def __init__(
        self,
        target: PreparedCases,
        predictor: Predictor,
        folder: Path,
        smoothing_mm: float,
        edge_pull: float,
        least_confidence: float,
        mine_hard_negatives: bool,
    ) -> None:
        self.target, self.predictor, self.folder = target, predictor, folder
        self.smoothing_mm, self.edge_pull, self.least_confidence = smoothing_mm, edge_pull, least_confidence
        self.mine_hard_negatives = mine_hard_negatives
        self._weights: dict[str, Tensor] = {}
        self._volumes: list[Volume] = []

    def renew(self, teacher: nn.Module) -> None:
        self.load_state_dict({"weights": weights_of(teacher)})

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self._weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._weights, self._volumes = state["weights"], []

    def volumes(self, snap: bool, current: Round) -> list[Volume]:
        """Of the round's volumes, those whose structures all have a plausible size; all of them, if under half do."""
        if not self._volumes:
            with first_rank_first() as writes:
                self._volumes = self._make(self._turn(current), writes, self.edge_pull if snap else 0)
        return self._volumes

    def _turn(self, current: Round) -> list[Volume]:
        """A target with more voxels than a round's patches can show is split into groups. Each gets a round or more."""
        plan, volumes = self.predictor.plan, self.target.volumes
        shown = max(current.patches * math.prod(plan.patch[: plan.spatial_dims]), LEAST_VOXELS)
        voxels = sum(math.prod(volume.shape) for volume in volumes)
        groups = max(1, min(round(voxels / shown), len(volumes) // LEAST_SCANS, current.total))
        return volumes[current.number % groups :: groups]

    @heap_kept_small()
    def _make(self, volumes: list[Volume], writes: bool, edge_pull: float) -> list[Volume]:
        plan = self.predictor.plan
        network: Any = deepcopy(self.predictor.network)
        network.load_state_dict(self._weights)
        labeller = replace(self.predictor, network=network)
        labelled, plausible = [], []
        for index, volume in enumerate(tqdm(volumes, "Pseudo-labels", leave=False, disable=None)):
            file, landmarks_file = self.folder / f"{index}.raw", self.folder / f"{index}.json"
            if writes:
                classes, landmarks = self._label(labeller, volume, edge_pull)
                save_slices_first(file, classes)
                write_json(landmarks_file, [points.tolist() for points in landmarks])
            landmarks = [np.array(points) for points in json.loads(landmarks_file.read_bytes())]
            labelled.append(replace(volume, classes_file=file, landmarks=landmarks))
            if not implausible(class_volumes(labelled[-1].classes(), volume.voxel_ml, plan), plan):
                plausible.append(labelled[-1])
        return plausible if 2 * len(plausible) >= len(labelled) else labelled

    def _label(self, labeller: Predictor, volume: Volume, edge_pull: float) -> tuple[Array, list[Array]]:
        """Classes (H, W, D), and the landmarks around which to cut patches."""
        plan, image = labeller.plan, volume.image()
        top, raw_classes = predict_scouted(labeller, image, volume.voxel_ml)
        classes, unsure = top.classes, top.below(self.least_confidence)
        if box := surroundings(classes, plan):
            refined = self._refined(labeller, top[box], image[box].to(labeller.device), volume, edge_pull).max(dim=0)
            classes[box], unsure[box] = refined.indices.cpu(), (refined.values < self.least_confidence).cpu()
        hard_negatives = []
        if self.mine_hard_negatives:
            hard_negatives = landmarks_of(far_false_positives(raw_classes, classes, volume.spacing[2]), 2)
        classes[unsure | maybe_missed(classes)] = UNLABELLED
        return classes, landmarks_of(classes, plan.num_classes) + hard_negatives

    def _refined(self, labeller: Predictor, top: TopClasses, image: Tensor, volume: Volume, edge_pull: float) -> Tensor:
        """Probabilities (C, H, W, D), on the image's device: after TTA, smoothing across slices, and the CRF."""
        plan = labeller.plan
        if not plan.three_planes:  # those are an average of three views already
            total = top.dense(image.device)
            for predict in augmentations(labeller.logits, plan):
                total += predict(image).softmax(0)
            top = keep_main_components(TopClasses.of(total.log()), plan, volume.voxel_ml)
        if (deviation := self.smoothing_mm / volume.spacing[2]) >= 0.5:
            kernel = gaussian_filter1d(np.eye(image.shape[2], dtype=np.float32), deviation, mode="nearest")
            smoothed = top.dense(image.device) @ torch.from_numpy(kernel).to(image.device)
            top = keep_main_components(TopClasses.of(smoothed.log()), plan, volume.voxel_ml)
        probabilities = top.dense(image.device)
        return snap_to_edges(probabilities, image, edge_pull) if edge_pull else probabilities


def far_false_positives(raw_classes: Array, classes: Array, slice_mm: float) -> Array:
    """What the post-processing removed from slices well away from every structure.

    They may show a part of the body that the source does not, which no patch around a structure reaches.
    """
    near = maximum_filter1d(classes.any(axis=(0, 1)), 2 * math.ceil(FAR_MM / slice_mm) + 1)
    return (raw_classes > 0) & ~near


def maybe_missed(classes: Array) -> Array:
    """Where a structure would be, in a slice that lacks it beside one that has it.

    Whether it ends there or the teacher missed it, only the source's labels can teach.
    """
    doubtful = np.zeros(classes.shape, bool)
    for index, (rows, columns, _) in class_boxes(classes).items():
        mask = classes[rows, columns] == index
        lacking = ~mask.any(axis=(0, 1))
        doubtful[rows, columns, 1:] |= mask[..., :-1] & lacking[1:]
        doubtful[rows, columns, :-1] |= mask[..., 1:] & lacking[:-1]
    return doubtful & (classes == 0)
