"""Running independent calls in this process, in local processes or on a Dask cluster."""

import numbers
import os
import signal
import sys
import sysconfig
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import cloudpickle
import loky
from loky.backend import get_context
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import dynbci
from dynbci.errors import InputError
from dynbci.estimation.search.lanes import ONE_THREAD

Call = Callable[[], Any]

DIED = "Its process died, perhaps for lack of memory."


class Outcome(NamedTuple):
    """What the call at `position` returned, or why it did not."""

    position: int
    value: Any = None
    error: str | None = None


#: Starts calls in the order given, and yields their outcomes as they end.
Pool = Callable[[Sequence[Call]], Iterator[Outcome]]


@contextmanager
def open_pool(
    workers: int | None = None, client: Any = None, scheduler: str | None = None, code: Iterable[Any] = ()
) -> Iterator[Pool]:
    """A pool that leaves nothing running. The functions in `code` reach workers that cannot import their modules."""
    if sum(option is not None for option in (workers, client, scheduler)) > 1:
        raise InputError("Give only one of workers, client and scheduler. A cluster sets its own number of workers.")
    if workers is not None and (not isinstance(workers, numbers.Integral) or workers < 1):
        raise InputError(f"workers must be a whole number of at least 1, not {workers!r}.")
    with ExitStack() as stack:
        if scheduler is not None:
            client = stack.enter_context(_connect(scheduler))
        if client is not None:
            stack.enter_context(_sent_by_value(code))
            yield lambda calls: _on_cluster(client, calls, stack)
        elif (workers := int(workers or loky.cpu_count())) == 1:
            yield lambda calls: (_attempt(position, call) for position, call in enumerate(calls))
        else:
            processes = _Processes(workers)
            stack.callback(processes.close)
            yield processes.run


def _attempt(position: int, call: Call | bytes, version: str = dynbci.__version__) -> Outcome:
    try:
        if version != dynbci.__version__:
            raise InputError(f"The worker has dynbci {dynbci.__version__}, but the study runs on {version}.")
        work = cloudpickle.loads(call) if isinstance(call, bytes) else call
        with threadpool_limits(1):
            return Outcome(position, work())
    except Exception as error:  # a user's plug-in may raise anything, and one failure must not stop the rest
        return Outcome(position, error=f"{error}" if isinstance(error, InputError) else f"{error!r}")


def _packed(call: Call) -> bytes:
    try:
        return cloudpickle.dumps(call)
    except Exception as error:
        raise InputError(f"A plug-in cannot be sent to the workers ({error}). Run with workers=1.") from error


class _Processes:
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.executor: Any = None
        self.lifeline = get_context().Pipe(duplex=False)

    def run(self, calls: Sequence[Call]) -> Iterator[Outcome]:
        waiting = deque(range(len(calls)))
        while waiting:
            suspects: list[int] = []
            yield from self._until_death(calls, waiting, self.workers, suspects)
            # One death ends every running call. Alone, each shows whether it was the cause.
            for position in suspects:
                guilty: list[int] = []
                yield from self._until_death(calls, deque([position]), 1, guilty)
                yield from (Outcome(position, error=DIED) for position in guilty)

    def _until_death(
        self, calls: Sequence[Call], waiting: deque[int], width: int, lost: list[int]
    ) -> Iterator[Outcome]:
        if self.executor is None:
            self.executor = loky.ProcessPoolExecutor(
                self.workers, initializer=_follow_parent, initargs=self.lifeline[:1], env=ONE_THREAD
            )
        running: dict[Future[Outcome], int] = {}
        try:
            while waiting or running:
                while waiting and len(running) < width:
                    future = self.executor.submit(_attempt, waiting[0], _packed(calls[waiting[0]]))
                    running[future] = waiting.popleft()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    outcome = future.result()
                    del running[future]
                    yield outcome
        except loky.BrokenProcessPool:
            lost += running.values()
            self._stop()

    def _stop(self) -> None:
        if self.executor is not None:
            self.executor.shutdown(kill_workers=True)
            self.executor = None

    def close(self) -> None:
        self._stop()
        for end in self.lifeline:
            end.close()


def _follow_parent(lifeline: Any) -> None:
    """Leave Ctrl-C to the parent, and end when the parent does: even a kill closes its end of the pipe."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # its default is a semaphore, which a killed worker would leak
    threading.Thread(target=watch, daemon=True).start()


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("Running on a cluster needs Dask: pip install 'dask[distributed]'.") from error
    try:
        return Client(scheduler, set_as_default=False)
    except ValueError as error:
        raise InputError(f"{scheduler!r} is no address of a Dask scheduler: {error}") from error


def _on_cluster(client: Any, calls: Sequence[Call], stack: ExitStack) -> Iterator[Outcome]:
    from distributed import KilledWorker, as_completed

    futures = {
        client.submit(_attempt, position, _packed(call), dynbci.__version__, pure=False, priority=-position): position
        for position, call in enumerate(calls)
    }
    stack.callback(lambda: [future.release() for future in futures])
    # Dask gives a lost worker's calls to others, and gives up on a call that several workers died of.
    for future in as_completed(futures, loop=client.loop):
        if future.cancelled():
            raise ConnectionError("The Dask cluster went away or cancelled the study.")
        try:
            yield future.result()
        except KilledWorker:
            yield Outcome(futures[future], error=DIED)
        except ImportError as error:
            raise InputError(f"Install dynbci {dynbci.__version__} on the cluster's workers: {error}") from error


@contextmanager
def _sent_by_value(functions: Iterable[Any]) -> Iterator[None]:
    """A module that lies beside a user's script, and is not installed, may be missing on a cluster."""
    installed = tuple(sysconfig.get_paths()[name] for name in ("stdlib", "purelib", "platlib"))
    names = {getattr(function, "__module__", "") for function in functions}
    with ExitStack() as stack:
        for name in (names & set(sys.modules)) - cloudpickle.list_registry_pickle_by_value():
            path = getattr(sys.modules[name], "__file__", None)
            if path and not path.startswith(installed) and name.partition(".")[0] != "dynbci":
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        yield
