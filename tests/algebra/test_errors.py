import numpy as np
import pytest
import scipy.sparse

import tprod
from tests.factories import random, torch
from tprod import transforms

A, SQUARE = random((5, 4, 3)), random((4, 4, 3))
X = tprod.MTensor(SQUARE, "dct")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tprod.matmul(A, A), r"A's columns \(4\) must equal B's rows \(5\)"),
        (lambda: tprod.matmul(A, random((4, 2, 6))), "tube axes"),
        (lambda: tprod.matmul(A, torch.tensor(SQUARE)), "NumPy array and the other a torch"),
        (lambda: tprod.matmul(torch.ones(1, 1), torch.ones(1, 1, device="meta")), "cpu and meta"),
        (lambda: tprod.matmul(A, SQUARE, "hosvd"), "from_data"),
        (lambda: tprod.svd(np.ones(3)), r"shape \(3,\)"),
        (lambda: tprod.svd(np.ones((3, 0, 2))), "empty"),
        (lambda: tprod.svd([[1, 2], [3]]), "rectangular"),
        (lambda: tprod.svd([["a"]]), "dtype"),
        (lambda: tprod.svd(np.ma.masked_less(A, 0)), "masked"),
        (lambda: tprod.svd(scipy.sparse.eye_array(3)), "sparse"),
        (lambda: tprod.svd(A, 0), "rank is 0"),
        (lambda: tprod.svd(A, 5), "rank from 1 to 4"),
        (lambda: tprod.svd(A, 2.5), "rank is 2.5"),
        (lambda: tprod.svd(A, True), "rank is True"),
        (lambda: tprod.svd(A, 2, error=0.1), "both"),
        (lambda: tprod.svd(A, 2, full_matrices=True), "full_matrices"),
        (lambda: tprod.svd(A, error=5), "between 0 and 1"),
        (lambda: tprod.svd(A.astype("f4"), error=1e-9), "rounding in float32"),
        (lambda: tprod.svd(A, transform="fourier"), "use one of fft, dct"),
        (lambda: tprod.svd(A, transform=np.fft.fft), "use one of fft, dct"),
        (lambda: tprod.svd(A, transform=("fft", "dct")), "1 tube axes"),
        (lambda: tprod.svd(A, transform=np.eye(4)), "length 3"),
        (lambda: tprod.svd(A, transform=np.ones((3, 2))), "square"),
        (lambda: tprod.svd(A, transform=np.ones((3, 3))), "singular"),
        (lambda: tprod.svd(A, transform=np.arange(9).reshape(3, 3) / 7), "singular"),
        (lambda: tprod.svd(A, transform=np.full((3, 3), np.nan)), "transform holds NaN"),
        (lambda: tprod.svd(A, transform="banded", error=0.1), "unitary"),
        (lambda: tprod.svd(np.full((3, 3, 4), 1e308)), "scale the data down"),
        (lambda: tprod.svd(np.full((3, 3), 1e308)), "scale the data down"),
        (lambda: tprod.randomized_svd(A), "neither rank nor error"),
        (lambda: tprod.randomized_svd(A, transform="banded", error=0.1), "unitary"),
        (lambda: tprod.randomized_svd(A, 2, oversampling=-1), "oversampling is -1"),
        (lambda: tprod.randomized_svd(A, 2, power_iterations=-1), "power_iterations is -1"),
        (lambda: tprod.randomized_svd(A, 2, power_iterations=[1, 2]), r"of shape \(3,\)"),
        (lambda: tprod.randomized_svd(A, 2, power_iterations="auto", oversampling=1), "at least 2"),
        (lambda: tprod.randomized_svd(A, 2, seed=-1), "seed is -1"),
        (lambda: tprod.expected_error_bound(A, 2, oversampling=1), "at least 2"),
        (lambda: tprod.expected_error_bound(A, 2, "banded"), "unitary"),
        (lambda: tprod.norm(A, "nuclear", "banded"), "unitary"),
        (lambda: tprod.norm(A, 1), "ord is 1"),
        (lambda: tprod.multirank(A, rtol=-1), "rtol is -1"),
        (lambda: tprod.inv(A), "as many rows as columns"),
        (lambda: tprod.inv(0 * SQUARE), "singular"),
        (lambda: tprod.solve(SQUARE, A), "equally many rows"),
        (lambda: tprod.eigh(SQUARE), "not Hermitian"),
        (
            lambda: tprod.svd(np.ones((2, 2, 12), "f4"), 1, np.vander(np.linspace(0, 1, 12))),
            "singular in float32",
        ),
        (lambda: tprod.svd(torch.ones(2, 2, 3, requires_grad=True), 1, "hosvd"), "no gradient"),
        (lambda: X[..., 0], "only rows and columns"),
        (lambda: tprod.multirank_svd(A), "exactly one of"),
        (lambda: tprod.multirank_svd(A, energy=94), "energy is 94"),
        (lambda: tprod.multirank_svd(A, "banded", energy=0.9), "unitary"),
        (lambda: tprod.multirank_svd(A, "banded", error=0.1), "unitary"),
        (lambda: tprod.hosvd(A, (1, 1)), "3 axes"),
        (lambda: tprod.hosvd(A, (1, 1, 4)), "at most 3"),
        (lambda: tprod.qr(A, mode="r"), "mode is 'r'"),
        (lambda: tprod.eye(0, 3), "size is 0"),
        (lambda: tprod.fold(np.ones((5, 2)), 3), "3 slices"),
        (lambda: tprod.mode3_product(A, np.eye(4)), "3 columns"),
        (lambda: transforms.Banded(0), "bandwidth is 0"),
        (lambda: transforms.Banded(weights="M3"), "weights is 'M3'"),
        (lambda: X @ tprod.MTensor(SQUARE), "different transforms"),
        (lambda: X + X[:2], "must be equal"),
        (lambda: X * X, "use @"),
        (lambda: X[0, 0, 0], "only rows and columns"),
        (lambda: tprod.svd(X, transform="fft"), "leave transform out"),
    ],
)
def test_bad_values_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "call", [lambda: X @ SQUARE, lambda: SQUARE @ X, lambda: X * SQUARE, lambda: np.asarray(X)]
)
def test_mtensors_do_not_mix_with_arrays(call):
    with pytest.raises(TypeError):
        call()


@pytest.mark.parametrize(
    "call",
    [
        tprod.svd,
        lambda A: tprod.svd(A, 2, "hosvd"),
        lambda A: tprod.randomized_svd(A, 2, "dct"),
        lambda A: tprod.multirank_svd(A, error=0.1),
        lambda A: tprod.hosvd(A, (1, 1, 1)),
        tprod.qr,
        tprod.eigh,
        tprod.inv,
        tprod.pinv,
        tprod.multirank,
    ],
)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("side", [4, 100])
def test_non_finite_entries_are_located(put, call, value, word, side):
    bad = random((side, side, 8))
    bad[3, 1, 2] = value
    with pytest.raises(ValueError, match=rf"holds {word} at index \(3, 1, 2\)"):
        call(put(bad))


def test_a_list_of_masked_slices_is_refused():
    with pytest.raises(ValueError, match="masked entries"):
        tprod.norm([np.ma.masked_less(random((3, 3)), 0)] * 2)
