"""A hash of a user's functions, which shows most changes to them between two runs of a program."""

import contextlib
import functools
import hashlib
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType

_PLAIN = (type(None), bool, int, float, str, bytes)


def fingerprint(functions: list[object]) -> str:
    """Return a hash of some callables' code, and of the numbers, texts and functions of their module that they name.

    Nothing is called. Any other object that they use, such as a tokenizer or a list, counts only by its type.
    """
    parts = (part for function in functions for part in _parts(function, set()))
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


def _parts(value: object, seen: set[int]) -> Iterator[str]:
    if type(value) in _PLAIN:
        yield ascii(value)
    elif isinstance(value, frozenset):  # whose order differs between runs
        yield from sorted(part for item in value for part in _parts(item, seen))
    elif isinstance(value, tuple) or id(value) not in seen:
        seen.add(id(value))
        yield type(value).__qualname__
        for inner in _contents(value):
            yield from _parts(inner, seen)


def _contents(value: object) -> list[object]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, functools.partial):
        return [value.func, value.args, *value.keywords.items()]
    if callable(value) and hasattr(value, "__wrapped__") and not isinstance(value, FunctionType):
        return [value.__wrapped__]
    if isinstance(value, MethodType):
        return [value.__func__]
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).items(), *_named_values(value)]
    if callable(value):
        kind = value if isinstance(value, type) else type(value)
        return [method for name in ("__init__", "__call__") if isinstance(method := getattr(kind, name), FunctionType)]
    return []


def _named_values(function: FunctionType) -> Iterator[object]:
    """Yield what a function's closure holds, and the globals that it names but for what was imported."""
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is still empty
            yield cell.cell_contents
    for name in _names(function.__code__):
        value = function.__globals__.get(name)
        if getattr(value, "__module__", function.__module__) == function.__module__:
            yield value


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
