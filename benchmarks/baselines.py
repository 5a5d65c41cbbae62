"""What a competent user writes by hand, from their array to their arrays, on all cores."""

import functools

import numpy as np
import scipy.fft
import torch

import tprod


def pooled_ranks(values, length, error):
    weights = np.ones(len(values))
    weights[1 : length - len(values) + 1] = 2  # The faces of a half spectrum that stand for two.
    order = np.argsort(values, axis=None)
    energies = np.cumsum((weights[:, None] * values.astype(float) ** 2).ravel()[order])
    kept = order[energies > error**2 * energies[-1]]
    return np.bincount(kept // values.shape[1], minlength=len(values))


def _workers(array):
    """Waking threads takes longer than a small transform."""
    return -1 if array.size > 2**14 else None


class WithNumPy:
    xp = np

    def __init__(self, transform, length):
        self.is_fourier, self.length = transform == "fft", length

    def forward(self, A):
        if self.is_fourier:
            coefficients = scipy.fft.rfft(A, workers=_workers(A))
        else:
            coefficients = scipy.fft.dct(A, norm="ortho", workers=_workers(A))
        return self.slices(coefficients)

    def slices(self, A):
        return np.ascontiguousarray(np.moveaxis(A, -1, 0))

    def inverse(self, faces):
        if self.is_fourier:
            return scipy.fft.irfft(np.moveaxis(faces, 0, -1), self.length, workers=_workers(faces))
        return scipy.fft.idct(np.moveaxis(faces, 0, -1), norm="ortho", workers=_workers(faces))

    def factors(self, U, s, Vh, rank):
        S = np.zeros((rank, rank, self.length), s.dtype)
        S[np.arange(rank), np.arange(rank)] = self.inverse(s[:, :rank])
        return self.inverse(U[..., :rank]), S, self.inverse(Vh[:, :rank].conj().mT)

    def product(self, A, B):
        return self.inverse(self.forward(A) @ self.forward(B))

    def svd(self, A, rank):
        return self.factors(*np.linalg.svd(self.forward(A), full_matrices=False), rank)

    def multirank(self, A, error):
        U, s, Vh = np.linalg.svd(self.forward(A), full_matrices=False)
        ranks = pooled_ranks(s, self.length, error)
        return [(U[i, :, :k].copy(), s[i, :k], Vh[i, :k].copy()) for i, k in enumerate(ranks)]

    def randomized(self, A, rank, oversampling, iterations):
        faces = self.forward(A)
        width = min(rank + oversampling, *A.shape[:2])
        sketch = np.random.default_rng(0).standard_normal((A.shape[1], width))
        sketch = sketch.astype(faces.real.dtype)
        Q = np.linalg.qr(faces @ sketch).Q
        for _ in range(iterations):
            Q = np.linalg.qr((Q.conj().mT @ faces).conj().mT).Q
            Q = np.linalg.qr(faces @ Q).Q
        U, s, Vh = np.linalg.svd(Q.conj().mT @ faces, full_matrices=False)
        return self.factors(Q @ U[..., :rank], s, Vh, rank)


@functools.cache
def _dct_matrix(length, dtype, device):
    return torch.tensor(
        scipy.fft.dct(np.eye(length), norm="ortho", axis=0), dtype=dtype, device=device
    )


class WithTorch:
    """torch has no DCT, so that is a product with a matrix made beforehand."""

    xp = torch

    def __init__(self, transform, length):
        self.is_fourier, self.length = transform == "fft", length

    def forward(self, A):
        A = A if A.is_floating_point() else A.double()  # As NumPy and tprod take a photo's bytes.
        if self.is_fourier:
            return self.slices(torch.fft.rfft(A))
        return self.slices(A @ _dct_matrix(self.length, A.dtype, A.device).T)

    def slices(self, A):
        return A.movedim(-1, 0).contiguous()

    def inverse(self, faces):
        if self.is_fourier:
            return torch.fft.irfft(faces.movedim(0, -1), self.length)
        return faces.movedim(0, -1) @ _dct_matrix(self.length, faces.dtype, faces.device)

    def factors(self, U, s, V, rank):
        S = torch.diag_embed(self.inverse(s[:, :rank]).T, dim1=0, dim2=1)
        return self.inverse(U[..., :rank]), S, self.inverse(V[..., :rank])

    def product(self, A, B):
        return self.inverse(self.forward(A) @ self.forward(B))

    def svd(self, A, rank):
        U, s, Vh = torch.linalg.svd(self.forward(A), full_matrices=False)
        return self.factors(U, s, Vh.mH, rank)

    def multirank(self, A, error):
        U, s, Vh = torch.linalg.svd(self.forward(A), full_matrices=False)
        ranks = pooled_ranks(s.cpu().numpy(), self.length, error)
        return [(U[i, :, :k].clone(), s[i, :k], Vh[i, :k].clone()) for i, k in enumerate(ranks)]

    def randomized(self, A, rank, oversampling, iterations):
        width = min(rank + oversampling, *A.shape[:2])
        return self.factors(*torch.svd_lowrank(self.forward(A), width, iterations), rank)


class WithMprod:
    """mprod-package, with its DCT. It has no FFT for real data, and no randomized t-SVD."""

    def __init__(self, length):
        import mprod.decompositions

        self.mprod, self.transforms = mprod, mprod.generate_dct(length)

    def product(self, A, B):
        return self.mprod.m_prod(A, B, *self.transforms)

    def svd(self, A, rank):
        U, s, V = self.mprod.decompositions.svdm(A, *self.transforms)
        return U[:, :rank], s[:rank], V[:, :rank]


class WithTprod:
    def __init__(self, transform):
        self.transform = transform

    def product(self, A, B):
        return tprod.matmul(A, B, self.transform)

    def svd(self, A, rank):
        return tuple(tprod.svd(A, rank, self.transform))

    def multirank(self, A, error):
        return tprod.multirank_svd(A, self.transform, error=error).face_factors()

    def randomized(self, A, rank, oversampling, iterations):
        options = {"oversampling": oversampling, "power_iterations": iterations}
        return tuple(tprod.randomized_svd(A, rank, self.transform, **options))
