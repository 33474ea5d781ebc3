"""CCPA's forward and backward pass against the equations written plainly.

    python -m tests.benchmarks.bench_ccpa [--device cuda] [--side 32] [--channels 512]

One source and one target image, each a graph of side² nodes. Each version runs in a process of its own, and its memory
is the rise of that process's peak. At the default size the plain version needs about 13 GB.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import torch
from torch.nn import functional

from scripts.adaptation.ccpa import PrototypeAligner
from scripts.adaptation.objective import Prediction
from tests.adaptation import plain

CLASSES = 5


def plain_ccpa(aligner, source, target):
    """Eq. 5-12, a tensor expression each."""
    graph, domains = aligner.graph, []
    for logits, features, _ in source, target:
        h, m = features[0].flatten(1).T.contiguous(), logits[0].flatten(1).T.softmax(1)
        a = functional.leaky_relu((h[:, None] - h[None]).abs() @ graph.attention_weights, 0.2).softmax(1)
        f_tilde, m_tilde = (a @ h @ graph.feature_weights).relu(), (a @ m @ graph.class_weights).relu()
        domains.append(((m_tilde / m_tilde.sum(0)).T @ f_tilde, -(m * m.log()).mean(0).detach()))
    return plain.alignment(*domains, range(CLASSES), aligner.margin)


def our_ccpa(aligner, source, target):
    return aligner(source, target, 0.0)


def step(version, side, channels, device):
    """The seconds of one forward and backward pass, its loss, and the gradient of the target's features."""
    torch.manual_seed(0)
    aligner = PrototypeAligner(channels, CLASSES, side).to(device)
    source, target = (
        Prediction(
            torch.randn(1, CLASSES, side, side, device=device, requires_grad=True),
            torch.randn(1, channels, side, side, device=device).relu().requires_grad_(),
            torch.arange(side * side, device=device).view(1, side, side) % CLASSES,
        )
        for _ in range(2)
    )
    torch.get_device_module(device).synchronize()
    start = time.perf_counter()
    loss = version(aligner, source, target)
    loss.backward()
    torch.get_device_module(device).synchronize()
    return time.perf_counter() - start, loss.item(), target.features.grad.cpu().numpy()


def peak_megabytes(device):
    if device == "cuda":
        return torch.cuda.max_memory_allocated() / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def measure(version, side, channels, device):
    """The median of as many steps as fit in two seconds, after a small one that loads the kernels."""
    step(version, 4, 16, device)
    before, times = peak_megabytes(device), []
    while sum(times) < 2:
        seconds, *results = step(version, side, channels, device)
        times.append(seconds)
    return statistics.median(times), peak_megabytes(device) - before, results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--side", type=int, default=32)
    parser.add_argument("--channels", type=int, default=512)
    options = parser.parse_args()

    print(f"N = {options.side**2}, d = {options.channels}, {options.device}, {torch.get_num_threads()} thread(s)")
    rows = []
    for version in our_ccpa, plain_ccpa:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows.append(process.submit(measure, version, options.side, options.channels, options.device).result())
        print(f"{version.__name__:<12}{rows[-1][0]:9.3f} s{rows[-1][1]:9.0f} MB", flush=True)
    (our_time, our_memory, ours), (plain_time, plain_memory, plains) = rows
    print(f"{plain_time / our_time:.1f}× faster, in 1/{plain_memory / our_memory:.0f} of the memory.")
    print("The targets, at N = 1024 and d = 512, are 25× and 1/50.")
    torch.testing.assert_close(ours, plains, rtol=1e-3, atol=1e-6)
    print("The losses and gradients agree.")


if __name__ == "__main__":
    main()
