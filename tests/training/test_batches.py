from types import SimpleNamespace

import pytest
import torch

from scripts.augmentation.contrast import RandomInversion
from scripts.augmentation.elastic import RandomLabelGuidedElastic
from scripts.errors import Refusal
from scripts.training.batches import Batches
from scripts.training.stages import Stage
from tests.running import make_plan

VOLUMES = {
    role: [SimpleNamespace(role=role, undrawn_classes=(1 + index % 2,))]
    for index, role in enumerate(["source", "labelled", "target"])
}


def stage(eased=False, cutmix=0, **draws):
    return Stage("stage", 1, 1, {}, draws=draws, eased=eased, cutmix=cutmix)


def black_patches(volumes, chosen, *_):
    """Their classes tell their role."""
    shape = (len(chosen), 3, 8, 8)
    return torch.zeros(shape), torch.full(shape, list(VOLUMES).index(volumes[0].role))


def draw(batches, stage, volumes=VOLUMES):
    batches.sampler.plan = make_plan()
    batch = batches.cut(stage, volumes, [0], "cpu")
    batches.augment(stage, batch)
    return batch


def inverting(size):
    inversion = [RandomInversion(prob=1)]
    return Batches(black_patches, size, None, inversion, inversion, 0.25, False, True)


def test_labelled_patches_are_randomised_less_only_beside_the_target_or_in_an_eased_stage():
    batches = inverting(400)
    assert draw(batches, stage(source=1)).images.mean() == 1
    assert 0.15 < draw(batches, stage(eased=True, source=1)).images.mean() < 0.35
    source, target = draw(batches, stage(source=1, target=1)).images.chunk(2)
    assert 0.15 < source.mean() < 0.35
    assert target.mean() == 1


def test_a_batch_holds_the_roles_in_the_stage_s_proportions_with_the_labelled_first():
    batch = draw(inverting(8), mixed := stage(source=1, labelled=3, target=4))
    assert batch.classes[:, 0, 0, 0].tolist() == [0, 1, 1, 1, 2, 2, 2, 2]
    assert batch.undrawn.tolist() == [[False, True, False]] + [[False, False, True]] * 3
    with pytest.raises(Refusal, match="Raise --batch_size"):
        inverting(2).counts(mixed)


def test_cutmix_pastes_whole_labels_into_the_target_s_patches():
    volumes = VOLUMES | {"labelled": [SimpleNamespace(role="labelled", undrawn_classes=())]}
    batch = draw(inverting(12), stage(cutmix=1, source=1, labelled=1, target=2), volumes)
    assert [patch.unique().tolist() for patch in batch.classes] == [[0]] * 3 + [[1]] * 3 + [[1, 2]] * 6
    assert all(0.1 < (patch == 1).float().mean() < 0.6 for patch in batch.classes[6:])


def test_cutmix_pastes_nothing_from_scans_with_undrawn_structures():
    batch = draw(inverting(12), stage(cutmix=1, source=1, labelled=1, target=2))
    assert (batch.classes[6:] == 2).all()


@pytest.mark.parametrize("randomise_shapes", [False, True])
def test_both_domains_are_deformed_unless_that_is_switched_off(randomise_shapes):
    def stripes(volumes, chosen, *_):
        classes = (torch.arange(48) // 12 % 2).expand(len(chosen), 3, 48, 48).clone()
        return classes.float(), classes

    batches = Batches(stripes, 8, RandomLabelGuidedElastic(prob=1), [], [], 1, randomise_shapes, True)
    for classes in draw(batches, stage(source=1, target=1)).classes.chunk(2):
        assert torch.equal(classes, stripes(None, range(4))[1]) != randomise_shapes
