"""Training steps on the default device, against the first release, on a small phantom.

    python -m tests.benchmarks.bench_step
    python -m tests.benchmarks.bench_step --busy 2   # on a CPU, beside busy processes

Other options, such as `--recipe paper`, go to `train`. Each line is printed as it is measured.
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import torch

from tests.benchmarks.processes import PROTOALIGN, ROOT, cost_of, probe
from tests.benchmarks.release import check_out_release

# Without the CRF, which would take minutes on the specks that a barely trained network finds.
FEW_STEPS = {"epochs": 1, "edge_pull": 0, "pretrained": "none"}
# The two versions would plan differently.
ON_CPU = {"steps_per_epoch": 60, "architecture": "resnet", "patch": "[96,96,3]"}
ON_GPU = {"steps_per_epoch": 100, "architecture": "resnet", "patch": "[256,256,3]"}


def print_steps(title, stages):
    for name, stage in stages.items():
        line = f"{title:<24}{name:<12}{1000 * stage['seconds']:8.1f} ms  loss {stage['loss']:.2f}"
        line += f"{stage['operations']:6} operations {stage['copies']:4}"
        if stage["waits"] is None:
            graph = f"; a CUDA graph would hold {stage['in_graph']} operations" if stage["in_graph"] else ""
            print(f"{line} arrays from the host{graph}", flush=True)
        else:
            busy = stage["gpu_seconds"] / stage["seconds"]
            print(f"{line} copies {stage['waits']:3} waits, GPU {busy:.0%} busy", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--busy", type=int, default=0)
    known, words = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        cost_of(*PROTOALIGN, "phantom", train_cases=2, test_cases=1, spacing=2, output_dir=scratch)
        options = FEW_STEPS | (ON_GPU if torch.cuda.is_available() else ON_CPU)
        options |= {"source_dir": Path(scratch, "mr"), "target_dir": Path(scratch, "ct")}
        rows = {"the release": (check_out_release(scratch), {}), "this checkout": (ROOT, {})}
        if known.busy:
            rows["one thread"] = ROOT, {"env": {"OMP_NUM_THREADS": "1"}}
        elif torch.cuda.is_available():
            rows["with --cuda_graph"] = ROOT, {"cuda_graph": True}
        else:
            rows["with resident volumes"] = ROOT, {"env": {"RESIDENT": "1"}}
        for _ in range(known.busy):
            stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        for title, (checkout, own) in rows.items():
            print_steps(title, probe("steps", checkout, scratch, *words, **options, **own)[0])


if __name__ == "__main__":
    main()
