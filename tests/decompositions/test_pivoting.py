"""The t-QR with one order of lateral slices for all faces."""

import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tprod
from tests import oracles
from tests.factories import TRANSFORMS, assert_close, get, random, settings_for


def assert_greedy(stack, order, tolerance):
    """No later slice is farther from the span of the first few than the next one is."""
    stack = stack[..., get(order).astype(int)]
    for step in range(min(stack.shape[1:])):
        bases = [scipy.linalg.orth(a[:, :step]) if step else a[:, :0] for a in stack]
        left = np.array([a - q @ (q.conj().T @ a) for a, q in zip(stack, bases, strict=True)])
        sizes = np.sqrt((np.abs(left[..., step:]) ** 2).sum(axis=(0, 1)))
        assert sizes[0] >= 0.999 * sizes.max() - tolerance * np.abs(stack).max()


@pytest.mark.parametrize("name", TRANSFORMS)
@settings(max_examples=3)
@given(data=st.data())
def test_under_every_transform(name, data, put):
    case = data.draw(settings_for(name))
    A = case.random(*case.sizes[:2])
    Q, R, order = tprod.qr(put(A), case.transform, pivoting=True)
    assert sorted(order.tolist()) == list(range(A.shape[1]))
    case.assert_close(oracles.product(get(Q), get(R), case.M), put(A)[:, order])
    case.assert_orthonormal(Q)
    assert_greedy(case.faces(A), order, case.tolerance)


@pytest.mark.parametrize("shape", [(40, 25), (10, 50)])
def test_a_matrix_gets_lapacks_order(shape):
    A = random(shape) @ np.diag(np.logspace(0, -13, shape[1])) @ random(shape[1:] * 2, seed=1)
    expected = scipy.linalg.qr(A, pivoting=True)[2]
    assert tprod.qr(A, pivoting=True).order[:20][: shape[0]].tolist() == [
        *expected[:20][: shape[0]]
    ]


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_large_means_and_graded_slices(scale):
    for A in (1e6 + random((20, 12, 4)), random((20, 12, 4)) * np.logspace(-11, 0, 12)[:, None]):
        order = tprod.qr(A * scale, pivoting=True).order
        assert_greedy(oracles.faces(A, oracles.dft(4)), order, 1e-13)


def test_the_rank_is_revealed(put):
    low = tprod.matmul(random((40, 3, 5)), random((3, 12, 5), seed=1))
    for A, rank in ((np.repeat(low, 3, axis=1), 3), (np.ones((6, 5, 4)), 1), (0 * low, 0)):
        Q, R, order = tprod.qr(tprod.MTensor(put(A)), pivoting=True, mode="complete")
        assert np.abs(get(R[rank:].to_tensor())).max() < 1e-12
        assert_close((Q @ R).to_tensor(), put(A)[:, order], 1e-13)


def test_gradients_and_bad_input():
    A = torch.tensor(random((4, 3, 3)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda A: tprod.qr(A, pivoting=True)[:2], A, fast_mode=True)
    with pytest.raises(ValueError, match="A holds NaN"):
        tprod.qr(A * np.nan, pivoting=True)
