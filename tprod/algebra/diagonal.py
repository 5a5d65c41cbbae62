"""Tensors whose frontal slices are diagonal."""

from tprod.arrays import Array, namespace


def diagonal_tensor(tubes: Array, rows: int, columns: int) -> Array:
    """The f-diagonal tensor (rows, columns, ...) with `tubes` (count, ...) on its diagonal."""
    xp, rest = namespace(tubes), tubes.shape[1:]
    flat = xp.zeros((rows * columns, *rest), dtype=tubes.dtype, device=tubes.device)
    flat[: len(tubes) * (columns + 1) : columns + 1] = tubes
    return flat.reshape(rows, columns, *rest)
