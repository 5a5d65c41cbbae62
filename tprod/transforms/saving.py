"""Transforms as values in a model file."""

import dataclasses
from typing import Any

from tprod.transforms import Banded, Cosine, Fourier, Haar, Identity, Matrix, Projected
from tprod.transforms.hosvd import Completed

_KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (Fourier, Cosine, Haar, Identity, Banded, Matrix, Projected, Completed)
}


def describe(value: Any) -> dict[str, Any]:
    if _KINDS.get(type(value).__name__) is not type(value):
        raise ValueError(
            f"{type(value).__name__} cannot be saved without its code; "
            "pass a transform of your own as its matrix"
        )
    if isinstance(value, Matrix):
        fields = {"matrix": value.matrix()}
    else:
        fields = (
            {"basis": value.basis} if isinstance(value, Completed) else dataclasses.asdict(value)
        )
    return {"$transform": type(value).__name__, "fields": fields}


def rebuild(found: dict[str, Any]) -> Any:
    return _KINDS[found["$transform"]](**found["fields"]) if "$transform" in found else found
