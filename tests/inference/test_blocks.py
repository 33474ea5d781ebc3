"""A large scan is predicted in blocks, and a cine in a window, with the result of one pass over everything."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from scripts.errors import Refusal
from scripts.inference import blocks
from scripts.inference.top_classes import TopClasses
from scripts.preparation.plan import Structure
from scripts.preparation.prepare import prepare_image
from tests.inference.shapes import network, picture, pipeline_with, scan_of, ventricle
from tests.running import make_plan

MANY = [Structure(f"organ_{value}", [value], True, [0, 100]) for value in range(1, 8)]


@pytest.mark.parametrize(
    ("changes", "reach"),
    [({}, (25, 25, 3)), ({"three_planes": True}, (9, 9, 9)), ({"network": {"spatial_dims": 3}}, (25, 25, 25))],
)
def test_blocks_are_bounded_and_join_without_a_seam(monkeypatch, changes, reach):
    shown = []

    def predict(image):
        shown.append(image.numel())
        for axis, side in enumerate(reach):
            image = torch.max_pool1d(image.movedim(axis, -1), side, 1, side // 2).movedim(-1, axis)
        return -40 * (image - torch.linspace(0, 1, 8).view(-1, 1, 1, 1)).abs()

    random = torch.Generator().manual_seed(0)
    image = torch.rand(70, 61, 90, generator=random) * (torch.rand(70, 61, 90, generator=random) < 0.001)
    monkeypatch.setattr(blocks, "BLOCK_SCORES", 8 * 50**3)
    top = blocks.predict_in_blocks(image, predict, make_plan(structures=MANY, **changes))
    assert len(shown) > 2
    assert max(shown) <= 50**3
    np.testing.assert_array_equal(top.classes, predict(image).argmax(0))


@pytest.mark.parametrize(("patch", "spatial_dims"), [([64, 64, 64], 3), ([64, 64, 4], 2)])
def test_no_block_is_smaller_than_a_patch(monkeypatch, patch, spatial_dims):
    monkeypatch.setattr(blocks, "BLOCK_SCORES", 1000)
    plan, shown = make_plan(patch=patch, network={"spatial_dims": spatial_dims}), []
    image = torch.arange(70.0 * 65 * 90).view(70, 65, 90) % 3

    def predict(image):
        shown.append(image.shape)
        return -9 * (image - torch.arange(3).view(-1, 1, 1, 1)).abs()

    np.testing.assert_array_equal(blocks.predict_in_blocks(image, predict, plan).classes, image)
    assert (np.array(shown) >= patch).all()


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_an_overflow_is_refused_rather_than_taken_for_background(value):
    logits = torch.zeros(3, 4, 4, 4)
    logits[1, 2, 2, 2] = value
    with pytest.raises(Refusal, match="not finite"):
        TopClasses.of(logits)


def test_the_top_classes_keep_the_probabilities_and_the_confidence():
    logits = 6 * torch.randn(8, 20, 9, 7, generator=torch.Generator().manual_seed(0))
    probabilities, top = logits.softmax(0), TopClasses.of(logits)
    assert (top.dense() - probabilities).abs().mean() < 0.003
    assert (top.below(0.75) != (probabilities.amax(0) < 0.75).numpy()).mean() < 0.02
    masks = [logits.argmax(0) == index for index in range(8)]
    expected = [2 * p[mask].sum() / (p.sum() + mask.sum()) for p, mask in zip(probabilities, masks, strict=True)]
    np.testing.assert_allclose(top.soft_dice()[1:], expected[1:], atol=0.015)


def test_a_network_that_cannot_tell_many_classes_apart_is_not_taken_for_sure():
    top = TopClasses.of(0.1 * torch.randn(30, 8, 8, 8, generator=torch.Generator().manual_seed(0)))
    assert top.below(0.5).all()
    assert top.soft_dice().max() < 0.5


@pytest.mark.parametrize(("shift", "whole_images"), [(2, 1), (24, 2), (100, 2)])
def test_later_phases_are_predicted_in_a_window_unless_the_structures_leave_it(shift, whole_images):
    first = np.pad(ventricle(), [(0, 130), (60, 0), (0, 0)])
    truth, shapes = np.stack([first, np.roll(first, shift, 0), first], -1), []
    pipeline = replace(pipeline_with(), network=lambda image: shapes.append(image.shape[2:]) or network(image))
    classes, _ = pipeline(scan_of(picture(truth)))
    np.testing.assert_array_equal(classes, truth)
    assert shapes.count(first.shape) == whole_images


def test_a_tiny_file_that_claims_to_be_metres_wide_is_refused():
    scan = replace(scan_of(picture(np.zeros((25, 25, 25)))), affine=np.diag([50.0, 50, 50, 1]))
    with pytest.raises(Refusal, match="1250 x 1250 x 1250 mm is too large"):
        prepare_image(scan, make_plan())
