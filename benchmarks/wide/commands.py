"""Commands as whole processes, beside a script that does only their core and checks nothing."""

import functools
import subprocess
import sys

import numpy as np

from benchmarks.inputs import synthetic
from benchmarks.wide.case import Case
from benchmarks.wide.workflows import FOLDER

SHAPES = {"tiny": (14, 12, 6), "usual": (160, 120, 90), "large": (340, 260, 196)}

_FACTORS = """
import numpy as np
A = np.load("cube.npy")
U, s, Vh = np.linalg.svd(np.moveaxis(np.fft.rfft(A), 2, 0), full_matrices=False)
"""
_REBUILD = """
np.save("by hand.npy", np.fft.irfft(np.moveaxis(U * s[:, None] @ Vh, 0, 2), {tubes}))
"""
_CUT = "U, s, Vh = U[..., :k], s[:, :k], Vh[:, :k]\n"
_COMPRESS = f"""
energies = np.cumsum((s**2).sum(axis=0))
k = 1 + np.searchsorted(energies, energies[-1] * (1 - 0.3**2))
{_CUT}np.savez_compressed("cube.npz", U=U.astype("F"), s=s.astype("f"), Vh=Vh.astype("F"))
"""
_LOAD = "import numpy as np\nU, s, Vh = np.load('cube.npz').values()\n"

# Our arguments, and the script. They run in this order, and use one another's files.
JOBS = {
    "svd": ("svd cube.npy --rank 5 -o ours.npy", f"{_FACTORS}k = 5\n{_CUT}{_REBUILD}"),
    "compress": ("compress cube.npy -o cube.tprod --error 0.3", _FACTORS + _COMPRESS),
    "decompress": ("decompress cube.tprod -o ours.npy", _LOAD + _REBUILD),
    "info": ("info cube.tprod", _LOAD + "print(U.shape, Vh.shape)"),
}


def python(*arguments):
    subprocess.run([sys.executable, *arguments], cwd=FOLDER, check=True, capture_output=True)


def cases(size):
    np.save(FOLDER / "cube.npy", synthetic(*SHAPES[size]))
    for name in ("ours.npy", "by hand.npy"):
        np.save(FOLDER / name, 0)
    return ((name, "command", functools.partial(_case, name, size)) for name in JOBS)


def _case(name, size):
    arguments, script = JOBS[name]

    def run(output, *arguments):
        python(*arguments)
        return np.load(FOLDER / output, "r")

    return Case(
        lambda: run("ours.npy", "-m", "tprod", *arguments.split()),
        lambda: run("by hand.npy", "-c", script.format(tubes=SHAPES[size][2])),
        0.6 if name in ("decompress", "info") else 1e-6,  # Each is within 0.3 of the cube.
    )
