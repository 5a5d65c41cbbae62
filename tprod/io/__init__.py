"""Users' files in and out. Reading never runs code from a file, and writing is all or nothing."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
