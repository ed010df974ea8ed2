"""Writing result files whole or not at all, and the version of their format."""

import hashlib
import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynbci.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

FORMAT_VERSION = 2
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
PARTIAL = re.compile(r"\.partial-[0-9a-f]+(\.\w+)?")

StrPath = str | os.PathLike[str]


def refuse_existing(path: StrPath, overwrite: bool) -> None:
    """Call before long work, so that a taken name costs the user no time."""
    if not overwrite and Path(path).exists():
        raise InputError(f"{path} exists. Choose another name, or pass overwrite=True (--overwrite).")


def check_writable(folder: StrPath) -> None:
    """Refuse a folder that cannot be made or written to, and leave no trace of the attempt."""
    nearest = next(path for path in (Path(folder), *Path(folder).absolute().parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from error


@contextmanager
def whole_file(path: StrPath, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    target = Path(path)
    refuse_existing(target, overwrite)
    clear_partial_files(target.parent, _mark(target))
    with partial_file(target) as scratch:
        yield scratch
        flush(scratch)
        refuse_existing(target, overwrite)
        scratch.replace(target)


@contextmanager
def partial_file(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`, and delete whatever is left there. Errors name `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".partial-{_mark(target)}{uuid.uuid4().hex[-16:]}{target.suffix}")
    try:
        yield scratch
    except OSError as error:
        if str(error.filename) == str(scratch):
            error.filename = str(target)
        raise
    finally:
        if scratch.exists():
            scratch.unlink()


def clear_partial_files(folder: Path, mark: str = "") -> None:
    """Delete what killed runs left in `folder`: all of it, or only what was meant for the file with this `mark`."""
    for path in folder.glob(f".partial-{mark}*"):
        if PARTIAL.fullmatch(path.name):
            path.unlink(missing_ok=True)


def flush(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def _mark(target: Path) -> str:
    return hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]


def write_hdf5(tree: "xr.DataTree", path: StrPath, kind: str, overwrite: bool = False) -> None:
    """Store `tree`, marked with what it holds and the format version."""
    marked = tree.copy()
    marked.attrs = {**tree.attrs, "dynbci_kind": kind, "format_version": FORMAT_VERSION}
    # Built in memory: HDF5 does not recover from a failed write, such as on a full disk.
    content = marked.to_netcdf(engine="h5netcdf")
    with whole_file(path, overwrite) as scratch:
        scratch.write_bytes(content)


def stored_kind(path: StrPath) -> str | None:
    """What `write_hdf5` marked this file with, if it did."""
    import h5py

    if not h5py.is_hdf5(path):
        return None
    with h5py.File(path) as stored:
        kind = stored.attrs.get("dynbci_kind")
    return kind.decode() if isinstance(kind, bytes) else kind


def read_hdf5(path: StrPath, kind: str) -> "xr.DataTree":
    """Load a file of `write_hdf5` into memory."""
    import xarray as xr

    if not Path(path).is_file():
        raise InputError(f"Cannot open {path} as a stored {kind}: there is no such file.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as stored:
            tree = stored.load()
    except OSError as error:
        raise InputError(f"Cannot open {path} as a stored {kind}: {error}") from error
    if tree.attrs.get("dynbci_kind") != kind:
        raise InputError(f"{path} does not hold a dynbci {kind}.")
    if tree.attrs["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} has format version {tree.attrs['format_version']}; update dynbci to open it.")
    return tree


def write_csv(table: "pd.DataFrame", path: StrPath, overwrite: bool = False) -> None:
    """Store `table` without its index. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: Any) -> Any:
        return "'" + cell if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell

    safe = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        safe[column] = table[column].astype(object).map(as_text)
    with whole_file(path, overwrite) as scratch:
        safe.rename(columns=as_text).to_csv(scratch, index=False)


def to_json(settings: Any) -> str:
    """Settings as one canonical string, NumPy values included."""
    return json.dumps(settings, sort_keys=True, default=lambda value: value.tolist())
