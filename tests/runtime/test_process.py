"""What tprod does to the process: threads, BLAS limits, memory and imports."""

import multiprocessing
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import tprod
from tests.factories import assert_close, random
from tprod.runtime.threads import for_each, thread_count

needs_two_cores = pytest.mark.skipif(thread_count() < 2, reason="one core")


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


@pytest.mark.parametrize(
    "shape",
    [
        (512, 512, 3),
        (500, 500, 4),
        (900, 900),
        (200, 200, 16),
        (100, 100, 120),
        (3000, 40, 12),
        (8000, 40, 3),
        (30, 30, 2000),
    ],
)
@pytest.mark.parametrize("decompose", [tprod.svd, tprod.randomized_svd])
@pytest.mark.parametrize("transform", ["fft", "dct"])
@pytest.mark.parametrize("is_rank_one", [False, True])
def test_extra_memory_is_at_most_one_and_a_half_times_the_input(
    shape, decompose, transform, is_rank_one
):
    A = (
        np.repeat(random((shape[0], 1, *shape[2:])), shape[1], axis=1)
        if is_rank_one
        else random(shape)
    )
    A = A.astype(np.float32 if shape[-1] >= 1000 else np.float64)
    decompose(A[:2, :2], 1, transform)  # Imports and constants are not the job's memory.
    tracemalloc.start()
    outputs = tuple(decompose(A, min(shape[:2]) // 10, transform))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - sum(output.nbytes for output in outputs) <= 1.5 * A.nbytes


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
    return subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120).strip()


@needs_two_cores
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_child_of_a_process_that_has_used_torchs_threads():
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
    program = """
import signal, torch
caught = 0
signal.signal(signal.SIGALRM, signal.default_int_handler)
from tprod.runtime.openmp import on_torch_threads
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
