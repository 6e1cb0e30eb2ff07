"""Running one job per seed on all cores, with results in the order of the seeds."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cache
from multiprocessing.connection import wait
from typing import Any, TypeVar

from aloha_act.cores import available_cores
from aloha_act.errors import AlohaError

T = TypeVar("T")

_make_job: Callable[[], Callable[[int], Any]]


def map_seeds(
    make_job: Callable[[], Callable[[int], T]], seeds: Iterable[int], workers: int | None
) -> Generator[T, None, None]:
    """Each worker calls `make_job` once, then calls what that returned with each of its seeds."""
    workers = workers or available_cores()
    # An OpenGL context does not survive a fork.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, initializer=_start_worker, initargs=(make_job,))
    pending: deque[Future[T]] = deque()
    try:
        for seed in seeds:
            with _ctrl_c_blocked():  # A new worker inherits that, so only we answer Ctrl-C.
                pending.append(pool.submit(_run, seed))
            if len(pending) >= 2 * workers:
                yield _first_result(pending)
        while pending:
            yield _first_result(pending)
    except BrokenProcessPool as error:
        raise AlohaError(
            "A worker process died, perhaps for lack of memory. Try fewer with --workers."
        ) from error
    finally:
        if pending:  # Nobody will read these results, so do not wait for them.
            for process in pool._processes.values():  # `terminate_workers` needs Python 3.14.
                process.terminate()
        pool.shutdown(cancel_futures=True)


def _first_result(pending: deque[Future[T]]) -> T:
    pending[0].result()  # While we wait it stays pending, so that Ctrl-C ends its worker too.
    return pending.popleft().result()


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(make_job: Callable[[], Callable[[int], Any]]) -> None:
    global _make_job
    _make_job = make_job
    # One thread each: the workers fill the cores, and results must not depend on their number.
    os.environ.update(LP_NUM_THREADS="0", OMP_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel])
    os._exit(1)


@cache
def _job() -> Callable[[int], Any]:
    """Made on first use, not at the start, so that an error reaches the parent with its text."""
    return _make_job()


def _run(seed: int) -> Any:
    return _job()(seed)
