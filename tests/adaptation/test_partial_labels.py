import torch

from scripts.adaptation.hybrid_loss import HybridLoss
from scripts.adaptation.objective import Prediction
from scripts.adaptation.partial_labels import merge_into_background


def test_an_undrawn_structure_counts_as_background_in_its_own_image_only():
    logits = torch.randn(2, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    undrawn = torch.tensor([[False, False, True], [False, False, False]])
    before, after = logits.softmax(1), merge_into_background(logits, undrawn).softmax(1)
    torch.testing.assert_close(after[0], torch.stack([before[0, 0] + before[0, 2], before[0, 1], 0 * before[0, 2]]))
    torch.testing.assert_close(after[1], before[1])


def test_finding_a_structure_that_was_not_drawn_costs_nothing():
    truth = torch.tensor([[[0, 1], [2, 2]]])
    logits = (30.0 * torch.eye(3)[truth].movedim(-1, 1)).requires_grad_()

    def loss(undrawn):
        mask = torch.tensor([[index in undrawn for index in range(3)]])
        return HybridLoss()(Prediction(merge_into_background(logits, mask), None, truth % 2), None, 0)

    assert loss(()) > 1
    assert loss((2,)) < 1e-3
    assert torch.autograd.grad(loss((2,)), logits)[0].isfinite().all()
