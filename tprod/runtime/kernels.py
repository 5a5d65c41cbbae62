"""What the schedule runs: functions from stacks of faces to stacks, some with a derivative."""

from collections.abc import Callable
from dataclasses import dataclass

from tprod.arrays import Array, is_recorded_on_host, tracks_gradients

Parts = tuple[Array, ...]
Kernel = Callable[..., Parts]


@dataclass(frozen=True)
class Differentiable:
    """A kernel whose first `results` have a derivative, as in `derivatives`.

    Under autograd both then take the host's route. Elsewhere torch differentiates the kernel's own
    steps, unless that would fail and ours is needed `on_any_device`.
    """

    kernel: Kernel
    pull_back: Kernel
    results: int = 1
    on_any_device: bool = False
    is_one_call: bool = True
    """Whether it is one routine of torch's, which shares a lone face among its threads."""

    def __call__(self, *stacks: Array) -> Parts:
        return self.kernel(*stacks)

    def is_recorded(self, stacks: Parts) -> bool:
        if self.on_any_device:
            return any(map(tracks_gradients, stacks))
        return len(stacks[0]) > 1 and is_recorded_on_host(*stacks)
