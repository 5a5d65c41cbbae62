"""What is timed: a call of ours and the hand-written one that must agree with it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from tprod.arrays import to_numpy


class Case(NamedTuple):
    ours: Callable[[], object]
    by_hand: Callable[[], object]
    allowed: float = 1e-6
    """The relative difference between their results, or between the last items of tuples."""
    unique: Callable[[np.ndarray], np.ndarray] = np.asarray
    """The part of a result on which they must agree."""

    def check(self, name):
        found, wanted = (self.unique(_last(call())) for call in self[:2])
        difference = np.linalg.norm(found - wanted) / (np.linalg.norm(wanted) or 1)
        if not difference <= self.allowed:
            raise SystemExit(f"{name} differs from the hand-written version by {difference:.1e}")


def _last(result):
    return to_numpy(result[-1] if isinstance(result, tuple) else result).astype(float)


def with_backward(call, inputs):
    """`call`, and the gradients by `inputs` of a fixed linear function of its results."""

    def results():
        found = call()
        return found if isinstance(found, tuple) else (found,)

    generator = torch.Generator().manual_seed(0)
    pulls = [torch.randn(x.shape, generator=generator).to(x) for x in results()]
    return lambda: torch.autograd.grad(results(), inputs, pulls)[::-1]
