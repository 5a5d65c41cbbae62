"""Checks that the shapes of operands fit."""

from tprod.arrays import require_count

Shape = tuple[int, ...]


def tube_lengths(tubes: int | Shape) -> Shape:
    """A `tubes` argument, which is one length or one for each tube axis, as a shape."""
    lengths = tubes if isinstance(tubes, tuple | list) else (tubes,)
    return tuple(require_count("tubes", length) for length in lengths)


def require_same_tubes(a: Shape, b: Shape) -> None:
    if a[2:] != b[2:]:
        raise ValueError(
            f"A has shape {tuple(a)} and B has shape {tuple(b)}; their tube axes, "
            f"{tuple(a[2:])} and {tuple(b[2:])}, must be equal"
        )


def require_chained(a: Shape, b: Shape) -> None:
    if a[1] != b[0]:
        raise ValueError(
            f"A has shape {tuple(a)} and B has shape {tuple(b)}; "
            f"A's columns ({a[1]}) must equal B's rows ({b[0]})"
        )


def require_same_rows(a: Shape, b: Shape) -> None:
    if a[0] != b[0]:
        raise ValueError(
            f"A has shape {tuple(a)} and B has shape {tuple(b)}; they must have equally many rows"
        )


def require_square(purpose: str, shape: Shape) -> None:
    if shape[0] != shape[1]:
        raise ValueError(f"A has shape {tuple(shape)}; {purpose} needs as many rows as columns")
