"""Arrays as small files with a guaranteed relative error. docs/format.md defines the bytes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
