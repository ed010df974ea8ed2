"""Running a command's long work: in parallel, and so that an interruption loses nothing."""

import errno
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dynbci.cli.parsing import EVIDENCES, option_group
from dynbci.errors import InputError, listed

if TYPE_CHECKING:
    from dynbci.folders.outputs import Draft

RESUME = "Finished fits are kept, and the same command resumes."

Row = dict[str, Any]
#: Does one piece of work, writes its files to the draft if there is one, and returns a row and a text to print.
Work = Callable[["Draft | None"], tuple[Row, str]]

_SEARCH = {
    "seed": click.option("--seed", type=click.IntRange(0), help="[default: 0]"),
    "effort": click.option("--effort", type=click.IntRange(1, 100), help="Multiplies each search.  [default: 1]"),
    "resolution": click.option("--resolution", type=float, help="Higher is slower and more accurate.  [default: 1]"),
    "workers": click.option(
        "--workers", type=click.IntRange(1), help="Local processes.  [default: all cores, but one for a single fit]"
    ),
}
_STUDY = {
    "evidence": click.option(
        "--evidence",
        type=EVIDENCES,
        multiple=True,
        callback=lambda context, option, given: list(given),
        help="What models are compared by; repeatable, and the first leads.  [default: bic]",
    ),
    "scheduler": click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask scheduler at this address."),
}
#: These give a command `search`, keywords of `fit`, or `run`, keywords of `run_study`: those that were given.
search_options = option_group("search", _SEARCH)
run_options = option_group("run", _SEARCH | _STUDY)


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


@dataclass(frozen=True)
class Batch:
    """A command's pieces of work, each with files named from its stem, and one `table` of all that are in `out`.

    `row_of` makes the row of a main file whose row the folder's record lacks. `stems` gives the order of the rows.
    """

    command: str
    out: Path | None
    table: str
    row_of: Callable[[Path], Row]
    stems: Sequence[str]

    def check(self, main_files: Mapping[str, str], overwrite: bool) -> None:
        """Refuse what is in the way of the table, or of the main file of any stem."""
        from dynbci.folders.outputs import Outputs

        if self.out:
            labels = [f"{self.command}/{stem}" for stem in main_files]
            Outputs(self.out, self.command, labels).check([self.table, *main_files.values()], overwrite)

    def run(self, pieces: Sequence[tuple[str, str, Work]], workers: int | None, quiet: bool) -> list[Row]:
        """Do `pieces`, each a stem, a name for messages and its work. One that fails is an error only at the end."""
        from loky import cpu_count
        from tqdm.auto import tqdm

        from dynbci.workers.pool import open_pool

        rows, failed = {}, []
        try:
            with open_pool(min(workers or cpu_count(), len(pieces))) as pool:
                outcomes = pool([functools.partial(self._do, stem, work) for stem, _, work in pieces])
                hidden = quiet or len(pieces) == 1
                for outcome in tqdm(outcomes, self.command, len(pieces), leave=False, unit=" fits", disable=hidden):
                    stem, name, _ = pieces[outcome.position]
                    if outcome.error is None:
                        rows[stem], text = outcome.value
                        tqdm.write(f"{text}\n")
                    else:
                        failed.append(f"{name}: {outcome.error}")
        finally:
            if self.out and rows:
                self._write_table(self.out, [stem for stem, *_ in pieces if stem in rows])
        if failed:
            raise InputError("\n".join(failed))
        return list(rows.values())

    def _do(self, stem: str, work: Work) -> tuple[Row, str]:
        from dynbci.folders.outputs import Outputs

        if not self.out:
            return work(None)
        # A worker's own warnings would not reach the screen as notes.
        with (
            warnings.catch_warnings(record=True) as notes,
            Outputs(self.out, f"{self.command}/{stem}", derived=[self.command]).writing() as draft,
        ):
            draft.row, text = work(draft)
        return draft.row, "\n".join([text, *(f"! {note.message}" for note in notes)])

    def _write_table(self, out: Path, new: list[str]) -> None:
        import pandas as pd

        from dynbci.files import write_csv
        from dynbci.folders.outputs import Outputs, is_intact, read_record

        outputs, rows = Outputs(out, self.command), {}
        # Under the lock, since jobs for other participants may be writing to this folder too.
        with outputs.locked(), outputs.writing() as draft:
            for label, written in read_record(out).items():
                command, _, stem = label.partition("/")
                main = next(iter(written.files))
                if command == self.command and stem and is_intact(out, main, written):
                    try:
                        rows[stem] = written.row or self.row_of(out / main)
                    except InputError as error:
                        warnings.warn(f"{self.table} leaves out {main}. {error}", stacklevel=1)
            order = [*(stem for stem in self.stems if stem in rows), *(stem for stem in rows if stem not in self.stems)]
            write_csv(pd.DataFrame([rows[stem] for stem in order]), draft.path(self.table))
        earlier = [stem for stem in order if stem not in new]
        also = f" The table also lists the earlier results there: {listed(earlier, 5)}." if earlier else ""
        click.echo(f"Wrote {self.table} and the files of {listed(new, 5)} in {out}.{also}")
