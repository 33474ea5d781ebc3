import pytest
import torch

from scripts.errors import Refusal
from scripts.networks.resnet import ResNetSegmenter
from scripts.networks.volume import VolumeSegmenter
from tests.running import make_plan

NETWORKS = [
    {"class": "CompactSegmenter", "spatial_dims": 2, "arguments": {"widths": [4, 8, 8]}},
    {"class": "CompactSegmenter", "spatial_dims": 3, "arguments": {"widths": [4, 8, 8], "first_stride": 1}},
    {"class": "ResNetSegmenter", "spatial_dims": 2, "arguments": {}},
    {"class": "scripts.networks.compact.CompactSegmenter", "spatial_dims": 2, "arguments": {}},
]


@pytest.mark.parametrize("network", NETWORKS)
def test_any_size_gives_logits_of_that_size(network):
    logits = VolumeSegmenter(make_plan(network=network)).eval()(torch.rand(2, 1, 37, 21, 5))
    assert logits.shape == (2, 3, 37, 21, 5)


def test_each_slice_is_seen_with_its_neighbours_in_any_chunks():
    network, volume = VolumeSegmenter(make_plan()).eval(), torch.rand(1, 1, 16, 24, 5)
    network.chunk_pixels = 2 * 16 * 24
    logits = network(volume)
    for index, neighbours in ((0, [0, 0, 1]), (2, [1, 2, 3]), (4, [3, 4, 4])):
        expected, _ = network.segmenter(volume[:, 0, :, :, neighbours].movedim(-1, 1))
        torch.testing.assert_close(logits[..., index], expected)


@pytest.mark.parametrize("depth", [1, 4, 5])
def test_with_three_planes_every_second_slice_is_the_mean_of_its_neighbours(depth):
    every, second = VolumeSegmenter(make_plan()).eval(), VolumeSegmenter(make_plan(three_planes=True)).eval()
    second.segmenter = every.segmenter
    volume = torch.rand(2, 1, 16, 24, depth)
    expected = every(volume)
    for index in range(1, depth, 2):
        expected[..., index] = (expected[..., index - 1] + expected[..., min(index + 1, depth - 1)]) / 2
    torch.testing.assert_close(second(volume), expected)


def test_weights_of_another_plan_or_network_are_refused_even_when_not_strict():
    network = VolumeSegmenter(make_plan())
    with pytest.raises(Refusal, match="not trained with this plan"):
        network.load_state_dict(VolumeSegmenter(make_plan(spacing=[1, 1, 1])).state_dict(), strict=False)
    with pytest.raises((RuntimeError, Refusal)):
        network.load_state_dict({"plan_digest": network.plan_digest}, strict=False)


def test_a_pretrained_encoder_answers_a_slice_as_it_would_a_grey_picture():
    donor, segmenter, grey = ResNetSegmenter(3, 2), ResNetSegmenter(3, 5), torch.rand(1, 1, 16, 16)
    segmenter.load_encoder(donor.state_dict())
    slices = torch.cat([torch.rand_like(grey), grey, torch.rand_like(grey)], 1)
    torch.testing.assert_close(segmenter.conv1(slices), donor.conv1(grey.expand(-1, 3, -1, -1)))
    assert torch.equal(segmenter.layer3[1].conv2.weight, donor.layer3[1].conv2.weight)
