import pytest
import torch
from torch.nn import functional

from scripts.adaptation import pairwise
from scripts.adaptation.ccpa import PrototypeAligner
from tests.adaptation import plain
from tests.adaptation.helpers import CHANNELS, CLASSES, assert_same_value_and_gradients, perturbed


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


@pytest.mark.parametrize("scratch", [1, 3 * 7 * 19, pairwise.SCRATCH_ELEMENTS], ids=["by row", "by 3 rows", "whole"])
def test_distances_match_the_full_tensor_with_ties_and_weights_of_any_sign(monkeypatch, scratch):
    monkeypatch.setattr(pairwise, "SCRATCH_ELEMENTS", scratch)
    nodes, weights = random(2, 7, 19).relu(), random(19, seed=1)
    nodes[:, 3], weights[0] = nodes[:, 5], 0
    inputs = [nodes.requires_grad_(), weights.requires_grad_()]
    probe = random(2, 7, 7, seed=2)
    expected = (nodes[:, :, None] - nodes[:, None]).abs() @ weights
    assert_same_value_and_gradients(
        (pairwise.weighted_l1_distances(nodes, weights) * probe).sum(), (expected * probe).sum(), inputs
    )


def test_attention_matches_equation_5():
    graph = perturbed(PrototypeAligner(CHANNELS, CLASSES)).graph
    nodes = random(1, 12, CHANNELS) * torch.tensor([0.1, 2, 0.1, 2, 0.1])
    scores = pairwise.weighted_l1_distances(nodes.requires_grad_(), graph.attention_weights)
    assert scores.min() < 0 < scores.max()
    probe = random(12, 12, seed=1)
    actual, expected = graph.adjacency(nodes)[0], plain.adjacency(nodes[0], graph.attention_weights)
    assert_same_value_and_gradients((actual * probe).sum(), (expected * probe).sum(), [nodes, graph.attention_weights])


@pytest.mark.parametrize("output", [0, 1], ids=["Eq. 6", "Eq. 7"])
def test_convolution_matches_equations_6_and_7(output):
    graph = perturbed(PrototypeAligner(CHANNELS, CLASSES)).graph
    inputs = [random(1, 6, CHANNELS).requires_grad_(), random(1, 6, CLASSES, seed=1).requires_grad_()]
    adjacency = plain.adjacency(inputs[0][0], graph.attention_weights)
    weights = (graph.feature_weights, graph.class_weights)[output]
    expected = torch.stack(plain.convolve(adjacency, inputs[output][0], weights))
    probe = random(*expected.shape, seed=2)
    assert_same_value_and_gradients(
        (graph(*inputs)[output] * probe).sum(), (expected * probe).sum(), [*inputs, *graph.parameters()]
    )


@pytest.mark.parametrize("side", [12, 32])
@pytest.mark.parametrize("channels", [16, 64, 512])
def test_a_class_on_3_percent_of_the_pixels_keeps_its_own_prototype(channels, side):
    """Features as a network gives them: a mean for each class, noise half as large, batch norm and ReLU."""
    count = side * side
    classes = (torch.arange(count) >= 0.7 * count).long()
    classes[: round(0.03 * count)] = 2
    raw = random(CLASSES, channels)[classes] + 0.5 * random(count, channels, seed=1)
    features = functional.batch_norm(raw, None, None, training=True).relu().float()
    means = torch.stack([features[classes == c].mean(0) for c in range(CLASSES)])

    graph = PrototypeAligner(channels, CLASSES).graph
    smoothed, confidence = graph(features[None], functional.one_hot(classes).float()[None])
    prototype = confidence[0, :, 2] @ smoothed[0] / confidence[0, :, 2].sum()
    *to_others, to_own = (means - prototype).norm(dim=1)
    assert to_own < 0.1 * min(to_others)
