import importlib.util
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.factories import BACKENDS, HAS_TORCH, torch

settings.register_profile(
    "tprod",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TPROD_EXAMPLES", "12")),
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("tprod")


EXTRAS = {"av", "dask", "distributed", "netCDF4", "numba", "rasterio", "torch", "xarray", "zarr"}


def lacks_an_extra(error):
    """Whether it comes of an optional package that is not installed, rather than of a fault."""
    while error is not None:
        names = EXTRAS if isinstance(error, ImportError) else ()
        if any(name in str(error) and not importlib.util.find_spec(name) for name in names):
            return True
        error = error.__cause__
    return False


class Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            if lacks_an_extra(error):
                pytest.skip("needs an extra")
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ImportError as error:
        if lacks_an_extra(error):
            pytest.skip("needs an extra")
        raise


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not (HAS_TORCH and torch.cuda.is_available()):
        pytest.skip("no CUDA device")


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.cuda] * (name == "cuda")) for name in BACKENDS]
)
def put(request):
    """Moves a NumPy array to each backend in turn."""
    return BACKENDS[request.param]


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("TPROD_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("TPROD_DATA does not name the folder of public data sets")
    return Path(folder)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param
