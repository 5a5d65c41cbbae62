"""The routines in vector lanes, and the correction of rejected faces, against LAPACK."""

import numpy as np
import pytest

import tprod
from tests import oracles
from tests.decompositions.test_accuracy import (
    HARD,
    RANK,
    SIDE,
    STABLE,
    check_factors_and_error,
    every_dtype,
    every_hard_input,
)
from tests.factories import assert_close, get, random, relative_error, with_spectrum
from tprod.facewise import svd
from tprod.facewise.routines import lanes, lapack
from tprod.runtime import compiling

needs_numba = pytest.mark.skipif(not lanes.suits(8, 99, 99, np.dtype("f8")), reason="needs numba")


@needs_numba
@every_dtype
@pytest.mark.parametrize(("count", "size", "number"), [(3, 2, 2), (11, 5, 2), (17, 40, 40)])
def test_eigenpairs_and_lapacks_layout(dtype, count, size, number):
    tall = random((count, size + 3, size), dtype)
    tall[0], tall[1] = np.eye(size + 3, size) * np.arange(1, size + 1), 0
    gram, tolerance = oracles.adjoint(tall) @ tall, 40 * np.finfo(dtype).eps
    expected = np.linalg.eigvalsh(get(gram))
    for reduce, find in [(lanes, lanes), (lanes, lapack), (lapack, lanes)]:
        reduced = reduce.tridiagonalise(np.tril(gram))
        assert_close(reduced.values, expected, tolerance)
        vectors = find.eigenvectors(reduced, number)[np.arange(count) != 1]
        others, values = (np.delete(x, 1, 0) for x in (gram, expected[:, None, ::-1]))
        assert_close(others @ vectors, vectors * values[..., :number], tolerance * size**0.5)
        assert np.abs(oracles.adjoint(vectors) @ vectors - np.eye(number)).max() < tolerance


@needs_numba
@every_dtype
def test_cholesky_factors_and_their_inverses(dtype):
    tall = random((11, 20, 7), dtype)
    gram, tolerance = oracles.adjoint(tall) @ tall, 20 * np.finfo(dtype).eps
    gram[9], gram[10, 3, 3] = 0, -1
    factor, inverse = lanes.cholesky_with_inverse(np.tril(gram))
    assert_close(factor[:9], np.linalg.cholesky(get(gram[:9])), tolerance)
    assert_close(inverse[:9], np.linalg.inv(get(factor[:9])), tolerance)
    assert np.isnan(inverse[9:, -1]).all()


@needs_numba
def test_where_no_folder_can_keep_the_compiled_code():
    from tprod.facewise.routines.lanes.packs import compiled

    assert compiled(eval("lambda x: x + 1"))(1) == 2  # numba finds no place for code with no file.


@needs_numba
@every_hard_input
@every_dtype
@pytest.mark.parametrize(("rows", "rank"), [(SIDE + 5, RANK), (2 * SIDE, SIDE)])
def test_hard_spectra_clusters_and_extreme_scales(name, dtype, rows, rank, monkeypatch):
    calls, real = [], lanes.tridiagonalise
    monkeypatch.setattr(lanes, "tridiagonalise", lambda x: calls.append(len(x)) or real(x))
    monkeypatch.setattr(lanes, "_FEWEST_FACES", 1)
    A, eps = HARD[name]((rows, SIDE, 4), dtype), float(np.finfo(dtype).eps)
    with compiling.only_from(0):
        U, values, V = check_factors_and_error(tprod.svd(A, rank), A)
        check_factors_and_error(tprod.randomized_svd(A, RANK), A)
        assert relative_error(tprod.multirank_svd(A, error=0.1).to_tensor(), A) <= 0.1
    assert calls
    stack = oracles.faces(get(A) / (np.abs(A).max() or 1), oracles.dft(4))
    expected = np.linalg.svdvals(stack)
    assert_close(values, expected[:, :rank], 30 * eps)
    for one, other, faces in [(V, U, stack), (U, V, oracles.adjoint(stack))]:
        residual = faces @ one - other * values[:, None]
        assert np.linalg.norm(residual, axis=1).max() <= STABLE * eps * expected.max()


@pytest.mark.parametrize("shape", [(20, 18, 451), (50, 44, 67)])
def test_the_routes_agree_and_repeat_themselves(shape):
    A = random(shape)
    for job in (
        lambda: tprod.svd(A, 3),
        lambda: tprod.randomized_svd(A, 3),
        lambda: tprod.multirank_svd(A, error=0.8),
    ):
        with compiling.only_from(np.inf):
            expected = job().to_tensor()
        assert_close(job().to_tensor(), expected, 1e-11)
        assert np.array_equal(job().U, job().U)


@every_dtype
@pytest.mark.parametrize("shape", [(200, 150, 3), (60, 30, 40), (64, 90, 40)])
def test_photo_like_faces_are_corrected_and_not_redone(put, dtype, shape, monkeypatch):
    def fail(*arguments):
        raise AssertionError("a face was decomposed again")

    side, eps = min(shape[:2]), np.finfo(dtype).eps
    fall = np.geomspace(1, 1 / (200 if eps > 1e-10 else 5e3), side // 10)
    A = with_spectrum(shape, np.r_[fall, fall[-1] * np.linspace(0.9, 0.1, side - len(fall))], dtype)
    monkeypatch.setattr(svd, "subspace_svd", fail)
    U, values, V = check_factors_and_error(tprod.svd(put(A), len(fall)), A)
    stack = oracles.faces(get(A) / np.abs(A).max(), oracles.dft(shape[2]))
    residual = oracles.adjoint(stack) @ U - V * values[:, None]
    assert np.linalg.norm(residual, axis=1).max() <= STABLE * eps * values.max()
