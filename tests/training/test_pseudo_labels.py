from types import SimpleNamespace

import numpy as np
import pytest
import torch

from scripts.datasets.prepared import Volume, save_slices_first
from scripts.inference.inferer import PlannedInferer
from scripts.inference.predictor import Predictor
from scripts.inference.tta import augmentations
from scripts.training import pseudo_labels
from scripts.training.pseudo_labels import PseudoLabels, Round, maybe_missed
from tests.running import make_plan


def test_a_slice_that_lacks_a_structure_beside_one_that_has_it_teaches_nothing_there():
    classes = np.zeros((8, 8, 7), np.uint8)
    classes[2:4, 2:4, [1, 3]] = 1
    classes[2:6, 2:6, 4] = 1
    expected = np.zeros(classes.shape, bool)
    expected[2:4, 2:4, [0, 2]] = expected[2:6, 2:6, 5] = True
    np.testing.assert_array_equal(maybe_missed(classes), expected)


class Generous(torch.nn.Module):
    """Takes what is bright for class 1, and a pixel more all round."""

    def forward(self, image):
        bright = torch.nn.functional.max_pool3d(image, (3, 3, 1), 1, (1, 1, 0))
        return torch.cat([0 * image, 3 * bright - 1.5, 0 * image - 20], dim=1)


def pseudo_labelled(folder, image, **options):
    plan = make_plan(any_pose=True)
    save_slices_first(folder / "image.raw", image.astype(np.float16))
    target = SimpleNamespace(volumes=[Volume(folder / "image.raw", list(image.shape), [2, 2, 8])])
    predictor = Predictor(plan, Generous(), PlannedInferer(plan), torch.device("cpu"), torch.float32)
    (volume,) = PseudoLabels(target, predictor, folder, 3, least_confidence=0.75, **options).volumes(
        True, Round(0, 1, 1)
    )
    return volume


@pytest.mark.parametrize(("edge_pull", "width"), [(0, 22), (8, 20)])
def test_pseudo_labels_end_at_the_image_s_edges(tmp_path, edge_pull, width):
    image = np.zeros((40, 40, 3))
    image[10:30, 10:30] = 1
    classes = pseudo_labelled(tmp_path, image, edge_pull=edge_pull, mine_hard_negatives=False).classes()
    assert (classes[20, :, 1] != 0).sum() == width


@pytest.mark.parametrize(("mine_hard_negatives", "centres"), [(False, []), (True, [[[32, 32, 9]]])])
def test_a_false_piece_far_from_the_structures_is_practised_as_background(tmp_path, mine_hard_negatives, centres):
    image = np.zeros((40, 40, 12))
    image[5:20, 5:20, 1:4] = image[30:35, 30:35, [4, 9]] = 1
    volume = pseudo_labelled(tmp_path, image, edge_pull=0, mine_hard_negatives=mine_hard_negatives)
    assert [points.tolist() for points in volume.landmarks[1:]] == centres
    assert not volume.classes()[..., 9].any()


@pytest.mark.parametrize(
    ("scans", "patches", "each_round"), [(30, 10**6, 30), (30, 75, 15), (30, 1, 10), (19, 1, 19), (60, 1, 15)]
)
def test_the_scans_of_a_large_target_take_turns_and_none_is_left_out(tmp_path, monkeypatch, scans, patches, each_round):
    monkeypatch.setattr(pseudo_labels, "LEAST_VOXELS", 1)
    image, plan = np.zeros((40, 40, 3), np.float16), make_plan()
    image[10:30, 10:30] = 1
    target = [Volume(tmp_path / f"image{index}.raw", [40, 40, 3], [2, 2, 8]) for index in range(scans)]
    for volume in target:
        save_slices_first(volume.image_file, image)
    predictor = Predictor(plan, Generous(), PlannedInferer(plan), "cpu")
    labels, seen = PseudoLabels(SimpleNamespace(volumes=target), predictor, tmp_path, 0, 0, 0.75, False), []
    for number in range(4):
        labels.renew(predictor.network)
        seen.append([volume.image_file for volume in labels.volumes(True, Round(number, 4, patches))])
    assert set(map(len, seen)) == {each_round}
    assert set().union(*seen) == {volume.image_file for volume in target}


@pytest.mark.parametrize("any_pose", [True, False])
def test_every_test_time_augmentation_comes_back_on_the_image_s_grid(any_pose):
    image = torch.zeros(40, 30, 4)
    image[5:20, 15:27, 1] = 1
    looks = [
        predict(image) for predict in augmentations(lambda x: 9 * torch.stack([1 - x, x]), make_plan(any_pose=any_pose))
    ]
    assert len(looks) > 1
    assert all((look.argmax(0) != image).sum() <= 4 for look in looks)
