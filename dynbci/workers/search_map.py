"""An ordered `map` for the steps of one search.

It runs on threads, which share one copy of the libraries. They overlap while the solver is in its compiled kernels.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm


@contextmanager
def search_map(workers: int, progress: bool) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yield an ordered `map` on `workers` cores that counts its steps."""

    def run(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        for result in (threads.map if workers > 1 else map)(function, items):
            bar.update()
            yield result

    with (
        ThreadPoolExecutor(workers) as threads,
        tqdm(desc="Searching", unit=" steps", leave=False, disable=not progress) as bar,
    ):
        yield run
