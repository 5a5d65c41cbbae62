"""Timing contenders side by side, and describing the machine."""

import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy
import torch
from threadpoolctl import threadpool_info

from tprod.runtime.threads import thread_count

# Idle BLAS and OpenMP threads spin for a while, and would slow the next contender down.
_SETTLE_SECONDS = 0.12
_BURST_SECONDS = 0.05
_LONG_SECONDS = 0.25
_ENOUGH_SECONDS = 5


def _burst(job: Callable[[], object]) -> float:
    """The median time of a few calls. A short job's first call only warms it up."""
    time.sleep(_SETTLE_SECONDS)
    times: list[float] = []
    while sum(times) < _BURST_SECONDS or (len(times) < 2 and times[0] < _LONG_SECONDS):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


def wait_for_device() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def interleave(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, np.ndarray]:
    """Each job's seconds in each round. Long jobs vary little, and get fewer rounds."""
    times, start = [], time.perf_counter()
    while len(times) < rounds and time.perf_counter() - start < _ENOUGH_SECONDS:
        times.append([_burst(job) for job in jobs.values()])
    return dict(zip(jobs, np.array(times).T, strict=True))


_MEASURED = """
import sys, tprod.cli
status = tprod.cli.main(sys.argv[1:])
print(next(x.split()[1] for x in open("/proc/self/status") if x.startswith("VmHWM")))
sys.exit(status)
"""


def run_command(*arguments: object) -> list[str]:
    """The seconds and the peak resident memory of a whole tprod process, on Linux."""
    start = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-c", _MEASURED, *map(str, arguments)], text=True
    )
    print(printed, file=sys.stderr)
    return [
        f"{time.perf_counter() - start:.1f} s",
        f"{int(printed.split()[-1]) * 1024 / 1e9:.2f} GB",
    ]


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.split(": ")[1] for line in lines if line.startswith("model name")]
    libraries = sorted(
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')})"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    )
    return (
        f"{names[0] if names else platform.processor()}, {thread_count()} threads; "
        f"NumPy {np.__version__}, SciPy {scipy.__version__}, torch {torch.__version__}; "
        f"{', '.join(libraries)}"
    )


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print(flush=True)
