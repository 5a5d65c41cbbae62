"""Users' files in and out. Reading never runs code from a file, and writing is all or nothing."""

from tprod.io.arrays.masks import observed_entries
from tprod.io.arrays.reading import read
from tprod.io.arrays.stored import StoredArray
from tprod.io.arrays.writing import check_writable, write, write_named
from tprod.io.atomic import replacing
from tprod.io.loaded import MOST_ENTRIES, Loaded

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
