import pytest
import torch

from scripts.adaptation.prototype_losses import Prototypes, alignment_loss, inter_class_loss, intra_class_loss
from tests.adaptation import plain
from tests.adaptation.helpers import assert_same_value_and_gradients, gradients


def prototypes(seed):
    generator = torch.Generator().manual_seed(seed)
    centres, weights = (torch.rand(shape, generator=generator, dtype=torch.float64) for shape in [(4, 6), (4,)])
    return Prototypes(centres.requires_grad_(), weights)


@pytest.mark.parametrize(
    ("ours", "loops", "margin"),
    [
        (alignment_loss, plain.alignment, [1.0]),
        (intra_class_loss, plain.intra, []),
        (inter_class_loss, plain.inter, [1.0]),
    ],
    ids=["Eq. 10", "Eq. 11", "Eq. 12"],
)
def test_matches_the_equation_with_pairs_on_both_sides_of_the_margin(ours, loops, margin):
    source, target = prototypes(0), prototypes(1)
    distances = torch.cdist(source.centres, target.centres)
    assert distances.min() < 1 < distances.max()
    assert_same_value_and_gradients(
        ours(source, target, *margin), loops(source, target, range(4), *margin), [source.centres, target.centres]
    )


def test_equal_prototypes_cost_the_margin_and_have_a_finite_gradient():
    equal = Prototypes(torch.ones(4, 6, requires_grad=True), torch.ones(4))
    loss = alignment_loss(equal, equal, 0.8)
    assert loss.item() == pytest.approx(0.8)
    assert gradients(loss, [equal.centres])[0].isfinite().all()


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_the_weights_cancels(scale):
    both = [Prototypes(each.centres.float(), each.weights.float()) for each in (prototypes(0), prototypes(1))]
    scaled = [each._replace(weights=scale * each.weights) for each in both]
    torch.testing.assert_close(alignment_loss(*scaled, 1.0), alignment_loss(*both, 1.0))
