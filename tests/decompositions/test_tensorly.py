"""The HOSVD where tensorly expects a Tucker tensor."""

import numpy as np
import tensorly
from tensorly.decomposition import non_negative_tucker, tucker

import tprod
from tests.factories import assert_close, random, relative_error


def test_tensorly_takes_the_result_and_leaves_it_whole():
    A, matrix = np.abs(random((6, 5, 4))), random((2, 5))
    fit = tprod.hosvd(A, (3, 2, 2))
    core, factors = fit
    expected = np.einsum("abc,ia,jb,kc->ijk", core, *factors)
    assert (fit.shape, fit.rank, len(fit)) == (A.shape, (3, 2, 2), 2)
    assert_close(tensorly.tucker_to_tensor(fit), expected, 1e-14)
    assert_close(fit.to_unfolded(0), expected.reshape(6, -1), 1e-14)
    assert_close(fit.tucker_copy().to_tensor(), expected, 1e-14)
    product = tensorly.tucker_mode_dot(fit, matrix, 1).to_tensor()
    assert_close(product, np.einsum("ijk,lj->ilk", expected, matrix), 1e-14)
    assert relative_error(tucker(A, fit.rank, init=fit).to_tensor(), A) < fit.relative_error
    assert non_negative_tucker(A, fit.rank, init=fit, n_iter_max=2).shape == A.shape
    assert_close(fit.to_tensor(), expected, 1e-14)
