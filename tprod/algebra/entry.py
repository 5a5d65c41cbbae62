"""The way into a public function: the one place that asks which library the caller uses.

Dask arrays go to the function's streamed form. CPU tensors that need no gradient are viewed as
NumPy arrays, and the results as tensors again. All else reaches the function as it is.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from tprod.arrays import as_array, is_torch, lazy, run_on_host, suits_host
from tprod.transforms.names import is_trainable

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class DaskRoute(NamedTuple):
    """What a function does with Dask arrays. One without a route loads them."""

    streamed: Callable[..., Any]
    """It gets all of the function's arguments, by name."""
    from_whole: Callable[[Any], Any] | None = None
    """If given, a small array goes to the function itself as one task, and its result to this."""


def entry(
    *names: str, dask: DaskRoute | None = None
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """A decorator for a function whose first arguments, with these `names`, are tensors."""

    def decorate(function: Callable[..., Any]) -> Any:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def enter(*arguments: Any, **options: Any) -> Any:
            if [*map(type, arguments[: len(names)])] == [np.ndarray] * len(names):
                return function(*arguments, **options)
            call = signature.bind(*arguments, **options)
            if dask is not None and any(lazy.is_dask(call.arguments[name]) for name in names):
                call.apply_defaults()
                return _on_dask(dask, enter, names[0], call.arguments)
            given = call.arguments
            if not all(is_torch(given[name]) for name in names):
                return function(**given)
            given |= {name: as_array(name, given[name]) for name in names}
            tensors = filter(is_torch, given.values())
            if all(map(suits_host, tensors)) and not is_trainable(given.get("transform")):
                return run_on_host(function, **given)
            return function(**given)

        return enter

    return decorate


def _on_dask(
    route: DaskRoute, function: Callable[..., Any], name: str, given: dict[str, Any]
) -> Any:
    if route.from_whole is None:
        return route.streamed(**given)
    array = lazy.checked(name, given.pop(name))
    if not lazy.is_small(array):
        return route.streamed(array, **given)
    return route.from_whole(lazy.compute(lazy.task(functools.partial(function, **given), array))[0])
