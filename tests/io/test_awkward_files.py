"""Files that their own libraries would read in part, or wrongly, without raising."""

import tarfile
from pathlib import Path

import av
import h5py
import imagecodecs
import nibabel
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

from tests.io.test_files import CUBE, GREY, RGB16, assert_reads, in_scratch_folder  # noqa: F401
from tprod.io import observed_entries, read, write

STACK = np.random.default_rng(0).integers(0, 256, (40, 48, 64), np.uint8)


def cut(name):
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: len(content) // 3])


@pytest.mark.parametrize(
    "options", [{}, {"imagej": True}, {"imagej": True, "truncate": True}, {"compression": "lzw"}]
)
def test_a_cut_tiff_stack(options):
    tifffile.imwrite("a.tif", STACK, **options)
    assert_reads("a.tif", STACK)
    cut("a.tif")
    with pytest.raises(ValueError, match="cut short"):
        read("a.tif")


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_a_cut_video(name):
    with av.open(name, "w") as container:
        stream = container.add_stream("ffv1", rate=10, width=64, height=48, pix_fmt="gray")
        for frame in STACK:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        container.mux(stream.encode())
    assert_reads(name, STACK)
    cut(name)
    with pytest.raises(ValueError, match="cut short"):
        read(name)


def test_a_tar_that_ends_between_its_files():
    write("a.pgm", GREY)
    with tarfile.open("a.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        archive.add("a.pgm", "1.pgm")
        archive.add("a.pgm", "2.pgm")
    Path("a.tar").write_bytes(Path("a.tar").read_bytes()[:1100])
    with pytest.raises(ValueError, match="cut short"):
        read("a.tar")


def test_a_changed_bit_in_a_packed_volume():
    nibabel.Nifti1Image(STACK, np.eye(4)).to_filename("a.nii.gz")
    content = bytearray(Path("a.nii.gz").read_bytes())
    content[len(content) // 2] ^= 1
    Path("a.nii.gz").write_bytes(content)
    with pytest.raises(ValueError, match="CRC"):
        read("a.nii.gz")


def test_images_keep_their_entries():
    tifffile.imwrite("mask.tif", GREY > 99)
    assert_reads("mask.tif", GREY > 99)
    Path("clip.png").write_bytes(imagecodecs.apng_encode(np.stack([RGB16, RGB16 // 2])))
    assert_reads("clip.png", np.stack([RGB16, RGB16 // 2]))
    Path("a.pgm").write_bytes(b"P5\r\n5 6\r\n255\r\n" + GREY.tobytes())
    assert assert_reads("a.pgm", GREY).array.flags.writeable
    Path("a.pgm").write_bytes(b"P5 5 5 255 " + GREY.tobytes())
    with pytest.raises(ValueError, match="describes 25 bytes"):
        read("a.pgm")


def test_a_mask_of_labels():
    Image.fromarray(GREY % 9).save("mask.png")
    write("a.png", GREY)
    assert np.array_equal(observed_entries(read("a.png"), read("mask.png")), GREY % 9 == 0)


def test_envi_headers():
    write("a.hdr", CUBE)
    header = Path("a.hdr").read_bytes()
    more = f"wavelength units = \xb5m\ndata ignore value = {CUBE.max()}\n".encode("latin-1")
    Path("a.hdr").write_bytes(b"\xef\xbb\xbf" + header + more)
    assert "no data" in assert_reads("a.hdr", CUBE).notes[0]
    Path("a.hdr").write_bytes(header.replace(b"data type = 12", b"data type = 1"))
    with pytest.raises(ValueError, match=r"describes 210 bytes, but a\.img has 420"):
        read("a.hdr")


def test_labels_are_not_taken_for_data_that_cannot_be_read():
    ragged = np.array([CUBE, CUBE[1:]], object)
    np.savez("a.npz", scans=ragged, labels=GREY)
    scipy.io.savemat("a.mat", {"study": {"scans": ragged, "labels": GREY}})
    scipy.io.savemat("b.mat", {"scans": np.array([(CUBE,)] * 2, [("x", "O")]), "labels": GREY})
    with h5py.File("a.h5", "w") as file:
        file["scans"], file["labels"] = h5py.ExternalLink("b.h5", "x"), GREY
    for name in ("a.npz", "a.mat", "b.mat", "a.h5"):
        with pytest.raises(ValueError, match=r"several arrays.*scans"):
            read(name)


def test_further_names_in_hdf5():
    with h5py.File("a.h5", "w") as file:
        file["raw/x"] = CUBE
        file["soft"], file["twin"] = h5py.SoftLink("/raw/x"), file["raw/x"]
    for key in (None, "soft", "twin"):
        assert_reads("a.h5", CUBE, key)


def test_arrays_saved_one_after_another():
    with Path("a.npy").open("wb") as file:
        np.save(file, CUBE)
        np.save(file, CUBE)
    with pytest.raises(ValueError, match="several were saved"):
        read("a.npy")


@pytest.mark.parametrize(
    "stems",
    [["t_0.05", "t_0.25", "t_0.5", "t_2.0", "t_10.0"], ["1.1", "1.2", "1.10"], ["1.2.9", "1.10.0"]],
)
def test_frames_named_by_decimals_or_by_two_counts(stems, tmp_path):
    for number, stem in enumerate(stems):
        Image.fromarray(np.full((2, 2), number, np.uint8)).save(tmp_path / f"{stem}.png")
    assert read(tmp_path).array[:, 0, 0].tolist() == list(range(len(stems)))
