"""Independent pieces of NumPy work on as many threads as BLAS is allowed."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

MOST_THREADS = 4  # beyond it they wait for the interpreter's lock

_Item = TypeVar("_Item")


def for_each(work: Callable[[_Item], None], items: Iterable[_Item], in_parallel: bool) -> None:
    """Call `work` on each item.

    BLAS gains little from threads on small products, so its share of the cores goes to the items instead.
    joblib and `OMP_NUM_THREADS` lower that share, and so cores are not oversubscribed under `n_jobs`. A
    thread other than the main one is taken to be somebody's worker already.
    """
    n_threads = 1
    if in_parallel and threading.current_thread() is threading.main_thread():
        n_threads = min([MOST_THREADS, *(library["num_threads"] for library in _blas().info())])
    if n_threads == 1:
        for item in items:
            work(item)
        return
    queue, lock, is_over = iter(items), threading.Lock(), threading.Event()

    def drain() -> None:
        try:
            while not is_over.is_set():
                with lock:
                    item = next(queue)
                work(item)
        except StopIteration:
            pass
        finally:  # after an error or Ctrl-C, the other threads stop too
            is_over.set()

    with _blas().limit(limits=1), ThreadPoolExecutor(n_threads - 1) as pool:
        helpers = [pool.submit(drain) for _ in range(n_threads - 1)]
        drain()
        for helper in helpers:
            helper.result()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
