"""Maps in and out, as GDAL writes and reads them."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile

import tprod
from tests.compression.test_compression import smooth
from tests.factories import relative_error
from tests.io.test_files import CUBE, assert_reads, in_scratch_folder  # noqa: F401
from tprod.cli import main
from tprod.io import NotKeptWarning, read, write

BANDS = (290 + 8 * smooth((4, 24, 20))).astype(np.float32)
BYTES = np.clip(smooth((4, 24, 20), np.uint8), 1, 255)
LAND = np.zeros((24, 20), bool)
LAND[:7, :9] = True
CRS, TRANSFORM = rasterio.CRS.from_epsg(25832), rasterio.Affine(30, 0, 5e5, 0, -30, 5.4e6)


def create(name, bands, driver="GTiff", mask=None, **options):
    options = {"crs": CRS, "transform": TRANSFORM, "dtype": bands.dtype} | options
    with rasterio.open(name, "w", driver, *bands.shape[::-1], **options) as raster:
        raster.write(bands)
        if mask is not None:
            raster.write_mask(~mask)


def run(*commands):
    for command in commands:
        assert main(command.split()) == 0


def round_trip(source, output, error=0.002, more=""):
    run(f"compress {source} -o a.tprod --error {error}", f"decompress a.tprod -o {output} {more}")


def assert_placed(name):
    with rasterio.open(name) as raster:
        assert raster.crs.to_epsg() == 25832
        assert raster.transform.almost_equals(TRANSFORM)
        return raster.read(masked=True)


@pytest.mark.parametrize("output", ["b.tif", "b.hdr"])
@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("a.tif", {}),
        ("a.tif", {"interleave": "band", "compress": "deflate"}),
        ("a.img", {"driver": "ENVI"}),
        ("a.bil", {"driver": "EHdr"}),
    ],
)
def test_a_raster_keeps_its_place_and_its_gaps(source, options, output):
    create(source, np.where(LAND, np.float32(-9999), BANDS), nodata=-9999, **options)
    round_trip(source, output)
    back = assert_placed(output.replace(".hdr", ".img"))
    assert np.array_equal(back.mask, np.broadcast_to(LAND, BANDS.shape))
    assert (back.data[:, LAND] == -9999).all()
    assert 0.0015 < relative_error(back.data[:, ~LAND], BANDS[:, ~LAND]) <= 0.002
    assert "band" in read(output).axes


def test_one_band_keeps_its_place_name_and_scale():
    create("a.tif", BYTES, photometric="minisblack")
    with rasterio.open("a.tif", "r+") as raster:
        raster.descriptions, raster.scales = ("blå", "grön", "röd", "nir"), (1, 2, 3, 4)
        raster.stats()
    round_trip("a.tif", "b.tif", 0, "--index 2")
    assert np.array_equal(assert_placed("b.tif"), BYTES[2:3])
    with rasterio.open("b.tif") as raster:
        assert (raster.descriptions, raster.scales, raster.tags(1)) == (("röd",), (3,), {})


def test_wavelengths_follow_a_band(capsys):
    create("a.img", BANDS, "ENVI")
    with Path("a.hdr").open("a") as header:
        header.write("wavelength = {400, 500,\n 600, 700}\nsensor type = HySpex\n")
    round_trip("a.hdr", "b.hdr", 0, "--index 1")
    run("decompress a.tprod -o c.tif")
    assert "no place for the ENVI fields description, sensor type" in capsys.readouterr().err
    for name, band in (("b.img", 1), ("c.tif", 2)):
        assert np.array_equal(assert_placed(name)[band - 1], BANDS[1])
        with rasterio.open(name) as raster:
            assert raster.tags(band)["wavelength"] == "500"


@pytest.mark.parametrize(
    "options",
    [{"photometric": "minisblack"}, {"photometric": "rgb"}, {"photometric": "rgb", "alpha": "yes"}],
)
def test_a_fourth_band_is_transparency_only_if_it_was(options):
    bands = BYTES.copy()
    bands[3] = np.where(LAND, 0, 255)
    create("a.tif", bands, **options)
    round_trip("a.tif", "b.tif", 0.1)
    with rasterio.open("a.tif") as before, rasterio.open("b.tif") as after:
        assert after.colorinterp == before.colorinterp
        assert np.array_equal(after.dataset_mask() == 0, before.dataset_mask() == 0)
    run("decompress a.tprod -o b.png")


@pytest.mark.parametrize("kind", ["inner", "beside", "cloud-optimised"])
def test_masks_and_overviews(kind):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=kind != "beside"):
        create("a.tif", BYTES[:3], mask=LAND)
    if kind == "cloud-optimised":
        Path("a.tif").rename("plain.tif")
        rasterio.shutil.copy("plain.tif", "a.tif", "COG", overview_count=2)
    loaded = read("a.tif")
    assert np.array_equal(loaded.array.data, np.moveaxis(BYTES[:3], 0, 2))
    assert np.array_equal(loaded.array.mask[..., 1], LAND)
    round_trip("a.tif", "b.tif", 0.05)
    back = assert_placed("b.tif")
    assert np.array_equal(back.mask[2], LAND)
    assert np.array_equal(back.data[:, LAND], BYTES[:3, LAND])
    assert np.array_equal(read("b.tif").array.mask, loaded.array.mask)


def test_classes_stay_codes_at_any_error(capsys):
    codes = np.array([11, 42, 81], np.uint8)[BYTES[:1] // 86]
    create("a.tif", codes)
    with rasterio.open("a.tif", "r+") as raster:
        raster.write_colormap(1, {11: (70, 107, 159), 42: (28, 95, 44), 81: (220, 217, 57)})
    assert_reads("a.tif", codes[0])
    round_trip("a.tif", "b.tif", 0.3)
    assert "stored exactly" in capsys.readouterr().err
    assert np.array_equal(assert_placed("b.tif"), codes)
    with rasterio.open("b.tif") as raster:
        assert raster.colormap(1)[42][:3] == (28, 95, 44)


def test_recover_fills_the_declared_entries_and_svd_refuses_them(capsys):
    holes = np.random.default_rng(0).random(BANDS.shape) < 0.1
    create("a.tif", np.where(holes, np.float32(-9999), BANDS), nodata=-9999)
    run("recover a.tif -o b.tif --tolerance 1e-4 --json")
    assert json.loads(capsys.readouterr().out)["missing"] == pytest.approx(holes.mean())
    filled = assert_placed("b.tif")
    assert not filled.mask.any()
    assert np.abs(filled - BANDS)[holes].mean() < np.abs(BANDS - BANDS.mean()).mean() / 4
    assert main(["svd", "a.tif", "--rank", "2"]) == 1
    assert "fill them in first" in capsys.readouterr().err


def test_a_series_of_rasters_keeps_the_gaps_and_place_of_each():
    Path("series").mkdir()
    for day, band in enumerate(BANDS):
        create(f"series/{day}.tif", np.where(np.roll(LAND, day), -1, band)[None], nodata=-1)
    round_trip("series", "back")
    run("decompress a.tprod -o third.tif --index 2")
    for name in ("back/2.tif", "third.tif"):
        assert np.array_equal(assert_placed(name).mask[0], np.roll(LAND, 2))


def test_world_files_and_grids_of_text():
    create("a.tif", BANDS[:1], profile="baseline", tfw="yes", nodata=-1)
    create("a.asc", np.where(LAND, -1, BYTES[:1].astype(np.int32)), "AAIGrid", nodata=-1)
    for name in ("a.tif", "a.asc"):
        write("b.tif", read(name))
        with rasterio.open(name) as before:
            assert np.array_equal(
                assert_placed("b.tif").filled(0), before.read(masked=True).filled(0)
            )


def test_a_cut_through_the_tags_gets_one_line(capsys, caplog):
    create("a.tif", BANDS)
    with rasterio.open("a.tif", "r+") as raster:  # GDAL moves changed tags to the end.
        raster.nodata = -9999
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:-4])
    assert main(["svd", "a.tif", "--rank", "1"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "cut short" in line
    assert not [record for record in caplog.records if record.name == "tifffile"]


def test_bare_headers():
    Path("a.bil").write_bytes(CUBE.transpose(0, 2, 1).astype("<u2").tobytes())
    Path("a.hdr").write_text("BYTEORDER I\nLAYOUT BIL\nNROWS 6\nNCOLS 5\nNBANDS 7\nNBITS 16\n")
    Path("b.raw").write_bytes(CUBE.astype("<u2").tobytes())
    Path("b.hdr").write_text("ENVI\nsamples=5\nlines=6\nbands=7\ndata type=12\ninterleave=bip\n")
    for name in ("a.hdr", "a.bil", "b.hdr"):
        assert_reads(name, CUBE)
    Path("a.bil").write_bytes(bytes(400))
    with pytest.raises(ValueError, match="describes more than the 400 bytes"):
        read("a.hdr")


@pytest.mark.parametrize("data", ["old", "old.dat", "old.bsq", "old.img"])
def test_what_is_written_is_read_whatever_lay_there(data):
    create(data, BYTES, "ENVI", nodata=7)
    Path(f"{data}.aux.xml").write_text("<PAMDataset><SRS>EPSG:4326</SRS></PAMDataset>")
    create("a.tif", BANDS)
    round_trip("a.tif", "old.hdr", 0)
    assert np.array_equal(assert_placed(data), BANDS)
    assert_reads("old.hdr", np.moveaxis(BANDS, 0, 2))
    assert {path.name for path in Path().glob("old*")} == {"old.hdr", data}
    # Without its header, that file is no longer ours to replace, or to give a new meaning.
    Path("old.hdr").unlink()
    with pytest.raises(ValueError, match=data):
        write("old.hdr", CUBE)
    assert not Path("old.hdr").exists()


def test_an_old_mask_does_not_outlive_its_image():
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        create("b.tif", BYTES[:3], mask=LAND)
    create("a.tif", BANDS)
    write("b.tif", read("a.tif"))
    assert not assert_placed("b.tif").mask.any()


def test_what_a_format_cannot_hold_is_said():
    create("a.tif", np.where(LAND, np.float32(-9999), BANDS), nodata=-9999)
    with pytest.warns(NotKeptWarning, match="coordinate system.*entries that are -9999"):
        write("a.npy", read("a.tif"))
    assert np.array_equal(np.load("a.npy")[..., 0] == -9999, LAND)


def test_geotiff_and_envi_need_no_extra(monkeypatch):
    create("a.tif", BANDS)
    create("c.img", BANDS, "ENVI")
    create("e.bil", BANDS, "EHdr")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "rasterio", None)
        round_trip("a.tif", "b.tif")
        round_trip("c.hdr", "d.hdr")
        with pytest.warns(NotKeptWarning, match="map info"):
            tprod.compression.export("a.tprod", "d.tif")
        with pytest.raises(ImportError, match='extra "formats"'):
            read("e.bil")
    assert_placed("b.tif")
    assert_placed("d.img")
    assert tifffile.imread("d.tif").shape == (24, 20, 4)
