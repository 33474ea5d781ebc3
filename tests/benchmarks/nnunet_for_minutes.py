"""Run by nnU-Net's own Python: its 2D trainer with a batch of 4, its learning rate laid over a number of minutes."""

import json
import os
import sys
import time
from pathlib import Path

import torch
from nnunetv2.run.run_training import get_trainer_from_args

plans_file = Path(os.environ["nnUNet_preprocessed"], "Dataset001_Source", "nnUNetPlans.json")  # noqa: SIM112
plans = json.loads(plans_file.read_bytes())
plans["configurations"]["2d"]["batch_size"] = 4
plans_file.write_text(json.dumps(plans))

trainer = get_trainer_from_args("1", "2d", "all", device=torch.device("cpu"))
trainer.on_train_start()
trainer.network.train()
started, steps = time.monotonic(), 0
while (progress := (time.monotonic() - started) / (60 * float(sys.argv[1]))) < 1:
    trainer.lr_scheduler.step(progress * trainer.num_epochs)
    trainer.train_step(next(trainer.dataloader_train))
    steps += 1
trainer.on_train_end()
Path(trainer.output_folder, "steps").write_text(str(steps))
