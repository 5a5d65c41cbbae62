"""Array namespaces, dtype rules and input checks."""

from tprod.arrays.checks import (
    as_array,
    as_tensor,
    beside,
    require_count,
    require_finite,
    same_library,
)
from tprod.arrays.constants import Constant
from tprod.arrays.dtypes import (
    cast,
    conj,
    is_complex,
    narrowed,
    numpy_dtype,
    precision,
    round_to,
    widened,
    working_dtype,
)
from tprod.arrays.host import caller_uses_torch, run_on_host, suits_host
from tprod.arrays.libraries import (
    Array,
    convert_like,
    detach,
    fresh_copy,
    is_plain_cpu,
    is_torch,
    is_transformed,
    joined,
    namespace,
    to_numpy,
    tracks_gradients,
)
from tprod.arrays.magnitudes import frobenius_norm, squared_norms

__all__ = [
    "Array",
    "Constant",
    "as_array",
    "as_tensor",
    "beside",
    "caller_uses_torch",
    "cast",
    "conj",
    "convert_like",
    "detach",
    "fresh_copy",
    "frobenius_norm",
    "is_complex",
    "is_plain_cpu",
    "is_torch",
    "is_transformed",
    "joined",
    "namespace",
    "narrowed",
    "numpy_dtype",
    "precision",
    "require_count",
    "require_finite",
    "round_to",
    "run_on_host",
    "same_library",
    "squared_norms",
    "suits_host",
    "to_numpy",
    "tracks_gradients",
    "widened",
    "working_dtype",
]
