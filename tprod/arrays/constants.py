"""Fixed arrays that meet users' arrays of any library, precision and device."""

import sys
from typing import Any

import numpy as np

from tprod.arrays.dtypes import numpy_dtype
from tprod.arrays.libraries import Array, convert_like


class Constant:
    """A NumPy array that is converted once for each precision and device it is used with."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self._converted: dict[tuple[Any, Any], Array] = {}

    def like(self, array: Array) -> Array:
        """The values beside `array`: complex if either is, while indices stay indices."""
        key = (array.dtype, array.device)
        converted = self._converted.get(key)
        if converted is None:
            converted = self._converted[key] = self._convert(array)
        return converted

    def _convert(self, array: Array) -> Array:
        values = self.values
        if values.dtype.kind in "fc":
            narrowest = np.complex64 if values.dtype.kind == "c" else np.float32
            values = values.astype(
                np.promote_types(numpy_dtype(array.dtype), narrowest), copy=False
            )
        if isinstance(array, np.ndarray):
            return values
        # A tensor made in inference mode could never take part in autograd afterwards.
        with sys.modules["torch"].inference_mode(False):
            return convert_like(np.array(values), array)

    def __reduce__(self) -> tuple[Any, ...]:
        return Constant, (self.values,)
