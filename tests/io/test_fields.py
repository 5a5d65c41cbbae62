"""Labelled fields in and out, as xarray writes and reads them."""

import shutil
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr

import tprod
from tests.compression.test_compression import smooth
from tests.factories import relative_error
from tests.io.test_files import in_scratch_folder  # noqa: F401
from tests.io.test_rasters import round_trip, run
from tprod.cli import main
from tprod.io import read, write

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

VALUES = (290 + 8 * smooth((6, 18, 20))).astype(np.float32)
LAND = np.zeros(VALUES.shape, bool)
LAND[:, :5, :8] = True


def sea(calendar="360_day"):
    times = xr.date_range("2001-01-01", periods=6, freq="MS", calendar=calendar)
    lat = np.linspace(-80, 80, 18)
    coords = {
        "time": times,
        "lat": ("lat", lat, {"units": "degrees_north", "bounds": "lat_bnds"}),
        "lon": np.arange(20, dtype=np.float32) * 18,
        "area": (("lat", "lon"), np.outer(np.cos(np.radians(lat)), np.ones(20))),
        "depth": 0.5,
    }
    attrs = {"units": "K", "long_name": "température", "levels": np.array([1, 2], np.int16)}
    variables = {
        "tos": (("time", "lat", "lon"), np.where(LAND, np.nan, VALUES), attrs),
        "lat_bnds": (("lat", "ends"), lat[:, None] + [-4, 4]),
    }
    return xr.Dataset(variables, coords, {"title": "a sea"})


def assert_alike(back, original, error):
    xr.testing.assert_identical(back.isnull(), original.isnull())
    assert back.attrs.keys() == original.attrs.keys()
    xr.testing.assert_identical(back.copy(data=original.values), original)
    assert relative_error(back.fillna(0).values, original.fillna(0).values) <= error


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize(
    "encoding",
    [
        {"_FillValue": 1e20, "missing_value": 1e20},
        {"_FillValue": np.nan},
        {"_FillValue": -32767, "dtype": "i2", "scale_factor": 0.001, "add_offset": 290.0},
    ],
    ids=["code", "nan", "scaled"],
)
def test_netcdf_comes_back_whole(form, encoding):
    sea().to_netcdf("a.nc", format=form, encoding={"tos": encoding}, unlimited_dims=["time"])
    loaded = read("a.nc")
    assert (loaded.axes, loaded.tensor_order()) == (("time", "lat", "lon"), (1, 2, 0))
    round_trip("a.nc", "b.nc", 0.001)
    run("decompress a.tprod -o march.nc --index 2")
    before, after = xr.load_dataset("a.nc"), xr.load_dataset("b.nc")
    assert np.array_equal(np.ma.filled(loaded.array, np.nan), before.tos, equal_nan=True)
    assert_alike(after.tos, before.tos, 0.001)
    assert tprod.info("a.tprod").relative_error > 0.0009
    xr.testing.assert_identical(after.drop_vars("tos"), before.drop_vars("tos"))
    xr.testing.assert_allclose(xr.load_dataset("march.nc").tos, after.tos[2], atol=2e-3)
    assert after.encoding["unlimited_dims"] == {"time"}
    for name, value in encoding.items():
        np.testing.assert_equal(after.tos.encoding[name], before.tos.encoding[name], str(value))


def test_values_between_the_integers_are_not_rounded_to_them():
    encoding = {"_FillValue": -32767, "dtype": "i2", "scale_factor": 0.5}
    sea().to_netcdf("a.nc", encoding={"tos": encoding})
    loaded = read("a.nc")
    loaded.array = loaded.array + 0.1
    write("b.nc", loaded)
    xr.testing.assert_allclose(xr.load_dataset("b.nc").tos, xr.load_dataset("a.nc").tos + 0.1)


def test_ranges_unsigned_bytes_and_records_never_written():
    with netCDF4.Dataset("a.nc", "w", format="NETCDF3_CLASSIC") as file:
        dims = [
            file.createDimension(name, n).name for name, n in zip("tyx", LAND.shape, strict=True)
        ]
        file.createVariable("partial", "f4", dims)[:4] = VALUES[:4]
        cover = file.createVariable("cover", "i1", dims)
        cover[:] = np.where(LAND, 250, np.clip(40 * VALUES - 11500, 0, 200)).astype("u1").view("i1")
        cover.setncatts({"_Unsigned": "true", "valid_range": np.array([0, 200], "u1").view("i1")})
    assert read("a.nc", "partial").array.mask.all((1, 2)).tolist() == [False] * 4 + [True] * 2
    round_trip("a.nc --key cover", "b.nc", 0.1)
    with netCDF4.Dataset("b.nc") as file:
        assert np.array_equal(file["cover"][:].mask, LAND)
        assert file["cover"][:].max() == 200


@pytest.mark.parametrize("cut", [4, 3000])
def test_a_cut_classic_file(cut):
    sea().to_netcdf("a.nc", format="NETCDF3_CLASSIC")
    Path("a.nc").write_bytes(Path("a.nc").read_bytes()[:-cut])
    with pytest.raises(ValueError, match="cut short"):
        read("a.nc")


@pytest.mark.parametrize("calendar", ["360_day", "standard"])
@pytest.mark.parametrize("chunks", [None, 7])
def test_a_data_array_keeps_its_coordinates(calendar, chunks):
    lead = np.arange(6).astype("m8[h]")
    data = sea(calendar).tos.assign_coords(month=("time", list("jfmamj")), lead=("time", lead))
    data.attrs |= {"flag": True, "history": {"step": None}}
    tprod.compress(data.chunk(chunks) if chunks else data, "a.tprod", 0.001)
    back = tprod.decompress("a.tprod")
    assert_alike(back, data, 0.001)
    assert {n: x.dtype for n, x in back.coords.items()} == {
        n: x.dtype for n, x in data.coords.items()
    }
    xr.testing.assert_allclose(tprod.decompress("a.tprod", 3, "lat"), back[:, 3])


def test_a_data_array_is_written_as_netcdf():
    data = sea().tos.assign_coords(month=("time", list("jfmamj")))
    write("a.nc", data)
    xr.testing.assert_identical(xr.load_dataarray("a.nc"), data)
    with pytest.raises(ValueError, match="one of its variables"):
        write("a.nc", sea())


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("packing", ["folder", "zip", "zipped folder"])
def test_zarr_from_xarray(version, packing):
    sea().to_zarr("a.zarr", zarr_format=version, encoding={"tos": {"_FillValue": -9999}})
    if packing != "folder":
        shutil.make_archive("a.zarr", "zip", *(["a.zarr"] if packing == "zip" else [".", "a.zarr"]))
    loaded = read("a.zarr" if packing == "folder" else "a.zarr.zip", on_disk_from=0)
    assert np.array_equal(loaded.array[...].mask, LAND)
    write("a.nc", loaded)
    assert_alike(xr.load_dataset("a.nc").tos, sea().tos, 0)


@pytest.fixture
def coded_hdf5():
    with h5py.File("a.h5", "w") as file:
        file["ocean/sst"], file["ocean/wavelengths"] = np.where(LAND, 1e20, VALUES), np.arange(20.0)
        file["ocean/sst"].attrs.update({"_FillValue": 1e20, "units": "K", "tags": ["a", "b"]})
        file.attrs["ship"] = np.bytes_("Fram")


@pytest.mark.parametrize("on_disk_from", [0, np.inf])
def test_hdf5_keeps_its_code_and_attributes(coded_hdf5, on_disk_from):
    loaded = read("a.h5", on_disk_from=on_disk_from)
    assert tprod.compress(loaded, "a.tprod", 0.001).missing == LAND.sum()
    assert np.array_equal(tprod.decompress("a.tprod").mask, LAND)
    run("decompress a.tprod -o b.h5")
    with h5py.File("b.h5") as file:
        sst = file["sst"]
        assert (sst.attrs["_FillValue"], sst.attrs["units"], file.attrs["ship"]) == (
            1e20,
            "K",
            "Fram",
        )
        assert list(sst.attrs["tags"]) == ["a", "b"]
        assert np.array_equal(file["wavelengths"], np.arange(20))
        assert (sst[...][LAND] == np.float32(1e20)).all()
        assert relative_error(sst[...][~LAND], VALUES[~LAND]) <= 0.001
    with pytest.raises(ValueError, match="fill them in first"):
        np.asarray(tprod.io.to_tensor(loaded))


def test_netcdf_to_hdf5_and_back():
    sea().to_netcdf("a.nc", encoding={"tos": {"_FillValue": -1}})
    write("a.h5", read("a.nc"))
    write("b.nc", read("a.h5"))
    xr.testing.assert_identical(xr.load_dataset("b.nc"), xr.load_dataset("a.nc"))


def test_nested_attributes_become_json():
    data = sea().tos.assign_attrs(source={"sensor": [1, None]})
    for name in ("a.nc", "a.h5"):
        write(name, data)
        with h5py.File(name) as file:
            assert "sensor" in str(file["tos"].attrs["source"])


def test_a_map_is_drawn_with_north_up_and_its_gaps_apart():
    sea().to_netcdf("a.nc", encoding={"tos": {"_FillValue": 1e20}})
    figure = tprod.plots.comparison_figure(read("a.nc"), {"copy": VALUES.transpose(1, 2, 0)})
    assert np.array_equal(figure.axes[0].images[0].get_array().mask, LAND[0, ::-1])


def test_a_picture_of_a_mask_holds_at_every_time(capsys):
    sea().fillna(0).to_netcdf("a.nc")
    write("mask.png", LAND[0])
    assert main(["recover", "a.nc", "--mask", "mask.png", "-o", "b.nc", "--tolerance", "1e-3"]) == 0
    filled = xr.load_dataset("b.nc").tos
    assert np.abs(filled - VALUES).max() < 10
    xr.testing.assert_identical(filled.lat, sea().lat)


def test_the_public_sea_temperatures(data_folder):
    source = data_folder / "fields/tos_O1_2001-2002.nc"
    tprod.compress(read(source), "a.tprod", 0.001)
    tprod.compression.export("a.tprod", "b.nc")
    before, after = xr.load_dataset(source), xr.load_dataset("b.nc")
    assert_alike(after.tos, before.tos, 0.001)
    xr.testing.assert_identical(after.drop_vars("tos"), before.drop_vars("tos"))
