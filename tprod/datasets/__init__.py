"""Public data sets."""

from tprod.datasets.bundled import indian_pines

__all__ = ["indian_pines"]
