"""Arrays as small files with a guaranteed relative error. docs/format.md defines the bytes."""

from tprod.compression.decoding import decompress, load
from tprod.compression.encoding import compress
from tprod.compression.header import FileInfo, info

__all__ = ["FileInfo", "compress", "decompress", "info", "load"]
