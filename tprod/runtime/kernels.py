"""Kernels: functions from stacks of faces to stacks, which treat each face on its own.

A kernel returns a stack, or a tuple of stacks, usually a named one. The first axis of each runs
over the faces, so the schedule can cut the faces into chunks and join the results.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from tprod.arrays import Array, namespace
from tprod.runtime.internals.blas_threads import Library

Stacks: TypeAlias = Any
"""A stack, None, or a tuple of `Stacks`."""

Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class Derivative:
    """How gradients pass back through a kernel's first `results`.

    `pull_back` is a kernel too. It takes the inputs, those results and their gradients, and gives
    the inputs' gradients. So under autograd a CPU tensor takes the host's route both ways.
    """

    pull_back: Callable[..., Stacks]
    results: int = 1
    on_any_device: bool = False
    """Otherwise torch differentiates the kernel's own steps wherever the host does not run it."""


@dataclasses.dataclass(frozen=True)
class Kernel:
    """A function of stacks, with what the schedule needs to know of it."""

    compute: Callable[..., Stacks]
    bound_by: Library = "numpy"
    """Whose BLAS does most of its work: NumPy's for products, SciPy's for factorisations."""
    workspace: Callable[..., float | None] | None = None
    """From rows, columns and the settings: how many times a face's memory it needs."""
    together: Callable[..., int] | None = None
    """From the stack's shape and dtype: a number of faces whose multiples it takes fastest."""
    derivative: Derivative | None = None
    is_one_call: bool = False
    """Whether it is one routine of torch's, which shares a lone face among its threads."""
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __call__(self, *stacks: Stacks, **settings: Any) -> Stacks:
        return self.compute(*stacks, **self.settings, **settings)

    def using(self, **settings: Any) -> "Kernel":
        """The kernel with its keyword arguments, which are the same for all faces."""
        declared = self.bound_by, self.workspace, self.together, self.derivative, self.is_one_call
        return Kernel(self.compute, *declared, settings)


def kernel(**declared: Any) -> Callable[[Callable[..., Stacks]], Kernel]:
    """A decorator that takes the fields of `Kernel`."""
    return functools.partial(Kernel, **declared)


def each_stack(function: Callable[..., Array], *results: Stacks) -> Stacks:
    """`function` of the matching stacks of results that have one form, in that form."""
    first = results[0]
    if not isinstance(first, tuple):
        return None if first is None else function(*results)
    mapped = [each_stack(function, *matching) for matching in zip(*results, strict=True)]
    return first._make(mapped) if hasattr(first, "_make") else tuple(mapped)


def flattened(stacks: Stacks) -> list[Array]:
    found: list[Array] = []
    each_stack(found.append, stacks)
    return found


def redo_rejected(
    accepted: Array, results: Result, method: Callable[..., Result], *inputs: Stacks
) -> Result:
    """A fast method's `results`, with those of a safer `method` on the faces not `accepted`."""
    if accepted.all():
        return results
    if not accepted.any():
        return method(*inputs)
    rejected = namespace(accepted).nonzero(~accepted)[0]
    redone = method(*each_stack(lambda stack: stack[rejected], inputs))
    for stack, some in zip(flattened(results), flattened(redone), strict=True):
        stack[rejected] = some
    return results
