"""torch modules on the core's transforms, and one trainer for all of them."""

import importlib.util

import lazy_loader

if importlib.util.find_spec("torch") is None:
    raise ImportError('networks need the extra "torch": pip install ".[torch]" in tprod\'s folder')

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
