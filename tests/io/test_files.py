"""Files are written here by other libraries than the ones that read them, where there are any."""

import io
import os
import pickle
import shutil
import sys
from pathlib import Path

import av
import h5py
import imagecodecs
import nibabel
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
from PIL import Image, ImageOps

from tests.factories import random
from tprod.io import Loaded, read, replacing, write

CUBE = np.random.default_rng(0).integers(0, 65536, (6, 5, 7)).astype(np.uint16)
RGB16, RGB = CUBE[..., :3].copy(), (CUBE[..., :3] >> 8).astype(np.uint8)
GREY = RGB[..., 0].copy()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_reads(path, expected, key=None):
    loaded = read(path, key)
    np.testing.assert_array_equal(loaded.array, expected, strict=True)
    assert len(loaded.axes) == expected.ndim
    return loaded


@pytest.mark.parametrize("name", ["a.png", "a.PNG", "a.bmp", "a.tif", "a.ppm"])
@pytest.mark.parametrize("image", [GREY, RGB])
def test_plain_images(name, image):
    Image.fromarray(image).save(name)
    assert assert_reads(name, image).axes == ("height", "width", "channel")[: image.ndim]


def test_deep_images_keep_their_values():
    Image.fromarray(CUBE[..., 0]).save("grey.png")
    assert_reads("grey.png", CUBE[..., 0])
    Image.fromarray(CUBE[..., 0]).save("lzw.tif", compression="tiff_lzw")
    assert_reads("lzw.tif", CUBE[..., 0])
    Path("colour.png").write_bytes(imagecodecs.png_encode(RGB16))
    assert_reads("colour.png", RGB16)
    Path("colour.ppm").write_bytes(b"P6 5 6 65535\n" + RGB16.astype(">u2").tobytes())
    assert_reads("colour.ppm", RGB16)
    Path("twelve.pgm").write_bytes(b"P5\n# camera\n2 1\n4095\n\x00\x01\x0f\xff")
    assert_reads("twelve.pgm", np.array([[1, 4095]], np.uint16))
    Path("text.pgm").write_bytes(b"P2\r\n2 2\r\n255\r\n1 2\r\n3 4\r\n")
    assert_reads("text.pgm", np.array([[1, 2], [3, 4]], np.uint8))


def test_palettes_and_transparency():
    indexed = Image.fromarray(RGB).quantize(8)
    indexed.save("palette.png")
    assert_reads("palette.png", np.asarray(indexed.convert("RGB")))
    indexed.save("palette.tif")
    assert_reads("palette.tif", np.asarray(indexed.convert("RGB")))
    tifffile.imwrite("negative.tif", GREY, photometric="miniswhite")
    assert_reads("negative.tif", 255 - GREY)
    rgba = np.dstack([RGB, GREY])
    Image.fromarray(rgba).save("alpha.png")
    assert_reads("alpha.png", rgba)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save("photo.jpg", exif=exif)
    assert_reads("photo.jpg", np.asarray(ImageOps.exif_transpose(Image.open("photo.jpg"))))


@pytest.mark.parametrize("name", ["pages.tif", "clip.gif", "clip.png"])
def test_frames_and_pages(name):
    frames = np.moveaxis(RGB, 2, 0)
    first, *rest = map(Image.fromarray, frames)
    first.save(name, save_all=True, append_images=rest)
    assert assert_reads(name, frames).tensor_order() == (1, 2, 0)


def test_tiff_series():
    for page in np.moveaxis(CUBE, 2, 0):
        tifffile.imwrite("appended.tif", page, append=True)
    assert_reads("appended.tif", np.moveaxis(CUBE, 2, 0))
    tifffile.imwrite("appended.tif", GREY[:3], append=True)
    with pytest.raises(ValueError, match="several arrays"):
        read("appended.tif")
    assert_reads("appended.tif", GREY[:3], key="7")


@pytest.mark.parametrize("packing", [None, "zip", "gztar", "xztar"])
def test_folders_and_archives(packing):
    folder = Path("set")
    (folder / "__MACOSX").mkdir(parents=True)
    for number in (10, 2, 1):
        Image.fromarray(GREY + number).save(folder / f"{number}.pgm")
    Image.fromarray(GREY[:2]).save(folder / "3.pgm")
    for junk in ("notes.txt", "._1.pgm", "__MACOSX/1.pgm"):
        (folder / junk).write_text("junk")
    source = shutil.make_archive("set", packing, folder) if packing else folder
    loaded = assert_reads(source, np.stack([GREY + 1, GREY + 2, GREY + 10]))
    assert loaded.tensor_order() == (1, 0, 2)
    assert [note.split(": ")[1] for note in loaded.notes] == ["notes.txt", "3.pgm"]


def test_mixed_folders():
    Path("set").mkdir()
    with pytest.raises(ValueError, match="no image"):
        read("set")
    Image.fromarray(GREY).save("set/a.png")
    Image.fromarray(RGB).save("set/b.png")
    assert_reads("set", np.stack([np.dstack([GREY] * 3), RGB]))
    Image.fromarray(CUBE[..., 0]).save("set/c.png")
    with pytest.raises(ValueError, match=r"differ in depth.*c\.png is uint16"):
        read("set")
    Path("set/c.png").write_bytes(Path("set/b.png").read_bytes()[:60])
    with pytest.raises(ValueError, match=r"c\.png"):
        read("set")
    for name in "cd":
        Image.fromarray(GREY[:3]).save(f"set/{name}.png")
    with pytest.raises(ValueError, match="differ in size"):
        read("set")


def save_v73(name, arrays):
    with h5py.File(name, "w", userblock_size=512) as file:
        for key, array in arrays.items():
            stored = np.ascontiguousarray(array.T)
            if array.dtype.kind == "c":
                stored = stored.view([("real", "f8"), ("imag", "f8")])
            file[key] = stored
            file[key].attrs["MATLAB_class"] = np.bytes_(
                "uint16" if array.dtype == "u2" else "double"
            )


def save_h5(name, arrays):
    with h5py.File(name, "w") as file:
        file.update(arrays)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npz", lambda name, arrays: np.savez_compressed(name, **arrays)),
        ("a.mat", scipy.io.savemat),
        ("a.mat", save_v73),
        ("a.h5", save_h5),
    ],
)
def test_files_of_several_arrays(name, save):
    save(name, {"cube": CUBE, "wavelengths": np.ones((1, 7))})
    assert "wavelengths" in assert_reads(name, CUBE).notes[0]
    waves = random((2, 3, 4), complex)
    save(name, {"cube": CUBE, "waves": waves})
    with pytest.raises(ValueError, match=r"cube \(6×5×7\), waves \(2×3×4\); choose one"):
        read(name)
    with pytest.raises(ValueError, match="no array 'x'"):
        read(name, "x")
    assert_reads(name, waves, "waves")


def test_fields_of_matlab_structs():
    scipy.io.savemat("a.mat", {"scan": {"name": "x", "data": {"cube": CUBE}}})
    assert_reads("a.mat", CUBE)
    assert_reads("a.mat", CUBE, "scan/data/cube")


@pytest.mark.parametrize(
    ("interleave", "order"), [("bsq", (2, 0, 1)), ("Bil", (0, 2, 1)), ("BIP", (0, 1, 2))]
)
def test_envi(interleave, order):
    Path("scene.img").write_bytes(b"12" + CUBE.transpose(order).astype(">u2").tobytes())
    Path("scene.hdr").write_text(
        "ENVI\r\nSamples = 5\r\nlines   = 6\r\nbands = 7\r\nheader offset = 2\r\ndata type = 12\r\n"
        f"interleave = {interleave}\r\nbyte order = 1\r\n"
        f"wavelength = {{1, 2, 3,\r\n 4, 5, 6, 7}}\r\n"
    )
    assert_reads("scene.img", CUBE)
    write("copy.hdr", assert_reads("scene.hdr", CUBE))
    assert assert_reads("copy.hdr", CUBE).metadata["envi"]["wavelength"] == list("1234567")
    Path("scene.img").write_bytes(b"short")
    with pytest.raises(ValueError, match="describes 422 bytes"):
        read("scene.hdr")


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_keeps_its_scale_and_its_place_in_space(kind):
    affine = np.diag([2.0, -3, 4, 1])
    image = kind(CUBE, affine)
    image.header.set_slope_inter(0.5, 1)
    image.to_filename("brain.nii.gz")
    write("copy.nii", assert_reads("brain.nii.gz", CUBE * 0.5 + 1))
    assert np.array_equal(nibabel.load("copy.nii").affine, affine)
    assert np.array_equal(nibabel.load("copy.nii").get_fdata(), CUBE * 0.5 + 1)


@pytest.mark.parametrize(("layout", "pixels"), [("gray", "gray"), ("rgb24", "bgr0")])
def test_video(layout, pixels, monkeypatch):
    shape = (4, 16, 32) if layout == "gray" else (4, 16, 32, 3)
    frames = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    with av.open("clip.avi", "w") as container:
        stream = container.add_stream("ffv1", rate=10, width=32, height=16, pix_fmt=pixels)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=layout)))
        container.mux(stream.encode())
    assert_reads("clip.avi", frames)
    Path("list.mp4").write_text("ffconcat version 1.0\nfile clip.avi\n")
    with pytest.raises(ValueError, match=r"cannot read list\.mp4"):
        read("list.mp4")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match='extra "video"'):
        read("clip.avi")


WRITABLE = [
    "a.npy",
    "a.npz",
    "a.mat",
    "a.h5",
    "a.tif",
    "a.png",
    "a.ppm",
    "a.nii",
    "a.nii.gz",
    "a.hdr",
    "a.nc",
    "a.mgz",
]


@pytest.mark.parametrize("name", [*WRITABLE, "A.NPY"])
def test_what_is_written_reads_back(name):
    write(name, RGB16)
    assert_reads(name, RGB16)


@pytest.mark.parametrize("name", [*WRITABLE, "a.jpg", "a.zip", "a.tar.xz", "a.mp4", "a.xyz"])
def test_damaged_files_are_named(name):
    contents = [b"", b"not what it claims" * 20]
    if name in WRITABLE:
        write(name, np.tile(RGB16, (9, 9, 1)))
        contents.append(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    for content in contents:
        Path(name).write_bytes(content)
        with pytest.raises(ValueError, match=rf"cannot read {name}: \S"):
            read(name)


def test_pickles_are_never_loaded():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung"),)

    np.save("object.npy", np.array([[Trap()]]))
    np.savez("object.npz", a=np.array([[Trap()]]))
    Path("bare.npy").write_bytes(pickle.dumps(Trap()))
    for name in ("object.npy", "object.npz", "bare.npy"):
        with pytest.raises(ValueError, match="cannot read"):
            read(name)
    assert not Path("sprung").exists()


def test_absurd_sizes_are_refused_from_the_header():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**6,) * 2}
    )
    Path("a.npy").write_bytes(header.getvalue())
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", (10**6, 10**6), "f8", chunks=True)
    for name in ("a.npy", "a.h5"):
        with pytest.raises(ValueError, match="past the limit"):
            read(name)


def test_folders_are_written_under_safe_names():
    stack, axes = np.stack([GREY, GREY + 1]), ("image", "height", "width")
    for names, expected in [
        (["s1/a.pgm", "s2/b.jpg"], ["s1/a.pgm", "s2/b.png"]),
        (["a.png", "a.jpg"], ["0.png", "1.png"]),
        (["../a.png", "b.png"], ["0.png", "1.png"]),
    ]:
        write("out", Loaded(stack, axes, metadata={"names": names}))
        assert assert_reads("out", stack).metadata["names"] == expected
        with pytest.raises(ValueError, match="not an empty folder"):
            write("out", Loaded(stack, axes))
        shutil.rmtree("out")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.jpg", "lossy"),
        ("a.png", "one 8- or 16-bit"),
        ("no/a.npy", "not exist"),
        ("a", "not a set of images"),
    ],
)
def test_formats_that_would_change_the_data_are_refused(name, message):
    with pytest.raises(ValueError, match=message):
        write(name, CUBE)
    assert not list(Path().iterdir())


def test_an_interrupted_write_leaves_the_old_file():
    old = Path("result")
    old.write_text("old")
    old.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), replacing(old) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in Path().iterdir()] == ["old"]
    mode = old.stat().st_mode  # Windows has only a read-only flag.
    with replacing(old) as draft:
        draft.write_text("new")
    assert (old.read_text(), old.stat().st_mode) == ("new", mode)


def test_an_empty_folder_is_replaced_where_a_rename_cannot_do_that(monkeypatch):
    def as_on_windows(source, target):
        assert not Path(target).is_dir()
        return os.rename(source, target)  # noqa: PTH104

    monkeypatch.setattr(Path, "replace", as_on_windows)
    Path("out").mkdir()
    write("out", Loaded(GREY[None], ("image", "height", "width")))
    assert_reads("out", GREY[None])


@pytest.mark.parametrize(
    "axes", ["height width channel", "channel height width", "frame height width"]
)
def test_a_written_tiff_keeps_the_meaning_of_its_axes(axes):
    write("a.tif", Loaded(CUBE, tuple(axes.split())))
    assert assert_reads("a.tif", CUBE).axes == tuple(axes.split())


def test_matlab_cells_and_sparse_arrays_are_not_passed_over():
    cells = np.array([CUBE, GREY.T], object)
    scipy.io.savemat(
        "a.mat", {"images": cells, "graph": scipy.sparse.csc_array(np.eye(3)), "labels": GREY}
    )
    with pytest.raises(ValueError, match=r"images \(1×2\), graph \(3×3\), labels"):
        read("a.mat")
    with pytest.raises(ValueError, match="MATLAB cell"):
        read("a.mat", "images")
    assert_reads("a.mat", np.eye(3), "graph")


def test_links_in_folders():
    Path("set").mkdir()
    write("elsewhere", Loaded(GREY[None], ("image", "height", "width")))
    try:
        Path("set/person").symlink_to(Path("../elsewhere"), target_is_directory=True)
    except OSError:
        pytest.skip("Windows lets only some users make links")
    Path("set/loop").symlink_to(".", target_is_directory=True)
    assert_reads("set", GREY[None])
    Path("set/gone.png").symlink_to("nowhere")
    with pytest.raises(ValueError, match=r"gone\.png"):
        read("set")


def test_an_envi_header_does_not_claim_another_files_name():
    Path("a.img").write_text("unrelated")
    with pytest.raises(ValueError, match=r"replace a\.img"):
        write("a.hdr", CUBE)
    assert Path("a.img").read_text() == "unrelated"
