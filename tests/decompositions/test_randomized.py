import numpy as np
import pytest

import tprod
from tests import oracles
from tests.factories import (
    TRANSFORMS,
    UNITARY,
    assert_close,
    get,
    random,
    relative_error,
    with_spectrum,
)

DECAYING = with_spectrum((70, 60, 6), 0.9 ** np.arange(60))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_it_is_the_published_algorithm(name):
    transform = TRANSFORMS[name](5)[0]
    A = tprod.MTensor(random((20, 16, 5)), transform)
    W = tprod.MTensor(tprod.gaussian_tensor(16, 3 + 4, 5, transform, seed=7), transform)
    Q, _ = tprod.qr((A @ A.H) ** 2 @ A @ W)
    U, S, V = tprod.svd(Q.H @ A, 3).factors
    fit = tprod.randomized_svd(A, 3, oversampling=4, power_iterations=2, seed=7)
    assert_close(fit.to_tensor(), (Q @ U @ S @ V.H).to_tensor(), 1e-10)


def test_gaussian_tensor_has_one_standard_normal_face():
    W = tprod.gaussian_tensor(200, 100, 4)
    assert np.abs(W[..., 1:]).max() < 1e-15
    assert (W[..., 0].mean(), W[..., 0].std()) == pytest.approx((0, 1), abs=0.02)
    for face in oracles.faces(tprod.gaussian_tensor(200, 100, 4, "dct"), oracles.dct(4)):
        assert_close(face, W[..., 0], 1e-14)


def test_the_seed_alone_decides(put):
    def values(A, seed):
        return tprod.randomized_svd(A, 5, power_iterations=0, seed=seed).singular_values

    assert np.array_equal(get(values(put(DECAYING), 1)), get(values(put(DECAYING), 1)))
    assert_close(values(put(DECAYING), 1), values(DECAYING, np.random.default_rng(1)), 1e-12)
    assert not np.allclose(values(DECAYING, 1), values(DECAYING, 2))
    assert not np.allclose(values(DECAYING, None), values(DECAYING, None))


def test_each_face_gets_its_own_count(put):
    fit = tprod.randomized_svd(put(DECAYING), 5, power_iterations=[0, 3, 0, 2, 1, 0])
    counts = [0, 3, 1, 2, 1, 3]
    assert get(fit.power_iterations).tolist() == counts
    for face, count in enumerate(counts):
        alone = tprod.randomized_svd(DECAYING, 5, power_iterations=count)
        assert_close(fit.singular_values[:, face], alone.singular_values[:, face], 1e-12)


def test_automatic_counts_follow_the_gap(put):
    gaps = [0, 0.01, 0.6, 0.999]
    slices = [with_spectrum((70, 60, 1), np.r_[[1.0] * 8, [gap] * 52]) for gap in gaps]
    A = put(np.concatenate(slices, axis=2))
    fit = tprod.randomized_svd(A, 8, "identity", power_iterations="auto", excess=0.01)
    # ⌈log(ε(p − 1) / k) / (4 log τ)⌉ is 1 and 3 for the middle two.
    assert get(fit.power_iterations).tolist() == [0, 1, 3, 6]
    assert fit.relative_error**2 <= 1.01 * tprod.svd(A, 8, "identity").relative_error ** 2


def test_bound_by_hand():
    A = with_spectrum((6, 5, 4), np.array([4.0, 2, 1, 1, 0]))
    options = {"oversampling": 3, "power_iterations": 1}
    squared = (1 + 2 * 0.5**4 / 2) * (1 + 1)
    assert tprod.expected_error_bound(A, 2, relative=False, **options) == pytest.approx(
        squared**0.5
    )
    assert tprod.expected_error_bound(A, 2, **options) == pytest.approx((squared / 22) ** 0.5)
    assert tprod.expected_error_bound(0 * A, 2) == tprod.expected_error_bound(A, 5) == 0


@pytest.mark.parametrize("name", UNITARY)
@pytest.mark.parametrize("error", [0.6, 0.1, 1e-9])
def test_a_target_error_is_met_with_no_rank_to_spare(put, name, error):
    transform, M = UNITARY[name](6)
    values = oracles.singular_values(DECAYING, M)
    least = next(
        k for k in range(61) if np.linalg.norm(values[:, k:]) <= error * np.linalg.norm(values)
    )
    for decompose, spare in [(tprod.svd, 0), (tprod.randomized_svd, 1)]:
        fit = decompose(put(DECAYING), transform=transform, error=error)
        assert least <= fit.rank <= least + spare
        assert fit.relative_error == pytest.approx(
            relative_error(fit.to_tensor(), DECAYING), abs=1e-12
        )
        assert fit.relative_error <= error


def test_a_zero_tensor_meets_any_target():
    fit = tprod.randomized_svd(np.zeros((30, 30, 3)), error=0.1)
    assert (fit.rank, fit.relative_error) == (1, 0)
