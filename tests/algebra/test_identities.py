"""The laws of the algebra, over every transform, dtype and backend."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tprod
from tests import oracles
from tests.factories import TRANSFORMS, UNITARY, get, relative_error, settings_for

every_transform = pytest.mark.parametrize("name", TRANSFORMS)
every_unitary_transform = pytest.mark.parametrize("name", UNITARY)


@every_transform
@given(data=st.data())
def test_product_is_facewise_associative_and_distributive(put, name, data):
    s = data.draw(settings_for(name))
    m, p, q, r = s.sizes
    A, B, C, D = s.random(m, p), s.random(p, q, 1), s.random(q, r, 2), s.random(p, q, 3)
    expected = oracles.product(A, B, s.M)
    A, B, C, D = map(put, (A, B, C, D))

    def times(X, Y):
        return tprod.matmul(X, Y, s.transform)

    assert type(times(A, B)) is type(A)
    s.assert_close(times(A, B), expected)
    s.assert_close(times(times(A, B), C), times(A, times(B, C)), slack=10)
    s.assert_close(times(A, B + D), times(A, B) + times(A, D), slack=10)


@every_transform
@given(data=st.data())
def test_identity_and_transpose(put, name, data):
    s = data.draw(settings_for(name))
    m, p, q, _ = s.sizes
    A, B = put(s.random(m, p)), put(s.random(p, q, 1))
    identity = put(tprod.eye(p, s.tubes, s.transform, dtype=s.dtype))
    s.assert_close(tprod.matmul(A, identity, s.transform), A)
    s.assert_close(tprod.matmul(identity, B, s.transform), B)

    A_h, B_h = tprod.transpose(A, s.transform), tprod.transpose(B, s.transform)
    s.assert_close(s.faces(A_h), oracles.adjoint(s.faces(A)))
    s.assert_close(
        tprod.transpose(tprod.matmul(A, B, s.transform), s.transform),
        tprod.matmul(B_h, A_h, s.transform),
        slack=10,
    )


@every_transform
@given(data=st.data())
def test_inverses_and_systems(put, name, data):
    s = data.draw(settings_for(name))
    m, p, q, _ = s.sizes
    square, A, B = s.random(m, m), s.random(m, p, 1), s.random(m, q, 2)

    def condition(X):
        values = oracles.singular_values(X, s.M)
        return values.max() / values.min()

    if condition(square) < 1e4:
        inverse = np.linalg.inv(s.faces(square))
        s.assert_close(s.faces(tprod.inv(put(square), s.transform)), inverse, condition(square))
        solution = tprod.solve(put(square), put(B), s.transform)
        s.assert_close(s.faces(solution), inverse @ s.faces(B), condition(square))
    if condition(A) < 1e4:
        inverse = np.linalg.pinv(s.faces(A))
        s.assert_close(s.faces(tprod.pinv(put(A), s.transform)), inverse, condition(A))
        solution = tprod.lstsq(put(A), put(B), s.transform)
        s.assert_close(s.faces(solution), inverse @ s.faces(B), condition(A))


@every_transform
@given(data=st.data(), mode=st.sampled_from(["reduced", "complete"]))
def test_qr(put, name, data, mode):
    s = data.draw(settings_for(name))
    m, p = s.sizes[:2]
    A = s.random(m, p)
    Q, R = tprod.qr(put(A), s.transform, mode=mode)
    assert Q.shape[1] == (m if mode == "complete" else min(m, p))
    s.assert_orthonormal(Q)
    s.assert_close(s.faces(Q) @ s.faces(R), s.faces(A))
    upper = np.triu(s.faces(R))
    diagonal = np.arange(min(m, p))
    upper[:, diagonal, diagonal] = np.abs(upper[:, diagonal, diagonal])
    s.assert_close(s.faces(R), upper)


@every_transform
@given(data=st.data())
def test_eigh(put, name, data):
    s = data.draw(settings_for(name))
    A = s.random(s.sizes[0], s.sizes[0])
    A = A + tprod.transpose(A, s.transform)
    D, Q = tprod.eigh(put(A), s.transform)
    s.assert_orthonormal(Q)
    s.assert_close(s.faces(D), np.linalg.eigvalsh(s.faces(A))[:, None] * np.eye(len(A)))
    s.assert_close(s.faces(Q) @ s.faces(D) @ oracles.adjoint(s.faces(Q)), s.faces(A))


@every_transform
@given(data=st.data(), full=st.booleans())
def test_svd_has_orthonormal_factors_and_lapacks_values(put, name, data, full):
    s = data.draw(settings_for(name))
    m, p = s.sizes[:2]
    A = s.random(m, p)
    U, S, V = fit = tprod.svd(put(A), transform=s.transform, full_matrices=full)
    assert S.shape[:2] == ((m, p) if full else (min(m, p),) * 2)
    s.assert_orthonormal(U)
    s.assert_orthonormal(V)
    values = oracles.singular_values(A, s.M)
    s.assert_close(fit.singular_values, values.T.reshape(-1, *s.tubes))
    s.assert_close(tprod.svdvals(put(A), s.transform), values.T.reshape(-1, *s.tubes))
    s.assert_close(s.faces(U) @ s.faces(S) @ oracles.adjoint(s.faces(V)), s.faces(A))
    assert not get(S)[~np.eye(*S.shape[:2], dtype=bool)].any()
    s.assert_close(fit.to_tensor(), A)
    left, middle, right = fit.factors
    s.assert_close((left @ middle @ right.H).to_tensor(), A)
    assert fit.relative_error <= s.tolerance


@every_transform
@given(data=st.data(), randomized=st.booleans())
def test_truncation_reports_the_error_of_the_users_array(put, name, data, randomized):
    s = data.draw(settings_for(name))
    A, rank = s.random(s.sizes[0] + 3, s.sizes[1] + 3), data.draw(st.integers(1, 3))
    if randomized:
        fit = tprod.randomized_svd(put(A), rank, s.transform, oversampling=1, power_iterations=1)
    else:
        fit = tprod.svd(put(A), rank, s.transform)
        s.assert_close(fit.to_tensor(), oracles.truncation(A, s.M, rank), slack=100)
    s.assert_orthonormal(fit.U)
    s.assert_orthonormal(fit.V)
    assert fit.relative_error == pytest.approx(relative_error(fit.to_tensor(), A), abs=s.tolerance)


@every_unitary_transform
@given(data=st.data())
def test_norms_are_unitarily_invariant(put, name, data):
    s = data.draw(settings_for(name, UNITARY))
    m, p = s.sizes[:2]
    A = s.random(m, p)
    values, gain = oracles.singular_values(A, s.M), np.linalg.norm(s.M[0]) ** 2
    Q = tprod.qr(put(s.random(m, m, 1)), s.transform).Q
    turned = tprod.matmul(Q, put(A), s.transform)
    expected = {"fro": np.linalg.norm(A), "spectral": values.max(), "nuclear": values.sum() / gain}
    for kind, value in expected.items():
        s.assert_close(tprod.norm(put(A), kind, s.transform), value)
        s.assert_close(tprod.norm(turned, kind, s.transform), value)


@every_unitary_transform
@given(data=st.data())
def test_tubes_are_ordered_and_truncation_is_optimal(put, name, data):
    s = data.draw(settings_for(name, UNITARY))
    m, p = s.sizes[0] + 1, s.sizes[1] + 1
    A, rank = s.random(m, p), data.draw(st.integers(1, min(m, p) - 1))
    S = get(tprod.svd(put(A), transform=s.transform).S)
    sizes = np.array([np.linalg.norm(S[i, i]) for i in range(len(S))])
    assert (np.diff(sizes) <= s.tolerance).all()

    U, S, V = fit = tprod.svd(put(A), rank, s.transform)
    s.assert_close(fit.relative_error, np.linalg.norm(sizes[rank:]) / np.linalg.norm(A), slack=100)
    assert tprod.tubal_rank(fit.to_tensor(), s.transform, rtol=s.tolerance) == rank
    for step in (0.01, 1):
        nudged = s.faces(get(U) + step * s.random(m, rank, 1)) @ s.faces(S)
        rival = oracles.tensor(nudged @ oracles.adjoint(s.faces(V)), s.M, s.tubes)
        assert relative_error(rival, A) >= fit.relative_error - s.tolerance


@every_unitary_transform
@given(data=st.data(), iterations=st.integers(0, 2))
def test_randomized_error_is_within_its_bound_on_average(put, name, data, iterations):
    s = data.draw(settings_for(name, UNITARY))
    A = s.random(12, 10) * (0.6 ** np.arange(10)).reshape(-1, *(1,) * len(s.tubes))
    A, options = put(A.astype(s.dtype)), {"oversampling": 4, "power_iterations": iterations}
    errors = [
        tprod.randomized_svd(A, 2, s.transform, seed=seed, **options).relative_error
        for seed in range(5)
    ]
    best = tprod.svd(A, 2, s.transform).relative_error
    bound = tprod.expected_error_bound(A, 2, s.transform, **options)
    assert best - s.tolerance <= min(errors)
    assert np.sqrt(np.mean(np.square(errors))) <= bound + s.tolerance
