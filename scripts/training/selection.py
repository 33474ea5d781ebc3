"""The choice of the final weights, by signals that need no target label."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import mul
from statistics import fmean
from typing import Any

import numpy as np
from monai.networks import eval_mode
from torch import nn

from ..datasets.prepared import PreparedCases, Volume
from ..inference.predictor import Predictor
from ..inference.reliability import class_volumes, implausible, overlaps
from ..inference.scouting import predict_scouted
from ..inference.tta import surroundings
from ..preparation.boxes import Box
from ..preparation.plan import UNLABELLED
from ..scans.scan import Array
from .heap import heap_kept_small
from .ranks import rank
from .teacher import weights_of
from .trainer import RoundEvents, StagedTrainer

MOST_VOLUMES = 8


class WeightSelection:
    """Judges the teacher after each round, and keeps the latest weights that have not collapsed.

    Args:
        validation: labelled source cases held out of training; without any, training cases stand in.
        tolerated_drops: how far each signal, from 0 to 1, may fall below its value before adaptation.
        has_parent: the run starts from a trained model, which is then what came before adaptation.
    """

    def __init__(
        self, validation: PreparedCases, predictor: Predictor, tolerated_drops: Mapping[str, float], has_parent: bool
    ) -> None:
        self.validation, self.predictor, self.tolerated_drops = validation, predictor, tolerated_drops
        self.has_parent = has_parent
        self.before: dict[str, Any] = {}
        self.chosen: dict[str, Any] = {}
        self.collapse = ""

    def attach(self, trainer: StagedTrainer) -> None:
        if rank() == 0:
            trainer.add_event_handler(RoundEvents.ROUND_COMPLETED, self._judge)
            if self.has_parent:
                trainer.add_event_handler(RoundEvents.WEIGHTS_LOADED, self._judge)

    def state_dict(self) -> dict[str, Any]:
        return {"before": self.before, "chosen": self.chosen, "collapse": self.collapse}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.before, self.chosen, self.collapse = state["before"], state["chosen"], state["collapse"]

    @property
    def adapted(self) -> bool:
        return not self.before or self.chosen["step"] > self.before["step"]

    def _judge(self, trainer: StagedTrainer) -> None:
        signals = self._measure(trainer)
        trainer.state.metrics.update(signals)
        candidate: dict[str, Any] = {
            "step": trainer.state.iteration,
            "signals": signals,
            "weights": weights_of(trainer.teacher.network),
        }
        if not trainer.state.iteration or (not self.has_parent and set(trainer.stage.draws) == {"source"}):
            self.before = candidate
        # A signal that has no value from before adaptation is held to the first that it had.
        candidate["first_signals"] = first = signals | self.chosen.get("first_signals", {})
        earlier = first | self.before.get("signals", {})
        drops = [
            f"{name} fell from {earlier[name]:.2f} to {signals[name]:.2f}"
            for name, tolerated in self.tolerated_drops.items()
            if name in signals and not signals[name] >= earlier[name] - tolerated
        ]
        if drops:
            kept = self.chosen["step"]
            self.collapse = f"Adaptation collapsed ({'; '.join(drops)}), so the weights of step {kept} were kept."
        else:
            self.chosen, self.collapse = candidate, ""

    @heap_kept_small()
    def _measure(self, trainer: StagedTrainer) -> dict[str, float]:
        teacher, datasets = trainer.teacher.network, trainer.datasets
        source = self.validation if self.validation.data else datasets.get("source")
        labelled = {"source_dice": source, "labelled_dice": datasets.get("labelled")}
        signals = {name: self._dice(teacher, cases.volumes) for name, cases in labelled.items() if cases}
        if "target" in trainer.drawn_roles:
            signals |= self._target_signals(teacher, trainer.model.network, datasets["target"].volumes)
            if not trainer.state.iteration:  # the student is still its teacher's copy
                del signals["agreement"]
        return signals

    def _dice(self, network: nn.Module, volumes: Sequence[Volume]) -> float:
        """On what was drawn of each volume."""
        scores = []
        for volume in some_of(volumes):
            truth, found = volume.classes(), self._classes(network, volume)
            found[(truth == UNLABELLED) | np.isin(found, volume.undrawn_classes)] = 0
            scores.append(fmean(overlaps(found, truth, self.predictor.plan)))
        return fmean(scores)

    def _target_signals(self, teacher: nn.Module, student: nn.Module, volumes: Sequence[Volume]) -> dict[str, float]:
        plan, agreement, plausibility = self.predictor.plan, [], []
        for volume in some_of(volumes):
            taught = self._classes(teacher, volume)
            learnt = self._classes(student, volume, surroundings(taught, plan))
            sizes = class_volumes(taught, volume.voxel_ml, plan)
            # Two networks that are both blind to a structure do not agree on it.
            seen = [bool(size or not each.volume_ml[0]) for size, each in zip(sizes, plan.structures, strict=True)]
            agreement.append(fmean(map(mul, overlaps(taught, learnt, plan), seen)))
            plausibility.append(1 - len(implausible(sizes, plan)) / len(plan.structures))
        return {"agreement": fmean(agreement), "plausibility": fmean(plausibility)}

    def _classes(self, network: nn.Module, volume: Volume, box: Box | None = None) -> Array:
        predictor = replace(self.predictor, network=network)
        with eval_mode(network):
            if box:
                return predictor.classes(volume.image(), volume.voxel_ml, box)
            return predict_scouted(predictor, volume.image(), volume.voxel_ml).top.classes


def some_of(volumes: Sequence[Volume], most: int = MOST_VOLUMES) -> Sequence[Volume]:
    """An even sample."""
    return volumes[:: max(1, math.ceil(len(volumes) / most))]
