"""A step's kernels, recorded once as a CUDA graph and then launched all at once, without waiting for Python."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_CALLS = 3
"""Before the recording, in which cuDNN chooses its kernels and the libraries set themselves up."""


class Replayed:
    """Calls `work`, and soon only replays its kernels on new inputs.

    `work` must launch the same kernels on every call: it may not read a tensor's value, draw random numbers on the
    host, or use a Python number that changes.
    """

    def __init__(self, work: Callable[..., Tensor], device: torch.device) -> None:
        self.work, self.device, self.calls = work, device, 0
        self.stream, self.graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()

    def __call__(self, *inputs: Tensor) -> Tensor:
        with torch.cuda.device(self.device):  # only the current GPU's kernels are recorded
            return self._run(*inputs)

    def _run(self, *inputs: Tensor) -> Tensor:
        self.calls += 1
        if self.calls <= WARM_UP_CALLS:
            return self._warm_up(*inputs)
        if self.calls == WARM_UP_CALLS + 1:
            self.inputs = [each.clone() for each in inputs]
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.output = self.work(*self.inputs)
        for recorded, new in zip(self.inputs, inputs, strict=True):
            recorded.copy_(new)
        self.graph.replay()
        return self.output.clone()

    def _warm_up(self, *inputs: Tensor) -> Tensor:
        """On the stream that will be recorded, which cannot be the default one."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            output = self.work(*inputs)
        torch.cuda.current_stream().wait_stream(self.stream)
        return output
