"""An ordered `map` for the steps of one search, over this process and some helpers.

Threads alone gain a tenth at best, since a solve is many short calls that each take the interpreter's lock.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import Any

import cloudpickle
from loky import BrokenProcessPool
from tqdm.auto import tqdm

from dynbci.errors import InputError
from dynbci.observers.code_digest import Dependencies
from dynbci.workers.calls import Call, packed
from dynbci.workers.processes import Processes

BATCHES = 16
IDLE = 10.0  # seconds for which helpers wait for the next fit


@contextmanager
def search_map(workers: int, model: Any, shared: Any, progress: bool) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yield an ordered `map` on `workers` cores that counts its steps.

    A helper joins once it has loaded `shared`, what the steps refer to. If the user's code in `model` cannot travel
    or a helper dies, this process does the work, with the same result.
    """
    free: SimpleQueue[Callable[[Call], Any]] = SimpleQueue()
    free.put(lambda call: call())
    if workers > 1:
        helpers, pack = _helpers(workers - 1), partial(packed, modules=Dependencies(model).modules)

        def on_a_helper(call: Call) -> Any:
            try:
                return helpers.submit(_unpack_and_call, pack(call)).result()
            except BrokenProcessPool:
                return call()

        def join(loaded: Future[Any]) -> None:
            if not loaded.exception():
                free.put(on_a_helper)

        try:
            with suppress(InputError):
                for _ in range(workers - 1):
                    helpers.submit(_unpack_and_call, pack(partial(id, shared))).add_done_callback(join)
        except BrokenProcessPool:
            helpers.stop()

    def on_a_free_core(call: Call) -> Any:
        core = free.get()
        try:
            return core(call)
        finally:
            free.put(core)

    def run(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        items = list(items)
        size = len(items) // BATCHES or 1
        batches = [partial(_each, function, items[start : start + size]) for start in range(0, len(items), size)]
        for results in (threads.map if workers > 1 else map)(on_a_free_core, batches):
            bar.update()
            yield from results

    with (
        ThreadPoolExecutor(workers) as threads,
        tqdm(desc="Searching", unit=" steps", leave=False, disable=not progress) as bar,
    ):
        yield run


@cache
def _helpers(count: int) -> Processes:
    """Kept from one fit to the next, since they take seconds to start."""
    return Processes(count, IDLE)


def _each(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    return [function(item) for item in items]


def _unpack_and_call(call: bytes) -> Any:
    return cloudpickle.loads(call)()
