"""Check the keyword options that are passed on to Ray."""

import inspect
from collections.abc import Callable, Iterable

from recordfmt.arguments import suggestion
from recordfmt.errors import ArgumentTypeError


def check_names(
    options: Iterable[str], our_function: Callable[..., object], ray_function: Callable[..., object]
) -> None:
    """Raise for an option that neither our function nor Ray's takes, since Ray ignores an unknown one when reading."""
    parameters = [
        *inspect.signature(our_function).parameters.values(),
        *inspect.signature(ray_function).parameters.values(),
    ]
    known = [parameter.name for parameter in parameters if parameter.default is not parameter.empty]
    for name in options:
        if name not in known:
            raise ArgumentTypeError(f"there is no option {name!r}; {suggestion(name, known)}")
