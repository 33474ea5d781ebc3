import math

import pytest
import torch

from scripts.adaptation.cdd import ConditionalDomainDiscriminator
from tests.adaptation import plain
from tests.adaptation.helpers import CHANNELS, CLASSES, gradients, leaves, prediction


def discriminator(seed=0, **options):
    torch.manual_seed(seed)
    return ConditionalDomainDiscriminator(CHANNELS, CLASSES, joint_channels=6, width=4, blocks=2, **options).double()


@pytest.mark.parametrize(
    ("size", "grid", "cells", "progress"),
    [
        ((8, 4), None, (4, 2), 0.3),
        ((12, 4), 3, (3, 2), 1.0),
        ((4, 4, 2), None, (2, 2, 1), 0.05),
        ((8, 4), 9, (4, 2), 0),
    ],
)
def test_matches_equations_3_and_4_behind_the_ramped_reversal(size, grid, cells, progress):
    cdd = discriminator(spatial_dims=len(size), grid=grid)
    source, target = prediction(0, size), prediction(1, size, batch=3)
    inputs = leaves(cdd, source, target)
    actual, expected = cdd(source, target, progress), plain.domain_loss(cdd, source, target, cells)
    torch.testing.assert_close(actual, expected, rtol=1e-10, atol=0)

    wanted = list(gradients(expected, inputs))
    for features in 1, 3:
        assert wanted[features].any()
        wanted[features] = -(2 / (1 + math.exp(-10 * progress)) - 1) * wanted[features]
    torch.testing.assert_close(list(gradients(actual, inputs)), wanted, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize(("player", "direction"), [("discriminator", -1), ("segmenter", 1)])
def test_one_descent_step_moves_the_two_players_in_opposite_directions(player, direction):
    cdd = discriminator()
    segmenter = torch.nn.Conv2d(CHANNELS, CHANNELS, 1).double()

    def loss():
        both = prediction(0), prediction(1)
        return cdd(*(each._replace(features=segmenter(each.features)) for each in both), 1.0)

    before = loss()
    before.backward()
    torch.optim.SGD((cdd if player == "discriminator" else segmenter).parameters(), lr=0.01).step()
    assert direction * (loss() - before) > 0


def test_the_discriminator_learns_a_shift_between_the_domains():
    cdd = discriminator()
    source, target = prediction(0), prediction(1)
    target = target._replace(features=target.features + 1)
    optimiser = torch.optim.Adam(cdd.parameters(), lr=0.02)
    for _ in range(40):
        optimiser.zero_grad()
        cdd(source, target, 0.5).backward()
        optimiser.step()
    assert cdd(source, target, 0.5) < 0.1


def test_the_random_matrices_follow_the_seed_are_saved_and_are_not_trained():
    source, target = prediction(0), prediction(1)
    first, other = discriminator(0), discriminator(1)
    assert discriminator(0)(source, target, 0.5) == first(source, target, 0.5) != other(source, target, 0.5)
    other.load_state_dict(first.state_dict())
    assert other(source, target, 0.5) == first(source, target, 0.5)
    assert not list(first.joint_map.parameters())
