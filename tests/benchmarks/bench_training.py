"""Whole default runs, against the first release: time, memory, Dice, and the share of pseudo-labels and validation.

    python -m tests.benchmarks.bench_training SOURCE TARGET [OPTION...]

The target needs a labelled test split. Options, such as `--epochs 10`, go to this checkout's `train` alone.
On a CPU the two versions run side by side, each on one thread; on a GPU, in turn.
"""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from tests.benchmarks.processes import ROOT, probe
from tests.benchmarks.release import check_out_release


def train(title, checkout, scratch, source, target, *words):
    sides = {"source_dir": Path(source).resolve(), "target_dir": Path(target).resolve()}
    rounds, cost, run = probe("rounds", checkout, scratch, *words, env={"OMP_NUM_THREADS": "1"}, **sides)
    dice = json.loads((run / "scores/target/scores.json").read_bytes())["mean_dice"]
    parts = ", ".join(f"{name} {seconds:.0f} s" for name, seconds in rounds.items())
    print(f"{title:<16}{cost}  Dice {dice:.1f}  {parts}: {sum(rounds.values()) / cost.seconds:.1%}", flush=True)


def main(source, target, *words):
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1 if torch.cuda.is_available() else 2) as pool:
        release = pool.submit(train, "the release", check_out_release(scratch), scratch, source, target)
        pool.submit(train, "this checkout", ROOT, scratch, source, target, *words).result()
        release.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
