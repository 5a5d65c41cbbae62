"""The error is met on the valid entries alone, and the others come back as they were."""

from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tprod
from tests.compression import format_reader
from tests.compression.test_compression import (  # noqa: F401
    FILE,
    forge,
    in_scratch_folder,
    small_tiles,
    smooth,
)
from tests.factories import random, relative_error
from tprod.compression import gaps
from tprod.compression.header import DTYPES

FIELD = (290 + 8 * smooth((40, 32, 6))).astype(np.float32)
LAND = np.zeros(FIELD.shape, bool)
LAND[:14, :20] = True


def scattered(shape, share, seed=0):
    return np.asarray(np.random.default_rng(seed).random(shape) < share)


def assert_kept(A, is_missing, error, described, back):
    original, back = np.ma.getdata(A), np.ma.getdata(back)
    assert (back.shape, back.dtype) == (original.shape, original.dtype)
    assert back[is_missing].tobytes() == original[is_missing].tobytes()
    valid = original[~is_missing].astype(np.result_type(A.dtype, np.float64))
    measured = relative_error(back[~is_missing], valid) if valid.size else 0
    assert measured <= error
    assert described.relative_error == pytest.approx(measured, rel=1e-4, abs=1e-15)
    assert described.missing == is_missing.sum()


@pytest.mark.parametrize("dtype", DTYPES)
@settings(max_examples=6)
@given(
    shape=st.lists(st.integers(1, 12), max_size=4),
    error=st.sampled_from([0, 1e-7, 0.01, 0.3]),
    share=st.sampled_from([0, 0.1, 0.6, 1]),
    transform=st.sampled_from([None, "hosvd", "haar"]),
)
def test_any_masked_array_comes_back_masked(dtype, shape, error, share, transform):
    mask = scattered(shape, share)
    A = np.ma.masked_array(smooth(shape, dtype), mask)
    described = tprod.compress(A, FILE, error, transform=transform)
    for back in (tprod.decompress(FILE), format_reader.read(FILE)):
        assert np.array_equal(back.mask, mask)
        assert back.data[mask].tobytes() == A.data[mask].tobytes()
    assert_kept(A, mask, error, described, tprod.decompress(FILE))


@pytest.mark.parametrize("error", [0, 0.001])
@pytest.mark.parametrize("code", [np.nan, 1e20, -9999, 0, -np.inf])
def test_codes_and_nan_across_tiles_and_slices(small_tiles, code, error):  # noqa: F811
    mask = LAND | scattered(LAND.shape, 0.02)
    mask[20:, 16:] = True
    A = np.where(mask, np.float32(code), FIELD)
    described = tprod.compress(A, FILE, error, missing=code)
    back = tprod.decompress(FILE)
    assert type(back) is np.ndarray
    assert_kept(A, mask, error, described, back)
    assert described.relative_error >= 0.95 * error
    np.testing.assert_allclose(format_reader.read(FILE), back, 1e-6)
    for axis in range(3):
        np.testing.assert_allclose(tprod.decompress(FILE, 3, axis), back.take(3, axis), 1e-6)


def test_a_slice_has_its_own_hidden_values():
    A = np.ma.masked_array(FIELD, LAND)
    tprod.compress(A, FILE, 0.01)
    row = tprod.decompress(FILE, 5, 0)
    assert np.array_equal(row.mask, LAND[5])
    assert np.array_equal(row.data[LAND[5]], FIELD[5][LAND[5]])


def test_hidden_values_have_no_effect_on_the_others():
    results = []
    for hidden in (np.nan, 1e30, 0):
        tprod.compress(np.ma.masked_array(np.where(LAND, hidden, FIELD), LAND), FILE, 0.002)
        results.append(tprod.decompress(FILE).compressed().tobytes())
    assert len(set(results)) == 1


@pytest.mark.parametrize(("codes", "dtype"), [([0], "u1"), ([254, 255], "u1"), ([0, 1], "i2")])
def test_no_valid_entry_comes_back_as_a_code(codes, dtype):
    noise = np.random.default_rng(0).integers(-9, 9, (30, 30, 4))
    A = np.clip(np.linspace(-60, 320, 30)[:, None, None] + noise, 0, 255).astype(dtype)
    A[np.isin(A, codes)] = 2 if codes[0] == 0 else 253
    A[0, :5] = codes[0]
    described = tprod.compress(A, FILE, 0.1, missing=codes)
    assert described.relative_error > 0.03
    for back in (tprod.decompress(FILE), format_reader.read(FILE)):
        assert np.array_equal(np.isin(back, codes), codes[0] == A)
    assert_kept(A, codes[0] == A, 0.1, described, tprod.decompress(FILE))


def test_a_masked_dask_array_gives_the_same_file(small_tiles):  # noqa: F811
    A = np.ma.masked_equal(np.where(LAND, -9999, FIELD), -9999)
    tprod.compress(A, FILE, 0.002)
    tprod.compress(da.from_array(A, 16, asarray=False), "b.tprod", 0.002)
    assert FILE.read_bytes() == Path("b.tprod").read_bytes()


LOW_RANK = np.einsum("ia,ja,ka->ijk", *(random((n, 2), seed=n) for n in (60, 50, 12)))
NOISY = 290 + 8 * smooth((60, 50, 12)) + 0.2 * random((60, 50, 12))


@pytest.mark.parametrize(("A", "error"), [(LOW_RANK, 1e-3), (NOISY, 5e-4)])
@pytest.mark.parametrize("kind", ["land", "scattered", "dead band"])
def test_gaps_cost_little_beyond_their_mask(A, error, kind):
    mask = scattered(A.shape, 0.2 * (kind == "scattered"))
    mask[:20, :25] |= kind == "land"
    mask[..., 5] |= kind == "dead band"
    whole = tprod.compress(A, FILE, error).file_bytes
    with_gaps = tprod.compress(np.where(mask, np.nan, A), FILE, error).file_bytes
    mask_bytes = len(gaps.wrap(b"", gaps.Gaps(mask, np.array([np.nan]))))
    assert with_gaps <= 1.1 * whole + mask_bytes
    assert mask_bytes < (mask.size / 8 if kind == "scattered" else 100)


def test_arbitrary_masks_decode_or_are_refused():
    tprod.compress(np.ma.masked_array(FIELD[10:18, 15:24], LAND[10:18, 15:24]), FILE, 0.01)
    header, (block,) = format_reader.split(FILE)
    del header["blocks"]
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(200):
        mutant = np.frombuffer(block, np.uint8).copy()
        mutant[rng.integers(0, 32)] = rng.integers(0, 256) >> rng.integers(8)
        forge(header, [mutant.tobytes()], 2)
        try:
            assert tprod.decompress(FILE).shape == (8, 9, 6)
        except ValueError as error:
            refusals += "cannot read" in str(error)
    assert refusals > 100
