"""What holds for every public name."""

import importlib
import inspect

import pytest

import tprod

MODULES = [name for name in tprod.__all__ if inspect.ismodule(getattr(tprod, name))]


def routines_of(module):
    """Its public functions, and the constructors and public methods of its classes."""
    for name in module.__all__:
        value = getattr(module, name)
        if not inspect.isclass(value):
            yield from [(name, value)] * callable(value)
            continue
        for own, method in inspect.getmembers(value, inspect.isroutine):
            is_ours = (getattr(method, "__module__", None) or "").startswith("tprod")
            if is_ours and (own in ("__init__", "__call__") or not own.startswith("_")):
                yield f"{name}.{own}", method


@pytest.mark.parametrize("module", ["tprod", *(f"tprod.{name}" for name in MODULES)])
def test_no_function_hides_its_arguments(module):
    routines = dict(routines_of(importlib.import_module(module)))
    assert routines
    assert [
        name for name, x in routines.items() if inspect.getfullargspec(inspect.unwrap(x)).varkw
    ] == []
