import pytest
import torch

from scripts.augmentation.choice import RandomChoice


@pytest.mark.parametrize(("size", "prob"), [(8, 0.045), (8, 0.4), (3, 0.5), (1, 0.2), (4, 1)])
def test_each_patch_is_changed_with_the_probability_and_no_shape_depends_on_chance(size, prob):
    torch.manual_seed(0)
    counts, shapes = torch.zeros(size, 1, 1, 1), set()
    for _ in range(2000):
        chosen = RandomChoice(counts, prob)
        chosen.put(counts, chosen.take(counts) + 1)
        shapes.add(chosen.candidates.shape)
    assert (counts / 2000 - prob).abs().max() < 0.035
    assert len(shapes) == 1
