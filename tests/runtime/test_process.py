"""What tprod does to the process: threads, BLAS limits, memory and imports."""

import multiprocessing
import os
import re
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import tprod
from tests.factories import assert_close, pretending_cores, random, real_threads, torch
from tprod.arrays import caller_uses_torch
from tprod.runtime.internals import blas_threads
from tprod.runtime.threads import for_each, on_one_thread, thread_count

with real_threads(2):
    needs_two_cores = pytest.mark.skipif(thread_count() < 2, reason="one core")


@pytest.fixture(autouse=True, scope="module")
def two_real_threads(own_threads):
    with real_threads(2):
        yield


def blas_limits():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


needs_a_known_blas = pytest.mark.skipif(not blas_limits(), reason="threadpoolctl sees no BLAS")


@needs_two_cores
@needs_a_known_blas
def test_tasks_overlap_with_one_blas_thread_each():
    before, together = blas_limits(), threading.Barrier(2, timeout=60)

    def task(_):
        together.wait()
        return max(blas_limits())

    assert for_each(task, range(2)) == [1, 1]
    assert blas_limits() == before


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_the_limit_is_restored_after_a_failure(failure):
    before = blas_limits()

    def task(item):
        if item == 3:
            raise failure

    with pytest.raises(failure):
        for_each(task, range(100))
    assert blas_limits() == before


@needs_a_known_blas
def test_a_users_limit_is_respected():
    with threadpool_limits(1):
        assert set(for_each(lambda _: threading.get_ident(), range(50))) == {threading.get_ident()}
        assert max(blas_limits()) == 1


def test_concurrent_callers():
    before, tensors = blas_limits(), [random((80, 70, 30), seed=seed) for seed in range(8)]
    expected = [tprod.svd(A, 5).to_tensor() for A in tensors]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda A: tprod.svd(A, 5).to_tensor(), tensors))
    assert_close(np.array(results), np.array(expected), 1e-11)
    assert blas_limits() == before


@needs_two_cores
@pytest.mark.skipif(sys.platform != "linux", reason="fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_in_mid_run_gets_its_threads_back():
    before, running, finish = blas_limits(), threading.Barrier(3, timeout=60), threading.Event()

    def hold(_):
        running.wait()
        finish.wait(60)

    def child():
        together = threading.Barrier(2, timeout=20)
        for_each(lambda _: together.wait(), range(2))
        sys.exit(blas_limits() != before)

    holder = threading.Thread(target=for_each, args=(hold, range(2)))
    holder.start()
    running.wait()
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    finish.set()
    holder.join()
    assert process.exitcode == 0


def test_numpy_work_loads_no_heavy_library():
    program = (
        "import sys, tprod; tprod.svd(tprod.matmul([[1.0]], [[2.0]]));"
        "print({'torch', 'sklearn', 'pandas', 'matplotlib', 'dask'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@needs_two_cores
@needs_a_known_blas
def test_any_thread_can_limit_blas_after_another_has():
    def limits_within():
        return {x for found in for_each(lambda _: blas_limits(), range(2)) for x in found}

    before = blas_limits()
    assert limits_within() == {1}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limits_within).result() == {1}
        with threadpool_limits(1):
            assert set(blas_limits()) == {1}
    assert blas_limits() == before


def test_a_thread_can_work_on_after_the_main_one_has_ended():
    program = (
        "import threading, numpy, tprod; svd, A = tprod.svd, numpy.ones((90, 90, 8));"
        "work = lambda: (threading.main_thread().join(), print(svd(A, 2).rank));"
        "threading.Thread(target=work).start()"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "2"


def run(program):
    return subprocess.check_output(
        [sys.executable, "-c", program], text=True, timeout=120, cwd=Path(__file__).parents[2]
    ).strip()


@needs_two_cores
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_child_of_a_process_that_has_used_torchs_threads():
    pytest.importorskip("torch")
    program = """
import multiprocessing, torch, tprod
def invert(*shape):
    return tuple(tprod.inv(torch.from_numpy(A.numpy()[..., : shape[2]].copy())).shape)
A = torch.randn(150, 150, 8).sin()
for _ in range(2):  # tprod's threads are first imported in the child, and then in the parent.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.starmap(invert, [(150, 150, 1), (150, 150, 8)]) == [(150, 150, 1), A.shape])
    invert(*A.shape)
"""
    assert run(program).split() == ["True", "True"]


@needs_two_cores
@pytest.mark.skipif(sys.platform != "linux", reason="needs a timer, and GNU OpenMP")
def test_no_interrupt_is_lost_on_torchs_threads():
    pytest.importorskip("torch")
    program = """
import signal, torch
caught = 0
signal.signal(signal.SIGALRM, signal.default_int_handler)
from tprod.runtime.internals.openmp import on_torch_threads
for delay in range(200):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-4 + delay * 1e-6)
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            on_torch_threads(int)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        caught += 1
print(caught)
"""
    assert run(program) == "200"


def test_a_numpy_call_after_one_with_torch():
    X = tprod.MTensor(random((200, 200)))[::-1]
    tprod.norm(torch.ones(2, 2))
    assert_close((tprod.inv(X) @ X).to_tensor(), np.eye(200), 1e-9)


@needs_two_cores
@needs_a_known_blas
@pytest.mark.parametrize("user_ends_first", [False, True])
def test_a_limit_entered_while_another_thread_works(user_ends_first):
    before, running, finish = blas_limits(), threading.Event(), threading.Event()
    work = threading.Thread(target=on_one_thread, args=[lambda: (running.set(), finish.wait(60))])
    work.start()
    running.wait(60)
    with threadpool_limits(1):
        if not user_ends_first:
            finish.set()
            work.join()
        assert set(blas_limits()) == {1}
    finish.set()
    work.join()
    assert blas_limits() == before


def test_accelerate_gets_one_thread_in_each_worker(monkeypatch):
    """Against a stand-in for its two functions, which keep a setting for each thread."""
    own = threading.local()
    framework = types.SimpleNamespace(
        BLASGetThreading=lambda: getattr(own, "mode", 0),
        BLASSetThreading=lambda mode: setattr(own, "mode", mode),
    )
    monkeypatch.setattr(blas_threads, "libraries", lambda: [blas_threads.Accelerate(framework)])
    together = threading.Barrier(3, timeout=60)
    with pretending_cores(3):
        assert [x for _, x in for_each(lambda _: (together.wait(), own.mode), range(3))] == [1] * 3
    assert (own.mode == 0) == (os.cpu_count() > 1)


def test_without_other_libraries_internals_all_is_still_right():
    pytest.importorskip("torch")
    program = """
import numpy as np, threadpoolctl, torch
from scipy.linalg import cython_blas, cython_lapack
from unittest import mock
with mock.patch.dict(cython_blas.__pyx_capi__, clear=True):
    from tprod.runtime.internals import fortran, openmp, torch_modes
with mock.patch("ctypes.CDLL", lambda path: object()):
    assert not (openmp.is_available() or fortran.IS_AVAILABLE)
bare = mock.Mock(["_C", "compiler"], _C=object())
torch_modes.sys = mock.Mock(modules={"torch": bare})
assert torch_modes.never_compiled(abs) is bare.compiler.disable.return_value
import tprod
from tests import oracles
from tests.factories import assert_close, random, with_spectrum
M = oracles.dft(4)
for A in (random((90, 70, 4)), with_spectrum((160, 70, 4), np.logspace(0, -9, 70))):
    best, B = oracles.truncation(A, M, 7).real, oracles.t_product(A, random((70, 2, 4)))
    assert_close(tprod.svd(torch.tensor(A), 7).to_tensor(), best, 1e-11)
    assert_close(tprod.svd(A).to_tensor(), A, 1e-13)
    assert_close(tprod.multirank_svd(A, error=1e-12).to_tensor(), A, 1e-11)
    assert tprod.randomized_svd(A, 7).relative_error < 1.05 * tprod.svd(A, 7).relative_error
    assert_close(oracles.t_product(*tprod.qr(A)), A, 1e-13)
    assert_close(oracles.t_product(A, tprod.lstsq(A, B)), B, 1e-13)
leaf = torch.tensor(random((3, 3, 4)), requires_grad=True)
job = lambda A: tprod.sqrtm(tprod.matmul(A, tprod.transpose(tprod.svd(A).to_tensor())))
print(torch.autograd.gradcheck(job, leaf, fast_mode=True))
"""
    assert run(program) == "True"


def test_no_call_depends_on_the_one_before():
    for job in (tprod.norm, tprod.svd, tprod.MTensor, lambda A: tprod.svd(A).U):
        job(torch.ones(3, 2, 2))
        assert not caller_uses_torch.get()
    with pytest.raises(ValueError, match="NaN"):
        tprod.svd(torch.full((2, 2), torch.nan))
    assert not caller_uses_torch.get()


def test_only_the_entry_asks_which_backend_it_has():
    package = Path(tprod.__file__).parent
    asking = re.compile(
        r"is_torch|is_dask|host_view|suits_host|isinstance\(.*ndarray|is (not )?np\b"
    )
    files = [
        x
        for name in ("algebra", "decompositions", "recovery")
        for x in (package / name).glob("*.py")
    ]
    assert {x.name for x in files if asking.search(x.read_text("utf-8"))} == {
        "entry.py",
        "blocked.py",
    }
