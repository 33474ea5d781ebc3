"""Seeded inputs for the objectives, and a comparison of values and gradients."""

import torch

from scripts.adaptation.objective import Prediction

CHANNELS, CLASSES = 5, 3
SIZES = [(8, 4), (4, 4, 2)]


def prediction(seed, size=(8, 4), batch=2, dtype=torch.float64):
    """Random logits and classes of this size, and non-negative features of half of it."""
    generator = torch.Generator().manual_seed(seed)
    logits = 2 * torch.randn(batch, CLASSES, *size, generator=generator, dtype=dtype)
    features = torch.randn(batch, CHANNELS, *(side // 2 for side in size), generator=generator, dtype=dtype).relu()
    classes = torch.randint(CLASSES, (batch, *size), generator=generator)
    return Prediction(logits.requires_grad_(), features.requires_grad_(), classes)


def perturbed(aligner):
    """The aligner in float64 with generic weights: w of both signs, and W_F and W_M away from the identity."""
    generator = torch.Generator().manual_seed(0)
    graph = aligner.double().graph
    with torch.no_grad():
        graph.attention_weights.copy_(torch.tensor([-9.0, 1.5, -4.0, 0.7, -6.0]))
        for weights in graph.feature_weights, graph.class_weights:
            weights += 0.2 * torch.randn(weights.shape, generator=generator)
    return aligner


def leaves(objective, *predictions):
    return [tensor for each in predictions for tensor in each[:2]] + list(objective.parameters())


def gradients(loss, inputs):
    return torch.autograd.grad(loss, inputs, materialize_grads=True)


def assert_same_value_and_gradients(actual, expected, inputs):
    torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-11)
    wanted = gradients(expected, inputs)
    assert any(gradient.any() for gradient in wanted)
    torch.testing.assert_close(gradients(actual, inputs), wanted, rtol=1e-8, atol=1e-10)
