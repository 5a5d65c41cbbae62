"""Every way to say "missing" gives the same mask."""

import dask.array as da
import numpy as np
import pytest

import tprod
from tests.factories import assert_close, get, random
from tprod.arrays.missing import NoData

CLEAN = (random((14, 1, 1)) * random((1, 12, 1), seed=1) * np.arange(1, 4)).astype(np.float32)
HOLES = np.random.default_rng(0).random(CLEAN.shape[:2]) < 0.15
GAPS = np.broadcast_to(HOLES[..., None], CLEAN.shape)
CODED = np.where(GAPS, np.float32(1e20), CLEAN)
SOLVERS = {
    "complete": lambda A, **given: tprod.complete(A, tolerance=1e-4, **given),
    "robust": lambda A, **given: tprod.robust_pca(A, weight=9, tolerance=1e-4, **given).low_rank,
}


@pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)
def test_all_kinds_of_missing_are_filled_in_alike(solve):
    expected = solve(CODED, observed=~GAPS)
    assert_close(expected, CLEAN, 1e-2)
    upper = np.arange(len(CLEAN))[:, None] < 7
    half_masked = np.ma.masked_array(CODED, GAPS & upper[..., None])
    for A, given in [
        (np.where(GAPS, np.nan, CLEAN), {}),
        (np.ma.masked_array(CODED, GAPS), {}),
        (da.ma.masked_greater(da.from_array(CODED, 5), 1e19), {}),
        (CODED, {"missing": 1e20}),
        (CODED, {"observed": ~HOLES}),
        (half_masked, {"observed": ~HOLES | upper}),
        (half_masked.filled(np.nan), {"missing": [-1, 1e20]}),
    ]:
        assert np.array_equal(solve(A, **given), expected)


def test_a_code_on_every_backend(put):
    assert_close(get(tprod.complete(put(CODED), missing=1e20, tolerance=1e-4)), CLEAN, 1e-2)


def test_a_hole_in_a_field_far_from_zero(put):
    waves = 8 * np.sin(np.arange(24) / 4)[:, None, None] * np.cos(np.arange(20) / 3)[:, None]
    field = 290 + waves + 0.05 * random((24, 20, 4))
    observed = np.ones((24, 20), bool)
    observed[:7, :9] = False
    filled = get(tprod.complete(put(field), observed, tolerance=1e-4))
    assert np.array_equal(filled[observed], field[observed])
    assert np.abs(filled - field).max() < 0.5


@pytest.mark.parametrize(
    ("code", "dtype", "held"),
    [
        (-9999, "u1", ()),
        (0.5, "i2", ()),
        (2**63 - 1, "i8", (2**63 - 1,)),
        (1e300, "f4", ()),
        (0.1, "f4", (float(np.float32(0.1)),)),
        (-3.40283e38, "f4", (float(np.finfo("f4").min),)),
    ],
)
def test_codes_are_what_the_dtype_holds(code, dtype, held):
    assert NoData.of(code, np.dtype(dtype)).codes == held


def test_computed_values_steer_clear_of_codes():
    values = np.array([0, 1, 7, 254, 255], np.uint8)
    cleared = NoData.of([0, 7, 254, 255], values.dtype).steer_clear(values)
    assert cleared.tolist() == [1, 1, 8, 253, 253]


def test_a_code_must_be_a_number():
    with pytest.raises(ValueError, match="missing is 'land'"):
        tprod.complete(CLEAN, missing="land")
