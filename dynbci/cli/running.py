"""Running a command's long work: in parallel, and so that an interruption loses nothing."""

import errno
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

RESUME = "Finished fits are kept, and the same command resumes."

Row = dict[str, Any]


@contextmanager
def resumable(out: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        click.echo(f"\nInterrupted. {RESUME}", err=True)
        raise SystemExit(130) from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise click.ClickException(f"Cannot write to {out}: {error.strerror}. {RESUME}") from error


def run_each(
    calls: Mapping[str, Callable[[], tuple[Row, str]]], title: str, workers: int | None, quiet: bool
) -> tuple[dict[str, Row], list[str]]:
    """Run `calls`, which return a row and a text to print. Returns the rows by label, in order, and what failed."""
    from loky import cpu_count
    from tqdm.auto import tqdm

    from dynbci.study.pools import open_pool

    labels, rows, failed = list(calls), {}, []
    with open_pool(min(workers or cpu_count(), len(calls))) as pool:
        outcomes = pool(list(calls.values()))
        for outcome in tqdm(outcomes, title, len(calls), leave=False, unit=" fits", disable=quiet or len(calls) == 1):
            if outcome.error is None:
                rows[labels[outcome.position]], text = outcome.value
                tqdm.write(f"{text}\n")
            else:
                failed.append(f"{labels[outcome.position]}: {outcome.error}")
    return {label: rows[label] for label in labels if label in rows}, failed
