"""`--cuda_graph` on a CPU, with a stand-in for CUDA's recorder.

It finds values that are read back, shapes that depend on them, and Python numbers that change from step to step.
It cannot find a tensor on the wrong device.
"""

import csv
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch
from monai.transforms import RandGaussianNoise
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from scripts.errors import Refusal
from scripts.phantom import write_phantom
from scripts.training.batches import Batches
from scripts.training.trainer import StagedTrainer
from tests.running import TINY, both_sides, protoalign

aten = torch.ops.aten
NEEDS_THE_HOST = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Graph(TorchDispatchMode):
    """Replays each operation on the very tensors and Python numbers that it was recorded with."""

    def __init__(self):
        super().__init__()
        self.operations, self.replays = [], 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation is not aten.lift_fresh.default, "a copy from the host cannot be recorded"
        assert not NEEDS_THE_HOST & set(operation.tags), f"{operation} would wait for the GPU"
        result = operation(*args, **kwargs)
        if not operation.is_view and operation.namespace == "aten" and torch.Tag.inplace_view not in operation.tags:
            self.operations.append((operation, args, kwargs, result))
        return result

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        # Unlike CUDA's, this recording has done the work once already.
        for operation, args, kwargs, recorded in self.operations if self.replays > 1 else ():
            for old, new in zip(tree_leaves(recorded), tree_leaves(operation(*args, **kwargs)), strict=True):
                if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


@pytest.fixture
def graphs(monkeypatch):
    recorded = []

    @contextmanager
    def record(graph, stream):
        recorded.append(graph)
        with graph:
            yield

    stand_ins = {"CUDAGraph": Graph, "graph": record, "Stream": Mock(), "current_stream": Mock()}
    stand_ins |= {"stream": nullcontext, "device": nullcontext}
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(StagedTrainer, "_require_replayable", lambda self: None)
    return recorded


def losses(run):
    with (run / "history.csv").open() as table:
        return [float(row[key] or 0) for row in csv.DictReader(table) for key in row if key.startswith("loss/")]


@pytest.mark.parametrize("labelled", [False, True])
def test_replayed_steps_train_as_plain_ones_do(graphs, phantom, tmp_path, labelled):
    options = both_sides(phantom) | TINY | {"epochs": 10, "edge_pull": 0, "cdd_weight": 1, "precision": "float32"}
    options |= {"stages#1#rounds": 2, "stages#3#rounds": 1}
    if labelled:
        write_phantom(tmp_path, seed=8, train_cases=1, test_cases=1, spacing=5)
        options |= {"labelled_dir": tmp_path / "ct"}
    for cuda_graph in (False, True):
        protoalign("train", output_dir=tmp_path / str(cuda_graph), cuda_graph=cuda_graph, **options)
    assert [graph.replays > 2 for graph in graphs] == [True] * (3 if labelled else 2)
    assert losses(tmp_path / "True") == pytest.approx(losses(tmp_path / "False"), rel=1e-5)


def test_it_is_refused_without_a_gpu(phantom, tmp_path):
    with pytest.raises(Refusal, match="needs a run on one NVIDIA GPU"):
        protoalign("train", output_dir=tmp_path, cuda_graph=True, device="cpu", **both_sides(phantom), **TINY)


def test_it_is_refused_with_transforms_that_draw_on_the_host():
    batches = Batches(None, 4, None, [RandGaussianNoise()], [], 1, False, True)
    trainer = Mock(batches=batches, state=Mock(device=torch.device("cuda")))
    with pytest.raises(Refusal, match="MONAI's random transforms"):
        StagedTrainer._require_replayable(trainer)
