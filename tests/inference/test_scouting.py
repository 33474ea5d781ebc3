"""Scouting saves work, and gives way to the whole image where its window is in doubt."""

import numpy as np
import pytest
import torch

from scripts.inference.inferer import PlannedInferer
from scripts.inference.predictor import Predictor
from scripts.inference.scouting import predict_scouted
from scripts.preparation.plan import Structure
from tests.running import make_plan

VOXEL_ML = 0.008


def scouted(image, single=True):
    """Of a network that takes what is bright, and how many times the image's voxels it was shown."""
    plan, shown = make_plan(three_planes=True, structures=[Structure("ball", [1], single, [1, 500])]), []

    def network(volume):
        shown.append(volume.numel())
        return 20 * torch.cat([1 - volume, volume], 1)

    found = predict_scouted(Predictor(plan, network, PlannedInferer(plan), "cpu"), image, VOXEL_ML)
    return found, sum(shown) / image.numel()


def cube():
    image = torch.zeros(150, 140, 130)
    image[40:60, 50:70, 41:60] = 1
    return image


def test_three_planes_are_predicted_only_around_the_structure_and_far_mistakes_are_still_seen():
    image = cube()
    image[130:134, 120:124, 110:114] = 1
    found, work = scouted(image)
    np.testing.assert_array_equal(found.top.classes, cube())
    np.testing.assert_array_equal(found.raw_classes, image)
    assert work < 1.2


def test_a_branch_that_the_scout_misses_is_found_in_the_whole_image():
    image = cube()
    image[50:, 60, 51] = 1
    np.testing.assert_array_equal(scouted(image)[0].top.classes, image)


@pytest.mark.parametrize("single", [True, False])
def test_what_lies_between_the_scout_s_slices_is_not_lost(single):
    image = torch.zeros(150, 140, 130) if single else cube()
    image[110:140, 100:130, 111] = 1
    np.testing.assert_array_equal(scouted(image, single)[0].top.classes, image)
