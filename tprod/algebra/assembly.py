"""Building an MTensor from blocks."""

from collections.abc import Iterable

from tprod.algebra.mtensor import MTensor, aligned
from tprod.arrays import joined


def concatenate(tensors: Iterable[MTensor], axis: int = 0) -> MTensor:
    """Join MTensors without leaving the transform domain. For arrays, use their library's own.

    Args:
        tensors: MTensors under one transform.
        axis: 0 puts them below one another, and 1 side by side.

    Returns:
        An `MTensor`, of the dtype that holds them all.

    >>> X = MTensor([[[1, 2, 3]]])
    >>> concatenate([X, X], axis=1).shape
    (1, 2, 3)
    """
    blocks = list(tensors)
    if axis not in (0, 1):
        raise ValueError(f"axis is {axis!r}; use 0 or 1, and join tubes in .to_tensor()")
    if not blocks or not all(isinstance(block, MTensor) for block in blocks):
        raise ValueError("tensors must be one or more MTensors; wrap arrays in MTensor(array, M)")
    widest = blocks[0]
    for block in blocks[1:]:
        widest = aligned(widest, block)[0]
    domain = widest.domain
    stacks = [(x if x.domain is domain else x.astype(domain.dtype)).faces for x in blocks]
    if len(lengths := {stack.shape[2 - axis] for stack in stacks}) > 1:
        raise ValueError(
            f"the tensors have {sorted(lengths)} {('columns', 'rows')[axis]}; "
            f"to be joined on axis {axis} they must have equally many"
        )
    return MTensor.from_faces(joined(stacks, axis + 1), domain)
