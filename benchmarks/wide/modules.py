"""Each torch module beside its formula in plain autograd, with the same weights."""

import functools

import numpy as np
import scipy.sparse
import torch

import tprod
from benchmarks.networks import covariance
from benchmarks.textbook import TextbookLeapfrog, TextbookVNN
from benchmarks.wide.case import Case
from tprod import nn

# Samples, rows and tubes; and the nodes of a graph or a covariance.
SHAPES = {"tiny": (4, 5, 6), "usual": (48, 40, 24), "large": (120, 80, 48)}
NODES = {"tiny": 9, "usual": 150, "large": 480}
DEPTH = 3


def product_with(tubes):
    """W (out, in, tubes) ⋆ each sample of (samples, in, tubes), under the DCT."""
    M = torch.tensor(tprod.transforms.Cosine().matrix(tubes)).float()
    return lambda W, X: torch.einsum("oit,sit->sot", W @ M.T, X @ M.T) @ M


def leaves(*tensors):
    return [x.detach().contiguous().requires_grad_() for x in tensors]


def TensorLinear(size, X):
    ours, times = nn.TensorLinear(X.shape[1], *X.shape[1:]), product_with(X.shape[2])
    W, B = leaves(ours.spatial_weight(), ours.spatial_bias())
    return ours, lambda X: times(W, X) + B, [W, B]


def TensorLinear_fft(size, X):
    ours = nn.TensorLinear(X.shape[1], *X.shape[1:], "fft")
    W, B = leaves(ours.spatial_weight(), ours.spatial_bias())

    def by_hand(X):
        faces = torch.einsum("oit,sit->sot", torch.fft.rfft(W), torch.fft.rfft(X))
        return torch.fft.irfft(faces, X.shape[2]) + B

    return ours, by_hand, [W, B]


def _block(kind, layer, X):
    ours, times = kind(*X.shape[1:], DEPTH), product_with(X.shape[2])
    weights, biases = leaves(*ours.spatial_weight()), leaves(*ours.spatial_bias())

    def by_hand(X):
        for W, B in zip(weights, biases, strict=True):
            X = layer(times, X, W, B)
        return X

    return ours, by_hand, weights + biases


def PlainBlock(size, X):
    return _block(nn.PlainBlock, lambda times, X, W, B: (times(W, X) + B).tanh(), X)


def ResidualBlock(size, X):
    return _block(nn.ResidualBlock, lambda times, X, W, B: X + (times(W, X) + B).tanh() / 2, X)


def AntisymmetricBlock(size, X):
    def layer(times, X, W, B):
        return X + (times(W - W.transpose(0, 1), X) - 1e-4 * X + B).tanh() / 2

    return _block(nn.AntisymmetricBlock, layer, X)


def TensorNet(size, X):
    textbook = TextbookLeapfrog(ours := nn.TensorNet(X.shape[1:], 7, DEPTH))
    return ours, textbook, list(textbook.parameters())


def MatrixNet(size, X):
    ours, side = nn.MatrixNet((X.shape[1], 4), 7, DEPTH, "residual"), 4 * X.shape[1]
    layers = torch.nn.ModuleList(torch.nn.Linear(side, n) for n in [side] * DEPTH + [7])
    own = zip(ours.block.spatial_weight()[..., 0], ours.block.spatial_bias()[..., 0], strict=True)
    for layer, (weight, bias) in zip(layers, [*own, ours.head.parameters()], strict=True):
        layer.load_state_dict({"weight": weight, "bias": bias})

    def by_hand(X):
        X = X.flatten(1)
        for layer in layers[:-1]:
            X = X + layer(X).tanh() / 2
        return layers[-1](X)

    return ours, by_hand, list(layers.parameters()), X[..., :4].contiguous()


def TubalHead(size, X):
    ours, times = nn.TubalHead(*X.shape[1:], 7), product_with(X.shape[2])
    W, B = leaves(ours.linear.spatial_weight(), ours.linear.spatial_bias())
    M = ours.linear.transform.analysis
    return ours, lambda X: ((times(W, X) + B) @ M.T).log_softmax(1).square().mean(2) / -2, [W, B]


def _tmgcn(size, is_sparse):
    nodes, windows = NODES[size] * (20 if is_sparse else 1), SHAPES["usual"][2] // 2
    density = 4 / nodes if is_sparse else 1
    slices = [scipy.sparse.random_array((nodes, nodes), density=density, rng=t) for t in range(12)]
    A = tprod.SparseTensor.from_slices([x / x.sum() * nodes for x in slices])
    M = tprod.transforms.Banded().matrix(windows)
    faces = A.transformed(M)
    if is_sparse:
        matrix = faces.block_diagonal().tocsr()
        parts = matrix.indptr, matrix.indices, matrix.data
        held = torch.sparse_csr_tensor(*parts, matrix.shape, dtype=torch.float32)
    else:
        held = torch.tensor(np.array([x.toarray() for x in faces.slices()])).float()
        A = np.dstack([x.toarray() for x in A.slices()])
    ours, M = (
        nn.TMGCN(A, (4, 16, 8), "banded", inverse=True, bias=False).float(),
        torch.tensor(M).float(),
    )
    weights, undo = leaves(*(x.weight[0, :, 0].T for x in ours.layers)), M.inverse()

    def by_hand(X):
        X = X.permute(2, 0, 1)
        for number, W in enumerate(weights):
            X = torch.tensordot(M, X.relu() if number else X, 1)
            X = (held @ X.flatten(0, 1)).view_as(X) if is_sparse else held @ X
            X = torch.tensordot(undo, X @ W, 1)
        return X.permute(1, 2, 0)

    return ours, by_hand, weights, torch.randn(nodes, 4, windows)


def TMGCN_dense(size, X):
    return _tmgcn(size, is_sparse=False)


def TMGCN_sparse(size, X):
    return _tmgcn(size, is_sparse=True)


def VNN(size, X):
    textbook = TextbookVNN(ours := nn.VNN(covariance(NODES[size]), (20, 10), 3, readout="fixed"))
    return ours, textbook, list(textbook.parameters()), torch.randn(32, NODES[size])


JOBS = [
    *(TensorLinear, TensorLinear_fft, PlainBlock, ResidualBlock, AntisymmetricBlock, TensorNet),
    *(MatrixNet, TubalHead, TMGCN_dense, TMGCN_sparse, VNN),
]


def cases(size):
    for job in JOBS:
        for interface in ("torch", "backward"):
            yield job.__name__, interface, functools.partial(_case, job, size, interface)


def _case(job, size, interface):
    torch.manual_seed(0)
    ours, by_hand, weights, X, *_ = *job(size, batch := torch.randn(SHAPES[size])), batch
    if interface == "torch":
        return Case(torch.no_grad()(lambda: ours(X)), torch.no_grad()(lambda: by_hand(X)), 1e-4)
    pull = torch.randn(by_hand(X).shape)

    def backward(model, parameters):
        output = model(X)
        return *torch.autograd.grad(output, parameters, pull), output

    own = list(ours.parameters())
    return Case(lambda: backward(ours, own), lambda: backward(by_hand, weights), 1e-4)
