import gc
import sys
from datetime import timedelta

import pytest
import torch
from torch import distributed, multiprocessing

from scripts.adaptation.ccpa import PrototypeAligner
from scripts.adaptation.objective import UNLABELLED, Prediction
from tests.adaptation import plain
from tests.adaptation.helpers import (
    CHANNELS,
    CLASSES,
    assert_same_value_and_gradients,
    gradients,
    leaves,
    perturbed,
    prediction,
)

OPTIONS = [{}, {"unit_length": True, "margin": 0.3}, {"detach_confidence": True}, {"use_classes": True}]


def aligner(**options):
    return perturbed(PrototypeAligner(CHANNELS, CLASSES, **options))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(
    ("size", "graph_size", "nodes"), [((8, 4), 32, (4, 2)), ((12, 4), 3, (3, 2)), ((8, 4, 2), 2, (2, 2, 1))]
)
def test_matches_equations_5_to_12(size, graph_size, nodes, options):
    ccpa = aligner(graph_size=graph_size, **options)
    source, target = prediction(0, size), prediction(1, size, batch=1)
    target.classes[:, 0] = UNLABELLED
    expected = plain.ccpa_loss(ccpa, source, target, nodes, range(CLASSES))
    assert_same_value_and_gradients(ccpa(source, target, 0.0), expected, leaves(ccpa, source, target))


def test_prototypes_and_weights_match_equations_8_and_9():
    ccpa, source = aligner(), prediction(0)
    (centres, weights), _ = ccpa.prototypes(source, prediction(1))
    expected = plain.prototypes(ccpa.graph, source.features, map(plain.softmax, source.logits), (4, 2))
    torch.testing.assert_close(centres, torch.stack(expected))
    torch.testing.assert_close(weights / source.classes.numel(), plain.entropy_weights(source.logits))
    assert not weights.requires_grad


@pytest.mark.parametrize("absent_from", ["source labels", "target argmax", "pseudo-labels"])
def test_a_class_absent_from_either_side_adds_nothing(absent_from):
    ccpa = aligner(use_classes=absent_from == "pseudo-labels")
    source, target = prediction(0), prediction(1)
    if absent_from == "target argmax":
        target.logits.detach()[:, 2] = target.logits.detach().amin(1) - 0.1
    else:
        (source if absent_from == "source labels" else target).classes.clamp_(max=1)
    expected = plain.ccpa_loss(ccpa, source, target, (4, 2), [0, 1])
    assert_same_value_and_gradients(ccpa(source, target, 0.0), expected, leaves(ccpa, source, target))


def test_with_no_class_in_common_the_loss_and_its_gradients_are_zero():
    ccpa, source, target = aligner(use_classes=True), prediction(0), prediction(1)
    source.classes.fill_(0)
    target.classes.fill_(1)
    loss = ccpa(source, target, 0.0)
    assert loss == 0
    assert not any(gradient.any() for gradient in gradients(loss, leaves(ccpa, source, target)))


def test_a_class_that_the_relu_silences_adds_nothing():
    ccpa = aligner()
    ccpa.graph.class_weights.detach()[:, 2] = -1
    for domain in ccpa.prototypes(prediction(0), prediction(1)):
        assert domain.weights.bool().tolist() == [True, True, False]


def test_the_targets_classes_are_read_only_on_request():
    source, target = prediction(0), prediction(1)
    unlabelled = target._replace(classes=None)
    assert aligner()(source, unlabelled, 0.0) == aligner()(source, target, 0.0)
    with pytest.raises(ValueError, match="use_classes"):
        aligner(use_classes=True)(source, unlabelled, 0.0)


def test_a_3d_graph_stays_small_at_the_default_size():
    ccpa, nodes = PrototypeAligner(CHANNELS, CLASSES), []
    ccpa.graph.register_forward_pre_hook(lambda _, inputs: nodes.append(inputs[0].shape[1]))
    volume = prediction(0, (64, 4, 4), dtype=torch.float32)
    ccpa(volume, volume, 0.0)
    assert nodes == [12 * 2 * 2] * 2


class Model(torch.nn.Module):
    """A segmenter's last layers and the aligner, as DDP wraps them."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.features = torch.nn.Conv2d(CHANNELS, CHANNELS, 1).double()
        self.logits = torch.nn.Conv2d(CLASSES, CLASSES, 1).double()
        self.aligner = aligner()

    def forward(self, images):
        both = prediction(0, batch=4), prediction(1, batch=4)
        both[0].classes[:2].clamp_(max=1)  # Only the second rank sees class 2.
        both = [Prediction(self.logits(m[images]), self.features(f[images]), y[images]) for m, f, y in both]
        return self.aligner(*both, 0.0)


def loss_and_gradients(model, images):
    loss = model(images)
    loss.backward()
    return [loss.detach(), *(parameter.grad for parameter in model.parameters())]


def run_rank(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", timedelta(seconds=120), world_size=2, rank=rank)
    model = torch.nn.parallel.DistributedDataParallel(Model())
    torch.save(loss_and_gradients(model, slice(2 * rank, 2 * rank + 2)), folder / f"{rank}.pt")
    # DDP keeps gloo's threads alive, and one that outlives the interpreter aborts the process.
    del model
    gc.collect()
    distributed.barrier()
    distributed.destroy_process_group()


def test_two_ranks_give_the_loss_and_gradients_of_the_joined_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    multiprocessing.spawn(run_rank, (tmp_path,), nprocs=2)
    expected = loss_and_gradients(Model(), slice(4))
    assert all(tensor.any() for tensor in expected)
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected, rtol=1e-9, atol=1e-12)
