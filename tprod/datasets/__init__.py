"""Public data sets, and folders of images."""

from tprod.datasets.bundled import corrupt, diabetes, indian_pines, temple_photo
from tprod.datasets.classes import load_image_folder
from tprod.datasets.graphs import block_model, load_graph
from tprod.datasets.labelled import ImageSet, load_images
from tprod.datasets.long_tables import load_study
from tprod.datasets.photos import Photos, load_faces, load_photos
from tprod.datasets.studies import Study
from tprod.datasets.tables import FeatureTable, load_rows, load_table

__all__ = [
    "FeatureTable",
    "ImageSet",
    "Photos",
    "Study",
    "block_model",
    "corrupt",
    "diabetes",
    "indian_pines",
    "load_faces",
    "load_graph",
    "load_image_folder",
    "load_images",
    "load_photos",
    "load_rows",
    "load_study",
    "load_table",
    "temple_photo",
]
