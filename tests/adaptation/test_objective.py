"""What the trainer relies on in every objective."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from scripts.adaptation.ccpa import PrototypeAligner
from scripts.adaptation.cdd import ConditionalDomainDiscriminator
from scripts.adaptation.hybrid_loss import HybridLoss
from scripts.adaptation.objective import UNLABELLED, Prediction
from scripts.adaptation.self_training import SelfTraining
from tests.adaptation.helpers import CHANNELS, CLASSES, SIZES, gradients, leaves, prediction

BUILDERS = {
    "hybrid": lambda dims: HybridLoss(),
    "self-training": lambda dims: SelfTraining(),
    "cdd": lambda dims: ConditionalDomainDiscriminator(CHANNELS, CLASSES, dims, 8, 4, 2, grid=3),
    "ccpa": lambda dims: PrototypeAligner(CHANNELS, CLASSES, 3),
    "unit ccpa": lambda dims: PrototypeAligner(CHANNELS, CLASSES, unit_length=True),
    "ccpa from classes": lambda dims: PrototypeAligner(CHANNELS, CLASSES, unit_length=True, use_classes=True),
}
HARD_CASES = {
    "saturated softmax": lambda each: each._replace(logits=1e6 * each.logits),
    "nearly saturated softmax": lambda each: each._replace(logits=60 * each.logits),
    "uniform softmax": lambda each: each._replace(logits=0 * each.logits),
    "zero features": lambda each: each._replace(features=0 * each.features),
    "equal features": lambda each: each._replace(features=0 * each.features + 1),
    "large features": lambda each: each._replace(features=1e4 * each.features),
    "one cell": lambda each: each._replace(features=each.features[..., :1, :1]),
    "background only": lambda each: each._replace(classes=0 * each.classes),
    "nothing labelled": lambda each: each._replace(classes=0 * each.classes + UNLABELLED),
}
every_objective = pytest.mark.parametrize("name", BUILDERS)


def setting(name, size=(8, 4)):
    torch.manual_seed(0)
    return BUILDERS[name](len(size)), *(prediction(seed, size, dtype=torch.float32) for seed in (0, 1))


def test_each_objective_asks_for_what_it_reads():
    objectives = [build(2) for build in BUILDERS.values()]
    assert [each.needs_target for each in objectives] == [False, True, True, True, True, True]


@pytest.mark.parametrize("name", list(BUILDERS)[1:])
def test_a_missing_target_is_refused(name):
    objective, source, _ = setting(name)
    with pytest.raises(ValueError, match="needs a prediction"):
        objective(source, None, 0.5)


@every_objective
@pytest.mark.parametrize("case", HARD_CASES)
def test_hard_cases_give_a_finite_loss_and_a_finite_gradient_for_every_parameter(name, case):
    objective, source, target = setting(name)
    loss = objective(HARD_CASES[case](source), HARD_CASES[case](target), 0.5)
    loss.backward()
    assert loss.isfinite()
    assert all(parameter.grad is not None for parameter in objective.parameters())
    assert all(leaf.grad.isfinite().all() for leaf in leaves(objective, source, target) if leaf.grad is not None)


@every_objective
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_autocast_and_channels_last_leave_the_result_alone(name, size, half):
    objective, *both = setting(name, size)
    layout = torch.channels_last if len(size) == 2 else torch.channels_last_3d
    inputs = leaves(objective, *both)
    expected = objective(*(each._replace(features=each.features.to(half).float()) for each in both), 0.5)
    mixed = [Prediction(m.to(memory_format=layout), f.to(half, memory_format=layout), y) for m, f, y in both]
    with torch.autocast("cpu", half):
        actual = objective(*mixed, 0.5)
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=0)
    torch.testing.assert_close(gradients(actual, inputs), gradients(expected, inputs), rtol=1e-2, atol=1e-5)


class Synchronisations(TorchDispatchMode):
    """Records the operations whose value or shape the host would have to fetch from a GPU."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags):
            self.found.append(operation)
        return operation(*args, **(kwargs or {}))


@every_objective
def test_no_step_waits_for_the_device(name):
    objective, source, target = setting(name)
    with Synchronisations() as watch:
        loss = objective(source, target, 0.5)
        loss.backward()
        assert not watch.found
        loss.item()
        assert watch.found
