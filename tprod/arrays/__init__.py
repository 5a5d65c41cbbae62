"""Array namespaces, dtype rules and input checks."""

from tprod.arrays.checks import as_array, as_tensor, require_count, require_finite, same_library
from tprod.arrays.constants import Constant
from tprod.arrays.dtypes import (
    cast,
    conj,
    is_complex,
    numpy_dtype,
    precision,
    round_to,
    widened,
    working_dtype,
)
from tprod.arrays.libraries import (
    Array,
    convert_like,
    detach,
    export,
    fresh_copy,
    host_view,
    is_plain_cpu,
    is_recorded_on_host,
    is_torch,
    is_transformed,
    namespace,
    serves_torch,
    to_numpy,
    tracks_gradients,
)
from tprod.arrays.magnitudes import frobenius_norm, squared_norms

__all__ = [
    "Array",
    "Constant",
    "as_array",
    "as_tensor",
    "cast",
    "conj",
    "convert_like",
    "detach",
    "export",
    "fresh_copy",
    "frobenius_norm",
    "host_view",
    "is_complex",
    "is_plain_cpu",
    "is_recorded_on_host",
    "is_torch",
    "is_transformed",
    "namespace",
    "numpy_dtype",
    "precision",
    "require_count",
    "require_finite",
    "round_to",
    "same_library",
    "serves_torch",
    "squared_norms",
    "to_numpy",
    "tracks_gradients",
    "widened",
    "working_dtype",
]
