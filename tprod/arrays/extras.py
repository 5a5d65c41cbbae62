"""What to say where an optional dependency is missing."""

from typing import Literal

_PACKAGES = {
    "torch": '"torch>=2.11"',
    "video": '"av>=17"',
    "dask": '"dask[array,distributed]>=2025.1" "zarr>=3.1"',
    "formats": '"netCDF4>=1.7.2" "rasterio>=1.4" "xarray>=2025.1.2" "zarr>=3.1"',
}


def missing(extra: Literal["torch", "video", "dask", "formats"], purpose: str) -> ImportError:
    """It names the packages, which works however tprod was installed."""
    return ImportError(f'{purpose} needs the extra "{extra}": pip install {_PACKAGES[extra]}')
