"""The options that are passed on to Ray."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from recordfmt.arguments import suggestion
from recordfmt.errors import ArgumentTypeError


def check_names(options: Iterable[str], ours: Callable[..., Any], rays: Callable[..., Any]) -> None:
    """Ray ignores a read option that it does not know."""
    parameters = [*inspect.signature(ours).parameters.values(), *inspect.signature(rays).parameters.values()]
    known = [parameter.name for parameter in parameters if parameter.default is not parameter.empty]
    for name in options:
        if name not in known:
            raise ArgumentTypeError(f"there is no option {name!r}; {suggestion(name, known)}")
