"""Polynomial and spectral filters, and TM-GCN layers, against the dense product."""

import copy

import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.polynomial import chebyshev

import tprod
from tests import oracles
from tests.factories import TRANSFORMS, assert_close, get, random
from tprod import nn

SOME = ["fft", "dct", "mean", "harmonic", "paired"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def sparse_tensor(nodes, windows):
    A = random((nodes, nodes, windows)) * (random((nodes, nodes, windows), seed=1) > 0.5)
    return A, tprod.SparseTensor.from_slices(list(np.moveaxis(A, 2, 0)))


def polynomials(faces, count, basis):
    powers = [np.linalg.matrix_power(faces, k) for k in range(count)]
    if basis == "monomial":
        return powers
    expansions = (chebyshev.cheb2poly([0] * k + [1]) for k in range(count))
    return [sum(c * power for c, power in zip(x, powers, strict=False)) for x in expansions]


@pytest.mark.parametrize("name", [*SOME, "complex"])
@pytest.mark.parametrize("basis", ["monomial", "chebyshev"])
def test_polynomial_filter(name, basis, put):
    (transform, M), A, X = TRANSFORMS[name](5), random((4, 4, 5)), random((4, 2, 5), seed=1)
    terms = [x @ oracles.faces(X, M) for x in polynomials(oracles.faces(A, M), 4, basis)]
    for taps in (random((4,), seed=2), random((4, 5), seed=2)):
        gains = taps if taps.ndim == 1 else (taps @ M.T)[..., None, None]
        expected = oracles.tensor(sum(g * x for g, x in zip(gains, terms, strict=True)), M, (5,))
        for given in (taps, put(taps)):
            found = tprod.polynomial_filter(put(A), put(X), given, transform, basis=basis)
            assert_close(found, expected, 1e-11)


@pytest.mark.parametrize("name", SOME)
def test_spectral_filter_is_the_limit_of_polynomials(name, put):
    (transform, M), X = TRANSFORMS[name](4), random((5, 2, 4))
    faces = oracles.faces(random((5, 5, 4), seed=1), M)
    faces = faces + oracles.adjoint(faces)
    A = oracles.tensor(faces / np.abs(np.linalg.eigvalsh(faces)).max(), M, (4,)).real
    found = tprod.spectral_filter(put(A), put(X), lambda values: np.e**values, transform)
    expected = oracles.tensor(scipy.linalg.expm(oracles.faces(A, M)) @ oracles.faces(X, M), M, (4,))
    assert_close(found, expected, 1e-11)
    series = chebyshev.chebinterpolate(np.exp, 14)
    assert_close(
        tprod.polynomial_filter(A, X, series, transform, basis="chebyshev"), expected, 1e-11
    )
    with pytest.raises(ValueError, match="not Hermitian"):
        tprod.spectral_filter(random((5, 5, 4)), X, np.exp, transform)


@pytest.mark.parametrize("name", SOME)
@pytest.mark.parametrize("form", ["dense", "sparse", "implicit"])
@pytest.mark.parametrize(("tubes", "basis"), [(None, "monomial"), (6, "chebyshev")])
def test_filter_bank(name, form, tubes, basis, device):
    (transform, M), (A, sparse) = TRANSFORMS[name](6), sparse_tensor(5, 6)
    faces = oracles.faces(A, M)
    if form == "implicit":
        operator, faces = nn.ImplicitOperator(A, transform), faces @ oracles.adjoint(faces)
    else:
        operator = (
            nn.DenseOperator(A, transform)
            if form == "dense"
            else nn.SparseOperator(sparse, transform)
        )
    bank = nn.FilterBank(2, 3, 3, tubes=tubes, basis=basis).to(device, torch.float64)
    operator, W = copy.deepcopy(operator).to(device, torch.float64), get(bank.weight)
    W = np.tensordot(M, W, 1) if tubes and np.iscomplexobj(M) else W
    X = torch.tensor(random((2, 5, 2, 6)), device=device, requires_grad=True)
    for sample, output in zip(get(X), bank(X, operator), strict=True):
        terms = enumerate(polynomials(faces, 3, basis))
        total = sum(term @ oracles.faces(sample, M) @ W[:, :, k].mT for k, term in terms)
        assert_close(output, oracles.tensor(total, M, (6,)) + get(bank.bias).T, 1e-11)
    assert torch.autograd.gradcheck(
        lambda X: bank(X, operator), X, fast_mode=True, atol=1e-3, nondet_tol=1e-9
    )


@pytest.mark.parametrize("name", ["mean", "harmonic", "dct"])
@pytest.mark.parametrize("inverse", [True, False])
def test_tmgcn_is_the_dense_core_product(name, inverse, device):
    (transform, M), (A, sparse), X = TRANSFORMS[name](7), sparse_tensor(6, 7), random((6, 2, 7))
    model = nn.TMGCN(sparse, (2, 4, 3), transform, forecasting=False, inverse=inverse, bias=False)
    expected = X
    for number, layer in enumerate(model.to(device, torch.float64).layers):
        W = oracles.tensor(get(layer.weight)[:, :, 0].mT, M, (7,))
        expected = tprod.matmul(tprod.matmul(A, expected.clip(0 if number else None), M), W, M)
        expected = expected if inverse else expected @ M.T
    assert_close(model(torch.tensor(X, device=device)), expected, 1e-11)
    assert model.to("meta")(torch.tensor(X, device="meta")).shape == (6, 3, 7)


@pytest.mark.parametrize(
    "transform", ["banded", "banded-harmonic", np.tril(random((9, 9))) + 3 * np.eye(9)]
)
def test_the_future_changes_no_earlier_output(transform):
    (A, sparse), X = sparse_tensor(5, 9), torch.randn(5, 2, 9)
    model = nn.TMGCN(sparse, (2, 4, 4, 3), transform, inverse=True, degree=2, basis="chebyshev")
    before = model(X)
    A[..., 6:], X[..., 6:] = 7, -3
    model.operator = nn.SparseOperator(
        tprod.SparseTensor.from_slices(list(A.transpose(2, 0, 1))), transform
    )
    assert torch.equal(model(X)[..., :6], before[..., :6])
    assert not torch.equal(model(X)[..., 6], before[..., 6])
    assert all(len(layer.weight) == 1 for layer in model.layers)


@pytest.mark.parametrize("transform", ["dct", "fft", np.ones((4, 4)) + np.eye(4)])
def test_forecasting_refuses_an_acausal_transform(transform):
    with pytest.raises(ValueError, match="not lower triangular"):
        nn.TMGCN(sparse_tensor(3, 4)[1], (2, 2), transform)


@pytest.mark.parametrize("transform", ["learned", "banded", "banded-harmonic"])
def test_on_a_fixed_graph_the_layer_remembers_and_does_not_foresee(transform):
    A, X = np.repeat(np.abs(random((5, 5, 1))), 14, axis=2), torch.randn(5, 2, 14)
    model = nn.TMGCN(A, (2, 3), transform)
    noisy_past, noisy_future = X.clone(), X.clone()
    noisy_past[..., :11], noisy_future[..., 12:] = torch.randn(5, 2, 11), 9
    assert (model(noisy_past) - model(X))[..., 11].abs().mean() > 0.02
    assert torch.equal(model(noisy_future)[..., :12], model(X)[..., :12])


@pytest.mark.parametrize("form", ["dense", "sparse", "fixed", "fixed and sparse"])
def test_the_bank_is_the_product_under_each_of_its_matrices(form, device):
    (A, sparse), X = sparse_tensor(5, 6), random((2, 5, 2, 6))
    times, scales = np.array([0, 0.1, 1, 4, 4.5, 30]), np.array([0.5, 3, np.inf])
    forms = {"dense": A, "sparse": sparse, "fixed": A[..., 0]}
    given = forms.get(form, scipy.sparse.csr_array(A[..., 0]))
    A = A[..., :1].repeat(6, axis=2) if "fixed" in form else A
    bank = nn.CausalBank(scales, size=2)
    model = nn.TMGCN(given, (2, 3), bank, times=times, degree=2).to(device, torch.float64)
    decays = np.tril(np.exp(-np.abs(times[:, None] - times) / scales[:, None, None]))
    assert_close(
        bank.matrices(torch.tensor(times)), np.tensordot(get(bank.mixture), decays, 1), 1e-6
    )
    matrices = np.tensordot(get(bank.mixture), decays / decays.sum(axis=2, keepdims=True), 1)
    (layer,), output = model.layers, model(torch.tensor(X, device=device))
    expected = get(layer.bias)[:, None] + sum(
        np.einsum("tif,of->iot", power @ oracles.faces(X[1], M), get(layer.weight)[:, k, j])
        for k, M in enumerate(matrices)
        for j, power in enumerate(polynomials(oracles.faces(A, M), 3, "monomial"))
    )
    assert_close(output[1], expected, 1e-6)
    output.square().sum().backward()
    assert (bank.change.grad != 0).all()
