"""`rf.Seeded` with plain torch. tests/frameworks and tests/torchvision_env try it on the libraries that it is for."""

import random

import numpy as np
import pytest
import torch
from numpy.random import default_rng

import recordfmt as rf

pytestmark = pytest.mark.once


def draw_in_every_way():
    half, distributions = torch.full((4,), 0.5), torch.distributions
    drawn = [torch.rand(4), torch.randn(4), torch.randint(99, (4,)), torch.randperm(9), torch.normal(half, half)]
    drawn += [torch.rand_like(half), torch.randn_like(half), torch.randint_like(half, 99), half.multinomial(2)]
    drawn += [half.bernoulli(), torch.poisson(half * 9), torch.nn.init.uniform_(half.clone())]
    drawn += [getattr(half.clone(), name)() for name in ("cauchy_", "exponential_", "log_normal_", "random_")]
    drawn += [half.clone().geometric_(0.1), half.clone().bernoulli_(0.5), half.clone().normal_()]
    for kind in (distributions.Beta, distributions.Gamma, distributions.Laplace, distributions.Uniform):
        drawn.append(kind(half, half + 1).sample())
    return torch.cat([*drawn, distributions.Binomial(9, half).sample()])


def test_torch_draws_from_the_given_generator_and_not_its_own():
    augment, before = rf.Seeded(draw_in_every_way), torch.get_rng_state()
    first, again, other = (augment(default_rng(seed)) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_transform_keeps_a_generator_of_its_own():
    def fixed():
        return torch.rand(3, generator=torch.Generator().manual_seed(7))

    assert torch.equal(rf.Seeded(fixed)(default_rng(0)), fixed())


def test_a_failure_leaves_torch_as_it_was():
    with pytest.raises(ZeroDivisionError):
        rf.Seeded(lambda: 1 / 0)(default_rng(0))
    before = torch.get_rng_state()
    torch.rand(1)
    assert not torch.equal(torch.get_rng_state(), before)


def test_a_transform_that_works_in_place_is_applied_once():
    values = torch.zeros(3)
    assert rf.Seeded(lambda values: values.add_(1))(default_rng(0), values) is values
    assert values.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "transform",
    [
        lambda: {"angle": random.random()},
        lambda: [np.random.rand(3)],
        lambda: torch.nn.functional.dropout(torch.ones(64)),
    ],
)
def test_other_sources_of_chance_are_reported_once(transform):
    augment = rf.Seeded(transform)
    with pytest.warns(RuntimeWarning, match="two results for one seed") as caught:
        for _ in range(3):
            augment(default_rng(0))
    assert len(caught) == 1


def test_wrong_arguments():
    with pytest.raises(TypeError, match="Seeded needs a transform"):
        rf.Seeded([torch.rand])
    with pytest.raises(TypeError, match="takes random_map's generator first"):
        rf.Seeded(torch.rand)(np.zeros(3))
