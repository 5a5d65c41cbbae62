"""File sizes and times beside SZ3 and ZFP, at equal relative Frobenius error.

Run as `python -m benchmarks.compression`. It prints the table of docs/performance.md, and with
`--gaps` the cost of missing entries.
"""

import argparse
import functools
import io
import tempfile
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import scipy.ndimage

import tprod
from benchmarks import inputs
from benchmarks.timing import describe_machine, interleave, print_table
from tprod.compression import gaps

ERRORS = {
    "cube": (0.05, 0.03, 0.02, 0.002),
    "video": (0.1, 0.05, 0.01),
    "yale": (0.1, 0.03),
    "photo": (0.2, 0.05),
}
FILTERS = {
    "SZ3": lambda bound: hdf5plugin.SZ3(absolute=bound),
    "ZFP": lambda bound: hdf5plugin.Zfp(accuracy=bound),
}


def relative_error(back, A):
    return np.linalg.norm(back.astype(float) - A) / np.linalg.norm(A.astype(float))


def filtered(values, options):
    """An HDF5 file in memory with one chunk, and that chunk's size."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        stored = file.create_dataset("a", data=values, chunks=values.shape, **options)
        file.flush()
        return buffer, stored.id.get_storage_size()


def unfiltered(buffer, dtype):
    with h5py.File(buffer, "r") as file:
        limits = np.iinfo(dtype)
        return np.clip(np.rint(file["a"][...]), limits.min, limits.max).astype(dtype)


def tuned(make_filter, A, error):
    """The loosest bound on each entry that keeps the relative error. The search is not timed."""
    values, low, high = A.astype(np.float32), 0.01, 100.0 * A.max()
    for _ in range(13):
        bound = (low * high) ** 0.5
        back = unfiltered(filtered(values, make_filter(bound))[0], A.dtype)
        low, high = (bound, high) if relative_error(back, A) <= error else (low, bound)
    return functools.partial(filtered, values, make_filter(low))


def compare(A, error, path, rounds):
    sizes = {"tprod": tprod.compress(A, path, error).file_bytes}
    writers = {"tprod": functools.partial(tprod.compress, A, path, error)}
    readers = {"tprod": functools.partial(tprod.decompress, path)}
    for name, make_filter in FILTERS.items():
        writers[name] = tuned(make_filter, A, error)
        buffer, sizes[name] = writers[name]()
        readers[name] = functools.partial(unfiltered, buffer, A.dtype)
    writing, reading = interleave(writers, rounds), interleave(readers, rounds)
    for name, read in readers.items():
        back = read()
        worst = np.abs(back.astype(float) - A).max()
        seconds = (f"{np.median(times[name]):.3f}" for times in (writing, reading))
        yield [name, f"{sizes[name]:,}", f"{relative_error(back, A):.4f}", f"{worst:.0f}", *seconds]


def masks(shape):
    """Land under 30% of the pixels, clouds that differ from face to face, and scattered entries."""
    rng = np.random.default_rng(0)

    def patches(shape):
        noise = scipy.ndimage.gaussian_filter(rng.normal(size=shape), 6, axes=(0, 1))
        return noise > np.quantile(noise, 0.7)

    land = np.broadcast_to(patches((*shape[:2], 1)), shape)
    return {"land": land, "clouds": patches(shape), "scattered": rng.random(shape) < 0.1}


def cost_of_gaps(A, error, path):
    """Beside the whole array, and beside gaps that hold the mean, at the same absolute error."""
    A = A.astype(np.float32)
    whole = tprod.compress(A, path, error).file_bytes
    for name, mask in masks(A.shape).items():
        size = tprod.compress(np.where(mask, np.nan, A), path, error).file_bytes
        mask_bytes = len(gaps.wrap(b"", gaps.Gaps(mask, np.full(1, np.nan, A.dtype))))
        padded = np.where(mask, A[~mask].mean(), A)
        same = error * np.linalg.norm(A[~mask]) / np.linalg.norm(padded)
        naive = tprod.compress(padded, path, float(same)).file_bytes
        shares = (f"{x / whole:.2f}" for x in (size - mask_bytes, naive))
        yield [name, f"{whole:,}", f"{size:,}", f"{mask_bytes:,}", *shares]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", nargs="+", choices=list(ERRORS), default=list(ERRORS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--gaps", action="store_true", help="measure the cost of missing entries")
    options = parser.parse_args()

    print(describe_machine(), end="\n\n")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in options.inputs:
            A = np.ascontiguousarray(inputs.load(name))
            path = Path(folder, "a.tprod")
            for error in ERRORS[name][: 2 if options.gaps else None]:
                results = (
                    cost_of_gaps(A, error, path)
                    if options.gaps
                    else compare(A, error, path, options.rounds)
                )
                rows += [[name, str(error), *result] for result in results]
    columns = ["Input", "Asked", "Method", "Bytes", "Error", "Worst entry", "Write (s)", "Read (s)"]
    if options.gaps:
        columns[2:] = ["Gaps", "Whole", "With gaps", "Mask", "Rest / whole", "Mean-filled / whole"]
    print_table(columns, rows)


if __name__ == "__main__":
    main()
