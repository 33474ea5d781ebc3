"""The shipped network on one volume of 256 x 256 x 10, in each way of running it on a CPU.

python -m tests.benchmarks.bench_runtimes
"""

import statistics
import tempfile
import time
from copy import deepcopy
from itertools import pairwise
from pathlib import Path

import torch

from scripts.inference.pipeline import load_pipeline
from tests.running import ROOT, protoalign


def contiguous(network):
    network = deepcopy(network)
    network.segmenter.conv1.register_forward_pre_hook(lambda _, given: given[0].contiguous())
    return network


def folded(network):
    """Freezing folds each batch norm into its convolution."""
    return torch.jit.freeze(torch.jit.script(network))


def bfloat16(network):
    return torch.autocast("cpu", torch.bfloat16)(network.forward)


def onnx_runtime(file):
    import onnxruntime

    session = onnxruntime.InferenceSession(file)
    return lambda image: session.run(None, {"image": image.numpy()})


def main():
    network, volume = load_pipeline(ROOT, device="cpu").network, torch.rand(1, 1, 256, 256, 10)
    with tempfile.TemporaryDirectory() as folder:
        protoalign("export", format="onnx", output_dir=folder)
        ways = {
            "channels-last (the default)": lambda: network,
            "contiguous": lambda: contiguous(network),
            "folded batch norm": lambda: folded(network),
            "bfloat16": lambda: bfloat16(network),
            "ONNX Runtime, once exported": lambda: onnx_runtime(next(Path(folder).glob("*.onnx"))),
        }
        for name, set_up in ways.items():
            times = [time.perf_counter()]
            run = set_up()
            for _ in range(9):
                with torch.no_grad():
                    run(volume)
                times.append(time.perf_counter())
            each = statistics.median(b - a for a, b in pairwise(times[3:]))
            print(f"{name:<30}{each:6.3f} s a volume, {times[3] - times[0] - 3 * each:5.2f} s to set up")


if __name__ == "__main__":
    main()
