"""Tests and doctests that need an optional package are skipped where it is not installed."""

import importlib.util

import pytest

EXTRAS = ("av", "dask", "distributed", "netCDF4", "numba", "rasterio", "torch", "xarray", "zarr")
ABSENT = [name for name in EXTRAS if importlib.util.find_spec(name) is None]


def absent_extra(error):
    """The package whose absence caused this error, or None."""
    while error is not None:
        for name in ABSENT if isinstance(error, ImportError) else ():
            if f"'{name}" in str(error) or f'"{name}' in str(error):
                return name
        error = error.__cause__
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
