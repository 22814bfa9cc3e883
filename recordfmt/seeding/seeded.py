"""The public `Seeded`: a transform of torchvision or albumentations that takes its random numbers from a generator."""

import contextlib
import copy
import random
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema.numbers import as_array, is_array
from recordfmt.schema.refusal import describe

_CHECKED_CALLS = 16  # enough to notice a flip that is not seeded, in all but one run of 65,000
_ALBUMENTATIONS = {
    "albumentations.core.transforms_interface.BasicTransform",
    "albumentations.core.composition.BaseCompose",
}
# Python has no way to give one thread its own `random`.
_USING_GLOBAL_RANDOM = {f"torchvision.transforms.transforms.{name}" for name in ("RandomChoice", "RandomOrder")}


class Seeded:
    """A random transform of torchvision or albumentations whose result depends only on the generator that it is given.

    `Seeded(transform)(rng, *args, **kwargs)` returns `transform(*args, **kwargs)`. Threads may share it, and it neither
    uses nor changes torch's global generator. Its first calls in a process are made twice, and it warns if the results
    differ, as they do if the transform uses the global generator of `random` or of NumPy.

    Args:
        transform: A transform of either library, or any callable that draws with torch on the CPU. It is copied, so
            later changes to it have no effect.

    Raises:
        ValueError: It holds `RandomChoice` or `RandomOrder` of torchvision's v1, which cannot be seeded.
    """

    def __init__(self, transform: Callable[..., object]) -> None:
        if not callable(transform):
            raise ArgumentTypeError(f"Seeded needs a transform or another callable, not {describe(transform)}")
        self._transform, parts = _copy_with_parts(transform)
        for part in parts:
            if _is_instance(part, _USING_GLOBAL_RANDOM):
                raise ArgumentError(
                    f"{type(part).__name__} of torchvision's v1 draws from Python's global `random`, which all threads "
                    "share; use the class of that name in torchvision.transforms.v2, which also takes v1's transforms"
                )
        self._idle: list[_Replica] = []
        self._checks_left = _CHECKED_CALLS

    def __reduce__(self) -> tuple[type["Seeded"], tuple[Callable[..., object]]]:
        return Seeded, (self._transform,)

    def __repr__(self) -> str:
        return f"Seeded({self._transform!r})"

    def __call__(self, rng: np.random.Generator, /, *args: Any, **kwargs: Any) -> Any:
        """Return the transform's result for these arguments.

        Args:
            rng: The generator that `random_map` gives its function. One number is drawn from it.
            *args: The transform's own, such as an image for torchvision.
            **kwargs: The transform's own, such as `image` and `mask` for albumentations.
        """
        if not isinstance(rng, np.random.Generator):
            raise ArgumentTypeError(
                f"a Seeded transform takes random_map's generator first, as in augment(rng, image), not {describe(rng)}"
            )
        seed = int(rng.integers(1 << 63))
        try:
            replica = self._idle.pop()
        except IndexError:  # other threads have them all
            replica = _Replica(self._transform)
        if self._checks_left > 0:
            self._checks_left -= 1
            result = self._call_twice(replica, seed, args, kwargs)
        else:
            result = replica.call(seed, args, kwargs)
        self._idle.append(replica)
        return result

    def _call_twice(self, replica: "_Replica", seed: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        """Return the transform's result, and warn if the same seed and inputs do not give it again."""
        try:
            copies = copy.deepcopy((args, kwargs))  # as a transform may work in place
        except (TypeError, RuntimeError):  # such as an open file, or a tensor with a gradient
            return replica.call(seed, args, kwargs)
        trial, result = replica.call(seed, *copies), replica.call(seed, args, kwargs)
        if _differ(trial, result):
            self._checks_left = 0
            warn_caller(
                "a Seeded transform gave two results for one seed, so its batches cannot be reproduced: it draws from "
                "the global generator of `random` or NumPy, through dropout or TorchScript, or from albumentations "
                "inside a function. Give Seeded the library's own transform, and draw any other numbers from rng"
            )
        return result


class _Replica:
    """A copy of a transform for one call at a time. Albumentations keeps a call's generators and draws in it."""

    def __init__(self, transform: Callable[..., object]) -> None:
        self._transform, parts = _copy_with_parts(transform)
        self._albumentations = [part for part in parts if _is_instance(part, _ALBUMENTATIONS)]

    def call(self, seed: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        """Return the transform's result with random numbers from this seed."""
        if self._albumentations:
            generators = np.random.default_rng(seed), random.Random(seed)
            for part in self._albumentations:
                part.set_random_state(*generators)
        with _torch_seeded(seed):
            return self._transform(*args, **kwargs)


def _torch_seeded(seed: int) -> contextlib.AbstractContextManager[object]:
    if "torch" not in sys.modules:  # then the transform is none of torch's, and torch need not be installed
        return contextlib.nullcontext()
    from recordfmt.seeding.torch_draws import OwnGenerator

    return OwnGenerator(seed)


def _copy_with_parts(transform: Callable[..., object]) -> tuple[Callable[..., object], list[Any]]:
    """Return a deep copy of a transform, and all the objects that the copy is made of, however they are nested."""
    copies: dict[int, object] = {}
    return copy.deepcopy(transform, copies), list(copies.values())


def _is_instance(value: object, class_names: set[str]) -> bool:
    """Return whether a value is of one of these classes, without importing their library."""
    return any(f"{base.__module__}.{base.__name__}" in class_names for base in type(value).__mro__)


def _differ(first: Any, second: Any) -> bool:
    """Return whether two results of a transform differ in any number, text, array or image that they hold."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return _differ(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) != len(second) or any(map(_differ, first, second))
    if is_array(first) and is_array(second):
        one, other = as_array(first), as_array(second)
        return one.shape != other.shape or (one.dtype.kind != "O" and one.tobytes() != other.tobytes())
    return isinstance(first, int | float | str | bytes) and repr(first) != repr(second)
