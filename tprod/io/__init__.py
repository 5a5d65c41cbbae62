"""Users' files in and out. Reading never runs code from a file, and writing is all or nothing."""

from tprod.io.atomic import replacing
from tprod.io.loaded import MOST_ENTRIES, Loaded
from tprod.io.masks import observed_entries
from tprod.io.reading import read
from tprod.io.stored import StoredArray
from tprod.io.writing import check_writable, write, write_named

__all__ = [
    "MOST_ENTRIES",
    "Loaded",
    "StoredArray",
    "check_writable",
    "observed_entries",
    "read",
    "replacing",
    "write",
    "write_named",
]
