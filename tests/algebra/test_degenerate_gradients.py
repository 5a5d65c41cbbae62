"""First derivatives at repeated, nearly repeated and zero values, against central differences."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import tprod
from tests.factories import BACKENDS, random, with_spectrum

SPECTRA = {
    "repeated": [2, 2, 1, 1],
    "nearly repeated": [2, 2 - 1e-13, 1, 1 - 3e-14],
    "zeros": [2, 2, 0, 0],
}
SHAPES = [(4, 4, 3), (6, 4, 4), (4, 7, 2)]


def gram(A):
    return tprod.matmul(tprod.transpose(A), A)


SMOOTH = {
    "threshold": lambda A: tprod.threshold(A, 0.1),
    "threshold between": lambda A: tprod.threshold(A, 1.5),
    "threshold of nothing": lambda A: tprod.threshold(A, 0),
    "threshold of an MTensor": lambda A: tprod.threshold(tprod.MTensor(A), 0.1).to_tensor(),
    "thin": lambda A: tprod.svd(A).to_tensor(),
    "truncated": lambda A: tprod.svd(A, 2).to_tensor(),
    "randomized": lambda A: tprod.randomized_svd(A, 2, oversampling=1).to_tensor(),
    "multirank": lambda A: tprod.multirank_svd(A, triplets=2 * A.shape[2]).to_tensor(),
    "truncated pinv": lambda A: tprod.pinv(A, rtol=0.7),
    "truncated lstsq": lambda A: tprod.lstsq(A, A[:, :2] ** 2, rtol=0.7),
    "squared values": lambda A: (tprod.svdvals(A) ** 2).sum(),
    "funm": lambda A: tprod.funm(gram(A), torch.sin),
    "funm with cancellation": lambda A: tprod.funm(gram(A), lambda x: x.exp() - 1),
    "spectral filter": lambda A: tprod.spectral_filter(gram(A), tprod.transpose(A), torch.cos),
    "expm": lambda A: tprod.expm(gram(A)),
}
OF_FULL_RANK = {
    "pinv": tprod.pinv,
    "lstsq": lambda A: tprod.lstsq(A, A[:, :2] ** 2),
    "nuclear norm": lambda A: tprod.norm(A, "nuclear"),
}


def assert_true_derivative(function, array, backend="torch"):
    A, step = BACKENDS[backend](array).requires_grad_(), 1e-6
    direction, result = torch.tensor(random(A.shape, array.dtype, 1)).to(A.device), function(A)
    pull = torch.tensor(random(result.shape, array.dtype, 2)).to(A.device)
    (gradient,) = torch.autograd.grad((result * pull).real.sum(), A)
    after, before = (function(A.detach() + x * direction) for x in (step, -step))
    expected = float(((after - before) * pull).real.sum()) / (2 * step)
    assert float((gradient.conj() * direction).real.sum()) == pytest.approx(expected, 1e-6, 1e-7)


@pytest.mark.parametrize("function", SMOOTH | OF_FULL_RANK)
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_at_repeated_and_zero_values(function, spectrum, device):
    values = np.array(SPECTRA[spectrum], float) + (function in OF_FULL_RANK) * 0.5
    backends = ["torch", "batched", "torch"] if device == "cpu" else ["cuda"] * 3
    for shape, dtype, backend in zip(SHAPES, ("f8", "f8", "c16"), backends, strict=True):
        A = with_spectrum(shape, values, dtype)
        assert_true_derivative((SMOOTH | OF_FULL_RANK)[function], A, backend)


@pytest.mark.parametrize(
    "function", [name for name in SMOOTH if name.startswith(("thresh", "thin", "funm", "spectral"))]
)
@pytest.mark.parametrize(
    "A", [tprod.eye(4, 3), np.zeros((5, 3, 2)), np.tile(random((4, 3, 1)) / 9, 7)]
)
def test_at_the_identity_and_at_faces_of_rounding_noise(function, A):
    assert_true_derivative(SMOOTH[function], A)


@pytest.mark.parametrize("ranks", [(2, 2, 2), (4, 4, 3)])
@pytest.mark.parametrize("gap", [0, 1e-13])
def test_hosvd(ranks, gap):
    A = np.zeros((4, 4, 3))
    A[[0, 1, 2], [0, 1, 2], [0, 1, 2]] = 2, 2 - gap, 1
    A = np.einsum("ia,abc->ibc", np.linalg.qr(random((4, 4))).Q, A)
    assert_true_derivative(lambda A: tprod.hosvd(A, ranks).to_tensor(), A)


@pytest.mark.parametrize("function", ["threshold between", "truncated pinv", "funm", "lstsq"])
def test_second_derivatives_away_from_repeats(function):
    A = torch.tensor(with_spectrum((5, 3, 3), np.array([2, 1.7, 1])), requires_grad=True)
    assert gradgradcheck((SMOOTH | OF_FULL_RANK)[function], A, fast_mode=True)


def test_gradients_reach_the_parameters_of_a_function():
    A, rate = torch.tensor(tprod.eye(3, 4), requires_grad=True), torch.tensor(0.3).double()
    for leaf in (A, A.detach()):
        inputs = leaf, rate.requires_grad_()
        assert gradcheck(lambda A, rate: tprod.funm(gram(A), lambda x: (rate * x).exp()), inputs)
