"""Compression against error on Indian Pines: t-SVDM, t-SVDMII, truncated HOSVD and matrix SVD.

After Kilmer, Horesh, Avron and Newman (2021). Ratios count stored numbers, not bytes.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tprod

ERRORS = np.geomspace(0.012, 0.09, 12)
SHOWN_ERROR, SHOWN_BAND = 0.04, 10


def best_hosvd_ranks(cube):
    """A function from an error to the three ranks that reach it with the least storage."""
    squares = tprod.hosvd(cube, cube.shape).core ** 2
    kept = squares.cumsum(0).cumsum(1).cumsum(2) / squares.sum()
    ranks = np.indices(cube.shape) + 1
    storage = ranks.prod(axis=0) + np.tensordot(cube.shape, ranks, 1)

    def at(error):
        best = np.where(kept >= 1 - error**2, storage, np.inf).argmin()
        return [int(index) + 1 for index in np.unravel_index(best, cube.shape)]

    return at


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the figures")
    parser.add_argument("--quick", action="store_true", help="use a corner of the cube")
    options = parser.parse_args()

    cube = tprod.datasets.indian_pines()
    cube = cube[:30, :30, :40] if options.quick else cube
    ranks_for, pixels_by_bands = best_hosvd_ranks(cube), cube.reshape(-1, cube.shape[2])
    methods = {
        "t-SVDMII, HOSVD M": lambda error: tprod.multirank_svd(cube, "hosvd", error=error),
        "truncated HOSVD, best ranks": lambda error: tprod.hosvd(cube, ranks_for(error)),
        "t-SVDMII, DCT": lambda error: tprod.multirank_svd(cube, "dct", error=error),
        "t-SVDM, DCT": lambda error: tprod.svd(cube, transform="dct", error=error),
        "matrix SVD, pixels × bands": lambda error: tprod.svd(pixels_by_bands, error=error),
    }

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    plot = figure.subplots()
    for (name, method), marker in zip(methods.items(), itertools.cycle("os^vD")):
        points = [(fit.relative_error, cube.size / fit.storage) for fit in map(method, ERRORS)]
        plot.semilogy(*zip(*points, strict=True), marker=marker, markersize=4, label=name)
    plot.set(xlabel="Relative error", ylabel="Compression ratio", title="Indian Pines")
    plot.grid(alpha=0.3)
    plot.legend()
    tprod.plots.save_figure(figure, options.output / "compression-against-error.png")

    bands = {}
    for name, method in methods.items():
        fit = method(SHOWN_ERROR)
        label = f"{name}\n{cube.size / fit.storage:.0f} to 1, error {fit.relative_error:.1%}"
        bands[label] = fit.to_tensor().reshape(cube.shape)
        print(label.replace("\n", ": "))
    axes = ("height", "width", "band")
    figure = tprod.plots.reconstruction_figure(cube, bands, axes, "Indian Pines", SHOWN_BAND)
    tprod.plots.save_figure(figure, options.output / "compression-band.png")


if __name__ == "__main__":
    main()
