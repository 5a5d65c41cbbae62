"""Every function on constant, rank-deficient, graded and large-mean tensors, against LAPACK.

The oracle works face by face in double precision. Shapes lie on both sides of each switch of route.
"""

import numpy as np
import pytest
import scipy.linalg

import tprod
from tests import oracles
from tests.factories import BACKENDS, DTYPES, assert_close, get, random, with_spectrum
from tests.oracles import adjoint

SHAPES = {
    "one call": [(6, 4, 5), (4, 7, 2), (9, 8, 1)],
    "NumPy's loops": [(32, 32, 4), (40, 20, 9), (12, 70, 16)],
    "LAPACK": [(33, 33, 3), (60, 50, 4), (36, 80, 3)],
    "threads, and real faces apart": [(128, 96, 4), (300, 44, 3)],
}


def repeated_columns(shape, dtype, seed):
    return np.repeat(random((shape[0], 2, shape[2]), dtype, seed), shape[1], axis=1)[:, ::2]


def graded(shape, dtype, seed):
    spectrum = np.logspace(0, np.log10(np.finfo(dtype).eps) / 2, min(shape[:2]))
    return with_spectrum(shape, spectrum, dtype, seed)


def constant(shape, dtype, seed):
    return np.full(shape, random((), dtype, seed))


KINDS = {
    "constant": constant,
    "constant slices": lambda *given: constant(*given) * np.arange(1, given[0][2] + 1, dtype="f4"),
    "equal slices": lambda shape, *rest: np.tile(random((*shape[:2], 1), *rest), shape[2]),
    "repeated columns": repeated_columns,
    "graded": graded,
    "large mean": lambda shape, *rest: 290 + random(shape, *rest),
}


class Case:
    """A tensor of one kind, with a shape, a transform and a backend that its seed draws."""

    def __init__(self, kind, route, dtype, on_card):
        seed = [list(KINDS).index(kind), list(SHAPES).index(route), DTYPES.index(dtype)]
        rng = np.random.default_rng(seed)
        self.kind, self.dtype, self.eps = kind, dtype, float(np.finfo(dtype).eps)
        shape = SHAPES[route][rng.integers(len(SHAPES[route]))]
        self.transform = "fft" if kind == "graded" else str(rng.choice(["fft", "fft", "dct"]))
        self.M = {"fft": oracles.dft, "dct": oracles.dct}[self.transform](shape[2])
        self.backend = "cuda" if on_card else rng.choice(["numpy", "numpy", "torch", "batched"])
        self.A = KINDS[kind](shape, dtype, int(rng.integers(99)))
        self.stack = self.faces(self.A)
        self.values = np.linalg.svdvals(self.stack)
        # Equal entries round alike, so the error of any stable method grows with the size.
        self.tolerance = (60 + max(shape)) * self.eps
        # No kind has a singular value near this share of the largest, but for a square mean face.
        self.ranks = (self.values > 100 * self.eps * self.values.max()).sum(axis=1)

    def faces(self, tensor):
        assert np.isfinite(get(tensor)).all()
        return oracles.faces(get(tensor), self.M)

    def tensor(self, stack):
        tensor = oracles.tensor(stack, self.M, self.A.shape[2:])
        return (tensor if self.A.dtype.kind == "c" else tensor.real).astype(self.dtype)

    def call(self, function, *arguments, **options):
        put = BACKENDS[self.backend]
        arguments = [put(x) if isinstance(x, np.ndarray) else x for x in arguments]
        return function(*arguments, transform=self.transform, **options)

    def assert_equal(self, found, expected, scale=None):
        """In the 2-norm of each face, beside the largest face."""
        scale = self.values.max() if scale is None else scale
        assert np.linalg.norm(found - expected, 2, axis=(1, 2)).max() <= self.tolerance * scale

    def assert_orthonormal(self, stack):
        self.assert_equal(adjoint(stack) @ stack, np.eye(stack.shape[2]), 2)


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(params=SHAPES)
def route(request):
    return request.param


@pytest.fixture(params=DTYPES)
def case(request, kind, route, device):
    return Case(kind, route, request.param, on_card=device == "cuda")


def test_factorisations(case):
    for mode in ("reduced", "complete"):
        Q, R = map(case.faces, case.call(tprod.qr, case.A, mode=mode))
        case.assert_orthonormal(Q)
        case.assert_equal(Q @ R, case.stack)
        case.assert_equal(np.triu(R), R)
    for rank in (2, None):
        fit = case.call(tprod.svd, case.A, rank)
        U, S, V = map(case.faces, fit)
        case.assert_orthonormal(U)
        case.assert_orthonormal(V)
        case.assert_equal(case.stack @ V, U @ S)
        assert_close(fit.singular_values, case.values.T[:rank], case.tolerance)
    for fit in (
        case.call(tprod.randomized_svd, case.A, 2, oversampling=2),
        case.call(tprod.multirank_svd, case.A, error=1e-3),
        case.call(tprod.cur, case.A, 2),
    ):
        error = np.linalg.norm(case.faces(fit.to_tensor()) - case.stack)
        assert fit.relative_error == pytest.approx(
            error / np.linalg.norm(case.stack), rel=1e-3, abs=case.tolerance
        )


def test_norms_ranks_and_thresholding(case):
    assert_close(case.call(tprod.svdvals, case.A), case.values.T, case.tolerance)
    assert_close(
        case.call(tprod.norm, case.A), np.sum(abs(get(case.A)) ** 2) ** 0.5, case.tolerance
    )
    assert_close(case.call(tprod.norm, case.A, 2), case.values.max(), case.tolerance)
    ranks, clear = get(case.call(tprod.multirank, case.A)), case.ranks
    assert (clear <= ranks).all()
    assert (ranks <= (case.values > 4 * case.eps * case.values.max()).sum(axis=1)).all() or (
        np.array_equal(ranks, clear)
    )
    level = 1e-3 * case.values.max()
    U, values, Vh = np.linalg.svd(case.stack, full_matrices=False)
    expected = U * np.maximum(values - level, 0)[:, None] @ Vh
    case.assert_equal(case.faces(case.call(tprod.threshold, case.A, level)), expected)


def test_least_squares(case):
    U, values, Vh = np.linalg.svd(case.stack, full_matrices=False)
    kept = np.arange(values.shape[1]) < get(case.call(tprod.multirank, case.A))[:, None]
    inverse = adjoint(U * (kept / (values + ~kept))[:, None] @ Vh)
    condition = values.max() / values[kept].min()
    found = case.faces(case.call(tprod.pinv, case.A))
    case.assert_equal(found, inverse, condition / values[kept].min())

    truth = case.faces(random((case.A.shape[1], 2, case.A.shape[2]), case.dtype))
    B = case.tensor(case.stack @ truth)
    X = case.faces(case.call(tprod.lstsq, case.A, B))
    size = np.linalg.norm(truth, 2, axis=(1, 2)).max()
    case.assert_equal(case.stack @ X, case.faces(B), values.max() * size)
    case.assert_equal(X, inverse @ case.faces(B), condition * size)


def test_products_and_systems(case):
    At = case.call(tprod.transpose, case.A)
    case.assert_equal(case.faces(At), adjoint(case.stack))
    product = case.faces(case.call(tprod.matmul, case.A, get(At).astype(case.dtype)))
    case.assert_equal(product, case.stack @ adjoint(case.stack), case.values.max() ** 2)

    side = min(case.A.shape[:2])
    A, B = case.A[:side, :side].copy(), random((side, 2, case.A.shape[2]), case.dtype)
    square = case.faces(A)
    values = np.linalg.svdvals(square)
    if values.min() < 2 * case.eps * values.max() / side**0.5:
        for arguments in [(tprod.inv, A), (tprod.solve, A, B)]:
            with pytest.raises(np.linalg.LinAlgError, match="singular"):
                case.call(*arguments)
    elif values.min() > 100 * case.eps * values.max():
        X = case.faces(case.call(tprod.solve, A, B))
        case.assert_equal(square @ X, case.faces(B), values.max() * np.abs(X).max() * side)
        found, scale = case.faces(case.call(tprod.inv, A)), values.max() / values.min() ** 2
        case.assert_equal(found, np.linalg.inv(square), scale)


def test_hermitian_functions(case):
    tall = case.stack if case.A.shape[0] >= case.A.shape[1] else adjoint(case.stack)
    _, values, Vh = np.linalg.svd(tall / case.values.max(), full_matrices=False)
    A = case.tensor(adjoint(Vh) * values[:, None] @ Vh)
    stack, identity = case.faces(A), np.eye(len(A))
    D, Q = map(case.faces, case.call(tprod.eigh, A))
    case.assert_orthonormal(Q)
    case.assert_equal(Q @ D @ adjoint(Q), stack, 1)
    root = case.faces(case.call(tprod.sqrtm, A))
    case.assert_equal(root @ root, stack, 1)
    exponential = scipy.linalg.expm(stack)
    case.assert_equal(case.faces(case.call(tprod.expm, A)), exponential, 3)
    case.assert_equal(case.faces(case.call(tprod.funm, A, lambda x: np.e**x)), exponential, 3)
    case.assert_equal(case.faces(case.call(tprod.matrix_power, A, 2)), stack @ stack, 2)
    filtered = case.call(tprod.polynomial_filter, A, A, [2, 1])
    case.assert_equal(case.faces(filtered), 2 * stack + stack @ stack, 3)
    L = case.faces(case.call(tprod.cholesky, case.tensor(stack + 1e-3 * identity)))
    case.assert_equal(L @ adjoint(L), stack + 1e-3 * identity, 1)


@pytest.mark.parametrize(
    "A",
    [
        np.ones((128, 128, 4)) * [1, 2, 3, 5],
        np.ones((60, 50, 4), "c8") * (1 + 1j),
        repeated_columns((32, 32, 4), np.float32, 0),
    ],
)
def test_qr_where_the_diagonal_is_subnormal(put, A):
    Q, R = (oracles.faces(get(x), oracles.dft(4)) for x in tprod.qr(put(A)))
    tolerance = 200 * np.finfo(A.dtype).eps
    assert np.abs(adjoint(Q) @ Q - np.eye(Q.shape[2])).max() < tolerance
    assert_close(Q @ R, oracles.faces(get(A), oracles.dft(4)), tolerance)


def test_a_large_mean_in_float32_keeps_every_face():
    A, X = (290 + random((2000, 10, 64))).astype("f4"), random((10, 1, 64), "f4", seed=1)
    B = oracles.product(get(A), get(X), oracles.dft(64)).real.astype("f4")
    assert np.linalg.norm(tprod.lstsq(A, B) - X) < 3e-5 * np.linalg.norm(X)
    assert (tprod.multirank(A) == 10).all()


@pytest.mark.parametrize("name", ["Vandermonde", "blur"])
def test_lstsq_has_lapacks_residual(put, name):
    points = np.linspace(0, 1, 100)
    blur = np.exp(-(((points[:, None] - points) / 0.05) ** 2))
    A = (np.vander(points, 15) if name == "Vandermonde" else blur)[..., None] * [1, 0.3, 0.1]
    B = oracles.t_product(A, random((A.shape[1], 2, 3)))
    X = get(tprod.lstsq(put(A), put(B)))
    assert np.linalg.norm(oracles.t_product(A, X) - B) < 1e-14 * np.linalg.norm(B)


@pytest.mark.parametrize("transform", ["fft", "dct", "haar"])
@pytest.mark.parametrize("length", [7, 101, 144, 251, 1009])
@pytest.mark.parametrize("dtype", DTYPES)
def test_faces_of_rounding_noise_are_zero(transform, length, dtype):
    matrix = random((4, 3), dtype)
    A = np.tile(matrix[..., None], length)
    assert tprod.multirank(A, transform).tolist() == [3] + [0] * (length - 1)
    assert np.abs(tprod.pinv(A, transform)).max() <= np.abs(np.linalg.pinv(matrix)).max()


@pytest.mark.parametrize("transform", ["identity", np.diag([1, 1e-20]) @ [[1, 1], [1, -1]]])
def test_a_small_face_that_is_not_noise_counts(transform):
    A = random((3, 3, 2)) * ([1, 1e-20] if isinstance(transform, str) else 1)
    assert tprod.multirank(A, transform).tolist() == [3, 3]
    assert_close(tprod.pinv(A, transform), tprod.inv(A, transform), 1e-12)


@pytest.mark.parametrize("function", [tprod.eigh, tprod.sqrtm, tprod.cholesky])
def test_a_large_mean_does_not_pass_for_symmetry(function):
    with pytest.raises(ValueError, match="not Hermitian"):
        function((290 + random((10, 10, 64))).astype("f4"))
