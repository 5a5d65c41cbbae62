"""Whether a block's layers keep activations and gradients at a steady size."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tprod.arrays import Array, frobenius_norm, to_numpy
from tprod.nn.tensor_nets.blocks import Block, LeapfrogBlock, ResidualBlock
from tprod.nn.tensor_nets.networks import BLOCKS
from tprod.nn.training.trainer import tracking_gradients


class Propagation(NamedTuple):
    """Frobenius norms at the input and after each layer."""

    activations: Array
    """Relative to the input's."""
    gradients: Array
    """Of a random linear function of the output, relative to the one at the output."""


def transformed_faces(block: Block) -> Array:
    """All faces (depth, tubes, rows, rows) of the tensors that the layers multiply by.

    For an antisymmetric block those are W − Wᵀ − γI.
    """
    tubes, slices = block.transform, to_numpy(block.effective_weights().mT.double())
    if tubes.is_real:
        return slices
    return np.moveaxis(tubes.transform.forward(np.moveaxis(slices / tubes.gain**0.5, 1, -1)), -1, 1)


def face_eigenvalues(block: Block) -> Array:
    """The eigenvalues (depth, tubes, rows) of `transformed_faces`.

    Under "fft", a layer's are those of its block-circulant matrix.
    """
    return np.linalg.eigvals(transformed_faces(block)).astype(np.complex128)


def stable_step(block: Block) -> Array:
    """For each layer, the step below which repeating its linearisation stays bounded.

    For leapfrog that is 2 / ‖Ŵₖ‖₂ at the largest face. For a residual layer it is the least
    −2 Re λ / |λ|², and 0 if some eigenvalue has a positive real part.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        if isinstance(block, LeapfrogBlock):
            return 2 / np.linalg.matrix_norm(transformed_faces(block), ord=2).max(axis=1)
        if isinstance(block, ResidualBlock):
            values = face_eigenvalues(block)
            limits = np.where(values == 0, np.inf, -2 * values.real / np.abs(values) ** 2)
            return limits.min(axis=(1, 2)).clip(min=0)
    raise ValueError("a plain block has no step; use a residual, antisymmetric or leapfrog one")


@tracking_gradients()
def propagation(block: Block, batch: Tensor, seed: int = 0) -> Propagation:
    """How the sizes of activations and gradients change through `block`."""
    visited = block.trajectory(batch.detach().clone().requires_grad_())
    probe = torch.randn(batch.shape, generator=torch.Generator().manual_seed(seed)).to(batch)
    gradients = torch.autograd.grad(visited[-1], visited, probe)
    forth, back = (
        to_numpy(torch.stack([frobenius_norm(x.detach().double()) for x in tensors]))
        for tensors in (visited, gradients)
    )
    return Propagation(forth / forth[0], back / back[-1])


@tracking_gradients()
def compare_blocks(
    shape: tuple[int, int] = (28, 28),
    depth: int = 100,
    step: float = 0.5,
    radius: float = 0.9,
    seed: int = 0,
) -> dict[str, Propagation]:
    """`propagation` through plain, residual and leapfrog blocks that repeat one random layer.

    Its faces have this spectral `radius`, and it has no bias. The input is small enough
    for tanh to start out linear.
    """
    generator = torch.Generator().manual_seed(seed)
    faces = torch.randn(shape[1], shape[0], shape[0], generator=generator)
    faces *= radius / torch.linalg.eigvals(faces).abs().amax(1)[:, None, None]
    batch = 1e-3 * torch.randn(16, *shape, generator=generator).double()
    results = {}
    for name in ("plain", "residual", "leapfrog"):
        block = BLOCKS[name](*shape, depth, step, bias=False, generator=generator).double()
        block.weight_faces.detach().copy_(faces)
        results[name] = propagation(block, batch, seed)
    return results
