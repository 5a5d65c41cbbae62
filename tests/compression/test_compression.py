import json
import lzma
import struct
import zlib
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import tprod
from tests.compression import format_reader
from tests.factories import assert_close, get, random, relative_error
from tprod.cli import main
from tprod.compression import encoding, layout, packing, quantised
from tprod.compression.header import DTYPES

FILE = Path("a.tprod")
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(layout, "MOST_TILE_ENTRIES", 2000)
    monkeypatch.setattr(layout, "MOST_TUBE_ENTRIES", 12)


def smooth(shape, dtype=np.float64, seed=0):
    """A random walk along every axis, stretched past the range of an integer dtype and clipped."""
    values = random(shape, np.result_type(dtype, np.float64), seed)
    for axis in range(len(shape)):
        values = values.cumsum(axis)
    values = values / np.abs(values).max()
    if np.dtype(dtype).kind in "iu":
        top = 0.999 * np.iinfo(dtype).max
        values = np.clip(np.rint(1.5 * top * values), np.iinfo(dtype).min * 0.999, top)
    return np.asarray(values > 0 if dtype == "bool" else values).astype(dtype)


def round_trip(A, error, **options):
    described = tprod.compress(A, FILE, error, **options)
    back = tprod.decompress(FILE)
    assert (back.shape, back.dtype) == (A.shape, A.dtype)
    measured = relative_error(back, A.astype(np.result_type(A.dtype, np.float64)))
    assert measured <= error
    assert described.relative_error == pytest.approx(measured, rel=1e-4, abs=1e-15)
    assert described.file_bytes == FILE.stat().st_size
    return described


@pytest.mark.parametrize("dtype", DTYPES)
@settings(max_examples=15)
@given(
    shape=st.lists(st.integers(1, 14), max_size=4),
    error=st.sampled_from([0, 1e-14, 1e-9, 1e-4, 0.01, 0.1, 0.5, 0.99]),
    transform=st.sampled_from([None, *layout.TRANSFORMS]),
)
def test_any_array_comes_back_within_the_error(dtype, shape, error, transform):
    A = smooth(shape, dtype)
    round_trip(A.T, error, transform=transform)
    # Two readers may round an entry that lies halfway to different sides.
    assert relative_error(format_reader.read(FILE), get(tprod.decompress(FILE))) <= error / 4


@pytest.mark.parametrize("scale", [0, 5e-324, 1e-300, 1e300, np.finfo(float).max])
def test_extreme_scales(scale):
    round_trip(smooth((20, 18, 9)) * scale, 0.05)


@pytest.mark.parametrize("error", [0.001, 0.02, 0.3])
def test_rounding_to_small_integers_counts_towards_the_error(error):
    round_trip((smooth((40, 30, 20), np.uint8) // 32).astype(np.uint8), error)


@pytest.mark.parametrize("error", [1e-6, 0.003, 0.1])
def test_the_allowed_error_is_used(error):
    assert round_trip(smooth((40, 30, 20)), error).relative_error > 0.98 * error


@pytest.mark.parametrize("axis", range(3))
def test_it_finds_the_axis_along_which_the_faces_have_low_rank(axis):
    left, right = random((40, 48, 1)), random((40, 1, 48), seed=1)
    A = np.moveaxis(tprod.transforms.Cosine().inverse(np.moveaxis(left @ right, 0, 2)), 2, axis)
    described = round_trip(A, 0.01)
    assert (described.tube_axes, described.transform) == ((axis,), "dct")
    assert described.file_bytes < 1.2 * 40 * (48 + 48)
    assert round_trip(A, 0.01, tube_axis=axis - 1).tube_axes == ((axis - 1) % 3,)


@pytest.mark.parametrize(
    "A",
    [
        np.random.default_rng(0).integers(0, 256, (50, 60, 40), np.uint8),
        random((30, 40, 30), np.float32),
        np.random.default_rng(0).random((100, 50, 30)) < 0.002,
        np.random.default_rng(0).choice([0.1, 7.3, 1e3], (30, 30, 20)),
        np.tile(np.random.default_rng(0).integers(0, 999, 7919), 4).reshape(-1, 4, 1),
    ],
    ids=["bytes", "floats", "sparse", "labels", "periodic"],
)
def test_a_file_is_never_much_larger_than_a_lossless_one(A):
    """Each is about as large as the sample that picks the exact form, or larger."""
    lossless = min(len(zlib.compress(A.tobytes())), len(lzma.compress(A.tobytes(), preset=1)))
    for error in (0, 1e-7, 1e-3):
        assert round_trip(A, error).file_bytes <= 1.1 * lossless + 400


@pytest.mark.parametrize("error", [0, 0.02])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((30, 25, 14), float), ((9, 16, 15, 3), complex), ((5000,), float)]
)
def test_slices_equal_those_of_the_whole(small_tiles, shape, dtype, error):
    described = round_trip(smooth(shape, dtype), error)
    assert described.layout.tile != shape
    whole = tprod.decompress(FILE)
    assert_close(format_reader.read(FILE), whole, 1e-12)
    for axis in range(len(shape)):
        for index in (0, 1, -1):
            assert_close(tprod.decompress(FILE, index, axis), whole.take(index, axis), 1e-10)


def test_a_band_is_read_without_forming_the_others(monkeypatch):
    cube = tprod.io.Loaded(smooth((30, 20, 40)), ("height", "width", "band"))
    tprod.compress(cube, FILE, 1e-3, tube_axis=2)
    formed, original = [], quantised.spatial_dct
    monkeypatch.setattr(
        quantised, "spatial_dct", lambda x, inverse: formed.append(len(x)) or original(x, inverse)
    )
    assert tprod.decompress(FILE, 7).shape == tprod.decompress(FILE, 7, "band").shape == (30, 20)
    assert formed == [1, 1]


def test_quiet_tiles_leave_their_share_of_the_error_to_the_others(small_tiles):
    A = smooth((60, 40, 10))
    A[30:] *= 1e-6
    assert round_trip(A, 0.01).relative_error > 0.0098


def test_tiles_respect_their_limits():
    for shape in [(10**9, 1), (40000, 40000, 3), (3, 2, 10**8), (8,) * 9, (1080, 1920, 600, 3)]:
        chosen = layout.Layout.for_shape(shape, 0, 1, "dct")
        assert np.prod(chosen.tile) <= 2**24
        assert np.prod(chosen.tile[2:]) <= 1024
        assert min(chosen.tile[:2]) <= 1024


def test_torch_tensors_and_foreign_byte_orders():
    A = smooth((12, 10, 6), np.float32)
    for data in (torch.tensor(A, requires_grad=True), A.astype(">f4")):
        for error in (0, 0.01):
            tprod.compress(data, FILE, error)
            assert relative_error(tprod.decompress(FILE), A) <= error


@given(st.lists(st.integers(-(2**62), 2**62 - 1), min_size=1))
def test_integers_survive_packing(integers):
    packed = packing.pack(packing.integers_to_bytes(np.array(integers)))
    content = packing.unpack(packed, 9 * len(integers))
    assert packing.bytes_to_integers(content, len(integers)).tolist() == integers


@pytest.mark.parametrize(("error", "most"), [(0.05, 13_000), (0.03, 70_000), (0.02, 225_000)])
def test_indian_pines(error, most):
    assert round_trip(tprod.datasets.indian_pines(), error).file_bytes <= most


@pytest.mark.parametrize("name", ["hosvd", "dct", "haar", "identity", "lossless"])
def test_files_of_version_one_still_open(name):
    expected = np.load(FIXTURES / "version1-expected.npz")[name]
    path = FIXTURES / f"version1-{name}.tprod"
    assert tprod.info(path).version == 1
    for back in (tprod.decompress(path), format_reader.read(path)):
        assert back.dtype == expected.dtype
        assert_close(back, expected, 1e-12)


def test_every_cut_and_every_changed_byte_is_refused():
    tprod.compress(smooth((8, 7, 5)), FILE, 0.1)
    good = FILE.read_bytes()
    for position in range(len(good)):
        flipped = good[:position] + bytes([good[position] ^ 4]) + good[position + 1 :]
        for content, message in [
            (good[:position], "truncated|not a tprod"),
            (flipped, "cannot read"),
        ]:
            FILE.write_bytes(content)
            for attempt in (tprod.info, tprod.decompress):
                with pytest.raises(ValueError, match=message):
                    attempt(FILE)


def forge(header, blocks, version=1):
    """A file whose checksums are right, whatever it says."""
    start = b"\x89TPROD\r\nARRY" + struct.pack("<H", version)
    listing = [[len(block), zlib.crc32(block)] for block in blocks]
    packed = zlib.compress(json.dumps({"blocks": listing} | header).encode())
    end = struct.pack("<II", len(packed), zlib.crc32(start + packed)) + b"DONE"
    FILE.write_bytes(start + b"".join(blocks) + packed + end)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": [10**6] * 3}, "past the limit"),
        ({"shape": [1000] * 3}, "tiles do not make up"),
        ({"shape": [1000] * 3, "tile": [1000] * 3}, "tiles do not make up"),
        ({"shape": [8, 7, -5]}, "shape is not valid"),
        ({"dtype": "object"}, "dtype"),
        ({"faces": [0, 0]}, "tiles do not make up"),
        ({"scaling": [2, 1]}, "scaling is not valid"),
        ({"missing": {"codes": ["x"]}}, "cannot read"),
        ({"faces": None}, "damaged"),
        ({"blocks": [[10**12, 0]]}, "do not add up"),
        ({"version": 3}, "version 3.*upgrade tprod"),
    ],
)
def test_false_headers_are_refused(change, message):
    tprod.compress(smooth((8, 7, 5)), FILE, 0.1)
    header, blocks = format_reader.split(FILE)
    forge(header | change, blocks, change.get("version", 1))
    with pytest.raises(ValueError, match=message):
        tprod.decompress(FILE)


def test_arbitrary_tile_contents_decode_or_are_refused():
    tprod.compress(smooth((8, 7, 5), np.int16), FILE, 0.1, transform="hosvd")
    header, (block,) = format_reader.split(FILE)
    del header["blocks"]
    plain, rng, refusals = (
        block[:15] + b"\0" + format_reader.unpack(block[15:]),
        np.random.default_rng(0),
        0,
    )
    for _ in range(600):
        mutant = np.frombuffer(plain, np.uint8).copy()
        mutant[rng.integers(0, 40, 2)] = rng.integers(0, 256, 2)
        forge(header, [mutant.tobytes()])
        try:
            assert tprod.decompress(FILE).shape == (8, 7, 5)
        except ValueError as error:
            refusals += "cannot read" in str(error)
    assert refusals > 300
    forge(header, [b"\1\1" + zlib.compress(bytes(10**7))[2:-4]])
    with pytest.raises(ValueError, match="larger than its shape allows"):
        tprod.decompress(FILE)


def test_an_interrupted_run_leaves_the_old_file(small_tiles):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    FILE.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        encoding.compress(smooth((40, 30, 10)), FILE, 0.1, overwrite=True, progress=interrupt)
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((2, 2)), {"error": 3}, "error is 3"),
        (np.ones((2, 2)), {"error": float("nan")}, "error is nan"),
        (np.ones((2, 2)), {"transform": "fft"}, "real orthogonal"),
        (np.ones((2, 2, 2)), {"tube_axis": 3}, "tube_axis is 3"),
        (np.ones((2, 0)), {}, "must have 1 to"),
        (np.broadcast_to(1, (10**5, 10**5)), {}, "must have 1 to"),
        (np.array([[1, np.inf]]), {}, "holds infinity"),
    ],
)
def test_bad_arguments(data, options, message):
    with pytest.raises(ValueError, match=message):
        tprod.compress(data, FILE, **{"error": 0.1} | options)
    assert not FILE.exists()


def test_commands_restore_a_folder_and_one_of_its_images(capsys):
    Path("set").mkdir()
    images = smooth((5, 24, 20, 3), np.uint8)
    for index, image in enumerate(images):
        Image.fromarray(image).save(f"set/photo{index}.png")
    assert main(["compress", "set", "-o", "a.tprod", "--error", "0.05", "--plot", "p.png"]) == 0
    assert main(["decompress", "a.tprod", "-o", "back"]) == 0
    assert main(["decompress", "a.tprod", "-o", "one.png", "--index", "3"]) == 0
    back = np.stack([Image.open(f"back/photo{index}.png") for index in range(5)])
    assert np.array_equal(Image.open("one.png"), back[3])
    capsys.readouterr()
    assert main(["info", "a.tprod", "--json"]) == 0
    described = json.loads(capsys.readouterr().out)
    assert described["relative_error"] == pytest.approx(relative_error(back, images))
    assert described["axes"] == ["image", "height", "width", "channel"]
    for mistake in ("-o x.jpg", "-o a.tprod", "-o x.npy --index 5", "-o x.npy --axis 0", "-o back"):
        assert main(["decompress", "a.tprod", *mistake.split()]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 5


def test_a_brain_volume_keeps_its_place_in_space():
    affine = np.diag([2.0, 3, 4, 1])
    nibabel.Nifti1Image(smooth((12, 14, 10, 6), np.int16), affine).to_filename("brain.nii.gz")
    assert main(["compress", "brain.nii.gz", "-o", "a.tprod", "--error", "0.05"]) == 0
    assert main(["decompress", "a.tprod", "-o", "back.nii.gz"]) == 0
    back = nibabel.load("back.nii.gz")
    assert np.array_equal(back.affine, affine)
    assert back.get_data_dtype() == np.int16
    assert main(["decompress", "a.tprod", "-o", "one.nii", "--index", "2"]) == 0
    assert np.array_equal(nibabel.load("one.nii").affine, affine)


def test_no_error_takes_any_values():
    A = np.array([[np.nan, np.inf], [-0.0, 1]])
    tprod.compress(A, FILE, 0)
    assert tprod.decompress(FILE).tobytes() == A.tobytes()


def test_error_that_one_tile_leaves_goes_to_the_others(tmp_path):
    A = np.ones((8, 8, 4096))
    A[..., 3072:] = random((8, 8, 1024))
    described = tprod.compress(A, tmp_path / "a.tprod", 0.3, transform="dct", tube_axis=2)
    assert 0.29 < described.relative_error <= 0.3
