"""The one trainer: every recipe is a list of stages for it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from ignite.engine import EventEnum, Events
from monai.engines import Trainer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..datasets.prepared import PreparedCases, Volume
from ..errors import Refusal
from ..inference.devices import autocast
from .batches import Batch, Batches
from .cuda_graph import Replayed
from .model import SegmenterWithObjectives
from .pseudo_labels import PseudoLabels, Round
from .ranks import first_rank_first, rank, world_size
from .stages import Schedule, stages_for
from .teacher import Teacher


class RoundEvents(EventEnum):
    # ignite tells events apart by this name alone, so it must be none of those in `Events`.
    ROUND_COMPLETED = "round_completed"
    WEIGHTS_LOADED = "weights_loaded"


class StagedTrainer(Trainer):
    """Runs `max_epochs` times `epoch_length` steps.

    `state.output` holds the weighted total (Eq. 13) as `loss`, and its terms as `objectives`, still on the device.
    That is one dict in a list, which is the form that MONAI's `from_engine` reads.

    Args:
        datasets: by role. Any may be empty.
        cuda_graph: replay each stage's augmentation, forward and backward pass as one CUDA graph.
    """

    def __init__(
        self,
        device: torch.device,
        max_epochs: int,
        epoch_length: int,
        stages: Sequence[Mapping[str, Any]],
        model: SegmenterWithObjectives,
        optimizer: torch.optim.Optimizer,
        teacher: Teacher,
        datasets: Mapping[str, PreparedCases],
        batches: Batches,
        pseudo_labels: PseudoLabels,
        precision: torch.dtype,
        seed: int,
        train_handlers: Sequence[Any],
        run_handlers: Sequence[Any],
        cuda_graph: bool = False,
    ) -> None:
        super().__init__(device, max_epochs, range(epoch_length), decollate=False)
        self.logger.setLevel(logging.CRITICAL)  # the engine would repeat the message of a refusal
        self.register_events(*RoundEvents)
        self.model, self.optimizer, self.teacher = model, optimizer, teacher
        self.batches, self.pseudo_labels, self.precision, self.seed = batches, pseudo_labels, precision, seed
        self.loss_scaler = torch.GradScaler(self.state.device.type, enabled=precision == torch.float16)
        self.datasets = {role: cases for role, cases in datasets.items() if cases.data}
        objectives: Any = dict(model.objectives.items())
        self.schedule = Schedule(stages_for(stages, self.datasets, objectives), max_epochs * epoch_length)
        for stage in self.schedule.stages:
            batches.counts(stage)  # refuses a batch that is too small, before any training
        self.stage, self.learning_rate = self.schedule.at(0)
        self._forward: nn.Module = model
        self._gradients: Callable[..., Tensor] | None = None
        self.cuda_graph = cuda_graph
        if cuda_graph:
            self._require_replayable()
        self._register_handlers([*train_handlers, *run_handlers])
        self.add_event_handler(Events.STARTED, self._start)

    def run(self) -> None:  # type: ignore[override]
        # Resumed after its last epoch, ignite would start again from the first.
        if self.state.epoch < self.state.max_epochs:
            super().run()
        self._forward = self.model  # DDP must be gone before its process group is
        self._gradients = None  # frees a CUDA graph's memory

    @property
    def drawn_roles(self) -> set[str]:
        return {role for stage in self.schedule.stages for role in stage.draws}

    def _require_replayable(self) -> None:
        if self.state.device.type != "cuda" or world_size() > 1:
            raise Refusal("--cuda_graph needs a run on one NVIDIA GPU.")
        if self.batches.draws_on_host:
            raise Refusal("--cuda_graph would repeat one draw of MONAI's random transforms. Leave it or them out.")

    def _start(self) -> None:
        """After the handlers, which may load weights."""
        with first_rank_first():
            for cases in self.datasets.values():
                cases.prepare()
        volumes = (volume for cases in self.datasets.values() for volume in cases.volumes)
        self._any_undrawn = any(volume.undrawn_classes for volume in volumes)
        if world_size() > 1:
            self._forward = DistributedDataParallel(self.model, find_unused_parameters=True)
        if self.state.iteration == 0:
            self.teacher.update(0)
            self.fire_event(RoundEvents.WEIGHTS_LOADED)

    def _volumes(self, step: int) -> dict[str, list[Volume]]:
        """Those of each role that the stage draws from, the target's with their pseudo-labels."""
        volumes = {role: self.datasets[role].volumes for role in self.stage.draws}
        if "target" in volumes:
            # Whatever the objectives, pseudo-labels say where to cut: source patches lie around the structures, and
            # aligning them with patches from anywhere would teach the network to find structures everywhere.
            if step in self.schedule.round_edges:
                self.pseudo_labels.renew(self.teacher.network)
            volumes["target"] = self.pseudo_labels.volumes(self.stage.snap_to_edges, self._round_at(step))
        return volumes

    def _round_at(self, step: int) -> Round:
        rounds = self.schedule.rounds_that_draw("target")
        number = next(number for number, steps in enumerate(rounds) if step in steps)
        patches = len(rounds[number]) * self.batches.counts(self.stage)["target"] * world_size()
        return Round(number, len(rounds), patches)

    def _iteration(self, engine: Any, batchdata: Any) -> Any:
        step, device = self.state.iteration - 1, self.state.device
        stage, self.learning_rate = self.schedule.at(step)
        if stage is not self.stage or self._gradients is None:
            self.stage = stage
            self._gradients = Replayed(self._backpropagate, device) if self.cuda_graph else self._backpropagate
        batch = self.batches.cut(stage, self._volumes(step), (self.seed, rank(), step), device)
        progress = torch.tensor([self.schedule.progress(name, step) for name in stage.weights])

        # Worth it for patches, which all have one shape, and not for whole scans.
        torch.backends.cudnn.benchmark = True
        total, *losses = self._gradients(progress.to(device, non_blocking=True), *batch)
        torch.backends.cudnn.benchmark = False
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate
        self.loss_scaler.step(self.optimizer)
        self.loss_scaler.update()
        self.teacher.update(step)

        if step + 1 in self.schedule.round_edges:
            self.fire_event(RoundEvents.ROUND_COMPLETED)
        return [{"loss": total, "objectives": dict(zip(stage.weights, losses, strict=True))}]

    def _backpropagate(self, progress: Tensor, *patches: Tensor) -> Tensor:
        """From a batch as it was cut to the gradients. Gives the total loss, and then each objective's."""
        batch, weights = Batch(*patches), self.stage.weights
        self.batches.augment(self.stage, batch)
        with autocast(self.state.device, self.precision):
            losses = self._forward(batch, dict(zip(weights, progress, strict=True)), self._any_undrawn)
        total = torch.stack([weight * losses[name] for name, weight in weights.items()]).sum()
        self.optimizer.zero_grad()
        self.loss_scaler.scale(total).backward()
        return torch.stack([total, *losses.values()]).detach()
