"""Choosing the transform and the axes, by trying each on a sample of the array."""

import itertools
import math

import numpy as np

from tprod.compression.filling import filled
from tprod.compression.layout import Layout, shrink
from tprod.compression.quantiser import BIT_PRICE, Quantiser
from tprod.compression.tiles import Tiles
from tprod.runtime.threads import for_each

_SAMPLE_ENTRIES = 2**19
# Axes this short, such as colour channels, are always tubes.
_SHORT = 4


def choose_layout(
    planar: Tiles,
    exponent: int,
    error_per_entry: float,
    transform: str | None,
    tube_axis: int | None,
) -> Layout:
    """`error_per_entry` is the allowed mean squared error, in units of (2 ** exponent)²."""
    shape = planar.shape
    axes = sorted((i for i in range(len(shape)) if i != tube_axis), key=lambda i: -shape[i])
    axes = axes[:2] + [axis for axis in axes[2:3] if shape[axis] > _SHORT]
    names = [transform] if transform else ["hosvd", "dct"] if len(shape) > 2 else ["dct"]
    layouts = [
        Layout.for_shape(shape, min(pair), max(pair), name)
        for name in names
        for pair in itertools.combinations(axes, 2)
    ]

    lengths = shrink(shape, range(len(shape)), _SAMPLE_ENTRIES)
    middle = tuple(slice((n - k) // 2, (n + k) // 2) for n, k in zip(shape, lengths, strict=True))
    trials = [x for x in layouts if x.has_short_tubes(lengths)]
    if len(trials) < 2 or not error_per_entry or not (centre := planar[middle]).valid().any():
        return (trials or layouts)[0]

    sample = centre.scaled(exponent)
    if centre.gaps is not None:
        sample = filled(sample, centre.gaps, trials[0], math.sqrt(error_per_entry))
    quantisers = for_each(lambda layout: Quantiser(sample, layout), trials)
    step = quantisers[0].step_for(error_per_entry * sample.size)

    def cost(quantiser: Quantiser) -> float:
        quantiser.prepare(step)
        _, error, bits = quantiser.quantise(step)
        return error / step**2 + BIT_PRICE * bits

    return trials[int(np.argmin(for_each(cost, quantisers)))]
