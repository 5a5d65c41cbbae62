"""What algorithms need of an MTensor: assignment, joining, division by a tube, inner products."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tprod
from tests import oracles
from tests.factories import TRANSFORMS, assert_close, random, settings_for
from tprod import MTensor


@pytest.mark.parametrize("name", TRANSFORMS)
@settings(max_examples=3)
@given(data=st.data())
def test_under_every_transform(name, data, put):
    case = data.draw(settings_for(name))
    A, B = case.random(*case.sizes[:2]), case.random(*case.sizes[:2], 1)
    X, Y = (MTensor(put(x), case.transform) for x in (A, B))
    for axis in (0, 1):
        joined = tprod.concatenate([X, Y, X], axis).to_tensor()
        case.assert_close(joined, np.concatenate([A, B, A], axis))
    for pair in ((X, Y), (put(A), put(B)), (X, put(B))):
        error = abs(complex(tprod.vdot(*pair)) - np.vdot(A, B))
        assert error < case.tolerance * np.linalg.norm(A) * np.linalg.norm(B)
    divisors = case.faces(B[:1, :1])
    expected = oracles.tensor(case.faces(A) / divisors, case.M, case.tubes)
    case.assert_close(
        (X / Y[0, 0]).to_tensor(), expected, abs(divisors).max() / abs(divisors).min()
    )


@pytest.mark.parametrize(
    ("key", "in_numpy"),
    [
        (-1, np.s_[3:]),
        (np.s_[:, 2], np.s_[:, 2:3]),
        (np.s_[1:3, ::2, :], np.s_[1:3, ::2]),
        (([3, 0], [1, -1, 2]), np.ix_([3, 0], [1, -1, 2])),
        ((np.arange(4) > 1, np.int64(0)), np.s_[2:, :1]),
    ],
)
def test_assignment_is_as_in_numpy(key, in_numpy, put):
    A, B = random((4, 5, 6)), random((4, 5, 6), seed=1)
    X = MTensor(put(A))
    X[key] = MTensor(put(B))[key]
    A[in_numpy] = B[in_numpy]
    assert_close(X.to_tensor(), A, 1e-14)
    X[key], A[in_numpy] = 0, 0
    assert_close(X.to_tensor(), A, 1e-14)


@pytest.mark.parametrize(
    "derive",
    [
        *(lambda X: X[:2], lambda X: X.H, lambda X: X**1, lambda X: X.astype(float)),
        *(copy.copy, lambda X: pickle.loads(pickle.dumps(X)), lambda X: tprod.transpose(X)),
    ],
)
def test_assignment_changes_no_other_tensor(derive):
    X = MTensor(random((3, 3, 4)), "dct")
    X[2, 2] = X[0, 0]
    other = derive(X)
    before = other.to_tensor()
    X[0] = 0
    assert np.array_equal(other.to_tensor(), before)
    before = X.to_tensor()
    derive(X)[1] = 0
    assert np.array_equal(X.to_tensor(), before)


def test_dtypes_widen_to_hold_what_is_added():
    A, B = random((2, 3, 4), np.float32), random((2, 1, 4), np.complex128)
    X = MTensor(A)
    assert_close(tprod.concatenate([X, MTensor(B)], 1).to_tensor(), np.hstack([A, B]), 1e-6)
    X[:, 2] = MTensor(B)
    assert_close(X.to_tensor(), np.hstack([A[:, :2], B]), 1e-6)


def test_gradients_pass_through_repeated_assignments():
    def build(A):
        X, Y = MTensor(A), MTensor(torch.ones_like(A))
        for column in range(2):
            Y[:, column] = Y @ X[:, column] / (X[0] @ X[0].H)
        return tprod.vdot(tprod.concatenate([X, Y]), tprod.concatenate([Y, Y]))

    assert torch.autograd.gradcheck(build, torch.tensor(random((2, 2, 3)), requires_grad=True))


def test_golub_kahan_needs_no_arrays(put):
    tensor = random((7, 4, 5))
    A = MTensor(put(tensor))
    u, _ = tprod.qr(A @ MTensor(put(random((4, 1, 5), seed=1))))
    v, alpha = tprod.qr(A.H @ u)
    U, V, B = u, v, MTensor(put(np.zeros((4, 4, 5))))
    B[0, 0] = alpha
    for k in range(1, 4):
        u, B[k, k - 1] = tprod.qr(A @ v - u * B[k - 1, k - 1])
        v, B[k, k] = tprod.qr(A.H @ u - v * B[k, k - 1])
        U, V = tprod.concatenate([U, u], axis=1), tprod.concatenate([V, v], axis=1)
    assert_close((U @ B @ V.H).to_tensor(), tensor, 1e-10)
    assert_close(tprod.svdvals(B), oracles.singular_values(tensor, oracles.dft(5)).T, 1e-10)


def test_refusals(put):
    X = MTensor(put(random((3, 2, 7))))
    for constant in (0.0, 0.1):
        with pytest.raises(np.linalg.LinAlgError, match="tube is singular"):
            X / MTensor(put(np.full((1, 1, 7), constant)))
    for call, message in [
        (lambda: X / X, "1 × 1 tube"),
        (lambda: X / (X[0, 0] * np.nan), "NaN"),
        (lambda: X.__setitem__(0, X), "rows and columns"),
        (lambda: X.__setitem__((0, 0, 1), 0), "only rows and columns"),
        (lambda: X.__setitem__(0, MTensor(X.to_tensor(), "dct")[0]), "different transforms"),
        (lambda: tprod.concatenate([X, X.H]), "equally many"),
        (lambda: tprod.concatenate([X, X], 2), "axis"),
        (lambda: tprod.concatenate([X.to_tensor()]), "MTensors"),
        (lambda: tprod.vdot(X, X.H), "must agree"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(IndexError):
        X[3] = X[0]
