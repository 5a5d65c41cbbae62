"""The error holds for measurements that a header's offset moves far from their stored values."""

import numpy as np
import pytest
import rasterio
import xarray as xr

import tprod
from tests.compression.test_compression import smooth
from tests.factories import random, relative_error
from tests.io.test_files import in_scratch_folder  # noqa: F401
from tests.io.test_rasters import round_trip

SCALE = 0.01
STORED = (25_000 + 400 * smooth((3, 16, 20)) + 20 * random((3, 16, 20))).astype(np.int16)


def write_a_change_of_one_step(like, name):
    change = np.ones(like.array.shape).transpose(like.tensor_order())
    tprod.io.write_like(name, change, like, is_difference=True)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("source", ["a.h5", "a.zarr", "DataArray"])
def test_a_packed_variable(source):
    packing = {"scale_factor": SCALE, "add_offset": -250.0, "_FillValue": np.int16(-1)}
    packed = xr.DataArray(STORED.copy(), dims=("time", "y", "x"), name="t", attrs=packing)
    packed[:, :3, :4] = -1
    if source == "DataArray":
        tprod.compress(packed, "a.tprod", 0.05)
        tprod.compression.export("a.tprod", "b.nc")
    else:
        packed.to_zarr(source) if source == "a.zarr" else packed.to_netcdf(source, engine="netcdf4")
        round_trip(source, "b.nc", 0.05)
    expected, found = xr.decode_cf(packed.to_dataset()).t.values, xr.load_dataarray("b.nc").values
    assert np.array_equal(np.isnan(found), packed == -1)
    assert 0.03 < relative_error(np.nan_to_num(found), np.nan_to_num(expected)) <= 0.05
    write_a_change_of_one_step(tprod.compression.load("a.tprod"), "c.nc")
    assert np.allclose(xr.load_dataarray("c.nc"), SCALE)


@pytest.mark.filterwarnings("ignore:.*no place for the ENVI fields description")
@pytest.mark.parametrize("offsets", [(-250, -250, -250), (-251, -250, -249.5)])
@pytest.mark.parametrize(("driver", "name"), [("GTiff", "a.tif"), ("ENVI", "a.img")])
def test_a_raster_with_offsets(driver, name, offsets):
    def measurements(name):
        with rasterio.open(name) as raster:
            return raster.read().T * raster.scales + raster.offsets

    place = {"crs": "EPSG:32633", "transform": rasterio.Affine.scale(30, -30)}
    with rasterio.open(name, "w", driver, 20, 16, 3, dtype="int16", **place) as raster:
        raster.write(STORED)
        raster.scales, raster.offsets = [SCALE] * 3, offsets
    round_trip(name, "b.tif", 0.05)
    assert 0.01 < relative_error(measurements("b.tif"), measurements(name)) <= 0.05
    write_a_change_of_one_step(tprod.io.read(name), "c.tif")
    assert np.allclose(measurements("c.tif"), SCALE)
