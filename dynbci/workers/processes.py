"""The local worker processes, on which studies and single searches both run."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any

import loky
from loky.backend import get_context
from tqdm import tqdm

from dynbci.workers.calls import DIED, Call, Outcome, attempt

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


class Processes:
    """`workers` processes of one thread each. They start on demand, and end with their parent or once `idle` seconds
    pass without work.
    """

    def __init__(self, workers: int, idle: float | None = None) -> None:
        self.workers, self.idle = workers, idle
        self._executor: Any = None
        self._lifeline = get_context().Pipe(duplex=False)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if self._executor is None:
            self._executor = loky.ProcessPoolExecutor(
                self.workers, timeout=self.idle, initializer=_follow_parent, initargs=self._lifeline[:1], env=ONE_THREAD
            )
        return self._executor.submit(function, *arguments)

    def run(self, calls: Sequence[Call], pack: Callable[[Call], bytes]) -> Iterator[Outcome]:
        """Start `calls` in order, and yield their outcomes as they end."""

        def until_death(waiting: deque[int], lost: list[int]) -> Iterator[Outcome]:
            running: dict[Future[Outcome], int] = {}
            try:
                while waiting or running:
                    while waiting and len(running) < self.workers:
                        future = self.submit(attempt, waiting[0], pack(calls[waiting[0]]))
                        running[future] = waiting.popleft()
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        outcome = future.result()
                        del running[future]
                        yield outcome
            except loky.BrokenProcessPool:
                lost += running.values()
                self.stop()

        waiting = deque(range(len(calls)))
        while waiting:
            suspects: list[int] = []
            yield from until_death(waiting, suspects)
            # One death ends every running call. Alone, each shows whether it was the cause.
            for position in suspects:
                guilty: list[int] = []
                yield from until_death(deque([position]), guilty)
                yield from (Outcome(position, error=DIED) for position in guilty)

    def stop(self) -> None:
        """End the processes at once. Further work starts new ones."""
        executor, self._executor = self._executor, None
        if executor is not None:
            executor.shutdown(kill_workers=True)


def _follow_parent(lifeline: Any) -> None:
    """Leave Ctrl-C to the parent, and end when the parent does: even a kill closes its end of the pipe."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # its default is a semaphore, which a killed worker would leak
    threading.Thread(target=watch, daemon=True).start()
