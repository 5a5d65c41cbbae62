"""Brain volumes in and out, as nibabel writes and reads them."""

from pathlib import Path

import nibabel
import numpy as np
import pytest

import tprod
from tests.compression import format_reader
from tests.compression.test_compression import smooth
from tests.factories import relative_error
from tests.io.test_files import assert_reads, in_scratch_folder  # noqa: F401
from tests.io.test_rasters import round_trip, run
from tprod.io import write

AFFINE = np.array([[0, -2.0, 0, 9], [3, 0, 0, -7], [0, 0, 4, 1], [0, 0, 0, 1]])
STORED = smooth((16, 14, 10), np.int16) // 8


@pytest.mark.parametrize("error", [0, 0.01])
@pytest.mark.parametrize("scaling", [(0.035, 888.6), (-2.5, 0)])
def test_stored_integers_scaling_and_extensions_are_kept(error, scaling):
    image = nibabel.Nifti1Image(STORED, AFFINE)
    image.header.set_slope_inter(*scaling)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"kept?"))
    image.to_filename("a.nii")
    round_trip("a.nii", "b.nii", error)
    before, after = nibabel.load("a.nii"), nibabel.load("b.nii")
    assert Path("a.tprod").stat().st_size < Path("a.nii").stat().st_size
    assert after.header == before.header
    assert (after.dataobj.slope, after.dataobj.inter) == (
        before.dataobj.slope,
        before.dataobj.inter,
    )
    assert after.header.extensions[0].get_content() == b"kept?"
    assert 0.95 * error <= relative_error(after.get_fdata(), before.get_fdata()) <= error
    assert np.array_equal(tprod.decompress("a.tprod"), after.get_fdata())
    assert np.allclose(format_reader.read(Path("a.tprod")), after.get_fdata())
    if not error:
        assert Path("a.nii").read_bytes() == Path("b.nii").read_bytes()


@pytest.mark.parametrize("channels", ["RGB", "RGBA"])
def test_colour_is_an_axis(channels):
    colours = smooth((6, 5, 4, len(channels)), np.uint8)
    packed = colours.view([(name, "u1") for name in channels])[..., 0]
    nibabel.Nifti1Image(packed, AFFINE).to_filename("a.nii.gz")
    loaded = assert_reads("a.nii.gz", colours)
    assert loaded.axes == ("x", "y", "z", "channel")
    write("b.nii", loaded)
    assert np.array_equal(nibabel.load("b.nii").dataobj, packed)


@pytest.mark.parametrize(
    ("source", "output"), [("a.mgz", "b.mgz"), ("a.mgh", "b.nii"), ("a.nii", "b.mgz")]
)
def test_freesurfer_keeps_its_place_in_space(source, output):
    nibabel.save(nibabel.MGHImage(STORED, AFFINE), source)
    round_trip(source, output, 0)
    back = nibabel.load(output)
    assert np.allclose(back.affine, AFFINE)
    assert np.array_equal(back.dataobj, STORED)


def test_an_atlas_is_stored_exactly():
    image = nibabel.Nifti1Image(STORED // 500, AFFINE)
    image.header.set_intent("label")
    image.to_filename("a.nii")
    run("compress a.nii -o a.tprod --error 0.3")
    assert np.array_equal(tprod.decompress("a.tprod"), STORED // 500)
