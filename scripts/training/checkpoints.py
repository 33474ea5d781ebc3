"""One checkpoint an epoch, holding everything, so that a resumed run ends as an unbroken one would."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events

from ..errors import Refusal, is_out_of_memory
from ..files import atomic
from .ranks import rank
from .trainer import StagedTrainer

CHECKPOINT_FORMAT = 1


def save_tensors(content: Any, path: Path) -> None:
    # Through memory, since torch's own writer reports a full disk as an obscure RuntimeError.
    torch.save(content, buffer := io.BytesIO())
    with atomic(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


class Checkpoints:
    """Saves the trainer's parts after each epoch, and `also` those of its handlers that have a state."""

    def __init__(self, path: Path, also: Mapping[str, Any]) -> None:
        self.path, self.parts = path, dict(also)

    def attach(self, trainer: StagedTrainer) -> None:
        self.trainer = trainer
        for name in ("model", "teacher", "optimizer", "loss_scaler", "pseudo_labels"):
            self.parts[name] = getattr(trainer, name)
        if rank() == 0:
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _save(self, trainer: StagedTrainer) -> None:
        parts = {name: part.state_dict() for name, part in self.parts.items()}
        save_tensors({"format": CHECKPOINT_FORMAT, "epoch": trainer.state.epoch, **parts}, self.path)

    def resume(self) -> None:
        """Go on from the file, if it is there."""
        if not self.path.is_file():
            return
        try:
            saved = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise Refusal(f"{self.path}: the checkpoint is damaged. Delete it to start this run again.") from error
        if saved.get("format") != CHECKPOINT_FORMAT:
            raise Refusal(f"{self.path}: this version reads checkpoints of format {CHECKPOINT_FORMAT}. Upgrade it.")
        for name, part in self.parts.items():
            if saved[name]:  # the loss scaler has no state unless the last device used float16
                part.load_state_dict(saved[name])
        state = self.trainer.state
        state.epoch, state.iteration = saved["epoch"], saved["epoch"] * state.epoch_length
        if rank() == 0:
            print(f"Resuming after epoch {saved['epoch']}.")
