"""Gradients, and what a GPU needs of the batched route."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import tprod
from tests.factories import TRANSFORMS, assert_close, random, with_spectrum


def leaf(array):
    return torch.tensor(array, requires_grad=True)


def hermitian(A, M):
    return A[:3] + tprod.transpose(A[:3], M)


FUNCTIONS = {
    "matmul": lambda A, M: tprod.matmul(A, A[:3], M),
    "transpose": tprod.transpose,
    "inv": lambda A, M: tprod.inv(A[:3], M),
    "solve": lambda A, M: tprod.solve(A[:3], A[2:], M),
    "pinv": tprod.pinv,
    "lstsq": lambda A, M: tprod.lstsq(A[:, :2], A[:, 2:], M),
    "qr": lambda A, M: tuple(tprod.qr(A, M)),
    "complete-qr": lambda A, M: tuple(tprod.qr(A, M, mode="complete")),
    "eigh": lambda A, M: tuple(tprod.eigh(hermitian(A, M), M)),
    "norms": lambda A, M: (tprod.norm(A), tprod.norm(A, "spectral", M)),
    "svd": lambda A, M: tuple(tprod.svd(A, transform=M)),
    "wide-svd": lambda A, M: tuple(tprod.svd(A[:2], transform=M)),
    "full-svd": lambda A, M: tuple(tprod.svd(A, transform=M, full_matrices=True)),
    "truncated": lambda A, M: (*(fit := tprod.svd(A, 2, M)), fit.to_tensor(), fit.singular_values),
    "randomized": lambda A, M: (
        *(fit := tprod.randomized_svd(A, 1, M, oversampling=1, power_iterations=1)),
        fit.to_tensor(),
    ),
    "wide-qr": lambda A, M: tuple(tprod.qr(A[:2], M)),
    "wide-pinv": lambda A, M: tprod.pinv(A[:2], M),
    "square-svd": lambda A, M: tuple(tprod.svd(A[:3], transform=M)),
    "cholesky": lambda A, M: tprod.cholesky(tprod.matmul(tprod.transpose(A, M), A, M), M),
    "expm": lambda A, M: tprod.expm(A[:3] / 2, M),
    "mtensor": lambda A, M: ((X := tprod.MTensor(A, M)) @ X.H @ X * 2).to_tensor(),
}


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("name", ["fft", "dct", "mean", "complex"])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_gradcheck(function, name, dtype):
    M = TRANSFORMS[name](4)[0]
    assert gradcheck(
        lambda A: FUNCTIONS[function](A, M), leaf(random((5, 3, 4), dtype)), fast_mode=True
    )


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("tubes", [(300,), (20, 15)])
def test_gradcheck_on_long_tubes(name, tubes):
    M = (TRANSFORMS[name](tubes[0])[0], "fft")[: len(tubes)]
    A = leaf(random((2, 2, *tubes), seed=5))
    assert gradcheck(lambda A: tprod.matmul(A, A, M), A, fast_mode=True)
    assert gradcheck(lambda A: tprod.svd(A, 1, M).S, A, fast_mode=True)


def test_second_derivatives_and_the_nuclear_norm():
    A = leaf(random((3, 2, 3)))
    assert gradgradcheck(lambda A: tuple(tprod.svd(A)), A, fast_mode=True)
    assert gradcheck(lambda A: tprod.norm(A, "nuclear"), A)


def test_gradients_reach_a_trainable_matrix():
    A, M = torch.tensor(random((3, 3, 4))), leaf(random((4, 4), seed=1))
    assert gradcheck(lambda M: tprod.matmul(A, A, M), M)
    assert gradcheck(lambda M: tprod.svd(A, 1, M).to_tensor(), M)


DEGENERATE = {
    "repeated": with_spectrum((5, 4, 4), np.array([2.0, 2, 1, 1])),
    "rank-deficient": with_spectrum((5, 4, 4), np.array([2.0, 1])),
    "wide-rank-deficient": with_spectrum((4, 6, 3), np.array([1.0, 1])),
    "identity": tprod.eye(4, 3),
    "zero": np.zeros((5, 4, 4)),
}


@pytest.mark.parametrize("name", DEGENERATE)
def test_gradients_at_repeated_and_zero_values(name):
    A = leaf(DEGENERATE[name])
    weights = torch.tensor(random(A.shape))
    (gradient,) = torch.autograd.grad((tprod.svd(A).to_tensor() * weights).sum(), A)
    assert_close(gradient, weights, 1e-12)
    outputs = [
        *tprod.svd(A),
        *tprod.randomized_svd(A, 2, oversampling=1),
        *tprod.eigh(tprod.matmul(A, tprod.transpose(A))),
        tprod.norm(A),
        tprod.norm(A, "nuclear"),
    ]
    (gradient,) = torch.autograd.grad(sum((output**3).sum() for output in outputs), A)
    assert gradient.abs().max() < 1e4


def test_truncation_and_pinv_have_true_gradients_at_repeated_values():
    A = leaf(DEGENERATE["repeated"])
    assert gradcheck(lambda A: tprod.svd(A, 2).to_tensor(), A)
    assert gradcheck(lambda A: tprod.randomized_svd(A, 2, oversampling=1).to_tensor(), A)
    assert gradcheck(tprod.pinv, A)


def test_inference_mode_leaves_nothing_that_autograd_refuses():
    A = leaf(random((2, 2, 11)))
    with torch.inference_mode():
        expected = torch.func.vmap(lambda X: tprod.matmul(X, X))(A[None])[0]
    product = tprod.matmul(A, A)
    product.sum().backward()
    assert_close(product, expected, 1e-14)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_forward_mode_derivatives_are_not_lost():
    assert gradcheck(lambda A: tprod.matmul(A, A), leaf(random((2, 2, 3))), check_forward_ad=True)


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("length", [5, 300])
def test_products_never_read_their_data(name, length):
    A, M = torch.empty(3, 3, length, device="meta"), TRANSFORMS[name](length)[0]
    product = tprod.matmul(A, tprod.transpose(A, M), M)
    assert product.is_meta
    assert product.shape == A.shape


@pytest.mark.parametrize(
    "job",
    [
        tprod.svd,
        lambda A: tprod.svd(A, 3),
        lambda A: tprod.randomized_svd(A, 3),
        lambda A: tprod.randomized_svd(A, 3, power_iterations="auto"),
        tprod.qr,
        tprod.pinv,
    ],
)
def test_the_batched_route_has_no_loop_over_faces(job):
    calls = []

    class Counted(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, arguments=(), options=None):
            calls[-1] += 1
            return super().__torch_function__(function, types, arguments, options)

    for length in (8, 512):
        A = torch.tensor(with_spectrum((60, 50, length), np.linspace(2, 1, 50))).as_subclass(
            Counted
        )
        for _ in range(2):  # The first run converts constants.
            calls.append(0)
            tuple(job(A)) if job is not tprod.pinv else job(A)
    # More faces can set off a further pass or a fall-back, but no call for each face.
    assert 0 < calls[3] < calls[1] + 200


def test_float32_gradients_beside_a_dominant_value():
    A, weights = random((200, 200, 3)) + 100, torch.tensor(random((200, 200, 3), seed=1))
    single, double = (
        torch.autograd.grad((tprod.svd(X, 20).to_tensor() * weights).sum(), X)[0]
        for X in (leaf(A.astype(np.float32)), leaf(A))
    )
    assert (single - double).norm() < 0.02 * double.norm()


def test_a_trainable_matrix_is_used_as_it_is_now():
    A, M = random((4, 3, 4)), torch.nn.Parameter(torch.eye(4, dtype=torch.float64))
    transform = tprod.transforms.Matrix(M)
    before = tprod.svd(torch.tensor(A), 2, transform)
    with torch.no_grad():
        M += torch.tensor(random((4, 4)))
    after, expected = tprod.svd(torch.tensor(A), 2, transform), tprod.svd(A, 2, M.detach().numpy())
    assert after.relative_error == pytest.approx(expected.relative_error)
    assert_close(before.to_tensor(), tprod.svd(A, 2, "identity").to_tensor(), 1e-13)


def test_a_first_look_without_gradients_does_not_detach_the_factors():
    for fit in (
        tprod.svd(leaf(random((4, 3, 4))), 2),
        tprod.multirank_svd(leaf(random((4, 3, 4))), error=0.5),
    ):
        with torch.no_grad():
            tuple(fit)
        assert all(factor.requires_grad for factor in fit)


@pytest.mark.parametrize("function", ["inv", "solve", "pinv", "qr", "eigh", "cholesky", "expm"])
def test_second_derivatives(function):
    A = leaf(random((5, 3, 3)))
    assert gradgradcheck(lambda A: FUNCTIONS[function](A, "fft"), A, fast_mode=True)


def gram(A, M):
    return tprod.matmul(tprod.transpose(A, M), A, M) / A[:, 0].numel()


LARGE = {
    "matmul": gram,
    "facewise": lambda A, M: tprod.facewise_product(A[:70], A[10:]),
    "norm": lambda A, M: tprod.norm(A),
    "inv": lambda A, M: tprod.inv(gram(A, M), M),
    "solve": lambda A, M: tprod.solve(A[:70], A[10:, :2], M),
    "cholesky": lambda A, M: tprod.cholesky(gram(A, M), M),
    "sqrtm": lambda A, M: tprod.sqrtm(gram(A, M), M),
    "expm": lambda A, M: tprod.expm(gram(A, M), M),
    "qr": lambda A, M: tprod.qr(A, M).Q,
    "lstsq": lambda A, M: tprod.lstsq(A, A[:, :2] ** 2, M),
    "svd": lambda A, M: tprod.svd(A, 9, M).U,
    "randomized": lambda A, M: tprod.randomized_svd(A, 9, M).to_tensor(),
    "multirank": lambda A, M: tprod.multirank_svd(A, M, triplets=30).to_tensor(),
}


@pytest.mark.parametrize("function", LARGE)
@pytest.mark.parametrize(
    ("tubes", "name", "dtype"),
    [
        ((24,), "fft", np.float64),
        ((3, 4), "fft", np.float64),
        ((4,), "fft", np.complex128),
        ((), "dct", np.float64),
    ],
)
def test_large_gradients_against_a_central_difference(function, tubes, name, dtype):
    """Large tensors take the host's route both ways, which `gradcheck`'s do not."""
    A, step = leaf(random((80, 70, *tubes), dtype)), 1e-7
    direction, result = torch.tensor(random(A.shape, dtype, 1)), LARGE[function](A, name)
    pull = torch.tensor(random(result.shape, dtype, 2))

    def along(output):
        return (output * pull).real.sum()

    (gradient,) = torch.autograd.grad(along(result), A)
    after, before = (LARGE[function](A.detach() + x * direction, name) for x in (step, -step))
    found = (gradient.conj() * direction).real.sum()
    assert float(found) == pytest.approx(float(along(after - before)) / (2 * step), rel=1e-4)


@pytest.mark.parametrize("values", [[1.0, 1, 1], [4.0, 4, 9]])
def test_functions_have_true_gradients_at_repeated_eigenvalues(values):
    A, X = leaf(tprod.eye(3, 4) * np.array(values)[:, None]), torch.tensor(random((3, 2, 4)))
    assert gradcheck(lambda A: tprod.sqrtm(hermitian(A, "fft")), A)
    assert gradcheck(lambda A: tprod.spectral_filter(hermitian(A, "fft"), X, torch.sin), A)
