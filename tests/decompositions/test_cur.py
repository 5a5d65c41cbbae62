import numpy as np
import pytest
from torch.autograd import gradcheck

import tprod
from tests import oracles
from tests.factories import BACKENDS, TRANSFORMS, assert_close, get, random, relative_error


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_against_the_definition(put, name, dtype):
    (transform, M), A = TRANSFORMS[name](4), random((9, 7, 4), dtype)
    C, U, R = fit = tprod.cur(put(A), 3, transform)
    assert type(U) is type(fit.to_tensor()) is type(put(A))
    assert_close(C, A[:, fit.columns], 0)
    assert_close(R, A[fit.rows], 0)
    whole, C, U, R = (oracles.faces(get(x), M) for x in (A, C, U, R))
    tolerance = 300 * float(np.finfo(dtype).eps)
    assert_close(U, np.linalg.pinv(C) @ whole @ np.linalg.pinv(R), tolerance)
    assert_close(fit.to_tensor(), oracles.tensor(C @ U @ R, M, (4,)), tolerance)
    assert fit.relative_error == pytest.approx(relative_error(fit.to_tensor(), A), abs=tolerance)


def low_rank(rank):
    return oracles.t_product(random((40, rank, 5)), random((rank, 50, 5), seed=1))


@pytest.mark.parametrize(
    "A",
    [
        low_rank(4),
        low_rank(2),
        low_rank(4) * np.logspace(0, -9, 50)[:, None],
        np.repeat(low_rank(4)[:, :4], [47, 1, 1, 1], axis=1),
        (290 + low_rank(3) / 4).astype("f4"),
        np.ones((40, 50, 5)),
        np.zeros((40, 50, 5)),
        1e-200 * low_rank(4),
    ],
)
def test_exact_where_the_slices_span_every_face(A):
    fit = tprod.cur(A, 4)
    assert len(set(fit.rows)) == len(set(fit.columns)) == 4
    assert max(fit.relative_error, relative_error(fit.to_tensor(), A)) < 60 * np.finfo(A.dtype).eps


def test_mtensors_matrices_and_gradients():
    A = random((6, 5, 3))
    C, U, R = tprod.cur(tprod.MTensor(A, "dct"), 2)
    assert_close((C @ U @ R).to_tensor(), tprod.cur(A, 2, "dct").to_tensor(), 1e-13)
    assert_close(tprod.cur(A[..., 0], 5).to_tensor(), A[..., 0], 1e-13)
    leaf = BACKENDS["torch"](A).requires_grad_()
    assert gradcheck(lambda A: tprod.cur(A, 2).to_tensor(), leaf, fast_mode=True)
    with pytest.raises(ValueError, match="rank is 6"):
        tprod.cur(A, 6)
    A[1, 2, 0] = np.nan
    with pytest.raises(ValueError, match=r"NaN at index \(1, 2, 0\)"):
        tprod.cur(A, 2)
