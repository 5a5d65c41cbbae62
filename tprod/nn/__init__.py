"""torch modules on the core's transforms, and one trainer for all of them."""

import importlib.util

import lazy_loader

from tprod.arrays import extras

if importlib.util.find_spec("torch") is None:
    raise extras.missing("torch", "training or running a network")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
