"""Completing orthonormal columns to a unitary matrix, with one block reflector."""

from typing import NamedTuple

from tprod.arrays import Array, namespace
from tprod.facewise.routines.primitives import adjoint
from tprod.facewise.signs import conventional_phases
from tprod.facewise.svd import leading_triplets


class BlockReflector(NamedTuple):
    """The Hermitian unitary I − weighted @ normalsᴴ, which takes the columns U to [−turn; 0]."""

    normals: Array
    weighted: Array
    turn: Array


def block_reflector(columns: Array) -> BlockReflector:
    """Turning by the polar factor of U's top square keeps the one inverse well conditioned."""
    xp, count = namespace(columns), columns.shape[2]
    top = columns[:, :count]
    left, _, right_h = leading_triplets(top, count)
    turn = left @ right_h
    normals = xp.concat([top + turn, columns[:, count:]], axis=1)
    return BlockReflector(normals, normals @ xp.linalg.inv(adjoint(turn) @ (top + turn)), turn)


def complete(columns: Array) -> Array:
    """Square unitary faces that begin with `columns`. Unlike QR's, the rest is differentiable."""
    xp, (_, rows, count) = namespace(columns), columns.shape
    if rows == count:
        return columns
    normals, weighted, _ = block_reflector(columns)
    identity = xp.eye(rows, dtype=columns.dtype, device=columns.device)
    rest = identity[:, count:] - weighted @ adjoint(normals[:, count:])
    return xp.concat([columns, rest * conventional_phases(rest)], axis=2)
