"""Every command as a whole process on one thread, and how time and memory grow with ten times the cases.

python -m tests.benchmarks.bench_commands
"""

import sys
import tempfile
from pathlib import Path

from tests.benchmarks.processes import PROTOALIGN, cost_of

FROM_PYTHON = """
import pathlib, sys, scripts
model = scripts.load(sys.argv[1])
for scan in pathlib.Path(sys.argv[2]).iterdir():
    model.segment(scan)
"""


def show(title, *words, **options):
    print(f"  {title:<24}", cost_of(*words, env={"OMP_NUM_THREADS": "1"}, **options), flush=True)


def time_commands(cases, scratch):
    source, target, run, out = (scratch / name for name in ("mr", "ct", "run", "out"))
    scans, sides, short = (
        target / "imagesTr",
        {"source_dir": source, "target_dir": target},
        {"budget": "demo", "epochs": 2},
    )
    show("phantom", *PROTOALIGN, "phantom", seed=5, train_cases=cases, test_cases=cases // 6, output_dir=scratch)
    show("check", *PROTOALIGN, "check", **sides)
    show("train, 200 steps", *PROTOALIGN, "train", output_dir=run, **sides, **short)
    show("adapt, 200 steps", *PROTOALIGN, "adapt", target_dir=target, bundle=run, output_dir=scratch / "next", **short)
    show("segment", *PROTOALIGN, "segment", scans, bundle=run, output_dir=out)
    show("Model.segment", sys.executable, "-c", FROM_PYTHON, run, scans)
    config = {"config_file": run / "bundle/configs/inference.yaml", "bundle_root": run / "bundle"}
    inference = (sys.executable, "-m", "monai.bundle", "run", "inference")
    show("monai.bundle run", *inference, **config, dataset_dir=scans, output_dir=scratch / "again")
    show("measure", *PROTOALIGN, "measure", out)
    first, second = scratch / "first", scratch / "second"
    show("evaluate a sixth", *PROTOALIGN, "evaluate", target, bundle=run, output_dir=first)
    show("evaluate --masks", *PROTOALIGN, "evaluate", target, masks=target / "labelsTs", output_dir=second)
    show("compare", *PROTOALIGN, "compare", first, second, output_dir=scratch / "compared")
    show("export", *PROTOALIGN, "export", bundle=run, output_dir=scratch / "exported")


def main():
    show("--help", *PROTOALIGN, "--help")
    show("a mistyped option", *PROTOALIGN, "train", "--epohcs=3", status=1)
    for cases in (6, 60):
        print(f"{cases} cases a side")
        with tempfile.TemporaryDirectory() as scratch:
            time_commands(cases, Path(scratch))


if __name__ == "__main__":
    main()
