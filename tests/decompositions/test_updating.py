"""Adding lateral slices to a t-SVD."""

import dask.array as da
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tprod
from tests import oracles
from tests.factories import TRANSFORMS, assert_close, get, random, relative_error, settings_for


@pytest.mark.parametrize("name", TRANSFORMS)
@settings(max_examples=3)
@given(data=st.data())
def test_under_every_transform(name, data, put):
    case = data.draw(settings_for(name))
    m, *widths = case.sizes
    first, *others = parts = [case.random(m, width, i) for i, width in enumerate(widths)]
    whole, cut = (tprod.svd(put(first), rank, case.transform) for rank in (None, 1))
    for part in others:
        whole, cut = whole.update(put(part)), cut.update(tprod.MTensor(put(part), case.transform))
    A = np.concatenate(parts, axis=1)
    case.assert_close(whole.to_tensor(), A)
    values = oracles.singular_values(get(A), case.M)
    case.assert_close(whole.singular_values.reshape(whole.rank, -1), values.T)
    for factor in (whole.U, whole.V, cut.U, cut.V):
        case.assert_orthonormal(factor)
    excess = cut.relative_error - relative_error(cut.to_tensor(), A)
    assert cut.rank == 1
    assert -case.tolerance < excess < (np.inf if cut.error_is_bound else case.tolerance)
    assert cut.error_is_bound == (cut.domain.gain is None)


def test_an_update_is_the_best_for_the_approximation_and_the_new_slices():
    A, more, M = random((50, 40, 4)), random((50, 9, 4), seed=1), oracles.dft(4)
    fit = tprod.svd(A, 6)
    for rank in (3, 6, 10):
        expected = oracles.truncation(np.hstack([fit.to_tensor(), more]), M, rank)
        assert_close(fit.update(more, rank).to_tensor(), expected, 1e-11)
    assert tprod.svd(A[:, :1]).update(more[:, :2], rank=10).rank == 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_thousand_updates(dtype):
    A, eps = (290 + random((12, 1004, 4))).astype(dtype), np.finfo(dtype).eps
    fit = tprod.svd(A[:, :4], 4)
    for j in range(4, 1004):
        fit = fit.update(A[:, j : j + 1])
    for factor in (fit.U, fit.V):
        stack = oracles.faces(get(factor), oracles.dft(4))
        assert np.abs(oracles.adjoint(stack) @ stack - np.eye(4)).max() < 100 * eps
    assert fit.V.dtype == dtype
    assert fit.relative_error == pytest.approx(relative_error(fit.to_tensor(), A), rel=1e-3)
    assert fit.relative_error < 1.1 * tprod.svd(A, 4).relative_error


@pytest.mark.parametrize("A", [np.zeros((40, 30, 4)), np.ones((40, 30, 4)), np.ones((3, 30, 1))])
def test_degenerate_slices(A, put):
    fit = tprod.svd(put(A[:, :5]), 3).update(put(A[:, 5:6])).update(put(A[:, 6:]))
    assert np.abs(get(fit.to_tensor()) - A).max() < 1e-13 and fit.relative_error < 1e-14
    stack = oracles.faces(get(fit.V), oracles.dft(A.shape[2]))
    assert np.abs(oracles.adjoint(stack) @ stack - np.eye(3)).max() < 1e-13


def test_other_kinds_of_result(put):
    A = random((30, 50, 6)) * np.arange(1, 7)
    first, more = put(A[:, :40]), put(A[:, 40:])
    sketched = tprod.randomized_svd(first, 5, oversampling=1, power_iterations=0).update(more)
    true = relative_error(sketched.to_tensor(), A)
    assert sketched.error_is_bound and true <= sketched.relative_error <= 2**0.5 * true
    assert sketched.norm == pytest.approx(np.linalg.norm(A))
    ragged = tprod.multirank_svd(first, "identity", energy=0.5)
    for fit in (ragged, tprod.svd(first, full_matrices=True), tprod.svd(first, error=0.5)):
        found = fit.update(more)
        assert np.array_equal(found.multirank, fit.multirank) and not found.error_is_bound
        assert found.relative_error == pytest.approx(
            relative_error(found.to_tensor(), A), abs=1e-12
        )
    with pytest.raises(ValueError, match="own rank"):
        ragged.update(more, rank=3)


def test_a_lazy_result():
    A = random((8, 9, 3))
    assert_close(tprod.svd(da.from_array(A[:, :5])).update(A[:, 5:]).to_tensor(), A, 1e-13)


def test_gradients():
    A = torch.tensor(random((4, 5, 3)), requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda A: tprod.svd(A[:, :3], 2).update(A[:, 3:]).to_tensor(), A, fast_mode=True
    )


def test_refusals():
    A = random((4, 3, 5))
    for more, message in [
        (A[:, 0], "keep the axis"),
        (A * np.nan, "more holds NaN"),
        (A * 1j, "complex"),
        (tprod.MTensor(A, "dct"), "under Cosine"),
        (torch.tensor(A), "torch"),
    ]:
        with pytest.raises(ValueError, match=message):
            tprod.svd(A).update(more)
