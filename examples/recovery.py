"""Denoise a photo, fill in a hyperspectral cube, and take the people out of a video.

python examples/recovery.py [--video escalator.npz]
"""

import argparse
from pathlib import Path

import numpy as np

import tprod

PICTURE = ("height", "width", "channel")
BAND = 25  # Red light, in which the fields stand apart.


def decibels(found, clean):
    return 10 * np.log10(float(clean.max()) ** 2 / np.mean((found - clean.astype(float)) ** 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--video", type=Path, help="a file whose first axis is the frames")
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the figures")
    parser.add_argument("--quick", action="store_true", help="on a sixth of each side")
    options = parser.parse_args()
    thinned = (slice(None, None, 6 if options.quick else 1),) * 2
    options.output.mkdir(parents=True, exist_ok=True)

    def draw(name, original, others, axes, *title_and_index):
        figure = tprod.plots.reconstruction_figure(original, others, axes, *title_and_index)
        tprod.plots.save_figure(figure, options.output / f"recovery-{name}.png")

    photo = tprod.datasets.temple_photo()[thinned]
    noisy = tprod.datasets.corrupt(photo, 0.1)
    denoised = tprod.robust_pca(noisy, tolerance=1e-5).low_rank
    print(f"Photo: {decibels(noisy, photo):.1f} dB before, {decibels(denoised, photo):.1f} after")
    draw("photo", photo, {"A tenth corrupted": noisy, "Low rank": denoised}, PICTURE)

    cube = tprod.datasets.indian_pines()[thinned]
    observed = np.random.default_rng(0).random(cube.shape) < 0.2
    filled = tprod.complete(cube, observed, "dct", tolerance=1e-4)
    means = np.where(observed, cube, cube.mean(axis=(0, 1), where=observed))
    print(f"Cube from a fifth: {decibels(filled, cube):.1f} dB, means {decibels(means, cube):.1f}")
    fillings = {"Filled with the band's mean": means, "Completed": filled}
    draw("cube", cube, fillings, ("height", "width", "band"), "From a fifth of the entries", BAND)

    if options.video:
        frames = np.moveaxis(tprod.io.read(options.video).array, 0, 2)[thinned]
        result = tprod.robust_pca(frames, tolerance=1e-4)
        print("Video:", result)
        draw(
            "video",
            frames,
            {"Background": result.low_rank},
            ("height", "width", "frame", "channel")[: frames.ndim],
        )


if __name__ == "__main__":
    main()
