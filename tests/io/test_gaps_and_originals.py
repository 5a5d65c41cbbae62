"""Masks through every writer, shapes that the user gives, and originals that must survive."""

import json
from pathlib import Path

import av
import dask.array as da
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

import tprod
from tests.compression.test_compression import smooth
from tests.io.test_files import CUBE, GREY, assert_reads, in_scratch_folder  # noqa: F401
from tests.io.test_rasters import round_trip, run
from tprod.cli import main
from tprod.io import observed_entries, read, write

MASK = CUBE % 5 == 0
WITH_A_CODE = ["a.h5", "a.nc", "a.tif", "a.hdr"]
WITHOUT = ["a.npy", "a.npz", "a.mat", "a.nii", "a.mgz"]


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
@pytest.mark.parametrize("name", WITH_A_CODE + WITHOUT)
def test_a_mask_is_written_or_refused(name, dtype):
    masked = np.ma.masked_array(CUBE.astype(dtype), MASK)
    for data in (masked, da.from_array(masked, 3, asarray=False)):
        if dtype == np.uint16 and name in WITHOUT:
            with pytest.raises(ValueError, match="no way to mark the masked entries"):
                write(name, data)
            assert not list(Path().iterdir())
        else:
            write(name, data)
            assert np.array_equal(observed_entries(read(name)), ~MASK)
            assert np.array_equal(read(name).array[~MASK], CUBE[~MASK])
    assert np.array_equal(masked.data, CUBE)


def test_a_code_that_the_user_names(capsys):
    clean = 50 + np.einsum("i,j,k->ijk", *map(smooth, [(14,), (12,), (5,)]))
    holes = np.random.default_rng(0).random(clean.shape) < 0.3
    np.save("a.npy", np.where(holes, 0, clean))
    run("recover a.npy --missing 0 --missing -1 -o b.npy --json")
    assert json.loads(capsys.readouterr().out)["missing"] == pytest.approx(holes.mean())
    assert np.allclose(np.load("b.npy"), clean, atol=0.3)
    round_trip("a.npy --missing 0", "c.npy", 0.001)
    assert np.array_equal(np.load("c.npy") == 0, holes)
    assert "no entry is 7" in read("a.npy", missing=7).notes[0]


def test_raw_binary():
    CUBE.astype(">u2").tofile("a.raw")
    CUBE.T.tofile("b.dat")
    assert np.array_equal(read("a.raw", shape=CUBE.shape, dtype=">u2").array, CUBE)
    round_trip("b.dat --shape 6x5x7 --dtype uint16 --order F", "b.npy", 0)
    assert np.array_equal(np.load("b.npy"), CUBE)
    for options, message in [
        ({}, "give --shape and --dtype"),
        ({"shape": (6, 5, 7)}, "give --shape and --dtype"),
        ({"dtype": "u2"}, "needs --shape"),
        ({"shape": (6, 5, 7), "dtype": "f4"}, "takes 840 bytes, and it has 420"),
        ({"shape": (6, 5, 7), "dtype": "object"}, "dtype is not known"),
        ({"shape": (6, -1), "dtype": "u2"}, "shape is -1"),
    ]:
        with pytest.raises(ValueError, match=message):
            read("a.raw", **options)


def test_a_cube_in_a_matrix():
    scipy.io.savemat("a.mat", {"Y": CUBE.reshape(30, 7, order="F").T, "nRow": 6})
    np.save("a.npy", CUBE.reshape(30, 7))
    np.save("b.npy", CUBE.reshape(30, 7).T)
    for name in ("a.mat", "a.npy", "b.npy"):
        assert np.array_equal(read(name, shape=CUBE.shape).array, CUBE)
    with pytest.raises(ValueError, match="not a flattened"):
        read("a.npy", shape=(6, 7, 5))


@pytest.mark.parametrize("name", ["photo.png", "photo.tif", "photo.hdr", "photo.npy"])
def test_an_original_is_replaced_only_on_request(name, capsys):
    photo = tprod.datasets.temple_photo()[:96:4, :80:4]
    write(name, photo)
    run(f"compress {name} -o a.tprod --error 0.1")
    for more in ([], ["--index", "0"]):
        assert main(["decompress", "a.tprod", "-o", name, *more]) == 1
        assert "it is the original" in capsys.readouterr().err
    with pytest.raises(ValueError, match="it exists, and does not hold"):
        tprod.compress(read(name), name, 0.1)
    assert_reads(name, photo)
    # Earlier results, at this error or another, are replaced as before.
    for error in (0.05, 0.1, 0.1):
        round_trip(name, f"copy-{name}", error)
    run(f"decompress a.tprod -o {name} --overwrite")
    assert_reads(name, tprod.decompress("a.tprod"))


def test_other_arrays_in_the_original_survive():
    scipy.io.savemat("a.mat", {"cube": CUBE, "truth": GREY})
    scipy.io.savemat("b.mat", {"cube": CUBE, "wavelengths": np.arange(7)})
    run("compress a.mat --key cube -o a.tprod --error 0")
    for name in ("a.mat", "b.mat"):
        with pytest.raises(ValueError, match="other arrays too"):
            tprod.compression.export("a.tprod", name)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("key", [None, "0"])
def test_white_is_zero_at_any_depth(dtype, key):
    tifffile.imwrite("a.tif", GREY.astype(dtype), photometric="miniswhite")
    assert_reads("a.tif", np.iinfo(dtype).max - GREY.astype(dtype), key)


def test_one_file_of_an_ome_set_says_so():
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="{z}.ome.tif">urn:uuid:{z}'
        "</UUID></TiffData>"
        for z in range(3)
    )
    Path("set").mkdir()
    for z in range(3):
        header = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{z}"><Image><Pixels DimensionOrder="XYZCT" '
            f'Type="uint8" SizeX="5" SizeY="6" SizeZ="3" SizeC="1" SizeT="1">{planes}</Pixels>'
            "</Image></OME>"
        )
        tifffile.imwrite(f"set/{z}.ome.tif", GREY + z, description=header, metadata=None)
    assert "one file of an OME-TIFF set" in assert_reads("set/1.ome.tif", GREY + 1).notes[0]
    assert_reads("set", np.stack([GREY + z for z in range(3)]))


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_video_is_shown_as_a_player_shows_it(turns, is_mirrored):
    frame = np.zeros((16, 32), np.uint8)
    frame[:8, :8] = 255
    with av.open("a.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=5, width=32, height=16)
        stream.set_display_rotation(90 * turns, hflip=is_mirrored)
        for one in (av.VideoFrame.from_ndarray(frame, format="gray"), None):
            container.mux(stream.encode(one))
    expected = np.rot90(frame, turns)[:, :: -1 if is_mirrored else 1]
    assert np.array_equal(read("a.mp4").array[0] > 128, expected > 128)


def test_an_old_pyav_is_refused(monkeypatch):
    Path("a.mp4").write_text("x")
    monkeypatch.setattr(av, "__version__", "16.1.0")
    with pytest.raises(ImportError, match="av>=17"):
        read("a.mp4")


@pytest.mark.parametrize("place", ["{person}/{person}.{mood}", "{person}.{mood}"])
def test_photos_named_by_person_and_mood(place):
    for person in ("ada", "bo", "cy"):
        for mood in ("calm", "glad", "gif", "gif.bak"):
            path = Path("faces", place.format(person=person, mood=mood))
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(GREY).save(path, "GIF")
    Path("faces/Readme.txt").write_text("GIF files")
    photos = tprod.datasets.load_faces("faces")
    assert photos.people.tolist() == ["ada"] * 3 + ["bo"] * 3 + ["cy"] * 3
    assert photos.notes[0].startswith("left out 4 files")
    assert_reads(Path("faces", place.format(person="bo", mood="calm")), GREY)


def test_dicom_is_pointed_to_nifti():
    Path("scan").mkdir()
    Path("scan/1.dcm").write_bytes(bytes(128) + b"DICM")
    for name in ("scan", "scan/1.dcm"):
        with pytest.raises(ValueError, match="convert the series to NIfTI"):
            read(name)


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.mat", "struct.mat"])
def test_text_in_the_original_survives_an_exact_copy(name):
    contents = {"cube": CUBE, "remark": "the lamp flickered"}
    if name == "struct.mat":
        scipy.io.savemat(name, {"scan": contents})
    else:
        tprod.io.write_named(name, contents)
    tprod.compress(read(name), "a.tprod", 0)
    with pytest.raises(ValueError, match="holds other arrays too"):
        tprod.compression.export("a.tprod", name)
    assert "remark" in read(name).notes[0]


def test_an_original_is_known_in_another_order_of_axes():
    np.save("a.npy", smooth((14, 12, 5)))
    tprod.compress(np.load("a.npy").T, "a.tprod", 0.1)
    with pytest.raises(ValueError, match="it is the original"):
        tprod.compression.export("a.tprod", "a.npy")


def test_no_result_makes_up_classes():
    codes = np.random.default_rng(0).choice([11, 42, 81], (8, 8)).astype(np.uint8)
    like = tprod.io.Loaded(codes, metadata={"classes": True})
    with pytest.raises(ValueError, match="codes of classes"):
        tprod.io.write_like("a.tif", tprod.svd(codes, 2).to_tensor(), like)
    tprod.io.write_like("a.tif", codes[::-1], like)
    assert np.array_equal(read("a.tif").array, codes[::-1])
