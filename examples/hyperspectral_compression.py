"""Compression against error on Indian Pines: t-SVDM, t-SVDMII, truncated HOSVD and matrix SVD.

After Kilmer, Horesh, Avron and Newman (2021). Ratios count stored numbers, not bytes. A last figure
shows the cube from compressed files.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tprod

ERRORS = np.geomspace(0.012, 0.09, 12)
SHOWN_ERROR, SHOWN_BAND = 0.04, 10
FILE_ERRORS = (0.02, 0.03, 0.05)
FALSE_COLOUR = [45, 25, 15]  # Near infrared, red and green.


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


def compressed_cubes_figure(cube):
    cubes = {f"Original, {cube.nbytes / 1e3:,.0f} kB": cube}
    with tempfile.TemporaryDirectory() as folder:
        for error in FILE_ERRORS:
            path = Path(folder, f"{error}.tprod")
            size = tprod.compress(cube, path, error=error).file_bytes
            cubes[f"{error:.0%} error, {size / 1e3:,.1f} kB"] = tprod.decompress(path)
    low, high = np.percentile(cube[..., FALSE_COLOUR], (1, 99), axis=(0, 1))
    figure = Figure(figsize=(8, 2.25), layout="constrained")
    for plot, (title, shown) in zip(figure.subplots(1, len(cubes)), cubes.items(), strict=True):
        picture = (shown[..., FALSE_COLOUR] - low) / (high - low)
        plot.imshow(picture.clip(0, 1), interpolation="nearest")
        plot.set_title(title, fontsize=10)
        plot.set_axis_off()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the figures")
    parser.add_argument("--quick", action="store_true", help="use a corner of the cube")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    cube = tprod.datasets.indian_pines()
    cube = cube[:20, :20, :48] if options.quick else cube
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
    tprod.plots.save_figure(compressed_cubes_figure(cube), options.output / "compressed-cube.png")


if __name__ == "__main__":
    main()
