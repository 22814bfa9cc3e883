"""A built-in sampler as a JSON value, and the sampler that such a value describes.

A description is a list with one dict for each sampler of a chain, which has its class's name and its arguments. Users
keep it in checkpoints, so its form must stay readable.

    [{"sampler": "Mix", "weights": [0.7, 0.3], "num_samples": null}, {"sampler": "Buckets", "field": "tokens"}]
"""

import functools
import inspect
from typing import Any

import numpy as np

from recordfmt import samplers
from recordfmt.dataset.description import Description, NotDescribableError, plain
from recordfmt.samplers.base import BuiltIn, Sampler, _Chain
from recordfmt.samplers.weights import RowWeights

_BUILT_IN: dict[str, type[Sampler]] = {name: getattr(samplers, name) for name in samplers.__all__ if name != "Sampler"}


def describe_sampler(sampler: Sampler) -> list[Description]:
    """Return the description of a sampler, or raise NotDescribableError."""
    if isinstance(sampler, _Chain):
        if isinstance(sampler._second, _Chain):  # whose seeds are not those of a flat chain
            return [*describe_sampler(sampler._first), {"chain": describe_sampler(sampler._second)}]
        return [*describe_sampler(sampler._first), *describe_sampler(sampler._second)]
    kind = type(sampler)
    if not isinstance(sampler, BuiltIn) or _BUILT_IN.get(kind.__name__) is not kind:
        raise NotDescribableError(f"a sampler of its own, {kind.__qualname__}")
    settings = sampler._named_settings()
    arguments = {name: _spelled(settings[name]) for name in inspect.signature(kind).parameters if name in settings}
    return [{"sampler": kind.__name__, **arguments}]


def make_sampler(described: list[Description]) -> Sampler:
    """Return the sampler that was described."""
    return functools.reduce(Sampler.then, map(_link, described))


def _link(described: Description) -> Sampler:
    if "chain" in described:
        return make_sampler(described["chain"])
    arguments = {name: _argument(value) for name, value in described.items() if name != "sampler"}
    return _BUILT_IN[described["sampler"]](**arguments)


def _spelled(argument: object) -> Any:
    """Return an argument as JSON. What JSON has no form for is a dict, whose keys say what it is."""
    if isinstance(argument, Sampler):
        return {"chain": describe_sampler(argument)}
    if isinstance(argument, RowWeights):
        return plain(argument.values.whole())
    if isinstance(argument, np.ndarray) and argument.dtype not in (np.int64, np.float64):  # the identity has its bytes
        return {"array": plain(argument), "dtype": argument.dtype.name}
    if isinstance(argument, dict):
        return {"pairs": [[plain(key), _spelled(value)] for key, value in argument.items()]}
    return plain(argument)


def _argument(spelled: Any) -> object:
    if not isinstance(spelled, dict):
        return spelled
    if "chain" in spelled:
        return make_sampler(spelled["chain"])
    if "array" in spelled:
        return np.array(spelled["array"], spelled["dtype"])
    return {key: _argument(value) for key, value in spelled["pairs"]}
