"""Pickling a user's code for another process, which may be unable to import it."""

import functools
import io
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

_CACHED_FUNCTION = type(functools.cache(len))


def pickle_with_code(value: object) -> bytes:
    """Return a pickle that holds the code of lambdas, closures, and whatever a script or a notebook defines."""
    output = io.BytesIO()
    pickler = _Pickler(output)
    try:
        pickler.dump(value)
    finally:
        for module in pickler.registered:
            cloudpickle.unregister_pickle_by_value(module)
    return output.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that also stores the code of modules that were loaded from a file outside `sys.path`."""

    def __init__(self, output: io.BytesIO) -> None:
        super().__init__(output)
        self.registered: list[ModuleType] = []

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, _CACHED_FUNCTION) and not _is_importable(value):  # cloudpickle would store only its name
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, FunctionType | type):
            name = value.__module__
            module = sys.modules.get(name)
            is_new = name not in cloudpickle.list_registry_pickle_by_value()
            if module and is_new and str(getattr(module, "__file__", "")).endswith(".py") and not _is_on_path(name):
                cloudpickle.register_pickle_by_value(module)
                self.registered.append(module)
        return super().reducer_override(value)


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _is_importable(function: Any) -> bool:
    """Return whether another process can find a function by its module and its name."""
    return function.__module__ != "__main__" and "<" not in function.__qualname__ and _is_on_path(function.__module__)


@functools.cache
def _is_on_path(module: str) -> bool:
    """Return whether an import statement could find a module's top package."""
    return any(finder.find_spec(module.partition(".")[0], None) for finder in sys.meta_path)
