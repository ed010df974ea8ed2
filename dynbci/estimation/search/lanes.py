"""A `map` over this process and some others.

Threads alone do not help, since a solve is many short calls that each take the interpreter's lock.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pickle import PicklingError
from queue import SimpleQueue
from typing import Any

import cloudpickle
from loky import get_reusable_executor
from tqdm.auto import tqdm

from dynbci.estimation.search.climb import Mapper

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
BATCHES = 16


@contextmanager
def lanes(workers: int, shared: Any, progress: bool) -> Iterator[Mapper]:
    """Yield an ordered `map` on `workers` cores that counts its steps.

    Another process joins once it has taken in `shared`, what the jobs refer to. If a plug-in in that cannot travel,
    this process does all the work, with the same result.
    """
    free: SimpleQueue[Callable[..., list[Any]]] = SimpleQueue()
    free.put(_each)
    if workers > 1:
        others = get_reusable_executor(workers - 1, env=ONE_THREAD)

        def elsewhere(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
            return others.submit(_each, function, items).result()

        def join(taken_in: Future[None]) -> None:
            if not taken_in.exception():
                free.put(elsewhere)

        with suppress(TypeError, PicklingError):
            for _ in range(workers - 1):
                others.submit(_take_in, cloudpickle.dumps(shared)).add_done_callback(join)

    def in_a_lane(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        lane = free.get()
        try:
            return lane(function, items)
        finally:
            free.put(lane)

    def run(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        items = list(items)
        size = len(items) // BATCHES or 1
        batches = [items[start : start + size] for start in range(0, len(items), size)]
        for results in (threads.map if workers > 1 else map)(lambda batch: in_a_lane(function, batch), batches):
            bar.update()
            yield from results

    with (
        ThreadPoolExecutor(workers) as threads,
        tqdm(desc="Searching", unit=" steps", leave=False, disable=not progress) as bar,
    ):
        yield run


def _each(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    return [function(item) for item in items]


def _take_in(shared: bytes) -> None:
    cloudpickle.loads(shared)
