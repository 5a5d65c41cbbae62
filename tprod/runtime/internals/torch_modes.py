"""Two things that torch offers only under private names."""

import sys
from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])


def may_be_within_torch_func() -> bool:
    """Whether `torch.func` is at work. Where torch does not tell, the careful answer is yes."""
    ask = getattr(sys.modules["torch"]._C, "_are_functorch_transforms_active", None)
    return ask is None or ask()


def never_compiled(function: Function) -> Function:
    """`torch.compiler.disable`, without the second that it takes to import the compiler."""
    torch = sys.modules["torch"]
    disable = getattr(getattr(torch, "_compile", None), "_disable_dynamo", torch.compiler.disable)
    return disable(function)
