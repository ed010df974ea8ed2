"""A study's folder, and the store in it that keeps each piece of finished work under a digest of its inputs."""

import hashlib
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dynbci.files import StrPath, refuse_existing, to_json, whole_file

#: A folder with records in this one is a study's own.
STORE = "dynbci-store"


def digest(*inputs: Any) -> str:
    return hashlib.sha256(to_json(inputs).encode()).hexdigest()[:32]


class Store:
    """One small JSON file per key in `folder`. With no folder, nothing is kept."""

    def __init__(self, folder: StrPath | None = None) -> None:
        self.folder = None if folder is None else Path(folder)

    def get(self, key: str) -> Any:
        """The record of `key`, or None if there is none that is whole."""
        if self.folder is None:
            return None
        try:
            return json.loads((self.folder / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def put(self, key: str, record: Any) -> None:
        if self.folder is not None:
            with whole_file(self.folder / f"{key}.json", overwrite=True) as scratch:
                scratch.write_text(json.dumps(record), encoding="utf-8")


@contextmanager
def study_folder(out: StrPath, outputs: Iterable[str] = (), overwrite: bool = False) -> Iterator[Store]:
    """Hold `out` against other runs. `outputs` that stand in a folder that no study made are refused."""
    folder = Path(out) / STORE
    if not any(folder.glob("*.json")):
        for name in outputs:
            refuse_existing(Path(out) / name, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    # The system frees the lock when its holder ends, however it ends.
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Another study is running in {out}. Waiting for it to end.", file=sys.stderr, flush=True)
        lock.acquire()
    try:
        for left_by_a_kill in folder.glob(".partial-*"):
            left_by_a_kill.unlink()
        yield Store(folder)
    finally:
        lock.release()
