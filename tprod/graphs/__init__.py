"""Dynamic graphs, and link prediction and classification on them. The models need torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
