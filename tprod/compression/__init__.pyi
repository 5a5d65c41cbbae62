from .decoding import decompress as decompress
from .decoding import load as load
from .encoding import compress as compress
from .exporting import export as export
from .header import FileInfo as FileInfo
from .header import info as info
