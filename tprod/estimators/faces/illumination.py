"""Taking the lighting out of pictures of faces."""

import functools
from typing import Any

import numpy as np
import scipy.ndimage

from tprod.arrays import Array, as_array, require_finite, working_dtype
from tprod.estimators.samples import unmasked
from tprod.runtime.threads import for_each, split

_INNER_PIXELS, _OUTER_PIXELS = 1.0, 3.0
# The floor under the logarithm, as a part of the brightest pixel: one grey level in 8 bits.
_FLOOR = 1 / 255


def normalize_illumination(images: Any) -> Array:
    """Images (samples, height, width[, channel]) with shading and exposure taken out.

    The logarithm makes lighting additive, a difference of Gaussians removes its slow part, and tanh
    of the result over its mean magnitude tames shadow edges (after Tan and Triggs, 2010). Each
    image is treated alone, and its scale makes no difference.
    """
    images = as_array("images", unmasked("images", images))
    if images.ndim not in (3, 4):
        raise ValueError(
            f"images has shape {images.shape}; pass (samples, height, width[, channel])"
        )
    if images.dtype.kind == "f":
        require_finite("images", images)
    return without_lighting(images)


def without_lighting(images: Array) -> Array:
    """`normalize_illumination` of images that are known to be finite."""
    result = np.empty(images.shape, working_dtype(images))
    source, target = (np.moveaxis(x.reshape(*x.shape[:3], -1), 3, 1) for x in (images, result))

    def run(part: slice) -> None:
        light = source[part].astype(result.dtype, order="C")
        light -= np.minimum(light.min(axis=(2, 3), keepdims=True), 0)
        light /= np.maximum(light.max(axis=(2, 3), keepdims=True), np.finfo(light.dtype).tiny)
        light += _FLOOR
        np.log(light, out=light)
        light -= light[..., :1, :1].copy()  # So that a flat image gives zeros, not rounding noise.
        detail = _difference_of_gaussians(light.reshape(-1, *light.shape[2:])).reshape(light.shape)
        detail /= np.maximum(np.abs(detail).mean(axis=(2, 3), keepdims=True), 1e-12)
        np.tanh(detail, out=target[part])

    for_each(run, split(len(images), 2**17 // images[0].size))
    return result


def _difference_of_gaussians(planes: Array) -> Array:
    _, height, width = planes.shape
    blurred, detail = np.empty((2, *planes.shape), planes.dtype), np.empty_like(planes)
    for outputs, inputs, weights in _blurs(height, planes.dtype):
        np.matmul(weights[:, None], planes[:, inputs], out=blurred[:, :, outputs])
    rows, flat = blurred.reshape(2, -1, width), detail.reshape(-1, width)
    for outputs, inputs, weights in _blurs(width, planes.dtype):
        inner, outer = rows[..., inputs] @ weights.mT
        np.subtract(inner, outer, out=flat[:, outputs])
    return detail


@functools.lru_cache(maxsize=8)
def _blurs(length: int, dtype: np.dtype) -> list[tuple[slice, slice, Array]]:
    """Both blurs as blocks along the diagonals of their matrices, which is faster than a filter."""
    blocks, reach = [], round(4 * _OUTER_PIXELS)
    for start in range(0, length, 32):
        first, last = max(0, start - reach), min(length, start + 32 + reach)
        window = np.eye(last - first, dtype=dtype)
        weights = [
            scipy.ndimage.gaussian_filter1d(window, sigma, axis=0)[start - first :][:32]
            for sigma in (_INNER_PIXELS, _OUTER_PIXELS)
        ]
        blocks.append((slice(start, start + 32), slice(first, last), np.stack(weights)))
    return blocks
