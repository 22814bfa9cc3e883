"""Redirecting torch's random numbers, in one thread, to a generator of their own.

Seeding the global generator and putting it back afterwards, as `torch.random.fork_rng` does, is wrong with threads:
the model's dropout and the other loader threads draw from it meanwhile. A function mode holds only for the thread that
entered it. A dispatch mode would too, but it also sets flags of the whole process that `torch.compile` reads.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

# The functions of torch, of `torch.nn.init` and of tensors that take `generator=`. Distributions draw through these.
_DRAWING = frozenset(
    {
        *("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like"),
        *("bernoulli", "binomial", "multinomial", "normal", "poisson", "_sample_dirichlet", "_standard_gamma"),
        *("bernoulli_", "cauchy_", "exponential_", "geometric_", "log_normal_", "normal_", "random_", "uniform_"),
    }
)


class OwnGenerator(TorchFunctionMode):
    """A context in which this thread's draws on the CPU come from a new generator with the given seed."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        is_draw = getattr(func, "__name__", None) in _DRAWING
        if is_draw and not any(isinstance(one, torch.Generator) for one in (*args, *kwargs.values())):
            kwargs = {**kwargs, "generator": self._generator}
        return func(*args, **kwargs)
