"""Public data sets, and folders of faces."""

from tprod.datasets.bundled import indian_pines
from tprod.datasets.photos import Photos, load_faces, load_photos

__all__ = ["Photos", "indian_pines", "load_faces", "load_photos"]
