"""The definitions, written with explicit matrices in double precision and none of tprod's code."""

import functools

import numpy as np
import scipy.linalg


def dft(n):
    return np.exp(-2j * np.pi * (np.outer(np.arange(n), np.arange(n)) % n) / n)


def dct(n):
    rows = np.cos(np.pi * (np.outer(np.arange(n), 2 * np.arange(n) + 1) % (4 * n)) / (2 * n))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def haar(n):
    blocks, details = [np.eye(n)[i] for i in range(n)], []
    while len(blocks) > 1:
        pairs = list(zip(blocks[0::2], blocks[1::2], strict=False))
        details = [a / a.sum() - b / b.sum() for a, b in pairs] + details
        blocks = [a + b for a, b in pairs] + blocks[2 * len(pairs) :]
    rows = np.array(blocks + details)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def banded(n, bandwidth, weights):
    M = np.zeros((n, n))
    for t in range(n):
        for k in range(max(0, t - bandwidth + 1), t + 1):
            M[t, k] = 1 / min(bandwidth, t + 1) if weights == "mean" else 1 / (t - k + 1)
    return M


def kronecker(matrices):
    return functools.reduce(np.kron, matrices)


def faces(A, M):
    """All transformed faces, as (faces, rows, columns)."""
    return np.moveaxis(A.reshape(*A.shape[:2], -1) @ M.T, 2, 0)


def tensor(stack, M, tubes):
    return (np.moveaxis(stack, 0, 2) @ np.linalg.inv(M).T).reshape(*stack.shape[1:], *tubes)


def product(A, B, M):
    return tensor(faces(A, M) @ faces(B, M), M, A.shape[2:])


def adjoint(stack):
    return stack.conj().swapaxes(-1, -2)


def singular_values(A, M):
    return np.array([scipy.linalg.svd(a, lapack_driver="gesvd")[1] for a in faces(A, M)])


def truncation(A, M, rank):
    U, s, Vh = np.linalg.svd(faces(A, M), full_matrices=False)
    return tensor(U[..., :rank] * s[:, None, :rank] @ Vh[:, :rank], M, A.shape[2:])


def block_circulant(A):
    n = A.shape[2]
    blocks = A[:, :, (np.arange(n)[:, None] - np.arange(n)) % n]  # Block (i, j) is slice i − j.
    return blocks.transpose(2, 0, 3, 1).reshape(n * A.shape[0], n * A.shape[1])


def t_product(A, B):
    stacked = block_circulant(A) @ np.vstack([B[:, :, k] for k in range(B.shape[2])])
    return np.stack(np.split(stacked, A.shape[2]), axis=2)
