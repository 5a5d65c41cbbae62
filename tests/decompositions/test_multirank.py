"""t-SVDMII, the truncated HOSVD, and the theorems that rank them (Kilmer et al., 2021)."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tprod
from tests import oracles
from tests.decompositions.test_accuracy import HARD, every_dtype, every_hard_input, every_shape
from tests.factories import UNITARY, assert_close, get, random, relative_error, settings_for, torch


def fewest_triplets(values, error):
    """Over all faces, before conjugate pairs are made whole."""
    squares = np.sort((values / (values.max() or 1)).ravel() ** 2)
    return int((np.cumsum(squares) > error**2 * squares.sum()).sum())


@pytest.mark.parametrize("name", UNITARY)
@given(data=st.data(), energy=st.floats(0.05, 0.99))
def test_it_keeps_the_fewest_triplets_that_reach_the_energy(put, name, data, energy):
    s = data.draw(settings_for(name, UNITARY))
    A = s.random(*s.sizes[:2])
    fit = tprod.multirank_svd(put(A), s.transform, energy=energy)
    values, ranks = oracles.singular_values(A, s.M), fit.multirank.ravel()
    assert 0 <= ranks.sum() - fewest_triplets(values, (1 - energy) ** 0.5) <= 1
    assert relative_error(fit.to_tensor(), A) <= (1 - energy) ** 0.5
    assert fit.relative_error == pytest.approx(relative_error(fit.to_tensor(), A), abs=s.tolerance)

    U, S, V = map(s.faces, fit)
    s.assert_close(U @ S @ oracles.adjoint(V), s.faces(fit.to_tensor()))
    factors = [tuple(map(get, face)) for face in fit.face_factors()]
    assert [len(sigma) for _, sigma, _ in factors] == ranks.tolist()
    s.assert_close(
        np.array([u * sigma @ v.conj().T for u, sigma, v in factors]), s.faces(fit.to_tensor())
    )
    kept = np.concatenate([face[:rank] for face, rank in zip(values, ranks, strict=True)])
    s.assert_close(np.concatenate([sigma for _, sigma, _ in factors]), kept)


@every_hard_input
@every_dtype
@every_shape
@pytest.mark.parametrize("power", [0.1, 0.6])
def test_hard_inputs(put, name, dtype, shape, power):
    A, eps = HARD[name](shape, dtype), float(np.finfo(dtype).eps)
    error = eps**power
    fit = tprod.multirank_svd(put(A), error=error)
    measured = relative_error(fit.to_tensor(), A)
    assert measured <= error
    assert fit.relative_error == pytest.approx(measured, rel=1e-3, abs=80 * eps)
    values = oracles.singular_values(get(A) / (np.abs(A).max() or 1), oracles.dft(shape[2]))
    assert fit.multirank.sum() <= fewest_triplets(values, 0.999 * error - 32 * eps) + 1
    for left, _, right in fit.face_factors():
        for vectors in map(get, (left, right)):
            gram = vectors.conj().T @ vectors
            assert np.abs(gram - np.eye(len(gram))).max(initial=0) < 80 * eps


def test_a_conjugate_pair_is_kept_whole_and_counted_twice():
    A = np.outer([1.0, 2, 3], [1, 1])[..., None] * np.cos(2 * np.pi * np.arange(5) / 5)
    fit = tprod.multirank_svd(A, energy=0.3)
    assert fit.multirank.tolist() == [0, 1, 0, 0, 1]
    assert fit.storage == 2 * (3 + 2)
    assert fit.to_tensor().dtype == np.float64
    assert tprod.multirank_svd(A, "hosvd", energy=1).storage == 3 + 2 + 5


@pytest.mark.parametrize(
    ("transform", "ratios"), [("dct", (35, 7.9, 2.5)), ("hosvd", (248, 44.8, 13.3))]
)
def test_indian_pines_has_the_reference_ratios(transform, ratios):
    cube = tprod.datasets.indian_pines()
    for error, ratio in zip((0.05, 0.03, 0.02), ratios, strict=True):
        storage = tprod.multirank_svd(cube, transform, error=error).storage
        assert cube.size / storage == pytest.approx(ratio, rel=0.02)


def test_gradcheck():
    A = torch.tensor(random((4, 3, 4)), requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda A: (*(fit := tprod.multirank_svd(A, error=0.5)), fit.to_tensor()), A, fast_mode=True
    )
    assert torch.autograd.gradcheck(
        lambda A: tprod.hosvd(A, (2, 2, 2)).to_tensor(), A, fast_mode=True
    )


@pytest.mark.parametrize(
    ("shape", "ranks"),
    [
        ((6, 5), (2, 3)),
        ((6, 5, 7), (3, 2, 4)),
        ((4, 3, 300), (2, 3, 2)),
        ((4, 5, 3, 4), (2, 3, 2, 2)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_hosvd_projects_each_axis_and_is_a_star_m_product(put, shape, ranks, dtype):
    A = expected = random(shape, dtype)
    for axis, rank in enumerate(ranks):
        U = np.linalg.svd(np.moveaxis(A, axis, 0).reshape(shape[axis], -1))[0][:, :rank]
        expected = np.moveaxis(np.tensordot(U @ U.conj().T, expected, (1, axis)), 0, axis)
    fit = tprod.hosvd(put(A), ranks)
    assert_close(fit.to_tensor(), expected, 1e-12)
    assert fit.relative_error == pytest.approx(relative_error(expected, A))
    assert fit.storage == np.prod(ranks) + np.dot(shape, ranks)
    Q, C, W = fit.star_m()
    assert_close((Q @ C @ W.H).to_tensor(), expected, 1e-12)


@st.composite
def smooth_tensors(draw):
    shape = tuple(draw(st.integers(3, 8)) for _ in range(3))
    return random(shape, seed=draw(st.integers(0, 999))).cumsum(0).cumsum(1).cumsum(2)


@pytest.mark.parametrize("name", UNITARY)
@given(A=smooth_tensors(), rank=st.integers(1, 3))
def test_t_svdm_is_no_worse_than_the_matrix_svd_of_the_lateral_slices(name, A, rank):
    values = np.linalg.svdvals(tprod.unfold(A))
    fit = tprod.svd(A, rank, UNITARY[name](A.shape[2])[0])
    assert (
        relative_error(fit.to_tensor(), A)
        <= np.linalg.norm(values[rank:]) / np.linalg.norm(values) + 1e-14
    )


@given(A=smooth_tensors(), ranks=st.tuples(*[st.integers(1, 3)] * 3))
def test_t_svdm_under_the_hosvd_factor_is_no_worse_than_the_truncated_hosvd(A, ranks):
    fit, rival = tprod.svd(A, min(ranks[:2]), "hosvd"), tprod.hosvd(A, ranks)
    assert relative_error(fit.to_tensor(), A) <= relative_error(rival.to_tensor(), A) + 1e-14


@pytest.mark.parametrize("name", ["fft", "dct", "haar", "hosvd"])
@given(A=smooth_tensors(), rank=st.integers(1, 2))
def test_t_svdmii_needs_no_more_storage_than_t_svdm_for_the_same_error(name, A, rank):
    rival = tprod.svd(A, rank, name)
    fit = tprod.multirank_svd(A, name, error=rival.relative_error * (1 + 1e-9))
    assert relative_error(fit.to_tensor(), A) <= rival.relative_error * (1 + 1e-9)
    # A pair cannot be split, which may cost one triplet.
    assert fit.storage <= rival.storage + (name == "fft") * sum(A.shape[:2])
