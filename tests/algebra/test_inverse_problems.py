"""Damped least squares, the choice of the damping, and the product as a linear operator."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tprod
from tests import oracles
from tests.factories import TRANSFORMS, assert_close, get, random, settings_for, with_spectrum
from tprod.datasets import temple_photo


def tikhonov(A, B, M, damping):
    U, s, Vh = np.linalg.svd(oracles.faces(get(A), M), full_matrices=False)
    scores = oracles.adjoint(U) @ oracles.faces(get(B), M)
    stack = oracles.adjoint(Vh) @ ((s / (s**2 + damping**2))[..., None] * scores)
    return oracles.tensor(stack, M, A.shape[2:])


@pytest.mark.parametrize("name", TRANSFORMS)
@settings(max_examples=3)
@given(data=st.data())
def test_damping_and_the_operator_under_every_transform(name, data, put):
    case = data.draw(settings_for(name))
    m, p, q, _ = case.sizes
    A, B = case.random(m, p), case.random(m, q, 1)
    found = tprod.lstsq(put(A), put(B), case.transform, damping=2)
    case.assert_close(found, tikhonov(A, B, case.M, 2), slack=30)

    operator, X = tprod.linear_operator(put(A), case.transform, columns=q), case.random(p, q, 2)
    case.assert_close(operator @ X.ravel(), oracles.product(get(A), get(X), case.M).ravel())
    matrix = operator @ np.eye(X.size)
    case.assert_close(operator.H @ np.eye(B.size), matrix.conj().T, slack=10)
    case.assert_close(operator.rmatvec(1j * B.ravel()), 1j * B.ravel() @ matrix.conj(), slack=10)


def test_scipys_solver_finds_the_damped_solution():
    A, B = random((9, 6, 5)), random((9, 2, 5), seed=1)
    operator = tprod.linear_operator(A, columns=2)
    found = scipy.sparse.linalg.lsqr(operator, B.ravel(), damp=3, atol=1e-14, btol=1e-14)[0]
    assert_close(found.reshape(6, 2, 5), tprod.lstsq(A, B, damping=3), 1e-10)


@pytest.mark.parametrize("shape", [(8, 5, 4), (130, 128, 3), (40, 70, 3)])
@pytest.mark.parametrize("damping", [1e-7, 1e-2, 1e3])
def test_damping_on_degenerate_faces(shape, damping, put):
    M, X = oracles.dft(shape[2]), random((shape[1], 2, shape[2]), seed=1)
    graded = with_spectrum(shape, np.logspace(0, -9, min(shape[:2])))
    for A in (graded, 290 + random(shape), np.zeros(shape)):
        B = oracles.product(A, X, M).real
        found = tprod.lstsq(put(A), put(B), damping=damping)
        assert np.abs(get(found) - tikhonov(A, B, M, damping)).max() < 1e-7


@pytest.mark.parametrize(("dtype", "scale"), [("f8", 1e200), ("f8", 1e-200), ("f4", 1e-25)])
def test_scale_makes_no_difference(dtype, scale):
    A, B = random((12, 5, 4), dtype), random((12, 3, 4), dtype, 1)
    for small, large in ((2, 2 * scale), ("auto", "auto")):
        found = tprod.lstsq(A * scale, B * scale, damping=large)
        assert found.dtype == dtype
        assert_close(found, tprod.lstsq(A, B, damping=small), 1e-4)


@pytest.mark.parametrize("shape", [(4, 3, 4), (3, 4, 3)])
@pytest.mark.parametrize("damping", [0.5, 1e-6])
def test_gradients(shape, damping):
    A, B = (torch.tensor(random(x), requires_grad=True) for x in (shape, (shape[0], 1, shape[2])))
    assert torch.autograd.gradcheck(
        lambda *x: tprod.lstsq(*x, damping=damping), (A, B), fast_mode=True
    )


@pytest.mark.parametrize(("width", "noise"), [(1.5, 0.002), (1.5, 0.03), (3, 0.01)])
def test_automatic_damping_deblurs_within_half_a_decibel(width, noise, put):
    X = temple_photo()[:192:3, :192:3].mean(axis=2)[:, None] / 255
    spread = np.exp(-((np.minimum(np.arange(64), 64 - np.arange(64)) / width) ** 2) / 2)
    A = scipy.linalg.circulant(spread)[..., None] * spread / spread.sum() ** 2
    gains = np.fft.fft2(np.outer(spread, spread)).real[:, None] / spread.sum() ** 2
    B = np.fft.ifft2(gains * np.fft.fft2(X, axes=(0, 2)), axes=(0, 2)).real + noise * random(
        X.shape
    )
    spectrum = np.fft.fft2(B, axes=(0, 2))
    best = min(
        np.linalg.norm(np.fft.ifft2(gains / (gains**2 + x**2) * spectrum, axes=(0, 2)) - X)
        for x in np.logspace(-4, 0, 60)
    )
    found = tprod.lstsq(put(A), put(B), damping="auto")
    assert 20 * np.log10(np.linalg.norm(get(found) - X) / best) < 0.5
    assert_close(found, tprod.lstsq(A, B, damping=tprod.choose_damping(A, B)), 1e-8)


@pytest.mark.parametrize("shape", [(80, 30, 6), (40, 40, 6), (30, 60, 6)])
def test_automatic_damping_follows_the_noise(shape):
    """For X and noise that are white, the best damping is the ratio of their sizes."""
    A = with_spectrum(shape, np.logspace(0, -12, min(shape[:2])))
    X = random((shape[1], 20, 6), seed=1)
    for noise in (1e-2, 1e-9):
        B = tprod.matmul(A, X) + noise * random((shape[0], 20, 6), seed=2)
        assert 0.6 < tprod.choose_damping(A, B) / noise < 1.6


def test_automatic_damping_leaves_exact_data_alone():
    for A in (random((30, 8, 5)), 290 + random((30, 8, 5))):
        X = random((8, 2, 5), seed=1)
        assert_close(tprod.lstsq(A, tprod.matmul(A, X), damping="auto"), X, 1e-6)
    assert not tprod.lstsq(0 * A, A, damping="auto").any()
    assert not tprod.lstsq(A, 0 * A, damping="auto").any()
    assert_close(tprod.lstsq(*np.ones((2, 6, 3, 4)), damping="auto"), np.ones((3, 3, 4)) / 12, 1e-6)


def test_refusals():
    A = random((4, 3, 5))
    for options, message in [
        ({"damping": -1}, "at least 0"),
        ({"damping": "gcv"}, "'auto'"),
        ({"damping": 1, "rtol": 0.1}, "choose one"),
        ({"damping": "auto", "transform": "banded"}, "unitary"),
    ]:
        with pytest.raises(ValueError, match=message):
            tprod.lstsq(A, A, **options)
    for damping in (1, "auto"):
        with pytest.raises(ValueError, match="A holds NaN"):
            tprod.lstsq(A * np.nan, A, damping=damping)
