import pytest
import torch

from scripts.adaptation.hybrid_loss import HybridLoss
from scripts.adaptation.objective import UNLABELLED
from scripts.adaptation.self_training import SelfTraining
from tests.adaptation import plain
from tests.adaptation.helpers import CLASSES, SIZES, assert_same_value_and_gradients, gradients, prediction


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("class_two", [2, 0, UNLABELLED], ids=["present", "absent", "unlabelled"])
@pytest.mark.parametrize(("objective", "domain"), [(HybridLoss, 0), (SelfTraining, 1)])
def test_matches_equation_2_on_its_own_domain(objective, domain, class_two, size):
    both = prediction(0, size), prediction(1, size)
    own = both[domain]
    own.classes[own.classes == 2] = class_two
    loss = objective(dice_weight=0.7)(*both, 0.0)
    assert_same_value_and_gradients(loss, plain.hybrid_loss(own, 0.7), [each.logits for each in both])


@pytest.mark.parametrize("objective", [HybridLoss, SelfTraining])
def test_a_batch_with_no_labelled_pixel_adds_nothing(objective):
    blank = prediction(0, dtype=torch.float32)
    blank.classes.fill_(UNLABELLED)
    loss = objective()(blank, blank, 0.0)
    assert loss == 0
    assert not gradients(loss, [blank.logits])[0].any()


def test_a_perfect_prediction_costs_nothing_even_with_a_class_absent():
    source = prediction(0)
    source.classes.clamp_(max=1)
    logits = 1000.0 * torch.nn.functional.one_hot(source.classes, CLASSES).movedim(-1, 1)
    assert HybridLoss()(source._replace(logits=logits), None, 0.0).item() == pytest.approx(0, abs=1e-6)


def test_self_training_refuses_a_target_without_pseudo_labels():
    with pytest.raises(ValueError, match="classes"):
        SelfTraining()(prediction(0), prediction(1)._replace(classes=None), 0.0)
