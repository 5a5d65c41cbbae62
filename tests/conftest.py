import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.factories import BACKENDS, HAS_TORCH, pretending_cores, torch

settings.register_profile(
    "tprod",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TPROD_EXAMPLES", "12")),
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("tprod")

HAS_CARD = HAS_TORCH and torch.cuda.is_available()
ON_A_CARD = [pytest.param("cuda", marks=pytest.mark.cuda)] if HAS_CARD else []


@pytest.fixture(scope="session", autouse=True)
def own_threads():
    """tprod shares its work among this many threads, whatever the machine has."""
    with pretending_cores(int(os.environ.get("TPROD_CORES", "2"))):
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not HAS_CARD:
        pytest.skip("no CUDA device")


@pytest.fixture(params=[*(name for name in BACKENDS if name != "cuda"), *ON_A_CARD])
def put(request):
    """Moves a NumPy array to each backend in turn."""
    return BACKENDS[request.param]


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("TPROD_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("TPROD_DATA does not name the folder of public data sets")
    return Path(folder)


@pytest.fixture(params=["cpu", *ON_A_CARD])
def device(request):
    return request.param
