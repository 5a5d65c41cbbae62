"""What holds for tests and doctests alike. Those that need an absent extra are skipped."""

import gc
import importlib.util
import os

import pytest

# Tests run in several processes, whose BLAS and torch threads would spin on each other's cores.
os.environ["OMP_NUM_THREADS"] = "1"

EXTRAS = ("av", "dask", "distributed", "netCDF4", "numba", "rasterio", "torch", "xarray", "zarr")
ABSENT = [name for name in EXTRAS if importlib.util.find_spec(name) is None]


def pytest_collection_finish():
    gc.freeze()  # Or each collection of garbage would walk through all the imported libraries.


def absent_extra(error):
    """The package whose absence caused this error, or None."""
    while error is not None:
        for name in ABSENT if isinstance(error, ImportError) else ():
            if f"'{name}" in str(error) or f'"{name}' in str(error):
                return name
        # A doctest wraps what it raised, and several failures in one error.
        error = getattr(error, "failures", [error])[0]
        error = error.exc_info[1] if hasattr(error, "exc_info") else error.__cause__
    return None


def as_skip(report, call):
    if report.failed and (name := absent_extra(call.excinfo and call.excinfo.value)):
        report.outcome, report.longrepr = "skipped", (report.nodeid, 0, f"needs {name}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    return as_skip(report, report.call)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    return as_skip((yield), call)
