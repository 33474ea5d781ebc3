"""Whole processes, timed, with their peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PROTOALIGN = (sys.executable, "-m", "scripts.cli")


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:7.2f} s {self.megabytes:6.0f} MB"


def cost_of(*words, status=0, env=None, cwd=ROOT, **options):
    """Memory is the largest of the process and its children, from Linux's own count."""
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    command = [*map(str, words), *(f"--{key}={value}" for key, value in options.items())]
    with subprocess.Popen(command, cwd=cwd, env=os.environ | (env or {}), **quiet) as process:
        errors = process.stderr.read()
        _, ended, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ended) != status:
        raise RuntimeError(errors.decode()[-3000:])
    return Cost(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6)


def probe(kind, checkout, scratch, *words, env=None, **options):
    """Train with a checkout under `probe.py`. Gives what that wrote, the process's cost, and the run's folder."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    script, result, run = Path(__file__).with_name("probe.py"), folder / "result.json", folder / "run"
    cost = cost_of(sys.executable, script, kind, result, *words, cwd=checkout, env=env, output_dir=run, **options)
    return json.loads(result.read_bytes()), cost, run
