"""Gradients under torch.func, autocast, checkpoints and in-place changes."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck
from torch.utils.checkpoint import checkpoint

import tprod
from tests.algebra.test_torch import FUNCTIONS, LARGE, hermitian, leaf
from tests.factories import assert_close, random


def test_large_products_have_second_and_batched_derivatives_and_may_be_overwritten():
    def derivatives(multiply):
        A = leaf(random((60, 60, 40)))
        product = multiply(A)
        product += 1
        (first,) = torch.autograd.grad(product.square().sum(), A, create_graph=True)
        pulls = torch.tensor(random((2, *A.shape), seed=1))
        return first, torch.autograd.grad(first, A, pulls, is_grads_batched=True)[0]

    def plainly(A):
        faces = torch.fft.rfft(A).movedim(2, 0)
        return torch.fft.irfft((faces @ faces).movedim(0, 2))

    ours = derivatives(lambda A: tprod.matmul(A, A))
    for found, expected in zip(ours, derivatives(plainly), strict=True):
        assert_close(found, expected, 1e-12)


@pytest.mark.parametrize("function", ["inv", "pinv", "qr", "svd", "eigh", "cholesky"])
def test_torch_func_agrees_with_autograd(function):
    def loss(A):
        results = FUNCTIONS[function](A, "fft")
        return sum((x**3).sum() for x in (results if isinstance(results, tuple) else [results]))

    A = leaf(random((5, 3, 4)))
    assert_close(torch.func.grad(loss)(A), torch.autograd.grad(loss(A), A)[0], 1e-10)


@pytest.mark.parametrize("function", ["matmul", "inv", "qr", "cholesky", "expm", "norm"])
def test_a_captured_weight_under_vmap(function):
    W, scales = leaf(random((80, 70, 4))), torch.tensor([1.0, 2.0])
    found = torch.vmap(lambda scale: scale * LARGE[function](W, "fft"))(scales)
    assert_close(found[1], 2 * LARGE[function](W, "fft"), 1e-10)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("function", ["pinv", "wide-qr", "truncated", "eigh", "expm", "solve"])
def test_jacobians_in_one_batch(function):
    def first(A):
        results = FUNCTIONS[function](A, "fft")
        return results[0] if isinstance(results, tuple) else results

    A, jacobian = leaf(random((5, 3, 3))), torch.autograd.functional.jacobian
    for found in (torch.func.jacrev(first)(A), jacobian(first, A, vectorize=True)):
        assert_close(found, jacobian(first, A), 1e-10)


@pytest.mark.parametrize("function", [tprod.qr, tprod.facewise_product, tprod.hosvd])
def test_under_autocast(function):
    W = leaf(random((32, 32, 16), np.float32))
    other = {tprod.qr: "dct", tprod.facewise_product: W, tprod.hosvd: (32, 32, 16)}[function]

    def result():
        found = function(W, other)
        return found.to_tensor() if function is tprod.hosvd else found[0]

    with torch.autocast("cpu"):
        found = result()
    assert_close(found.float(), result(), 0.5)


def test_a_response_gets_tensors_and_may_be_trained():
    S, X = hermitian(torch.tensor(random((3, 3, 4))), "fft"), torch.tensor(random((3, 2, 4)))
    expected = tprod.spectral_filter(S.numpy(), X.numpy(), np.tanh)
    assert_close(tprod.spectral_filter(S, X, torch.tanh), expected, 1e-13)
    assert gradcheck(
        lambda p: tprod.spectral_filter(S, X, lambda x: (p * x).sin()), leaf(0.7 * np.ones(1))
    )


def test_repeated_eigenvalues_within_a_checkpoint():
    A, pull = leaf(tprod.eye(4, 3)), hermitian(torch.tensor(random((3, 3, 3))), "fft")
    root = checkpoint(tprod.sqrtm, A[:3, :3], use_reentrant=False)
    assert_close(torch.autograd.grad(root, A, pull)[0][:3, :3], pull / 2, 1e-13)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_the_gradient_of_lstsq_at_any_scale(scale):
    def gradient(scale):
        A = leaf(random((5, 3, 4)) * scale)
        return torch.autograd.grad(FUNCTIONS["lstsq"](A, "fft").sum(), A)[0] * scale

    assert_close(gradient(scale), gradient(1), 1e-12)


def test_operands_and_results_may_be_overwritten():
    def gradient(in_place):
        W = leaf(random((4, 4)))
        h = W * 1
        h = h.add_(tprod.matmul(W, h)) if in_place else h + tprod.matmul(W, h)
        size = tprod.norm(h).div_(3) if in_place else tprod.norm(h) / 3
        return torch.autograd.grad(size, W)[0]

    assert_close(gradient(True), gradient(False), 1e-14)
