"""Backends, transforms and random tensors that the tests share."""

import contextlib
import functools
import importlib.util
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from unittest import mock

import lazy_loader
import numpy as np
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from tests import oracles
from tprod import transforms
from tprod.runtime import threads

HAS_TORCH = importlib.util.find_spec("torch") is not None
# Without torch, this raises where it is first used, and that test is skipped.
torch = importlib.import_module("torch") if HAS_TORCH else lazy_loader.load("torch")


class Batched(torch.Tensor if HAS_TORCH else object):
    """tprod leaves a subclass to torch, so on the CPU this takes the route that a GPU takes."""


BACKENDS = {
    "numpy": np.asarray,
    "torch": lambda array: torch.tensor(array),
    "batched": lambda array: torch.tensor(array).as_subclass(Batched),
    "cuda": lambda array: torch.tensor(array, device="cuda"),
}
DTYPES = [np.float32, np.float64, np.complex64, np.complex128]


def get(array):
    """Any backend's array in NumPy and double precision."""
    array = array.numpy(force=True) if hasattr(array, "numpy") else np.asarray(array)
    return array.astype(np.result_type(array.dtype, np.float64))


def random(shape, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype)


def unitary(n, dtype=np.float64, seed=0):
    return np.linalg.qr(random((n, n), dtype, seed))[0]


@functools.lru_cache(maxsize=256)
def _orthonormal(shape, dtype, seed):
    return np.linalg.qr(random(shape, dtype, seed))[0]


def with_spectrum(shape, spectrum, dtype=np.float64, seed=0):
    """A tensor whose Fourier faces all have the singular values `spectrum`."""
    rows, columns, n = shape
    is_real, stack = np.dtype(dtype).kind == "f", []
    for face in range(n // 2 + 1 if is_real else n):
        kind = np.float64 if is_real and 2 * face % n == 0 else np.complex128
        U, V = (
            _orthonormal((size, len(spectrum)), kind, (seed, face, side))
            for side, size in enumerate((rows, columns))
        )
        stack.append(U * spectrum @ V.conj().T)
    inverse = np.fft.irfft if is_real else np.fft.ifft
    return inverse(np.stack(stack, axis=2), n).astype(dtype)


def _explicit(make):
    return lambda n: (make(n),) * 2


def _general(n, dtype):
    return unitary(n, dtype) * np.linspace(1, 2, n) @ unitary(n, dtype, seed=1)


def _from_data(n):
    transform = transforms.from_data(random((3, 4, n)))
    return transform, transform.matrix(n)


# Each gives what to pass as `transform`, and its M.
UNITARY = {
    "fft": lambda n: ("fft", oracles.dft(n)),
    "dct": lambda n: ("dct", oracles.dct(n)),
    "haar": lambda n: ("haar", oracles.haar(n)),
    "identity": lambda n: ("identity", np.eye(n)),
    "orthogonal": _explicit(lambda n: 3 * unitary(n)),
    "unitary": _explicit(lambda n: unitary(n, np.complex128)),
    "shuffled-dft": _explicit(lambda n: np.roll(oracles.dft(n), 2, axis=0)),
    "from-data": _from_data,
}
NOT_UNITARY = {
    "mean": lambda n: (transforms.Banded(3), oracles.banded(n, 3, "mean")),
    "harmonic": lambda n: ("banded-harmonic", oracles.banded(n, 20, "harmonic")),
    "real": _explicit(lambda n: _general(n, np.float64)),
    "complex": _explicit(lambda n: _general(n, np.complex128)),
    "paired": _explicit(lambda n: oracles.dft(n) @ _general(n, np.float64)),
}
TRANSFORMS = UNITARY | NOT_UNITARY


@dataclass
class Setting:
    """Transforms by name for some tube axes, a dtype, and four sizes to build tensors from."""

    names: tuple
    tubes: tuple
    dtype: type
    sizes: tuple
    seed: int

    def __post_init__(self):
        pairs = [TRANSFORMS[name](n) for name, n in zip(self.names, self.tubes, strict=True)]
        self.transform = tuple(pair[0] for pair in pairs) if len(pairs) > 1 else pairs[0][0]
        self.M = oracles.kronecker([pair[1] for pair in pairs])
        self.tolerance = 100 * np.finfo(self.dtype).eps * np.linalg.cond(self.M)

    def random(self, rows, columns, stream=0):
        return random((rows, columns, *self.tubes), self.dtype, [self.seed, stream])

    def faces(self, array):
        return oracles.faces(get(array), self.M)

    def assert_close(self, actual, expected, slack=1):
        assert_close(actual, expected, self.tolerance * slack)

    def assert_orthonormal(self, array):
        stack = self.faces(array)
        gram = oracles.adjoint(stack) @ stack
        self.assert_close(gram, np.broadcast_to(np.eye(gram.shape[1]), gram.shape))


@st.composite
def settings_for(draw, name, among=TRANSFORMS):
    """`name` on the first tube axis, and sometimes other transforms on further ones."""
    others = draw(st.lists(st.sampled_from(["fft", *among]), max_size=2))
    names = (name, *others)
    tubes = tuple(draw(st.integers(1, (8, 5, 4)[len(others)])) for _ in names)
    sizes = tuple(draw(st.integers(1, 6)) for _ in range(4))
    return Setting(names, tubes, draw(st.sampled_from(DTYPES)), sizes, draw(st.integers(0, 99)))


_REAL_LIMITS, _REAL_LIBRARIES = threads._limits, threads.blas_threads.libraries_of


@contextlib.contextmanager
def real_threads(count):
    """The process as users have it, with this many threads in BLAS, in torch and in children."""
    with (
        threadpool_limits(count),
        mock.patch.dict(os.environ, OMP_NUM_THREADS=str(count)),
        mock.patch.object(threads, "_limits", _REAL_LIMITS),
        mock.patch.object(threads.blas_threads, "libraries_of", _REAL_LIBRARIES),
        contextlib.ExitStack() as stack,
    ):
        if HAS_TORCH:
            stack.callback(torch.set_num_threads, 1)
            torch.set_num_threads(count)
        yield


@contextlib.contextmanager
def pretending_cores(count):
    """tprod starts this many threads, whatever the machine has."""
    with (
        ThreadPoolExecutor(count) as pool,
        mock.patch.object(threads._cores, "pool", pool),
        mock.patch.object(threads, "_limits", lambda: [count]),
        # So many of BLAS's own threads would spin for minutes on fewer cores.
        mock.patch.object(threads.blas_threads, "libraries_of", lambda owner: []),
    ):
        yield


def assert_close(actual, expected, tolerance):
    """Equal shapes, and no entry off by more than `tolerance` times the largest expected one."""
    actual, expected = get(actual), get(expected)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def relative_error(approximation, A):
    scale = np.abs(A).max() or 1
    difference, whole = (get(approximation) - A) / scale, get(A) / scale
    return np.linalg.norm(difference) / (np.linalg.norm(whole) or 1)
